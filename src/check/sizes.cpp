#include "check/sizes.h"

#include <algorithm>
#include <ranges>

namespace nybble::check {

std::string without_placeholders(std::string text) {
  for (size_t at = 0; (at = text.find("{}", at)) != std::string::npos;) text.insert(++at, " ");
  return text;
}

Verdict Sizes::decide(const SizeFact& written) const {
  const SizeFact fact{assumptions_.current(written.size), written.relation};
  if (fact.size.constant()) return nybble::decide(fact);
  // A call with a unit axis gets an instance of its own, so here an inferred size is not 1.
  if (fact.relation != SizeFact::Relation::NotNegative && fact.size.terms().size() == 2) {
    for (const Size& candidate : {fact.size + 1, 1 - fact.size}) {
      if (candidate.as_variable() && assumptions_.is_never_one(candidate)) {
        return fact.relation == SizeFact::Relation::Zero ? Verdict::Refuted : Verdict::Proved;
      }
    }
  }
  return nybble::decide(fact, builder_.facts().about(fact.size));
}

Size Sizes::least(const Size& a, const Size& b) const {
  return proves(SizeFact::at_most(a, b)) ? a : proves(SizeFact::at_most(b, a)) ? b : min(a, b);
}

Size Sizes::greatest(const Size& a, const Size& b) const {
  return proves(SizeFact::at_most(b, a)) ? a : proves(SizeFact::at_most(a, b)) ? b : max(a, b);
}

std::string Sizes::show(const Size& size) const {
  const std::string text = assumptions_.as_written(size).to_string();
  return text.find('?') == std::string::npos ? text : "?";
}

void Sizes::fail(const Complaint& complaint, std::string_view advice) const {
  std::string detail = complaint.detail.text;
  for (const Size& size : complaint.detail.sizes) detail.replace(detail.find("{}"), 2, show(size));
  reporter_.fail(complaint.code, complaint.what, detail.append(advice));
}

/// Whether `zero == 0` says that one argument's size is a multiple, or a function of others.
bool Sizes::learn(const Size& zero) const {
  if (builder_.is_conditional() || assumptions_.mentions(zero, SizeKind::Hidden)) return false;
  for (const Term& term : zero.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::FloorDiv || !atom->left.as_variable()) continue;
      const auto divisor = atom->right.constant();
      if (divisor && zero.substitute({{atom->left.id(), *divisor * Size::variable("q")}}) == 0 &&
          exact_div(zero, floor_mod(atom->left, *divisor))) {
        assumptions_.solve_as_multiple(atom->left, *divisor, reporter_.span);
        return true;
      }
    }
  }
  // Earlier arguments, and names that the user chose, are the ones to keep.
  Shape variables = zero.variables();
  std::ranges::sort(variables, std::greater{}, [&](const Size& variable) {
    return std::pair(assumptions_.kind_of(variable), variable.id());
  });
  for (const Size& variable : variables) {
    const std::optional<Size> slope = zero.coefficient_of(variable.id());
    if (!slope || !slope->constant()) continue;
    if (const auto value = exact_div(*slope * variable - zero, *slope)) {
      assumptions_.solve(variable, *value, reporter_.span);
      return true;
    }
  }
  return false;
}

void Sizes::require(const SizeFact& fact, const Complain& complain) {
  const Verdict verdict = decide(fact);
  if (verdict == Verdict::Proved) return;
  if (verdict == Verdict::Open && fact.relation == SizeFact::Relation::Zero &&
      learn(assumptions_.current(fact.size)))
    return;
  Complaint complaint = complain();
  if (verdict == Verdict::Refuted) fail(complaint);
  graph::Message& message = complaint.detail;
  message.text = reporter_.attributed(without_placeholders(complaint.what) +
                                      (message.text.empty() ? "" : ": ") + message.text);
  builder_.effect(graph::CheckSize{fact, std::move(message)});
  builder_.assume(fact);
}

void Sizes::require_equal(const Size& first, const Size& second, const Complain& complain) {
  const Size a = assumptions_.current(first);
  const Size b = assumptions_.current(second);
  if (a == b) return;
  const SizeFact fact = SizeFact::equal(a, b);
  const bool is_named = !assumptions_.mentions(fact.size, SizeKind::Inferred) &&
                        !assumptions_.mentions(fact.size, SizeKind::Hidden) &&
                        !(assumptions_.has_unit_axis && (a == 1 || b == 1));
  // `32 * (k // 32)` against `k`, or `min(n, 4)` against 4, is a matter of divisibility or bounds.
  const bool is_related =
      a.constant() || b.constant() || std::ranges::is_permutation(a.variables(), b.variables());
  if (is_named && (is_polynomial(fact.size) || !is_related) && decide(fact) == Verdict::Open) {
    fail(complain(), "; if they always do, give them one name or `assert` that they are equal");
  }
  require(fact, complain);
}

Size Sizes::extent(const Size& size) {
  require(SizeFact::at_most(0, size), [&] {
    return Complaint{ErrorCode::InvalidValue, "a size cannot be negative", {"this one is {}", {size}}};
  });
  return size;
}

Size Sizes::forget(const Size& size) { return builder_.let_size(Size::variable("?"), size); }

void solve_equations(std::span<const Equation> equations, const std::function<bool(const Size&)>& is_known,
                     const std::function<void(const Solution&)>& accept) {
  for (bool has_solved = true; std::exchange(has_solved, false);) {
    for (size_t i = 0; i < equations.size(); ++i) {
      const auto& [pattern, actual] = equations[i];
      Shape unknowns = pattern.variables();
      std::erase_if(unknowns, is_known);
      if (unknowns.size() != 1) continue;
      const std::optional<Size> slope = pattern.coefficient_of(unknowns[0].id());
      if (!slope) continue;
      const Size product = actual - (pattern - *slope * unknowns[0]);
      const bool is_negative = slope->constant().value_or(0) < 0;
      accept({i, unknowns[0], is_negative ? floor_div(-product, -*slope) : floor_div(product, *slope)});
      has_solved = true;
    }
  }
}

}  // namespace nybble::check
