// The table of relations, and the two that are built in.
#include "types/relations.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>

#include "types/compare.h"

namespace nybble::types {
namespace {

/// All its arguments are one type, so it works in both directions.
bool identity(const Relation& relation, Reporter& reporter) {
  for (const Type& argument : relation.arguments) reporter.unify(relation.arguments[0], argument);
  return true;
}

/// Only a missing axis, a 1 or a `?` stretches.
Axis broadcast_axis(const Axis& a, const Axis& b, const std::function<void()>& fail) {
  const auto* first = std::get_if<Size>(&a);
  const auto* second = std::get_if<Size>(&b);
  if (first != nullptr && *first == 1) return b;
  if (second != nullptr && *second == 1) return a;
  if (first == nullptr || second == nullptr) return first == nullptr ? b : a;
  if (decide(SizeFact::equal(*first, *second)) != Verdict::Proved) fail();
  return a;
}

/// The results are the inputs' common shape. It works forwards only.
bool broadcast(const Relation& relation, Reporter& reporter) {
  const std::span inputs = std::span(relation.arguments).first(relation.inputs);
  if (inputs.empty()) reporter.fail("it needs an input");
  for (const Type& input : inputs) {
    const Type type = expand(input);
    if (type.as<Hole>() != nullptr) return false;
    if (type.as<Tensor>() == nullptr) reporter.fail(type.to_string() + " is not a tensor");
    const auto is_run = [](const Axis& axis) { return std::holds_alternative<Type>(axis); };
    if (std::ranges::any_of(type.as<Tensor>()->axes, is_run)) return false;
  }
  Tensor common = *expand(inputs[0]).as<Tensor>();
  for (const Type& input : inputs.subspan(1)) {
    const Tensor next = *expand(input).as<Tensor>();
    const Type so_far = common;
    reporter.unify(Tensor{common.element}, Tensor{next.element});
    if (next.axes.size() > common.axes.size())
      common.axes.insert(common.axes.begin(), next.axes.size() - common.axes.size(), Size(1));
    auto place = common.axes.end() - std::ssize(next.axes);
    for (const Axis& axis : next.axes) {
      *place = broadcast_axis(*place, axis, [&] {
        reporter.fail(fmt::format("the sizes of {} and {} must match, or one must be 1", so_far.to_string(),
                                  input.to_string()));
      });
      ++place;
    }
  }
  for (const Type& result : std::span(relation.arguments).subspan(relation.inputs))
    reporter.unify(result, common);
  return true;
}

struct Registry {
  std::mutex lock;
  std::map<std::string, Rule> rules{{"identity", identity}, {"broadcast", broadcast}};
};

Registry& registry() {
  static Registry all;
  return all;
}

}  // namespace

void register_relation(const std::string& name, Rule rule) {
  if (!rule) throw Error(fmt::format("the relation '{}' needs a rule", name));
  const std::scoped_lock guard(registry().lock);
  if (!registry().rules.emplace(name, std::move(rule)).second)
    throw Error(fmt::format("the relation '{}' is already registered", name));
}

bool is_relation(const std::string& name) { return find_rule(name) != nullptr; }

Rule find_rule(const std::string& name) {
  const std::scoped_lock guard(registry().lock);
  const auto found = registry().rules.find(name);
  return found != registry().rules.end() ? found->second : nullptr;
}

}  // namespace nybble::types
