// Sizes and facts as a kernel's author would write them.
#include <fmt/format.h>

#include <algorithm>

#include "nybble/size.h"
#include "types/compare.h"
#include "types/polynomial.h"

namespace nybble {
namespace {

struct Factor {
  std::string text;
  bool is_operation = false;  // A `//` or `%`, which needs brackets inside a product.
};

struct Summand {
  __int128 coefficient;
  std::vector<Factor> factors;
};

std::string operand(const Size& size) {
  const std::string text = size.to_string();
  const auto terms = size.terms();
  const bool is_tight =
      size.constant() || (terms.size() == 1 && terms[0].coefficient == 1 && terms[0].factors.size() == 1 &&
                          terms[0].factors[0]->kind != Atom::Kind::FloorDiv);
  return is_tight ? text : "(" + text + ")";
}

Factor factor_of(const Atom& atom) {
  if (atom.kind == Atom::Kind::Variable) return {atom.name};
  if (atom.kind == Atom::Kind::FloorDiv) return {operand(atom.left) + " // " + operand(atom.right), true};
  return {fmt::format("{}({}, {})", atom.kind == Atom::Kind::Min ? "min" : "max", atom.left.to_string(),
                      atom.right.to_string())};
}

Summand summand_of(const Term& term) {
  Summand summand{term.coefficient, {}};
  for (const AtomPtr& atom : term.factors) summand.factors.push_back(factor_of(*atom));
  return summand;
}

std::vector<AtomPtr> divisions_in(const Size& size) {
  std::vector<AtomPtr> divisions;
  for (const Term& term : size.terms()) {
    std::ranges::copy_if(term.factors, std::back_inserter(divisions),
                         [](const AtomPtr& atom) { return atom->kind == Atom::Kind::FloorDiv; });
  }
  return divisions;
}

/// Takes a multiple of some `a % b` out of the size, if that shortens it.
std::optional<Summand> take_remainder(Size& size) {
  const std::vector<AtomPtr> divisions = divisions_in(size);
  for (const AtomPtr& quotient : divisions) {
    // Merging has turned the quotient in `(a // 2) % 16` into `a // 32`.
    std::vector<std::pair<Size, Size>> readings{{quotient->left, quotient->right}};
    for (const AtomPtr& inner : divisions) {
      if (inner->left != quotient->left || inner->right == quotient->right) continue;
      if (const auto b = exact_div(quotient->right, inner->right)) readings.emplace_back(Size(inner), *b);
    }
    const Size slope = polynomial::divide_terms(size, {1, {quotient}}).quotient;
    for (const auto& [a, b] : readings) {
      const std::optional<Size> multiple = exact_div(-slope, b);
      if (!multiple || multiple->terms().size() != 1) continue;
      const Size rest = size - *multiple * (a - b * Size(quotient));
      if (rest.terms().size() + 1 >= size.terms().size()) continue;
      size = rest;
      Summand summand = summand_of(multiple->terms()[0]);
      summand.factors.push_back({operand(a) + " % " + operand(b), true});
      return summand;
    }
  }
  return std::nullopt;
}

std::vector<Summand> summands_of(Size size) {
  std::vector<Summand> summands;
  while (auto remainder = take_remainder(size)) summands.push_back(std::move(*remainder));
  for (const Term& term : size.terms()) summands.push_back(summand_of(term));
  return summands;
}

std::string sum_text(std::vector<Summand> summands) {
  if (summands.empty()) return "0";
  const auto positive = std::ranges::find_if(summands, [](const Summand& s) { return s.coefficient > 0; });
  if (positive != summands.end()) std::rotate(summands.begin(), positive, positive + 1);

  std::string text;
  for (const auto& [coefficient, factors] : summands) {
    const bool leads_with_minus = text.empty() && coefficient < 0;
    text += leads_with_minus ? "-" : text.empty() ? "" : coefficient < 0 ? " - " : " + ";
    std::vector<std::string> parts;
    const auto magnitude = static_cast<uint64_t>(coefficient < 0 ? -coefficient : coefficient);
    if (magnitude != 1 || factors.empty()) parts.push_back(std::to_string(magnitude));
    const bool stands_alone = parts.empty() && factors.size() == 1 && !leads_with_minus;
    for (const Factor& factor : factors) {
      parts.push_back(factor.is_operation && !stands_alone ? "(" + factor.text + ")" : factor.text);
    }
    text += fmt::to_string(fmt::join(parts, " * "));
  }
  return text;
}

}  // namespace

std::string Size::to_string() const { return sum_text(summands_of(*this)); }

std::string SizeFact::to_string() const {
  std::vector<Summand> left;
  std::vector<Summand> right;
  for (Summand& summand : summands_of(size)) {
    const bool moves = summand.coefficient < 0;
    if (moves) summand.coefficient = -summand.coefficient;
    (moves ? right : left).push_back(std::move(summand));
  }
  const auto is_number = [](const std::vector<Summand>& side) {
    return side.empty() || side[0].factors.empty();
  };
  const bool swaps = is_number(left) && !is_number(right);
  if (swaps) left.swap(right);
  const char* sign = relation == Relation::Zero      ? "=="
                     : relation == Relation::NotZero ? "!="
                     : swaps                         ? "<="
                                                     : ">=";
  return fmt::format("{} {} {}", sum_text(std::move(left)), sign, sum_text(std::move(right)));
}

}  // namespace nybble
