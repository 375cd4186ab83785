// Records, data types, and the annotations that are made by indexing.
#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "check/builtins.h"
#include "check/constants.h"
#include "check/evaluator.h"
#include "check/suggestions.h"
#include "syntax/parse.h"

namespace nybble::check {
namespace {

/// Kernels cache by a record's identity, so each class of the library's must have only one.
Value interned(const syntax::Class& node, const Value& record) {
  static std::mutex mutex;
  static std::map<const syntax::Class*, Value> records;
  const std::scoped_lock lock(mutex);
  return records.try_emplace(&node, record).first->second;
}

/// A data type is its definition, so every check must find the same one.
std::recursive_mutex data_class_lock;

template <class Visit>
void for_each_annotation(const Known& annotation, const Visit& visit) {
  if (const auto* tuple = std::get_if<Tuple>(&annotation.value)) std::ranges::for_each(tuple->items, visit);
  if (const auto* tensor = std::get_if<Annotation>(&annotation.value)) visit(*tensor->element);
  if (const auto* former = std::get_if<FormerPtr>(&annotation.value);
      former != nullptr && (*former)->arguments)
    std::ranges::for_each(*(*former)->arguments, visit);
}

/// The type variables of an alias, in the order that they first appear.
void collect_variables(const Known& annotation, std::vector<std::string>& names) {
  const auto* variable = std::get_if<DTypeVariable>(&annotation.value);
  if (variable != nullptr && std::ranges::count(names, variable->name) == 0) names.push_back(variable->name);
  for_each_annotation(annotation, [&](const Known& part) { collect_variables(part, names); });
}

Known with_arguments(Known annotation, const std::map<std::string, Known>& arguments) {
  const auto replace = [&](std::vector<Known>& parts) {
    for (Known& part : parts) part = with_arguments(std::move(part), arguments);
  };
  if (const auto* variable = std::get_if<DTypeVariable>(&annotation.value))
    return arguments.at(variable->name);
  if (auto* tuple = std::get_if<Tuple>(&annotation.value)) replace(tuple->items);
  if (auto* tensor = std::get_if<Annotation>(&annotation.value))
    tensor->element = std::make_shared<const Known>(with_arguments(*tensor->element, arguments));
  if (auto* applied = std::get_if<FormerPtr>(&annotation.value);
      applied != nullptr && (*applied)->arguments) {
    Former copy = **applied;
    replace(*copy.arguments);
    *applied = former(std::move(copy));
  }
  return annotation;
}

Type definition_of(Context& context, const DataClass& declared_class) {
  const Override at_class(context.reporter.span, declared_class.span);
  const std::string name = declared_class.name.to_string();
  types::Data data{declared_class.name};
  TypeBindings parameters;
  for (const Known& parameter : declared_class.parameters) {
    const auto* variable = std::get_if<DTypeVariable>(&parameter.value);
    if (variable == nullptr || variable->kind.value_or(types::Kind::Type) != types::Kind::Type) {
      context.fail(ErrorCode::WrongKind,
                   fmt::format("parameter {} of {} must be a type variable of the kind Type",
                               data.parameters.size(), name),
                   R"(make one with ny.TypeVar("T"))");
    }
    parameters.types.emplace(variable->name, data.parameters.emplace_back(types::variable(
                                                 variable->name, types::Kind::Type, declared_class.span)));
  }
  for (const auto& [own_name, fields, annotations] : declared_class.constructors) {
    types::Constructor& constructor =
        data.constructors.emplace_back(types::Constructor{own_name, fields, {}, data.name});
    for (size_t i = 0; i < fields.size(); ++i) {
      const Declared field = declared(context, from_known(context, annotations.at(i), ""));
      TypeBindings bindings = parameters;
      const Type& type = constructor.items.emplace_back(instantiate(context, field, bindings));
      if (!type.node().has_holes) continue;
      context.fail(ErrorCode::Annotation,
                   fmt::format("field `{}` of {}.{} is declared {}, which leaves its type open", fields[i],
                               name, own_name, to_string(field)),
                   "give it a dtype and a rank, or make its whole type a parameter, as in ny.Data[T]");
    }
  }
  return {std::move(data), declared_class.span};
}

void define_all(Context& context, std::span<const DataClass> classes) {
  std::vector<Type> definitions;
  for (const DataClass& each : classes) definitions.push_back(definition_of(context, each));
  context.reporter.locating([&] { types::define(definitions); });
}

}  // namespace

void define_data_classes(std::span<const DataClass> classes) {
  Assumptions assumptions;
  Context context(assumptions);
  define_all(context, classes);
}

Value Evaluator::define_record(const syntax::Class& node) {
  const auto refuse = [&](std::string_view what, std::string_view way_out) {
    context.fail(ErrorCode::Unsupported, fmt::format("{} is outside nybble's subset of Python", what),
                 way_out);
  };
  const Value base = node.bases.size() == 1 ? evaluate(*node.bases[0]) : None{};
  const auto* object = base.as<std::shared_ptr<const Foreign>>();
  if (object == nullptr || (*object)->path != "typing.NamedTuple")
    refuse("this class", "derive it from `typing.NamedTuple` or `ny.Data`");

  auto record = std::make_shared<RecordClass>(RecordClass{.name = std::string(node.name)});
  for (const syntax::Stmt* statement : node.body) {
    if (statement->as<syntax::Evaluate>() != nullptr) continue;
    point_at(statement->range);
    const auto* field = statement->as<syntax::Assign>();
    if (field == nullptr || field->annotation == nullptr ||
        field->targets[0]->as<syntax::Name>() == nullptr) {
      refuse("a record with more than annotated fields", "write methods as functions");
    }
    record->fields.emplace_back(field->targets[0]->as<syntax::Name>()->text);
    record->annotations.push_back(known_annotation(evaluate_annotation(*field->annotation)));
    if (field->value == nullptr && record->defaults.empty()) continue;
    const auto value = field->value != nullptr ? to_known(evaluate(*field->value)) : std::nullopt;
    if (!value)
      context.fail(ErrorCode::NotConstant, "this field needs a default that is a Python constant",
                   "put fields without one first");
    record->defaults.push_back(*value);
  }
  return std::shared_ptr<const RecordClass>(std::move(record));
}

DataClass Evaluator::read_data_class(const syntax::Class& node, const Former& base, const Type& name) {
  DataClass result{name, base.arguments.value_or(std::vector<Known>{}), {}, context.reporter.span};
  const auto refuse_unless = [&](bool is_allowed, std::string_view way_out) {
    if (!is_allowed)
      context.fail(ErrorCode::Unsupported, "this part of a data type is outside nybble's subset of Python",
                   way_out);
  };
  for (const syntax::Stmt* statement : node.body) {
    if (statement->as<syntax::Evaluate>() != nullptr) continue;
    point_at(statement->range);
    const auto* inner = statement->as<syntax::Class>();
    refuse_unless(inner != nullptr && inner->bases.empty(),
                  "write a plain class for each constructor, and methods as functions");
    DataClass::Constructor& constructor =
        result.constructors.emplace_back(DataClass::Constructor{std::string(inner->name)});
    for (const syntax::Stmt* line : inner->body) {
      if (line->as<syntax::Evaluate>() != nullptr) continue;
      point_at(line->range);
      const auto* field = line->as<syntax::Assign>();
      refuse_unless(
          field != nullptr && field->value == nullptr && field->targets[0]->as<syntax::Name>() != nullptr,
          "a constructor has only annotated fields, without defaults");
      constructor.fields.emplace_back(field->targets[0]->as<syntax::Name>()->text);
      constructor.annotations.push_back(known_annotation(evaluate_annotation(*field->annotation)));
    }
  }
  return result;
}

Value Evaluator::define_class(const Scope& scope, const syntax::Stmt& statement) {
  const syntax::Class& node = *statement.as<syntax::Class>();
  const Value base = node.bases.size() == 1 ? evaluate(*node.bases[0]) : None{};
  point_at(statement.range);
  const Former* data_base = base.as_former(Former::Kind::DataBase);
  if (data_base == nullptr)
    return scope.is_library ? interned(node, define_record(node)) : define_record(node);

  const std::scoped_lock lock(data_class_lock);
  if (const auto found = scope.data_types.find(&statement); found != scope.data_types.end())
    return former({Former::Kind::Data, found->second});
  // The library's classes never mention the user's, so they are defined apart from them.
  if (!open_classes_.empty() && open_classes_.begin()->second.span().file != scope.tree->file) {
    const Override no_names(open_classes_, {});
    const Override no_classes(read_classes_, {});
    return define_class(scope, statement);
  }
  const bool is_outermost = open_classes_.empty();
  const Type name(types::GlobalVar{std::string(node.name)}, scope.tree->span(statement.range));
  open_classes_.emplace(&statement, name);
  try {
    const Override whole_file(horizon_, {});
    DataClass read = read_data_class(node, *data_base, name);
    read_classes_.push_back(std::move(read));
    if (is_outermost) define_all(context, std::exchange(read_classes_, {}));
  } catch (...) {
    for (const auto& [open, open_name] : open_classes_)
      globals_.erase({open, open->as<syntax::Class>()->name});
    open_classes_.clear();
    read_classes_.clear();
    throw;
  }
  if (is_outermost) scope.data_types.merge(std::exchange(open_classes_, {}));
  return former({Former::Kind::Data, name});
}

Value Evaluator::evaluate_annotation(const syntax::Expr& expr) {
  const Override in_annotation(is_in_annotation_, true);
  return unquoted(evaluate(expr));
}

Value Evaluator::unquoted(const Value& annotation) {
  const auto* text = annotation.as<std::string>();
  if (text == nullptr) return annotation;
  std::vector<Diagnostic> faults;
  const auto tree = syntax::parse_module({"", *text}, faults);
  const auto* line =
      tree->body.size() == 1 && tree->slots == 0 ? tree->body[0]->as<syntax::Evaluate>() : nullptr;
  if (line == nullptr || text->find("lambda") != std::string::npos) {
    context.fail(ErrorCode::Annotation, fmt::format("the string \"{}\" is not a type", *text),
                 R"(write one such as f32["n"])");
  }
  const Override in_quotes(is_in_quotes_, true);
  return evaluate(*line->value);
}

Value Evaluator::former_attribute(const Former& owner, std::string_view name) {
  std::vector<std::string> candidates;
  if (owner.kind == Former::Kind::Data && types::definition_of(owner.name.value()) != nullptr) {
    for (const types::Constructor& constructor : owner.data().constructors) {
      if (constructor.name == name)
        return former({Former::Kind::Constructor, owner.name, candidates.size(), owner.arguments});
      candidates.push_back(constructor.name);
    }
    const std::string own = owner.name->to_string();
    const std::optional<Value> of_library = library_member(own);
    if (of_library && same(*of_library, former({Former::Kind::Data, owner.name}))) {
      if (auto function = library_member(fmt::format("_{}_{}", own, name))) return std::move(*function);
    }
  }
  context.fail(ErrorCode::UnknownName, fmt::format("{} has no attribute `{}`", to_string(owner), name),
               suggestion(name, candidates, "a data type's attributes are its constructors"));
}

/// Empty unless the object is a generic type or an alias of one.
std::optional<Value> Evaluator::index_type(const Value& object, Values parts) {
  const auto* foreign = object.as<std::shared_ptr<const Foreign>>();
  const bool is_callable = foreign != nullptr && (*foreign)->path == "collections.abc.Callable";
  const auto is_type = [](const Value& part) {
    return part.is<DType>() || part.is<Annotation>() || part.is<FormerPtr>() || part.is<DTypeVariable>() ||
           part.is<Builtin>() || part.is<TuplePtr>() || part.is<std::shared_ptr<const RecordClass>>();
  };
  const bool is_alias =
      (object.is<TuplePtr>() || object.is<Annotation>()) && !parts.empty() && is_type(parts[0]);
  if (!is_callable && !is_alias && !object.is<FormerPtr>()) return std::nullopt;

  std::vector<Known> arguments;
  for (const Value& part : parts) arguments.push_back(known_annotation(unquoted(part)));
  Former applied = object.is<FormerPtr>() ? **object.as<FormerPtr>() : Former{Former::Kind::Callable};
  if (!is_alias && !applied.arguments) {
    applied.arguments = std::move(arguments);
    Value result = former(applied);
    if (applied.kind != Former::Kind::DataBase) declared(context, result);  // Checks the arguments.
    return result;
  }
  const Known alias = known_annotation(object);
  std::vector<std::string> names;
  collect_variables(alias, names);
  if (names.empty() && object.is<TuplePtr>()) return std::nullopt;
  if (names.size() != arguments.size()) {
    context.fail(ErrorCode::Arguments,
                 fmt::format("this alias takes {} type argument{}, but got {}", names.size(),
                             names.size() == 1 ? "" : "s", arguments.size()));
  }
  std::map<std::string, Known> replacements;
  for (size_t i = 0; i < names.size(); ++i) replacements.emplace(names[i], arguments[i]);
  return from_known(context, with_arguments(alias, replacements), "");
}

}  // namespace nybble::check
