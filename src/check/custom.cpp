// Operators that C++ users register, each typed by a relation.
#include <fmt/core.h>

#include <mutex>

#include "check/boxes.h"
#include "check/constants.h"
#include "check/evaluator.h"

namespace nybble::check {
namespace {

struct Registry {
  std::mutex lock;
  std::map<std::string, CustomOperator> operators;
};

Registry& registry() {
  static Registry all;
  return all;
}

std::optional<CustomOperator> find_operator(const std::string& name) {
  const std::scoped_lock guard(registry().lock);
  const auto found = registry().operators.find(name);
  return found != registry().operators.end() ? std::optional(found->second) : std::nullopt;
}

types::Attribute attribute_of(Context& context, const Value& given) {
  const Value value = context.constant(given, "an attribute");
  if (const auto* truth = value.as<bool>()) return *truth;
  if (const auto* number = value.as<double>()) return *number;
  if (const auto* text = value.as<std::string>()) return *text;
  if (const auto* dtype = value.as<DType>()) return *dtype;
  if (!value.is<TuplePtr>()) return context.constant_integer(value, "an attribute");
  std::vector<int64_t> numbers;
  for (const Value& item : value.as_tuple()->items)
    numbers.push_back(context.constant_integer(item, "an attribute"));
  return numbers;
}

}  // namespace

void register_operator(const std::string& name, CustomOperator definition) {
  if (!types::is_relation(definition.relation))
    throw Error(fmt::format("the operator '{}' names the relation '{}', which is not registered", name,
                            definition.relation));
  const std::scoped_lock guard(registry().lock);
  if (!registry().operators.emplace(name, std::move(definition)).second)
    throw Error(fmt::format("the operator '{}' is already registered", name));
}

void Evaluator::solve_relations() {
  if (context.typing.solver.solve()) return;
  for (const Type& constraint : context.typing.solver.open_constraints()) {
    const auto* fact = constraint.as<types::Fact>();
    if (fact == nullptr) continue;
    const Override at_operator(context.reporter.span, constraint.span());
    context.sizes.require(fact->fact, [&] {
      return Complaint{
          ErrorCode::ShapeMismatch, fmt::format("this needs {}", context.typing.show(constraint)), {}};
    });
  }
}

/// Keyword arguments are the relation's attributes.
Value Evaluator::call_operator(const std::string& name, const Arguments& arguments) {
  const std::optional<CustomOperator> custom = find_operator(name);
  if (!custom)
    context.fail(ErrorCode::UnknownName, fmt::format("no operator `{}` is registered", name),
                 "call register_operator first");
  types::Relation relation{custom->relation, {}, custom->inputs};
  for (const auto& [keyword, value] : arguments) {
    if (!keyword.empty()) {
      relation.attributes.emplace(keyword, attribute_of(context, value));
      continue;
    }
    relation.arguments.push_back(type_of(context, value));
  }
  if (relation.arguments.size() != custom->inputs) {
    context.fail(ErrorCode::Arguments,
                 fmt::format("`{}` takes {} positional argument{}, but got {}", name, custom->inputs,
                             custom->inputs == 1 ? "" : "s", relation.arguments.size()));
  }
  const Type result = relation.arguments.emplace_back(types::hole());
  context.typing.solver.add({std::move(relation), context.reporter.span});
  solve_relations();
  if (context.is_definition) return stand_in_for(context, context.typing.solver.resolve(result));
  context.typing.solver.require_solved();
  if (!custom->implementation)
    context.fail(ErrorCode::Unsupported, fmt::format("the operator `{}` has a type, but cannot run", name),
                 "register it with an implementation");
  const Value value = call(from_known(context, {custom->implementation}, ""), arguments);
  return coerce(context, value, context.typing.solver.resolve(result),
                [&] { return fmt::format("the result of `{}`", name); });
}

}  // namespace nybble::check
