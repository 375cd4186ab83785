#include "nybble/size.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <unordered_map>
#include <utility>

#include "nybble/error.h"
#include "types/bounds.h"
#include "types/polynomial.h"

namespace nybble {
namespace {

constexpr size_t max_terms = 1024;
constexpr size_t max_degree = 64;

[[noreturn]] void overflow() { throw CompileError("a size does not fit in 64 bits"); }

int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) overflow();
  return sum;
}

int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) overflow();
  return product;
}

/// Graded lexicographic order. Multiplying keeps it, which long division relies on.
std::strong_ordering compare_factors(const Term& a, const Term& b) {
  if (a.factors.size() != b.factors.size()) return b.factors.size() <=> a.factors.size();
  return std::lexicographical_compare_three_way(a.factors.begin(), a.factors.end(), b.factors.begin(),
                                                b.factors.end(), polynomial::compare);
}

Term multiply(const Term& a, const Term& b) {
  Term product{checked_multiply(a.coefficient, b.coefficient), {}};
  const size_t degree = a.factors.size() + b.factors.size();
  if (degree > max_degree)
    throw CompileError(fmt::format("a size multiplies more than {} sizes", max_degree));
  product.factors.reserve(degree);
  std::ranges::merge(a.factors, b.factors, std::back_inserter(product.factors),
                     [](const AtomPtr& x, const AtomPtr& y) { return polynomial::compare(x, y) < 0; });
  return product;
}

Size add_multiple(const Size& a, const Size& b, int64_t multiple) {
  if (b.terms().empty()) return a;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() + b.terms().size());
  terms.assign(a.terms().begin(), a.terms().end());
  for (const Term& term : b.terms())
    terms.push_back({checked_multiply(term.coefficient, multiple), term.factors});
  return Size(std::move(terms));
}

Size from_variable(Atom atom) {
  atom.interval = interval_of(atom);
  return Size(std::make_shared<const Atom>(std::move(atom)));
}

Atom new_variable(std::string name) {
  static std::atomic<uint64_t> last_id = 0;
  return {.kind = Atom::Kind::Variable, .id = VariableId{++last_id}, .name = std::move(name)};
}

/// Whether `test` is true of some variable.
template <typename Test>
bool any_variable(const Size& size, const Test& test) {
  for (const Term& term : size.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind == Atom::Kind::Variable
              ? test(atom)
              : any_variable(atom->left, test) || any_variable(atom->right, test)) {
        return true;
      }
    }
  }
  return false;
}

/// Each function gives nothing for what the substitution leaves alone, so that it stays shared.
class Substituter {
 public:
  explicit Substituter(const Substitution& values) : values_(values) {}

  std::optional<Size> apply(const Size& size) {
    const auto terms = size.terms();
    std::optional<std::vector<Term>> sum;
    for (size_t i = 0; i < terms.size(); ++i) {
      const std::optional<Size> product = apply(terms[i]);
      if (product && !sum) sum.emplace(terms.begin(), terms.begin() + static_cast<ptrdiff_t>(i));
      if (!sum) continue;
      const auto added = product ? product->terms() : terms.subspan(i, 1);
      sum->insert(sum->end(), added.begin(), added.end());
    }
    if (!sum) return std::nullopt;
    return Size(std::move(*sum));
  }

 private:
  std::optional<Size> apply(const Term& term) {
    std::optional<Size> product;
    Term kept{term.coefficient, {}};
    for (const AtomPtr& factor : term.factors) {
      if (const auto value = apply(*factor)) {
        product = product ? *product * *value : *value;
      } else {
        kept.factors.push_back(factor);
      }
    }
    if (!product) return std::nullopt;
    return *product * polynomial::size_of(std::move(kept));
  }

  std::optional<Size> apply(const Atom& atom) {
    if (atom.kind == Atom::Kind::Variable) return apply_to_variable(atom);
    if (const auto found = done_.find(&atom); found != done_.end()) return found->second;
    const std::optional<Size> left = apply(atom.left);
    const std::optional<Size> right = apply(atom.right);
    std::optional<Size> result;
    if (left || right) {
      const auto rebuild = atom.kind == Atom::Kind::FloorDiv ? floor_div
                           : atom.kind == Atom::Kind::Min    ? min
                                                             : max;
      result = rebuild(left.value_or(atom.left), right.value_or(atom.right));
    }
    return done_[&atom] = result;
  }

  std::optional<Size> apply_to_variable(const Atom& atom) {
    if (const auto found = values_.find(atom.id); found != values_.end()) return found->second;
    std::optional<Size> extent = atom.extent ? apply(*atom.extent) : std::nullopt;
    if (!extent) return std::nullopt;
    Atom index = atom;
    index.extent = std::move(extent);
    return from_variable(std::move(index));
  }

  const Substitution& values_;
  std::unordered_map<const Atom*, std::optional<Size>> done_;
};

std::optional<int64_t> evaluate_atom(const Atom& atom, const SizeValues& values) {
  if (atom.kind == Atom::Kind::Variable) {
    const auto found = values.find(atom.id);
    return found == values.end() ? std::nullopt : std::optional(found->second);
  }
  const auto left = atom.left.evaluate(values);
  const auto right = atom.right.evaluate(values);
  if (!left || !right) return std::nullopt;
  return atom_value(atom.kind, *left, *right);
}

std::optional<int64_t> evaluate_term(const Term& term, const SizeValues& values) {
  int64_t product = term.coefficient;
  bool overflowed = false;
  for (const AtomPtr& factor : term.factors) {
    const auto value = evaluate_atom(*factor, values);
    if (!value) return std::nullopt;
    // A zero makes the product exact again: an empty tensor may have huge axes.
    overflowed = (__builtin_mul_overflow(product, *value, &product) || overflowed) && *value != 0;
  }
  return overflowed ? std::nullopt : std::optional(product);
}

size_t mix(size_t seed, size_t value) { return (seed ^ value) * 0x9E3779B97F4A7C15 + (seed >> 29); }

}  // namespace

Size::Size(int64_t constant) {
  if (constant != 0) terms_ = std::make_shared<const std::vector<Term>>(1, Term{constant, {}});
}

Size::Size(AtomPtr atom) : Size(polynomial::size_of({1, {std::move(atom)}})) {}

Size::Size(std::vector<Term> terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_factors(a, b) < 0; });
  for (size_t i = 1; i < terms.size(); ++i) {
    if (compare_factors(terms[i - 1], terms[i]) == 0) {
      terms[i].coefficient = checked_add(terms[i].coefficient, std::exchange(terms[i - 1].coefficient, 0));
    }
  }
  std::erase_if(terms, [](const Term& term) { return term.coefficient == 0; });
  if (terms.size() > max_terms) throw CompileError(fmt::format("a size has more than {} terms", max_terms));
  if (!terms.empty()) terms_ = std::make_shared<const std::vector<Term>>(std::move(terms));
}

Size Size::variable(std::string name) { return from_variable(new_variable(std::move(name))); }

Size Size::signed_variable(std::string name) {
  Atom atom = new_variable(std::move(name));
  atom.may_be_negative = true;
  return from_variable(std::move(atom));
}

Size Size::index(std::string name, Size extent) {
  Atom atom = new_variable(std::move(name));
  atom.extent = std::move(extent);
  return from_variable(std::move(atom));
}

std::span<const Term> Size::terms() const { return terms_ ? std::span(*terms_) : std::span<const Term>(); }

std::optional<int64_t> Size::constant() const {
  if (!terms_) return 0;
  const Term& first = terms_->front();
  return first.factors.empty() ? std::optional(first.coefficient) : std::nullopt;
}

std::optional<VariableId> Size::as_variable() const {
  if (terms().size() != 1) return std::nullopt;
  const auto& [coefficient, factors] = terms_->front();
  if (coefficient != 1 || factors.size() != 1 || factors[0]->kind != Atom::Kind::Variable)
    return std::nullopt;
  return factors[0]->id;
}

VariableId Size::id() const {
  if (const auto variable = as_variable()) return *variable;
  throw InternalError(to_string() + " is not a variable");
}

std::vector<Size> Size::variables() const {
  std::map<VariableId, AtomPtr> found;
  any_variable(*this, [&](const AtomPtr& atom) {
    found.try_emplace(atom->id, atom);
    return false;
  });
  std::vector<Size> variables;
  variables.reserve(found.size());
  for (auto& [id, atom] : found) variables.emplace_back(std::move(atom));
  return variables;
}

bool Size::mentions(VariableId variable) const {
  return any_variable(*this, [&](const AtomPtr& atom) { return atom->id == variable; });
}

std::optional<Size> Size::coefficient_of(VariableId variable) const {
  std::vector<Term> coefficient;
  for (const Term& term : terms()) {
    const AtomPtr* found = nullptr;
    for (const AtomPtr& atom : term.factors) {
      if (atom->left.mentions(variable) || atom->right.mentions(variable)) return std::nullopt;
      if (atom->kind != Atom::Kind::Variable || atom->id != variable) continue;
      if (found != nullptr) return std::nullopt;
      found = &atom;
    }
    if (found == nullptr) continue;
    coefficient.push_back(term);
    std::erase(coefficient.back().factors, *found);
  }
  return Size(std::move(coefficient));
}

Size Size::substitute(const Substitution& values) const {
  if (values.empty()) return *this;
  return Substituter(values).apply(*this).value_or(*this);
}

std::optional<int64_t> Size::evaluate(const SizeValues& values) const {
  __int128 sum = 0;
  for (const Term& term : terms()) {
    const auto value = evaluate_term(term, values);
    if (!value) return std::nullopt;
    sum += *value;
  }
  if (sum < INT64_MIN || sum > INT64_MAX) return std::nullopt;
  return static_cast<int64_t>(sum);
}

size_t Size::hash() const {
  size_t seed = 0;
  for (const Term& term : terms()) {
    seed = mix(seed, term.coefficient);
    for (const AtomPtr& atom : term.factors) {
      seed = mix(mix(seed, static_cast<size_t>(atom->kind)), static_cast<size_t>(atom->id));
      seed = mix(mix(seed, atom->left.hash()), atom->right.hash());
    }
  }
  return seed;
}

Size operator+(const Size& a, const Size& b) { return a.terms_ ? add_multiple(a, b, 1) : b; }
Size operator-(const Size& a, const Size& b) { return add_multiple(a, b, -1); }
Size operator-(const Size& a) { return add_multiple(0, a, -1); }

Size operator*(const Size& a, const Size& b) {
  if (a.constant() == 1) return b;
  if (b.constant() == 1) return a;
  std::vector<Term> terms;
  terms.reserve(a.terms().size() * b.terms().size());
  for (const Term& left : a.terms()) {
    for (const Term& right : b.terms()) terms.push_back(multiply(left, right));
  }
  return Size(std::move(terms));
}

bool operator==(const Size& a, const Size& b) { return (a <=> b) == 0; }

std::strong_ordering operator<=>(const Size& a, const Size& b) {
  if (a.terms_ == b.terms_) return std::strong_ordering::equal;
  return std::lexicographical_compare_three_way(a.terms().begin(), a.terms().end(), b.terms().begin(),
                                                b.terms().end(), [](const Term& x, const Term& y) {
                                                  const auto order = compare_factors(x, y);
                                                  return order != 0 ? order : x.coefficient <=> y.coefficient;
                                                });
}

int64_t atom_value(Atom::Kind kind, int64_t left, int64_t right) {
  if (kind == Atom::Kind::FloorDiv) return right > 0 ? polynomial::floor_quotient(left, right) : 0;
  return kind == Atom::Kind::Min ? std::min(left, right) : std::max(left, right);
}

Size element_count(std::span<const Size> shape) {
  if (std::ranges::find(shape, Size(0)) != shape.end()) return 0;
  Size count = 1;
  for (const Size& extent : shape) count = count * extent;
  return count;
}

Substitution bind_axes(const Shape& variables, const Shape& index) {
  Substitution bound;
  for (size_t i = 0; i < variables.size(); ++i) bound[variables[i].id()] = index[i];
  return bound;
}

Shape substitute(std::span<const Size> sizes, const Substitution& values) {
  Substituter substituter(values);
  Shape result;
  result.reserve(sizes.size());
  for (const Size& size : sizes) result.push_back(substituter.apply(size).value_or(size));
  return result;
}

}  // namespace nybble
