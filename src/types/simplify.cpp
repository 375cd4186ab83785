// The rules that keep divisions, minima and maxima in normal form.
#include <algorithm>
#include <numeric>

#include "nybble/size.h"
#include "types/bounds.h"
#include "types/compare.h"
#include "types/polynomial.h"

namespace nybble {
namespace {

using polynomial::Division;
using polynomial::floor_quotient;

bool is_division(const AtomPtr& atom) { return atom->kind == Atom::Kind::FloorDiv; }

bool has_division(const Size& size) {
  return std::ranges::any_of(size.terms(),
                             [](const Term& term) { return std::ranges::any_of(term.factors, is_division); });
}

/// `a // b`, if the bounds of `a` leave it one value.
std::optional<int64_t> settled_quotient(const Size& a, const Size& b) {
  if (a.terms().empty()) return 0;
  if (const auto divisor = b.constant()) {
    if (const auto dividend = a.constant()) return floor_quotient(*dividend, *divisor);
    const auto [low, high] = interval_of(a);
    if (low == -Interval::unbounded || high == Interval::unbounded) return std::nullopt;
    const int64_t quotient = floor_quotient(low, *divisor);
    return quotient == floor_quotient(high, *divisor) ? std::optional(quotient) : std::nullopt;
  }
  const Size is_positive[] = {b - 1};
  if (prove_not_negative(b - 1 - a, is_positive) && prove_not_negative(a, is_positive)) return 0;
  return std::nullopt;
}

/// A variable's term keeps its sign, so that `(31 - j) // 32` is still seen to be small.
Division divide_by_constant(const Size& a, int64_t b) {
  std::vector<Term> quotient;
  std::vector<Term> remainder;
  for (const auto& [coefficient, factors] : a.terms()) {
    const bool borrows = factors.empty() && coefficient % b < 0;
    quotient.push_back({coefficient / b - (borrows ? 1 : 0), factors});
    remainder.push_back({coefficient % b + (borrows ? b : 0), factors});
  }
  return {Size(std::move(quotient)), Size(std::move(remainder))};
}

/// Takes multiples of `b` out of `a`, as long as that leaves fewer terms.
Division take_multiples(const Size& a, const Size& b) {
  if (const auto divisor = b.constant()) return divide_by_constant(a, *divisor);
  if (b.terms().size() == 1) return polynomial::divide_terms(a, b.terms()[0]);
  if (const auto quotient = exact_div(a, b)) return {*quotient, 0};
  Division result{0, a};
  for (size_t i = 0; i < result.remainder.terms().size();) {
    auto part = polynomial::divide(result.remainder.terms()[i++], b.terms()[0]);
    if (!part) continue;
    const Size multiple = polynomial::size_of(std::move(*part));
    const Size remainder = result.remainder - multiple * b;
    if (remainder.terms().size() >= result.remainder.terms().size()) continue;
    result = {result.quotient + multiple, remainder};
    i = 0;
  }
  return result;
}

/// `(x // c + y) // b` is `(x + c * y) // (c * b)`.
std::optional<Size> merge_nested(const Size& a, const Size& b) {
  for (const auto& [coefficient, factors] : a.terms()) {
    if (coefficient != 1 || factors.size() != 1 || !is_division(factors[0])) continue;
    const Atom& inner = *factors[0];
    if (a.terms().size() > 1 && !inner.right.constant()) continue;
    constexpr int64_t far_from_overflow = int64_t{1} << 31;
    const auto is_small = [](const Size& size) {
      return std::ranges::all_of(size.terms(), [](const Term& term) {
        return term.coefficient > -far_from_overflow && term.coefficient < far_from_overflow;
      });
    };
    if (!is_small(a) || !is_small(b) || !is_small(inner.right)) continue;
    return floor_div(inner.left + inner.right * (a - Size(factors[0])), inner.right * b);
  }
  return std::nullopt;
}

Term common_factor(const Term& a, const Term& b) {
  Term common{std::gcd(a.coefficient, b.coefficient), {}};
  std::ranges::set_intersection(
      a.factors, b.factors, std::back_inserter(common.factors),
      [](const AtomPtr& x, const AtomPtr& y) { return polynomial::compare(x, y) < 0; });
  std::erase_if(common.factors, [](const AtomPtr& atom) { return atom->interval.low < 0; });
  return common;
}

/// Sizes that may divide both `b` and the larger part of `a`. None is negative.
std::vector<Size> likely_factors(const Size& a, const Size& b) {
  std::vector<Size> factors;
  const auto add = [&](const Size& factor) {
    const bool is_new = std::ranges::find(factors, factor) == factors.end();
    if (is_new && factor.constant().value_or(2) > 1 && factor != b) factors.push_back(factor);
  };
  Term in_b = b.terms()[0];
  for (const Term& term : b.terms()) in_b = common_factor(in_b, term);
  Term in_all = in_b;
  for (const Term& term : a.terms()) {
    if (term.factors.empty()) continue;
    in_all = common_factor(in_all, term);
    add(polynomial::size_of(common_factor(in_b, term)));
    for (const AtomPtr& atom : term.factors) {
      if (atom->extent) add(*atom->extent);
    }
  }
  add(polynomial::size_of(std::move(in_all)));
  return factors;
}

/// `(g * x + y) // (g * c)` is `(x + y // g) // c`, which is simpler if `y // g` is a constant or cancels.
std::optional<Size> cancel_factor(const Size& a, const Size& b) {
  for (const Size& factor : likely_factors(a, b)) {
    const std::optional<Size> divisor = exact_div(b, factor);
    if (!divisor) continue;
    const auto [large, small] =
        factor.constant() ? polynomial::divide_terms(a, factor.terms()[0]) : take_multiples(a, factor);
    if (large.constant() == 0) continue;
    if (const auto carry = settled_quotient(small, factor)) return floor_div(large + *carry, *divisor);
    if (!has_division(large)) continue;
    const Size sum = large + floor_div(small, factor);
    if (sum.terms().size() < large.terms().size()) return floor_div(sum, *divisor);
  }
  return std::nullopt;
}

/// `a` holds no multiple of `b`.
Size divide_remainder(const Size& a, const Size& b) {
  if (auto merged = merge_nested(a, b)) return *merged;
  if (auto cancelled = cancel_factor(a, b)) return *cancelled;
  return polynomial::make_atom(Atom::Kind::FloorDiv, a, b);
}

Size extreme(Atom::Kind kind, const Size& a, const Size& b) {
  const bool is_min = kind == Atom::Kind::Min;
  if (a.constant() && b.constant()) return (a.constant() < b.constant()) == is_min ? a : b;
  if (prove_not_negative(b - a)) return is_min ? a : b;
  if (prove_not_negative(a - b)) return is_min ? b : a;
  return a < b ? polynomial::make_atom(kind, a, b) : polynomial::make_atom(kind, b, a);
}

}  // namespace

Size floor_div(const Size& a, const Size& b) {
  if (const auto divisor = b.constant(); divisor && *divisor <= 1) {
    return *divisor == 1 ? a : *divisor == 0 ? 0 : floor_div(-a, -b);
  }
  if (const auto settled = settled_quotient(a, b)) return *settled;
  const auto [quotient, remainder] = take_multiples(a, b);
  if (quotient.terms().empty()) return divide_remainder(a, b);
  if (const auto settled = settled_quotient(remainder, b)) return quotient + *settled;
  // A reversed index leaves a negative remainder: `i * n + n - 1 - j`.
  if (!b.constant() && settled_quotient(remainder + b, b)) return quotient - 1;
  return quotient + divide_remainder(remainder, b);
}

Size floor_mod(const Size& a, const Size& b) { return a - b * floor_div(a, b); }

Size ceil_div(const Size& a, const Size& b) {
  return b.constant() > 0 ? floor_div(a + b - 1, b) : -floor_div(-a, b);
}

Size min(const Size& a, const Size& b) { return extreme(Atom::Kind::Min, a, b); }
Size max(const Size& a, const Size& b) { return extreme(Atom::Kind::Max, a, b); }

std::optional<Size> exact_div(const Size& a, const Size& b) {
  if (b.terms().empty()) return std::nullopt;
  if (b.terms().size() == 1) {
    const auto [quotient, remainder] = polynomial::divide_terms(a, b.terms()[0]);
    return remainder.terms().empty() ? std::optional(quotient) : std::nullopt;
  }
  Size quotient;
  for (Size rest = a; !rest.terms().empty();) {
    // The last terms multiply to the last term, just as the first do; testing both stops hopeless cases
    // early.
    auto part = polynomial::divide(rest.terms().front(), b.terms().front());
    if (!part || !polynomial::divide(rest.terms().back(), b.terms().back())) return std::nullopt;
    const Size multiple = polynomial::size_of(std::move(*part));
    quotient = quotient + multiple;
    rest = rest - multiple * b;
  }
  return quotient;
}

}  // namespace nybble
