// The keys of types.
//
// Variables, holes, sizes and the names of data types are told apart by identity, so each has an entry in a
// table, and is mentioned by its key there.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_set>

#include "check/boxes.h"
#include "serial/document.h"
#include "serial/saved/model.h"
#include "syntax/parse.h"

namespace nybble::saved {
namespace {

using serial::Io;
using types::Kind;
using MaybeType = std::optional<Type>;

/// An entry of `variables`. One with no type is a size that no variable of the kind `ShapeVar` stands for.
struct Variable {
  std::string name;
  Kind kind = Kind::Type;
  bool is_hole = false;
  bool is_signed = false;
  MaybeType type{};
  Size size{};
};

struct Tables {
  std::map<std::string, Variable> variables;
  std::map<std::string, Type> data_types;
  // While writing.
  std::map<const types::Node*, std::string> keys;
  Substitution sizes_by_key;
};

/// Finds what needs an entry.
class Collector {
 public:
  explicit Collector(std::span<const Type> roots) {
    visit_all(roots);
    for (const Size& size : sizes_) {
      const Atom& atom = *size.terms()[0].factors[0];
      if (atom.extent) throw Error("an index cannot be part of a saved type");
      if (!named_sizes_.insert(atom.id).second) continue;
      add({.name = atom.name, .kind = Kind::ShapeVar, .is_signed = atom.may_be_negative, .size = size});
    }
    // Terms are ordered by their variables' ages, so these are made in an order that loading repeats.
    for (const auto& [key, variable] : tables.variables) {
      if (variable.kind != Kind::ShapeVar) continue;
      tables.sizes_by_key.emplace(variable.size.id(),
                                  variable.is_signed ? Size::signed_variable(key) : Size::variable(key));
    }
  }

  Tables tables;

 private:
  /// A size's key is used in formulas, so it must be a name.
  std::string add(Variable variable) {
    std::string key = variable.name;
    std::ranges::replace_if(key, [](unsigned char c) { return c >= 0x80 || std::isalnum(c) == 0; }, '_');
    if (variable.kind == Kind::ShapeVar && !reads_as_name(key)) key = "n_" + key;
    key = unique_name(key, variable_counts_);
    if (variable.kind == Kind::ShapeVar) named_sizes_.insert(variable.size.id());
    tables.variables.emplace(key, std::move(variable));
    return key;
  }

  static bool reads_as_name(const std::string& key) {
    try {
      const auto tree = syntax::parse_module({"", key});
      const auto* statement = tree->body.empty() ? nullptr : tree->body[0]->as<syntax::Evaluate>();
      return statement != nullptr && statement->value->as<syntax::Name>() != nullptr;
    } catch (const CompileError&) {
      return false;
    }
  }

  void note(const Size& size) { std::ranges::copy(size.variables(), std::back_inserter(sizes_)); }

  void visit_all(std::span<const Type> all) {
    for (const Type& each : all) visit(each);
  }

  void visit(const Type& type) {
    if (!seen_.insert(&type.node()).second) return;
    if (const auto* variable = type.as<types::Var>()) {
      tables.keys[&type.node()] = add({variable->name, variable->kind, false, false, type, variable->size});
    } else if (const auto* hole = type.as<types::Hole>()) {
      tables.keys[&type.node()] = add({"_", hole->kind, true, false, type, hole->size});
    } else if (const auto* name = type.as<types::GlobalVar>()) {
      tables.data_types.emplace(tables.keys[&type.node()] = unique_name(name->name, data_counts_), type);
      if (const Type* definition = types::definition_of(type); definition && !is_library_data(type))
        visit(*definition);
    } else if (const auto* fact = type.as<types::Fact>()) {
      note(fact->fact.size);
    } else if (const auto* tensor = type.as<types::Tensor>()) {
      for (const types::Axis& axis : tensor->axes) {
        if (const auto* size = std::get_if<Size>(&axis)) note(*size);
      }
    } else if (const auto* data = type.as<types::Data>()) {
      visit(data->name);
      visit_all(data->parameters);
    } else if (const auto* alias = type.as<types::Alias>()) {
      visit_all(alias->parameters);
    } else if (const auto* function = type.as<types::Function>()) {
      visit_all(function->type_parameters);
    }
    types::for_each_part(type, [&](const Type& part) { visit(part); });
  }

  std::unordered_set<const types::Node*> seen_;
  std::vector<Size> sizes_;
  std::unordered_set<VariableId> named_sizes_;
  std::map<std::string, int> variable_counts_, data_counts_;
};

const auto& entry(const auto& table, std::string_view key, std::string_view title) {
  const auto found = table.find(std::string(key));
  if (found == table.end())
    throw Error(fmt::format("{} is not among the file's {}", serial::quote(key), title));
  return found->second;
}

Size size_of(const syntax::Expr& expr, const Tables& tables) {
  using syntax::Operator;
  if (const auto* name = expr.as<syntax::Name>()) {
    const Variable& variable = entry(tables.variables, name->text, "variables");
    if (variable.kind == Kind::ShapeVar) return variable.size;
  } else if (const auto* number = expr.as<syntax::IntegerLiteral>(); number && number->value <= INT64_MAX) {
    return static_cast<int64_t>(number->value);
  } else if (const auto* unary = expr.as<syntax::Unary>(); unary && unary->op == Operator::Negate) {
    return -size_of(*unary->operand, tables);
  } else if (const auto* binary = expr.as<syntax::Binary>()) {
    const Size a = size_of(*binary->left, tables), b = size_of(*binary->right, tables);
    if (binary->op == Operator::Add) return a + b;
    if (binary->op == Operator::Sub) return a - b;
    if (binary->op == Operator::Mul) return a * b;
    if (binary->op == Operator::FloorDiv) return floor_div(a, b);
    if (binary->op == Operator::Mod) return floor_mod(a, b);
  } else if (const auto* call = expr.as<syntax::Call>(); call && call->arguments.size() == 2) {
    const auto* callee = call->callee->as<syntax::Name>();
    const Size a = size_of(*call->arguments[0].value, tables), b = size_of(*call->arguments[1].value, tables);
    if (callee != nullptr && callee->text == "min") return min(a, b);
    if (callee != nullptr && callee->text == "max") return max(a, b);
  }
  throw Error("a size is made of sizes, integers, + - * // %, min and max");
}

void map_size(Io& io, Size& size) {
  int64_t number = size.constant().value_or(0);
  if (io.is_writing() ? size.constant().has_value() : io.kind() == serial::Kind::Integer) {
    mapping(io, number);
    if (io.is_reading()) size = number;
    return;
  }
  const Tables& tables = io.context<Tables>();
  io.as(
      size, [&](const Size& written) { return written.substitute(tables.sizes_by_key).to_string(); },
      [&](const std::string& text) {
        const auto tree = syntax::parse_module({"<size>", text});
        const auto* formula = tree->body.size() == 1 ? tree->body[0]->as<syntax::Evaluate>() : nullptr;
        if (formula == nullptr) throw Error("expected a formula for a size");
        return size_of(*formula->value, tables);
      });
}

/// The two directions of one form. While reading, each part starts as a stand-in.
class FormKeys {
 public:
  FormKeys(Io& io, std::string_view key) : io_(io), key_(key) {}

  void operator()(types::Pointer& pointer) {
    part(key_, pointer.element);
    io_.optional("scope", pointer.scope);
  }
  void operator()(types::Tensor& tensor) {
    io_.flow();
    part(key_, tensor.element);
    io_.at("axes", [&] { io_.sequence(tensor.axes, [&](Io& /*same*/, types::Axis& each) { axis(each); }); });
  }
  void operator()(types::Tuple& tuple) { parts(key_, tuple.items); }
  void operator()(types::Record& record) {
    io_.required(key_, record.name);
    fields(record.fields, record.items);
    if (io_.is_writing() || record.fields.empty()) return;
    // Values of a record need a class, and any with the same name and fields will do.
    const RecordType made(record.name, record.fields);
    record.origin = check::record_type(made.get(), record.items).as<types::Record>()->origin;
  }
  void operator()(types::Function& function) {
    parts(key_, function.parameters);
    part("result", function.result);
    optional_parts("type_parameters", function.type_parameters);
    optional_parts("constraints", function.constraints);
  }
  void operator()(types::Ref& ref) { part(key_, ref.content); }
  void operator()(types::Call& call) {
    io_.flow();
    part(key_, call.callee);
    optional_parts("arguments", call.arguments);
  }
  void operator()(types::Relation& relation) {
    io_.required(key_, relation.name);
    parts("arguments", relation.arguments);
    io_.required("inputs", relation.inputs);
    if (relation.inputs > relation.arguments.size()) io_.fail("there are more inputs than arguments");
    io_.unless_empty("attributes", relation.attributes,
                     [](Io& io, types::Attributes& all) { io.keyed(all, attribute); });
  }
  void operator()(types::Fact& fact) {
    using enum SizeFact::Relation;
    io_.flow();
    io_.required(key_, fact.fact.size, map_size);
    io_.at("is", [&] {
      io_.enumeration(fact.fact.relation,
                      {{"zero", Zero}, {"not_zero", NotZero}, {"not_negative", NotNegative}});
    });
  }
  void operator()(types::Alias& alias) {
    io_.required(key_, alias.name);
    optional_parts("parameters", alias.parameters);
    part("body", alias.body);
  }
  void operator()(types::Data& data) {
    part(key_, data.name);
    definition(data);
  }

  void definition(types::Data& data) {
    optional_parts("parameters", data.parameters);
    io_.at("constructors", [&] {
      io_.each_item(data.constructors.size(), [&](size_t i) {
        if (io_.is_reading()) data.constructors.push_back({.owner = data.name});
        io_.required("name", data.constructors[i].name);
        fields(data.constructors[i].fields, data.constructors[i].items);
      });
    });
  }

 private:
  void here(Type& type) {
    MaybeType slot = type;
    map_type(io_, slot);
    type = *slot;
  }
  void part(std::string_view key, Type& type) {
    io_.at(key, [&] { here(type); });
  }
  void parts(std::string_view key, std::vector<Type>& all) {
    io_.at(key, [&] {
      io_.each_item(all.size(),
                    [&](size_t i) { here(io_.is_reading() ? all.emplace_back(types::none()) : all[i]); });
    });
  }
  void optional_parts(std::string_view key, std::vector<Type>& all) {
    if (!all.empty() || io_.has(key)) parts(key, all);
  }

  void fields(std::vector<std::string>& names, std::vector<Type>& items) {
    if (items.empty() && !io_.has("fields")) return;
    io_.at("fields", [&] {
      io_.each_item(items.size(), [&](size_t i) {
        io_.flow();
        if (i < names.size() || io_.has("name"))
          io_.required("name", io_.is_reading() ? names.emplace_back() : names[i]);
        part("type", io_.is_reading() ? items.emplace_back(types::none()) : items[i]);
      });
      if (!names.empty() && names.size() != items.size()) io_.fail("only some of the fields have names");
    });
  }

  void axis(types::Axis& axis) {
    if (io_.null(std::holds_alternative<types::AnySize>(axis))) {
      axis = types::AnySize();
    } else if (io_.is_writing() ? std::holds_alternative<Type>(axis) : io_.kind() == serial::Kind::Map) {
      here(io_.is_reading() ? axis.emplace<Type>(types::none()) : std::get<Type>(axis));
    } else {
      map_size(io_, std::get<Size>(axis));
    }
  }

  static void attribute(Io& io, types::Attribute& value) {
    constexpr std::string_view keys[] = {"bool", "integer", "float", "string", "dtype", "integers"};
    const types::Attribute empty[] = {false, int64_t{0}, 0.0, std::string(), f32, std::vector<int64_t>()};
    io.flow();
    if (io.is_reading()) value = empty[form_here(io, keys)];
    if (auto* dtype = std::get_if<DType>(&value)) {
      Element element{*dtype};
      io.required("dtype", element);
      *dtype = element.dtype;
      return;
    }
    std::visit(
        [&]<class T>(T& plain) {
          if constexpr (!std::same_as<T, DType>) io.required(keys[value.index()], plain);
        },
        value);
  }

  Io& io_;
  std::string_view key_;
};

using Compound =
    std::variant<types::Pointer, types::Tensor, types::Tuple, types::Record, types::Function, types::Ref,
                 types::Call, types::Relation, types::Fact, types::Alias, types::Data>;
constexpr std::string_view form_keys[] = {"pointer",    "tensor",   "tuple",    "record",       "function",
                                          "ref",        "call",     "relation", "fact",         "alias",
                                          "definition", "variable", "data",     "exponent_bits"};

Compound empty_compound(size_t index) {
  using namespace types;
  const Type stand_in = none();
  const Compound all[] = {Pointer{stand_in},
                          types::Tensor{stand_in},
                          types::Tuple{},
                          types::Record{},
                          types::Function{{}, stand_in},
                          Ref{stand_in},
                          Call{stand_in},
                          Relation{},
                          Fact{},
                          Alias{"", {}, stand_in},
                          types::Data{stand_in, {}, {}}};
  return all[index];
}

/// A variable, a hole or a data type, by its key.
void map_key(Io& io, MaybeType& type, bool is_data) {
  const Tables& tables = io.context<Tables>();
  io.as(
      type, [&](const MaybeType& written) { return tables.keys.at(&written->node()); },
      [&](const std::string& key) {
        MaybeType found = is_data ? entry(tables.data_types, key, "data types")
                                  : entry(tables.variables, key, "variables").type;
        if (!found) throw Error("a plain size can only be part of a formula");
        return found;
      });
}

void map_mention(Io& io, MaybeType& type, bool is_data) {
  io.flow();
  io.at(is_data ? "data" : "variable", [&] { map_key(io, type, is_data); });
}

void map_prim(Io& io, MaybeType& type) {
  Element element{io.is_writing() ? type->as<types::Prim>()->dtype : f32};
  mapping(io, element);
  if (io.is_reading()) type = types::Prim{element.dtype};
}

void map_compound(Io& io, MaybeType& type, Compound form) {
  io.shared(type, &type->node(), [&] {
    std::visit(FormKeys(io, form_keys[form.index()]), form);
    if (io.is_writing()) return;
    type = std::visit([](auto& made) { return Type(std::move(made)); }, form);
    // The table gave this definition too, and they must be one object again.
    const auto* data = type->as<types::Data>();
    const Type* defined = data != nullptr ? types::definition_of(data->name) : nullptr;
    if (defined != nullptr && *defined == *type) type = *defined;
  });
}

void map_variable(Io& io, const std::string& key, Variable& variable) {
  io.flow();
  io.required("kind", variable.kind, map_kind);
  io.optional("hole", variable.is_hole);
  if (!variable.is_hole) io.optional("name", variable.name, key);
  io.optional("signed", variable.is_signed);
}

void make_variables(Tables& tables) {
  for (auto& [key, variable] : tables.variables) {
    if (variable.is_signed) {
      variable.size = Size::signed_variable(variable.name);
    } else if (variable.is_hole) {
      variable.size = variable.type.emplace(types::hole(variable.kind)).as<types::Hole>()->size;
    } else {
      variable.size =
          variable.type.emplace(types::variable(variable.name, variable.kind)).as<types::Var>()->size;
    }
  }
}

MaybeType library_data(const std::string& name) {
  const std::optional<Value> found = library_class(name);
  return found && found->as<Constant>() != nullptr ? found->as<Constant>()->data_name() : std::nullopt;
}

/// Gives the definition, if the entry has one.
MaybeType map_data_type(Io& io, const std::string& key, const Type& name) {
  std::string text = name.as<types::GlobalVar>()->name;
  bool is_library = io.is_writing() && is_library_data(name);
  io.optional("name", text, key);
  io.optional("library", is_library);
  const Type* definition = io.is_writing() ? types::definition_of(name) : nullptr;
  if (is_library || (definition == nullptr && !io.has("constructors"))) return std::nullopt;
  types::Data data = definition != nullptr ? *definition->as<types::Data>() : types::Data{name, {}, {}};
  FormKeys(io, "").definition(data);
  return data;
}

std::vector<Type> read_definitions(Io& io, const Tables& tables) {
  std::vector<Type> definitions;
  io.each_key([&](std::string_view key) {
    if (MaybeType found = map_data_type(io, std::string(key), tables.data_types.at(std::string(key))))
      definitions.push_back(*found);
  });
  return definitions;
}

/// Data types are nominal. So that a loaded kernel takes the values that the saved one took, the file's data
/// types are those of this process if it has them all, with the same names and definitions.
bool adopt_defined(Io& io, Tables& tables, std::span<const Type> fresh) {
  Tables adopted = tables;
  std::unordered_set<const types::Node*> taken;
  for (auto& [key, name] : adopted.data_types) {
    const auto own =
        std::ranges::find_if(fresh, [&](const Type& each) { return each.as<types::Data>()->name.is(name); });
    if (own == fresh.end()) continue;
    std::vector<Type> candidates = types::definitions_named(name.as<types::GlobalVar>()->name);
    // A module's own data types travel with it, so those that no source declares come first.
    const auto is_from_source = [](const Type& each) {
      return each.as<types::Data>()->name.span().file != nullptr;
    };
    if (!std::ranges::all_of(candidates, is_from_source)) std::erase_if(candidates, is_from_source);
    const auto same = std::ranges::find_if(candidates, [&](const Type& each) {
      const Type& its_name = each.as<types::Data>()->name;
      return types::equivalent(each, *own) && !is_library_data(its_name) &&
             taken.insert(&its_name.node()).second;
    });
    if (same == candidates.end()) return false;
    name = same->as<types::Data>()->name;
  }
  // `equivalent` went by names alone, and they must also mention each other.
  std::vector<Type> again;
  io.with(adopted, [&] { again = read_definitions(io, adopted); });
  const auto is_as_defined = [](const Type& each) {
    return each == *types::definition_of(each.as<types::Data>()->name);
  };
  if (!std::ranges::all_of(again, is_as_defined)) return false;
  tables = std::move(adopted);
  return true;
}

void read_data_types(Io& io, Tables& tables) {
  // All the names come first, since definitions mention each other.
  io.each_key([&](std::string_view key) {
    std::string name;
    bool is_library = false;
    io.optional("name", name, std::string(key));
    io.optional("library", is_library);
    io.ignore_unknown_keys();
    const MaybeType made = is_library ? library_data(name) : types::GlobalVar{name};
    if (!made) io.fail(fmt::format("this release has no data type {}", serial::quote(name)));
    tables.data_types.emplace(key, *made);
  });
  const std::vector<Type> fresh = read_definitions(io, tables);
  io.forget_shared();
  if (adopt_defined(io, tables, fresh)) return;
  io.forget_shared();
  types::define(fresh);
}

}  // namespace

bool is_library_data(const Type& name) {
  const MaybeType own = library_data(name.as<types::GlobalVar>()->name);
  return own && own->is(name);
}

void map_kind(Io& io, Kind& kind) {
  io.enumeration(kind, {{"type", Kind::Type},
                        {"size", Kind::ShapeVar},
                        {"dtype", Kind::BaseType},
                        {"axes", Kind::Shape},
                        {"constraint", Kind::Constraint},
                        {"data_name", Kind::AdtHandle},
                        {"data_definition", Kind::TypeData}});
}

void map_data_key(Io& io, MaybeType& name) { map_key(io, name, true); }

void map_type(Io& io, MaybeType& type) {
  if (io.is_reading()) {
    type = types::none();
    const size_t index = io.kind() == serial::Kind::Map ? form_here(io, form_keys) : std::size(form_keys) - 1;
    if (index < std::variant_size_v<Compound>) return map_compound(io, type, empty_compound(index));
    return index + 1 == std::size(form_keys) ? map_prim(io, type)
                                             : map_mention(io, type, form_keys[index] == "data");
  }
  std::visit(
      [&]<class Form>(const Form& form) {
        if constexpr (std::same_as<Form, types::Prim>) {
          map_prim(io, type);
        } else if constexpr (std::constructible_from<Compound, Form>) {
          map_compound(io, type, form);
        } else {
          map_mention(io, type, std::same_as<Form, types::GlobalVar>);
        }
      },
      type->node().form);
}

void map_type_tables(Io& io, std::span<const Type> roots, serial::Callback<> body) {
  Tables tables = io.is_writing() ? Collector(roots).tables : Tables();
  io.with(tables, [&] {
    if (io.is_writing()) body();
    if (!tables.variables.empty() || io.has("variables")) {
      io.at("variables", [&] {
        for (auto& each : tables.variables)
          io.at(each.first, [&] { map_variable(io, each.first, each.second); });
        io.each_key([&](std::string_view key) {
          map_variable(io, std::string(key), tables.variables[std::string(key)]);
        });
      });
    }
    if (io.is_reading()) make_variables(tables);
    if (!tables.data_types.empty() || io.has("data_types")) {
      io.at("data_types", [&] {
        if (io.is_reading()) return read_data_types(io, tables);
        for (const auto& each : tables.data_types)
          io.at(each.first, [&] { map_data_type(io, each.first, each.second); });
      });
    }
    if (io.is_reading()) body();
  });
}

}  // namespace nybble::saved
