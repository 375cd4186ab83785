// Constant bounds on sizes.
#include <algorithm>

#include "nybble/error.h"
#include "types/bounds.h"
#include "types/compare.h"
#include "types/polynomial.h"

namespace nybble {
namespace {

using Wide = __int128;
constexpr int64_t unbounded = Interval::unbounded;

/// An end that does not fit only ever moves outward.
Interval saturate(Wide low, Wide high) {
  return {static_cast<int64_t>(std::clamp<Wide>(low, -unbounded, unbounded - 1)),
          static_cast<int64_t>(std::clamp<Wide>(high, 1 - unbounded, unbounded))};
}

Interval exactly(int64_t value) { return saturate(value, value); }

Interval operator+(Interval a, Interval b) {
  return saturate(std::min(a.low, b.low) == -unbounded ? -unbounded : Wide{a.low} + b.low,
                  std::max(a.high, b.high) == unbounded ? unbounded : Wide{a.high} + b.high);
}

Interval operator*(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({Wide{a.low} * b.low, Wide{a.low} * b.high, Wide{a.high} * b.low, Wide{a.high} * b.high});
  return saturate(low, high);
}

Interval floor_div(Interval a, Interval divisor) {
  const int64_t least = std::max<int64_t>(divisor.low, 1);
  const int64_t most = std::max(divisor.high, least);
  Interval result;
  if (a.low != -unbounded) result.low = polynomial::floor_quotient(a.low, a.low < 0 ? least : most);
  if (a.high != unbounded) result.high = polynomial::floor_quotient(a.high, a.high < 0 ? most : least);
  if (divisor.low > 0) return result;
  return {std::min<int64_t>(result.low, 0), std::max<int64_t>(result.high, 0)};
}

Interval term_by_term(const Size& size) {
  Interval sum{0, 0};
  for (const Term& term : size.terms()) {
    Interval product = exactly(term.coefficient);
    for (const AtomPtr& factor : term.factors) product = product * factor->interval;
    sum = sum + product;
  }
  return sum;
}

/// The deepest term `k * (a // c)` in which the constant `c` divides `k`.
const Term* find_remainder(const Size& size) {
  const Term* found = nullptr;
  for (const Term& term : size.terms()) {
    if (term.factors.size() != 1 || term.factors[0]->kind != Atom::Kind::FloorDiv) continue;
    const auto divisor = term.factors[0]->right.constant();
    if (divisor && term.coefficient % *divisor == 0) found = &term;
  }
  return found;
}

}  // namespace

// Term by term, `a - c * (a // c)` has no bounds. So `c * (a // c)` is also tried as `a` less a remainder.
Interval interval_of(const Size& size) {
  Interval best = term_by_term(size);
  Interval remainders{0, 0};
  try {
    for (Size rest = size; rest.terms().size() > 1;) {
      const Term* term = find_remainder(rest);
      if (term == nullptr) break;
      const Atom& quotient = *term->factors[0];
      const int64_t divisor = polynomial::constant_term(quotient.right);
      const int64_t multiple = term->coefficient / divisor;
      remainders = remainders + exactly(multiple) * Interval{1 - divisor, 0};
      rest = rest - polynomial::size_of(*term) + multiple * quotient.left;
      const Interval bounds = term_by_term(rest) + remainders;
      best = {std::max(best.low, bounds.low), std::min(best.high, bounds.high)};
    }
  } catch (const CompileError&) {
    return best;  // The rewritten size is too large, but the bounds so far hold.
  }
  return best;
}

Interval interval_of(const Atom& atom) {
  const Interval left = interval_of(atom.left);
  const Interval right = interval_of(atom.right);
  switch (atom.kind) {
    case Atom::Kind::Variable: {
      if (atom.may_be_negative) return {};
      const int64_t extent = atom.extent ? interval_of(*atom.extent).high : unbounded;
      return {0, extent == unbounded ? unbounded : std::max<int64_t>(extent - 1, 0)};
    }
    case Atom::Kind::FloorDiv: return floor_div(left, right);
    case Atom::Kind::Min: return {std::min(left.low, right.low), std::min(left.high, right.high)};
    case Atom::Kind::Max: return {std::max(left.low, right.low), std::max(left.high, right.high)};
  }
  throw InternalError("unknown kind of atom");
}

}  // namespace nybble
