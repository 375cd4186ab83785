// Work on the terms and atoms of a `Size`, shared by the files that simplify, compare and print sizes.
#pragma once

#include <compare>
#include <optional>

#include "nybble/size.h"

namespace nybble::polynomial {

/// Rounds down. The divisor is positive.
template <typename Integer>
constexpr Integer floor_quotient(Integer a, Integer b) {
  return a / b - (a % b < 0 ? 1 : 0);
}

std::strong_ordering compare(const AtomPtr& a, const AtomPtr& b);

/// A floor division, minimum or maximum, with no attempt to simplify it.
Size make_atom(Atom::Kind kind, const Size& left, const Size& right);

Size size_of(Term term);
int64_t constant_term(const Size& size);
/// Of the coefficients, the constant's aside. Zero for a constant.
int64_t common_coefficient(const Size& size);

/// The factors of `a` that are left when those of `b` are taken out, if all of those are there.
std::optional<std::vector<AtomPtr>> factors_without(const Term& a, const Term& b);
std::optional<Term> divide(const Term& a, const Term& b);
bool factors_are_never_negative(std::span<const AtomPtr> factors);

/// `quotient * divisor + remainder`.
struct Division {
  Size quotient;
  Size remainder;
};

/// The quotient takes the terms that hold the divisor whole, and the remainder keeps the others.
Division divide_terms(const Size& size, const Term& divisor);

}  // namespace nybble::polynomial
