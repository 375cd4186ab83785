// Making types, walking them, and replacing their parts.
#include "nybble/type.h"

#include <fmt/core.h>

#include <algorithm>

#include "types/overloaded.h"

namespace nybble {
namespace types {
namespace {

using Visit = std::function<void(const Type&)>;

void visit_parts(const Node& node, const Visit& visit) {
  const auto all = [&](const std::vector<Type>& types) { std::ranges::for_each(types, visit); };
  std::visit(Overloaded{[&](const Pointer& pointer) { visit(pointer.element); },
                        [&](const Tensor& tensor) {
                          visit(tensor.element);
                          for (const Axis& axis : tensor.axes) {
                            if (const auto* run = std::get_if<Type>(&axis)) visit(*run);
                          }
                        },
                        [&](const Tuple& tuple) { all(tuple.items); },
                        [&](const Record& record) { all(record.items); },
                        [&](const Function& function) {
                          all(function.parameters);
                          visit(function.result);
                          all(function.constraints);
                        },
                        [&](const Ref& ref) { visit(ref.content); },
                        [&](const Call& call) {
                          visit(call.callee);
                          all(call.arguments);
                        },
                        [&](const Relation& relation) { all(relation.arguments); },
                        [&](const Alias& alias) { visit(alias.body); },
                        [&](const Data& data) {
                          for (const Constructor& constructor : data.constructors) all(constructor.items);
                        },
                        [](const auto&) {}},
             node.form);
}

Size size_variable(Kind kind, const std::string& name) {
  return kind == Kind::ShapeVar ? Size::variable(name) : Size();
}

std::string_view name_of(TypeError::Code code) {
  using enum TypeError::Code;
  switch (code) {
    case Mismatch: return "wrong-type";
    case DTypeMismatch: return "dtype-mismatch";
    case ShapeMismatch: return "shape-mismatch";
    case Infinite: return "infinite-type";
    case WrongKind: return "wrong-kind";
    case Arity: return "arguments";
    case Unsolved: break;
  }
  return "relation";
}

}  // namespace

TypeError::TypeError(Code fault, std::string text, Span where)
    : CompileError(where.file ? fmt::format("{}: error[{}]: {}", where.location(), name_of(fault), text)
                              : text),
      code(fault),
      message(std::move(text)),
      span(std::move(where)) {}

Type variable(std::string name, Kind kind, Span span) {
  Size size = size_variable(kind, name);
  return {Var{std::move(name), kind, std::move(size)}, std::move(span)};
}

Type hole(Kind kind, Span span) { return {Hole{kind, size_variable(kind, "_")}, std::move(span)}; }

Type tensor(DType dtype, std::vector<Axis> axes, Span span) {
  return {Tensor{Prim{dtype}, std::move(axes)}, std::move(span)};
}

Type none() { return Record{"None"}; }

void for_each_part(const Type& type, const Visit& visit) { visit_parts(type.node(), visit); }

Type map_parts(const Type& type, const std::function<Type(const Type&)>& of_type,
               const std::function<Axis(const Size&)>& of_size) {
  bool has_changed = false;
  const auto one = [&](Type& part) {
    Type mapped = of_type(part);
    has_changed |= !mapped.is(part);
    part = std::move(mapped);
  };
  const auto all = [&](std::vector<Type>& parts) { std::ranges::for_each(parts, one); };
  const auto map_size = [&](const Size& size) {
    Axis mapped = of_size ? of_size(size) : size;
    has_changed |= !std::holds_alternative<Size>(mapped) || std::get<Size>(mapped) != size;
    return mapped;
  };
  const auto map_axes = [&](std::vector<Axis>& axes) {
    for (Axis& axis : std::exchange(axes, {})) {
      if (const auto* size = std::get_if<Size>(&axis)) axis = map_size(*size);
      auto* run = std::get_if<Type>(&axis);
      if (run != nullptr) one(*run);
      if (const auto* spliced = run != nullptr ? run->as<Tensor>() : nullptr) {
        axes.insert(axes.end(), spliced->axes.begin(), spliced->axes.end());
      } else {
        axes.push_back(std::move(axis));
      }
    }
  };
  const auto rewrite = Overloaded{[&](Pointer& pointer) { one(pointer.element); },
                                  [&](Tensor& tensor) {
                                    one(tensor.element);
                                    map_axes(tensor.axes);
                                  },
                                  [&](Tuple& tuple) { all(tuple.items); },
                                  [&](Record& record) { all(record.items); },
                                  [&](Function& function) {
                                    all(function.parameters);
                                    one(function.result);
                                    all(function.constraints);
                                  },
                                  [&](Ref& ref) { one(ref.content); },
                                  [&](Call& call) {
                                    one(call.callee);
                                    all(call.arguments);
                                  },
                                  [&](Relation& relation) { all(relation.arguments); },
                                  [&](Fact& fact) {
                                    // Nothing is known of `?`, so the fact says nothing.
                                    const Axis size = map_size(fact.fact.size);
                                    const auto* known = std::get_if<Size>(&size);
                                    fact.fact = known != nullptr ? SizeFact{*known, fact.fact.relation}
                                                                 : SizeFact::equal(0, 0);
                                  },
                                  [&](Alias& alias) { one(alias.body); },
                                  [&](Data& data) {
                                    for (Constructor& constructor : data.constructors) all(constructor.items);
                                  },
                                  [](auto&) {}};
  if (type.node().weight == 1 && type.as<Fact>() == nullptr) return type;
  return std::visit(
      [&](auto form) {
        rewrite(form);
        return has_changed ? Type(std::move(form), type.span()) : type;
      },
      type.node().form);
}

Type substitute(const Type& type, const Replacements& replacements) {
  if (replacements.empty()) return type;
  Substitution sizes;
  std::vector<VariableId> forgotten;
  for (const auto& [from, to] : replacements) {
    const auto size_of = [](const Type& each) {
      return each.as<Var>() != nullptr    ? each.as<Var>()->size
             : each.as<Hole>() != nullptr ? each.as<Hole>()->size
                                          : Size();
    };
    const std::optional<VariableId> id = size_of(from).as_variable();
    if (!id) continue;
    const auto* given = to.as<Tensor>();
    const Axis axis = given != nullptr && given->axes.size() == 1 ? given->axes[0] : size_of(to);
    if (const auto* size = std::get_if<Size>(&axis)) {
      sizes.emplace(*id, *size);
    } else {
      forgotten.push_back(*id);
    }
  }
  const std::function<Axis(const Size&)> of_size = [&](const Size& size) -> Axis {
    if (std::ranges::any_of(forgotten, [&](VariableId id) { return size.mentions(id); })) return AnySize{};
    return sizes.empty() ? size : size.substitute(sizes);
  };
  const std::function<Type(const Type&)> of_type = [&](const Type& part) {
    const auto found =
        std::ranges::find_if(replacements, [&](const auto& pair) { return pair.first.is(part); });
    return found != replacements.end() ? found->second : map_parts(part, of_type, of_size);
  };
  return of_type(type);
}

Type expand(const Type& type) {
  if (const auto* alias = type.as<Alias>()) return alias->parameters.empty() ? expand(alias->body) : type;
  const auto* call = type.as<Call>();
  const auto* alias = call != nullptr ? call->callee.as<Alias>() : nullptr;
  if (alias == nullptr || alias->parameters.size() != call->arguments.size()) return type;
  Replacements arguments;
  for (size_t i = 0; i < call->arguments.size(); ++i)
    arguments.emplace_back(alias->parameters[i], call->arguments[i]);
  return expand(substitute(alias->body, arguments));
}

std::vector<Type> fields_of(const Type& data, size_t tag) {
  const Type* definition = definition_of(data);
  const auto* call = data.as<Call>();
  const Data* form = definition != nullptr ? definition->as<Data>() : nullptr;
  if (form == nullptr || call == nullptr || tag >= form->constructors.size() ||
      form->parameters.size() != call->arguments.size()) {
    throw TypeError(TypeError::Code::WrongKind,
                    fmt::format("{} is no data type with a constructor {}", data.to_string(), tag));
  }
  Replacements arguments;
  for (size_t i = 0; i < call->arguments.size(); ++i)
    arguments.emplace_back(form->parameters[i], call->arguments[i]);
  std::vector<Type> fields;
  for (const Type& field : form->constructors[tag].items) fields.push_back(substitute(field, arguments));
  return fields;
}

}  // namespace types

std::shared_ptr<const types::Node> Type::seal(types::Node node) {
  node.has_holes = std::holds_alternative<types::Hole>(node.form);
  types::visit_parts(node, [&](const Type& part) {
    node.weight += part.node().weight;
    node.depth = std::max(node.depth, part.node().depth + 1);
    node.has_holes |= part.node().has_holes;
  });
  if (node.weight > types::max_weight || node.depth > types::max_depth) {
    throw CompileError(
        fmt::format("a type may have {} parts, nested at most {} deep", types::max_weight, types::max_depth));
  }
  return std::make_shared<const types::Node>(std::move(node));
}

}  // namespace nybble
