#include "passes/size_classes.h"

#include <algorithm>
#include <cmath>

namespace nybble {
namespace {

SizeFact opposite(const SizeFact& fact) {
  switch (fact.relation) {
    case SizeFact::Relation::Zero: return SizeFact::differ(fact.size, 0);
    case SizeFact::Relation::NotZero: return SizeFact::equal(fact.size, 0);
    case SizeFact::Relation::NotNegative: break;
  }
  return SizeFact::less(fact.size, 0);
}

}  // namespace

void SizeClasses::set_layout_example(const Size& variable, int64_t value) {
  set_example(variable, value);
  layout_variables_.push_back(variable.id());
}

bool SizeClasses::holds(const SizeFact& fact) {
  const auto is_mentioned = [&](VariableId variable) { return fact.size.mentions(variable); };
  const bool may_guard =
      guarding_ != Guarding::LayoutAlone || std::ranges::any_of(layout_variables_, is_mentioned);
  const std::optional<int64_t> value = example(fact.size);
  if (!value || !may_guard) return decide(fact) == Verdict::Proved;
  const bool answer = fact.holds_for(*value);
  if (!answer && guarding_ != Guarding::EveryAnswer) return false;
  const SizeFact guard = answer ? fact : opposite(fact);
  if (!fact.size.constant() && std::ranges::find(guards_, guard) == guards_.end()) guards_.push_back(guard);
  return answer;
}

std::optional<int> SizeClasses::exactly(const Size& size, int most) {
  if (!at_most(size, most)) return std::nullopt;
  for (int value = 1; value <= most; ++value) {
    if (holds(SizeFact::equal(size, value))) return value;
  }
  return std::nullopt;
}

double SizeClasses::slope(const Size& position, const Size& axis) const {
  // Far enough to step over a block, so that `j // 32` counts as moving.
  constexpr int64_t distance = 1024;
  constexpr int64_t unknown_size = 64;
  SizeValues values;
  for (const Size& variable : position.variables()) {
    const Atom& atom = *variable.terms()[0].factors[0];
    const int64_t value = example(variable).value_or(atom.extent ? 0 : unknown_size);
    // An empty example must not hide the order that its class shares with full tensors.
    values[atom.id] = atom.extent || atom.may_be_negative ? value : std::max<int64_t>(value, 2);
  }
  const auto at = [&](int64_t step) {
    values[axis.id()] = step;
    return static_cast<double>(position.evaluate(values).value_or(0));
  };
  const double first_step = std::abs(at(1) - at(0));
  return first_step > 0 ? first_step : std::abs(at(distance) - at(0)) / distance;
}

}  // namespace nybble
