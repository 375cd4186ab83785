// A goal is a size to be shown not negative. Each step trades it for a goal that is no easier: it replaces
// the outermost atom by the bound that hurts most, or takes away a multiple of a fact. Constant bounds end a
// proof.
#include "types/bounds.h"

#include <algorithm>

#include "nybble/error.h"
#include "types/compare.h"
#include "types/polynomial.h"

namespace nybble {
namespace {

constexpr int max_facts_in_a_proof = 3;
constexpr int max_steps = 200;  // For each number of facts.

/// Divides out the coefficients' common factor, which for integers rounds the constant down.
Size tighten(const Size& goal) {
  const int64_t common = polynomial::common_coefficient(goal);
  if (common <= 1) return goal;
  std::vector<Term> terms(goal.terms().begin(), goal.terms().end());
  for (Term& term : terms) term.coefficient = polynomial::floor_quotient(term.coefficient, common);
  return Size(std::move(terms));
}

/// The deepest atom, or else the latest index, so that none that is left has a bound that mentions it.
AtomPtr outermost_atom(const Size& size) {
  AtomPtr outermost;
  const auto is_bounded = [](const AtomPtr& atom) { return atom->depth > 0 || atom->extent; };
  for (const Term& term : size.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (is_bounded(atom) && (!outermost || polynomial::compare(atom, outermost) > 0)) outermost = atom;
    }
  }
  return outermost;
}

class Prover {
 public:
  void assume(const Size& size) {
    const Size fact = tighten(size);
    if (fact.constant() || std::ranges::find(facts_, fact) != facts_.end()) return;
    facts_.push_back(fact);
    // If a product of sizes is positive, so is each of them.
    const Term& product = fact.terms()[0];
    if (fact.terms().size() == 2 && polynomial::constant_term(fact) < 0 && product.coefficient > 0 &&
        product.factors.size() > 1 && polynomial::factors_are_never_negative(product.factors)) {
      for (const AtomPtr& factor : product.factors) assume(Size(factor) - 1);
    }
  }

  /// Where an index has a value, its extent is not empty.
  void assume_indices_exist(const Size& size) {
    for (const Size& variable : size.variables()) {
      const std::optional<Size>& extent = variable.terms()[0].factors[0]->extent;
      if (extent && !extent->constant()) assume(*extent - 1);
    }
  }

  /// Tries short proofs first, so that one unhelpful fact cannot use up all the steps.
  bool prove(const Size& goal) {
    for (int facts = 0; facts <= max_facts_in_a_proof; ++facts) {
      steps_ = 0;
      wanted_more_facts_ = false;
      if (prove(goal, facts)) return true;
      if (!wanted_more_facts_) break;
    }
    return false;
  }

 private:
  bool prove(const Size& size, int facts) {
    const Interval bounds = interval_of(size);
    if (bounds.low >= 0) return true;
    if (bounds.high < 0 || ++steps_ > max_steps) return false;
    const Size goal = tighten(size);
    return by_fact(goal, facts) || by_outermost_atom(goal, facts);
  }

  bool by_fact(const Size& goal, int facts) {
    // A copy, since the cases of a proof add facts meanwhile.
    for (const Size& fact : std::vector(facts_)) {
      for (const Term& known : fact.terms()) {
        if (known.factors.empty()) continue;
        for (const Term& wanted : goal.terms()) {
          if ((known.coefficient < 0) != (wanted.coefficient < 0)) continue;
          auto factors = polynomial::factors_without(wanted, known);
          if (!factors || !polynomial::factors_are_never_negative(*factors)) continue;
          if (facts == 0) {
            wanted_more_facts_ = true;
            return false;
          }
          const Size sign = known.coefficient < 0 ? -1 : 1;
          const Size multiple = sign * polynomial::size_of({wanted.coefficient, std::move(*factors)});
          const Size scale = sign * known.coefficient;
          if (prove(scale * goal - multiple * fact + scale - 1, facts - 1)) return true;
        }
      }
    }
    return false;
  }

  bool by_outermost_atom(const Size& goal, int facts) {
    const AtomPtr atom = outermost_atom(goal);
    if (!atom) return false;
    const auto [slope, rest] = polynomial::divide_terms(goal, {1, {atom}});
    const auto holds_at = [&](const Size& value) { return prove(slope * value + rest, facts); };
    const bool rises = prove(slope, 0);
    const bool falls = !rises && prove(-slope, 0);
    const Size& left = atom->left;
    const Size& right = atom->right;

    if (atom->kind == Atom::Kind::Min || atom->kind == Atom::Kind::Max) {
      const bool is_min = atom->kind == Atom::Kind::Min;
      if ((is_min ? falls : rises) && (holds_at(left) || holds_at(right))) return true;
      const Size left_wins = is_min ? right - left : left - right;
      return assuming(left_wins, [&] { return holds_at(left); }) &&
             assuming(-left_wins - 1, [&] { return holds_at(right); });
    }
    if (atom->kind == Atom::Kind::Variable) {
      return (falls || holds_at(0)) && (rises || holds_at(atom->extent.value_or(0) - 1));
    }
    if (!rises && !falls) return false;

    // For a positive divisor, left - right + 1 <= right * atom <= left. The second needs no more than left >=
    // 0.
    const Size bound = rises ? left - right + 1 : left;
    const bool divides = prove(right - 1, facts);
    if (const auto multiple = exact_div(slope, right)) {
      const bool is_bound = divides || (falls && prove(left, facts) && prove(-*multiple, 0));
      if (is_bound && prove(*multiple * bound + rest, facts)) return true;
    } else if (divides && prove(slope * bound + right * rest + right - 1, facts)) {
      return true;
    }
    const int64_t end = rises ? atom->interval.low : atom->interval.high;
    if (std::abs(end) != Interval::unbounded && holds_at(end)) return true;
    return !right.constant() && prove(left, facts) && holds_at(rises ? 0 : left);
  }

  template <typename Proof>
  bool assuming(const Size& fact, const Proof& proof) {
    const size_t count = facts_.size();
    assume(fact);
    const bool proved = proof();
    facts_.resize(count);
    return proved;
  }

  std::vector<Size> facts_;
  int steps_ = 0;
  bool wanted_more_facts_ = false;
};

}  // namespace

bool prove_not_negative(const Size& size, std::span<const Size> assumed) {
  const Interval bounds = interval_of(size);
  if (bounds.low >= 0 || bounds.high < 0) return bounds.low >= 0;
  try {
    Prover prover;
    for (const Size& fact : assumed) prover.assume(fact);
    prover.assume_indices_exist(size);
    return prover.prove(size);
  } catch (const CompileError&) {
    return false;  // A goal outgrew what a size can hold.
  }
}

}  // namespace nybble
