// The kind checker.
#include "types/kinds.h"

#include <fmt/core.h>

#include <algorithm>

namespace nybble::types {
namespace {

using Code = TypeError::Code;

class KindChecker {
 public:
  /// `group` is being defined, so its names count as defined.
  explicit KindChecker(std::span<const Type> group = {}) : group_(group) {}

  Kind kind(const Type& type) {
    const Span outer = span_;
    if (type.span().file) span_ = type.span();
    const Kind result = std::visit([&](const auto& form) { return check(form); }, type.node().form);
    span_ = outer;
    return result;
  }

 private:
  [[noreturn]] void fail(Code code, std::string message) const {
    throw TypeError(code, std::move(message), span_);
  }

  void expect(const Type& type, Kind wanted, std::string_view position) {
    if (const Kind found = kind(type); found != wanted) {
      fail(Code::WrongKind, fmt::format("{} must have the kind {}, but {} has the kind {}", position,
                                        name_of(wanted), type.to_string(), name_of(found)));
    }
  }

  void expect(const std::vector<Type>& types, Kind wanted, std::string_view each, std::string_view whole) {
    for (size_t i = 0; i < types.size(); ++i)
      expect(types[i], wanted, fmt::format("{} {} of {}", each, i, whole));
  }

  void expect_variables(const std::vector<Type>& parameters) const {
    for (const Type& parameter : parameters) {
      if (parameter.as<Var>() == nullptr)
        fail(Code::WrongKind, fmt::format("the type parameter {} is not a variable", parameter.to_string()));
    }
  }

  void expect_names(const std::string& owner, size_t names, size_t types) const {
    if (names != types) fail(Code::Arity, fmt::format("{} names {} fields, but has {}", owner, names, types));
  }

  static Kind check(const Prim& /*prim*/) { return Kind::Type; }
  static Kind check(const Var& variable) { return variable.kind; }
  static Kind check(const Hole& hole) { return hole.kind; }
  static Kind check(const GlobalVar& /*name*/) { return Kind::AdtHandle; }
  static Kind check(const Fact& /*fact*/) { return Kind::Constraint; }

  Kind check(const Pointer& pointer) {
    expect(pointer.element, Kind::Type, "the element of a pointer");
    return Kind::Type;
  }

  Kind check(const Tensor& tensor) {
    if (tensor.element.as<Prim>() == nullptr) expect(tensor.element, Kind::BaseType, "the dtype of a tensor");
    int runs = 0;
    for (const Axis& axis : tensor.axes) {
      if (const auto* run = std::get_if<Type>(&axis)) {
        expect(*run, Kind::Shape, "a run of axes");
        if (++runs > 1) fail(Code::WrongKind, "a tensor has at most one run of axes");
      } else if (const auto* size = std::get_if<Size>(&axis);
                 size != nullptr && size->constant().value_or(0) < 0) {
        fail(Code::ShapeMismatch, fmt::format("an axis cannot have the size {}", size->to_string()));
      }
    }
    return Kind::Type;
  }

  Kind check(const Tuple& tuple) {
    expect(tuple.items, Kind::Type, "item", "a tuple");
    return Kind::Type;
  }

  Kind check(const Record& record) {
    expect_names(record.name, record.fields.size(), record.items.size());
    expect(record.items, Kind::Type, "field", record.name);
    return Kind::Type;
  }

  Kind check(const Function& function) {
    expect_variables(function.type_parameters);
    expect(function.parameters, Kind::Type, "parameter", "a function");
    expect(function.result, Kind::Type, "the result of a function");
    expect(function.constraints, Kind::Constraint, "constraint", "a function");
    return Kind::Type;
  }

  Kind check(const Ref& ref) {
    expect(ref.content, Kind::Type, "the content of a reference");
    return Kind::Type;
  }

  Kind check(const Relation& relation) {
    expect(relation.arguments, Kind::Type, "argument", "the relation " + relation.name);
    if (relation.inputs > relation.arguments.size())
      fail(Code::Arity, fmt::format("the relation {} has more inputs than arguments", relation.name));
    return Kind::Constraint;
  }

  Kind check(const Alias& alias) {
    expect_variables(alias.parameters);
    expect(alias.parameters, Kind::Type, "parameter", alias.name);
    expect(alias.body, Kind::Type, "the alias " + alias.name);
    return alias.parameters.empty() ? Kind::Type : Kind::AdtHandle;
  }

  Kind check(const Call& call) {
    const auto* alias = call.callee.as<Alias>();
    alias != nullptr ? void(kind(call.callee))
                     : expect(call.callee, Kind::AdtHandle, "what a type call applies");
    const std::string name = call.callee.to_string();
    expect(call.arguments, Kind::Type, "type argument", name);
    const size_t count = (alias != nullptr ? alias->parameters : data_named(call.callee).parameters).size();
    if (count != call.arguments.size()) {
      fail(Code::Arity, fmt::format("{} takes {} type argument{}, but got {}", name, count,
                                    count == 1 ? "" : "s", call.arguments.size()));
    }
    return Kind::Type;
  }

  Kind check(const Data& data) {
    const std::string name = data.name.to_string();
    if (data.name.as<GlobalVar>() == nullptr)
      fail(Code::WrongKind, fmt::format("the name of a data type is a global variable, but {} is not", name));
    expect_variables(data.parameters);
    expect(data.parameters, Kind::Type, "parameter", name);
    for (const Constructor& constructor : data.constructors) {
      const std::string own = name + "." + constructor.name;
      if (!constructor.owner.is(data.name))
        fail(Code::WrongKind, fmt::format("{} belongs to {}", own, constructor.owner.to_string()));
      if (std::ranges::count(data.constructors, constructor.name, &Constructor::name) > 1)
        fail(Code::WrongKind, fmt::format("{} is defined twice", own));
      expect_names(own, constructor.fields.size(), constructor.items.size());
      expect(constructor.items, Kind::Type, "field", own);
    }
    return Kind::TypeData;
  }

  const Data& data_named(const Type& name) const {
    for (const Type& definition : group_) {
      if (const auto* data = definition.as<Data>(); data != nullptr && data->name.is(name)) return *data;
    }
    const Type* definition = definition_of(name);
    if (definition == nullptr) fail(Code::WrongKind, fmt::format("{} has no definition", name.to_string()));
    return *definition->as<Data>();
  }

  std::span<const Type> group_;
  Span span_;
};

}  // namespace

std::string_view name_of(Kind kind) {
  constexpr std::string_view names[] = {"Type",       "ShapeVar",  "BaseType", "Shape",
                                        "Constraint", "AdtHandle", "TypeData"};
  return names[static_cast<size_t>(kind)];
}

Kind kind_of(const Type& type) { return KindChecker({&type, 1}).kind(type); }

void check_definitions(std::span<const Type> definitions) {
  for (const Type& definition : definitions) {
    if (KindChecker(definitions).kind(definition) != Kind::TypeData || definition.as<Data>() == nullptr) {
      throw TypeError(Code::WrongKind, definition.to_string() + " is not the definition of a data type",
                      definition.span());
    }
    if (const Type& name = definition.as<Data>()->name; definition_of(name) != nullptr)
      throw TypeError(Code::WrongKind, name.to_string() + " is already defined", definition.span());
  }
}

}  // namespace nybble::types
