#include "types/polynomial.h"

#include <algorithm>
#include <numeric>

#include "nybble/error.h"
#include "types/bounds.h"

namespace nybble::polynomial {
namespace {

// Every walk of a size is recursive, so these bound its stack and its time.
constexpr int max_depth = 200;
constexpr int max_weight = 1 << 18;

bool precedes(const AtomPtr& a, const AtomPtr& b) { return compare(a, b) < 0; }

}  // namespace

std::strong_ordering compare(const AtomPtr& a, const AtomPtr& b) {
  if (a == b) return std::strong_ordering::equal;
  if (a->depth != b->depth) return a->depth <=> b->depth;
  if (a->kind != b->kind) return a->kind <=> b->kind;
  if (a->kind == Atom::Kind::Variable) return a->id <=> b->id;
  if (a->weight != b->weight) return a->weight <=> b->weight;
  if (const auto order = a->left <=> b->left; order != 0) return order;
  return a->right <=> b->right;
}

Size make_atom(Atom::Kind kind, const Size& left, const Size& right) {
  Atom atom{.kind = kind, .left = left, .right = right};
  for (const Size* side : {&left, &right}) {
    for (const Term& term : side->terms()) {
      for (const AtomPtr& factor : term.factors) {
        atom.depth = std::max(atom.depth, factor->depth + 1);
        atom.weight += factor->weight;
        if (atom.depth > max_depth || atom.weight > max_weight) {
          throw CompileError("a size has too many nested divisions, minima and maxima");
        }
      }
    }
  }
  atom.interval = interval_of(atom);
  return Size(std::make_shared<const Atom>(std::move(atom)));
}

Size size_of(Term term) {
  std::vector<Term> terms;
  terms.push_back(std::move(term));
  return Size(std::move(terms));
}

int64_t constant_term(const Size& size) {
  const auto terms = size.terms();
  return !terms.empty() && terms.back().factors.empty() ? terms.back().coefficient : 0;
}

int64_t common_coefficient(const Size& size) {
  int64_t common = 0;
  for (const Term& term : size.terms()) {
    if (!term.factors.empty()) common = std::gcd(common, term.coefficient);
  }
  return common;
}

std::optional<std::vector<AtomPtr>> factors_without(const Term& a, const Term& b) {
  if (!std::ranges::includes(a.factors, b.factors, precedes)) return std::nullopt;
  std::vector<AtomPtr> rest;
  std::ranges::set_difference(a.factors, b.factors, std::back_inserter(rest), precedes);
  return rest;
}

std::optional<Term> divide(const Term& a, const Term& b) {
  const __int128 coefficient = a.coefficient;
  if (coefficient % b.coefficient != 0 || coefficient / b.coefficient > INT64_MAX) return std::nullopt;
  auto rest = factors_without(a, b);
  if (!rest) return std::nullopt;
  return Term{a.coefficient / b.coefficient, std::move(*rest)};
}

bool factors_are_never_negative(std::span<const AtomPtr> factors) {
  return std::ranges::all_of(factors, [](const AtomPtr& factor) { return factor->interval.low >= 0; });
}

Division divide_terms(const Size& size, const Term& divisor) {
  std::vector<Term> quotient;
  std::vector<Term> remainder;
  for (const Term& term : size.terms()) {
    if (auto part = divide(term, divisor)) {
      quotient.push_back(std::move(*part));
    } else {
      remainder.push_back(term);
    }
  }
  return {Size(std::move(quotient)), Size(std::move(remainder))};
}

}  // namespace nybble::polynomial
