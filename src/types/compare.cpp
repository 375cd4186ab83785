#include "types/compare.h"

#include <algorithm>
#include <numeric>

#include "nybble/error.h"
#include "types/bounds.h"
#include "types/polynomial.h"

namespace nybble {
namespace {

using Relation = SizeFact::Relation;

constexpr int64_t max_cases = 256;
constexpr int64_t max_period = int64_t{1} << 30;

Verdict verdict_of(bool holds) { return holds ? Verdict::Proved : Verdict::Refuted; }

const Atom& atom_of(const Size& variable) { return *variable.terms()[0].factors[0]; }

/// A fact to decide, and what may be assumed.
struct Problem {
  SizeFact goal;
  std::vector<SizeFact> known;

  /// Puts `value` for the variable, whose own bounds become facts. Empty if that contradicts what is known.
  std::optional<Problem> with(const Size& variable, const Size& value) const {
    std::vector<SizeFact> facts = known;
    const Atom& atom = atom_of(variable);
    if (!atom.may_be_negative) facts.push_back(SizeFact::at_most(0, value));
    if (atom.extent) facts.push_back(SizeFact::less(value, *atom.extent));

    const Substitution values{{atom.id, value}};
    Problem result{{goal.size.substitute(values), goal.relation}, {}};
    for (SizeFact& fact : facts) {
      fact.size = fact.size.substitute(values);
      const auto constant = fact.size.constant();
      if (constant && !fact.holds_for(*constant)) return std::nullopt;
      if (!constant) result.known.push_back(std::move(fact));
    }
    return result;
  }
};

/// The facts that a chain of shared variables links to the size.
std::vector<SizeFact> facts_about(const Size& size, std::span<const SizeFact> known) {
  std::vector<SizeFact> linked;
  std::vector<SizeFact> others(known.begin(), known.end());
  for (std::vector<Size> pending{size}; !pending.empty() && !others.empty();) {
    const std::vector<Size> variables = pending.back().variables();
    pending.pop_back();
    for (const Size& variable : variables) {
      if (const auto& extent = atom_of(variable).extent) pending.push_back(*extent);
      std::erase_if(others, [&](const SizeFact& fact) {
        if (!fact.size.mentions(variable.id())) return false;
        linked.push_back(fact);
        pending.push_back(fact.size);
        return true;
      });
    }
  }
  return linked;
}

/// A `c` such that writing the variable as `c * q + r` takes it out of every division by a constant, or 1.
int64_t period_of(const Size& size, VariableId variable) {
  int64_t period = 1;
  for (const Term& term : size.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (!atom->left.mentions(variable) && !atom->right.mentions(variable)) continue;
      const int64_t divisor = atom->kind == Atom::Kind::FloorDiv ? atom->right.constant().value_or(1) : 1;
      const int64_t inner = std::lcm(period_of(atom->left, variable), period_of(atom->right, variable));
      if (divisor > max_period / inner) return 1;
      period = std::lcm(period, divisor * inner);
      if (period > max_period) return 1;
    }
  }
  return period;
}

Size quotient_variable(const Size& variable) {
  return atom_of(variable).may_be_negative ? Size::signed_variable("q") : Size::variable("q");
}

/// Uses up one known equation: `n == m + 1` replaces `n`, and `k % 32 == 0` replaces `k` by `32 * q`.
std::optional<Problem> use_an_equation(const Problem& problem) {
  for (const auto& [size, relation] : problem.known) {
    if (relation != Relation::Zero) continue;
    for (const Size& variable : size.variables()) {
      std::optional<Size> value;
      const std::optional<Size> slope = size.coefficient_of(variable.id());
      if (slope == Size(1) || slope == Size(-1)) {
        value = variable - *slope * size;
      } else if (const int64_t period = period_of(size, variable.id()); period > 1) {
        const Size remainder = floor_mod(variable, period);
        if (size == remainder || size == -remainder) value = period * quotient_variable(variable);
      }
      // An index whose extent mentions the variable would bring it back.
      const auto is_index = [](const Size& other) { return atom_of(other).extent.has_value(); };
      if (!value || std::ranges::any_of(value->variables(), is_index)) continue;
      if (auto solved = problem.with(variable, *value)) return solved;
    }
  }
  return std::nullopt;
}

Verdict decide_by_bounds(const Problem& problem) {
  const auto& [size, relation] = problem.goal;
  if (const auto constant = size.constant()) return verdict_of(problem.goal.holds_for(*constant));

  std::vector<Size> assumed;
  bool is_zero_excluded = polynomial::constant_term(size) % polynomial::common_coefficient(size) != 0;
  for (const SizeFact& fact : problem.known) {
    if (fact.relation != Relation::NotZero) assumed.push_back(fact.size);
    if (fact.relation == Relation::Zero) assumed.push_back(-fact.size);
  }
  for (const SizeFact& fact : problem.known) {
    if (fact.relation != Relation::NotZero) continue;
    for (const Size& signed_size : {fact.size, -fact.size}) {
      is_zero_excluded = is_zero_excluded || signed_size == size;
      if (prove_not_negative(signed_size, assumed)) assumed.push_back(signed_size - 1);
    }
  }

  const auto proves = [&](const Size& goal) { return prove_not_negative(goal, assumed); };
  if (relation == Relation::NotNegative) {
    return proves(size) ? Verdict::Proved : proves(-size - 1) ? Verdict::Refuted : Verdict::Open;
  }
  if (is_zero_excluded || proves(size - 1) || proves(-size - 1))
    return verdict_of(relation == Relation::NotZero);
  if (proves(size) && proves(-size)) return verdict_of(relation == Relation::Zero);
  return Verdict::Open;
}

/// `cases` is how many ways the problem may still be split.
Verdict solve(Problem problem, int64_t cases) {
  while (auto simpler = use_an_equation(problem)) problem = std::move(*simpler);
  if (const Verdict verdict = decide_by_bounds(problem); verdict != Verdict::Open) return verdict;

  for (const Size& variable : problem.goal.size.variables()) {
    const int64_t period = period_of(problem.goal.size, variable.id());
    if (period == 1 || period > cases) continue;
    const Size multiple = period * quotient_variable(variable);
    std::optional<Verdict> shared;
    for (int64_t remainder = 0; remainder < period; ++remainder) {
      const std::optional<Problem> part = problem.with(variable, multiple + remainder);
      if (!part) continue;
      const Verdict verdict = solve(*part, cases / period);
      if (verdict == Verdict::Open || shared.value_or(verdict) != verdict) return Verdict::Open;
      shared = verdict;
    }
    return shared.value_or(Verdict::Open);
  }
  return Verdict::Open;
}

}  // namespace

bool SizeFact::holds_for(int64_t value) const {
  return relation == Relation::NotNegative ? value >= 0 : (value == 0) == (relation == Relation::Zero);
}

Verdict decide(const SizeFact& fact, std::span<const SizeFact> known) {
  if (const auto constant = fact.size.constant()) return verdict_of(fact.holds_for(*constant));
  try {
    return solve({fact, facts_about(fact.size, known)}, max_cases);
  } catch (const CompileError&) {
    return Verdict::Open;  // A case outgrew what a size can hold.
  }
}

}  // namespace nybble
