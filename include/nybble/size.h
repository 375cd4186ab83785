// Symbolic integers: the sizes of tensors, and also the indices and offsets into them.
//
// A `Size` is an immutable polynomial in normal form over atoms: variables, floor divisions, minima and
// maxima. `a % b` is kept as `a - b * (a // b)`, so `(i // n) * n + i % n` is `i` with no rule of its own.
// Equal normal forms mean equal values; the checker's prover decides more.
#pragma once

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nybble/export.h"

namespace nybble {

struct Atom;
using AtomPtr = std::shared_ptr<const Atom>;

/// Unique in the process. Later variables have larger ids.
enum class VariableId : uint64_t {};

struct Term {
  int64_t coefficient;           // Never zero.
  std::vector<AtomPtr> factors;  // Sorted, with repeats for powers; empty in the constant term.
};

/// Both ends are included. An end of `unbounded`, or of its negation, is no limit.
struct Interval {
  static constexpr int64_t unbounded = INT64_MAX;
  int64_t low = -unbounded;
  int64_t high = unbounded;
};

/// Arithmetic throws `CompileError` if a coefficient overflows or the terms pass a cap.
class NYBBLE_API Size {
 public:
  Size(int64_t constant = 0);  // NOLINT(google-explicit-constructor): sizes mix freely with numbers.
  explicit Size(AtomPtr atom);
  /// The sum of terms that come in any order.
  explicit Size(std::vector<Term> terms);

  /// A new variable that is never negative.
  static Size variable(std::string name);
  /// A new variable that may be negative, such as a stride.
  static Size signed_variable(std::string name);
  /// A new variable in [0, extent). The bound lets `(i * n + j) // n` become `i`.
  static Size index(std::string name, Size extent);

  /// Highest degree first, so the constant is last.
  std::span<const Term> terms() const;
  std::optional<int64_t> constant() const;
  /// Set if this is one variable and nothing more.
  std::optional<VariableId> as_variable() const;
  /// The id of what must be a lone variable.
  VariableId id() const;
  /// Every variable in it, inside atoms too, but not those that only an index's extent mentions.
  std::vector<Size> variables() const;
  bool mentions(VariableId variable) const;
  /// `c` such that this is `c * variable + rest`, if neither `c` nor `rest` mentions the variable.
  std::optional<Size> coefficient_of(VariableId variable) const;

  /// Replaces variables all at once, in the extents of indices too, and simplifies.
  Size substitute(const std::map<VariableId, Size>& values) const;
  /// Empty if a variable has no value or the arithmetic overflows.
  std::optional<int64_t> evaluate(const std::map<VariableId, int64_t>& values) const;

  /// In Python's syntax, with `%` restored.
  std::string to_string() const;
  size_t hash() const;

  friend NYBBLE_API Size operator+(const Size& a, const Size& b);
  friend NYBBLE_API Size operator-(const Size& a, const Size& b);
  friend NYBBLE_API Size operator-(const Size& a);
  friend NYBBLE_API Size operator*(const Size& a, const Size& b);
  /// On normal forms. The order is arbitrary but total, for use as a key.
  friend NYBBLE_API bool operator==(const Size& a, const Size& b);
  friend NYBBLE_API std::strong_ordering operator<=>(const Size& a, const Size& b);

 private:
  std::shared_ptr<const std::vector<Term>> terms_;  // Null for zero.
};

/// Python's `//` and `%`. A symbolic divisor is never negative. Dividing by zero gives 0, but only for what
/// is left after simplifying: `(m * n + k) // n` is `m + k // n` whatever `n` is.
NYBBLE_API Size floor_div(const Size& a, const Size& b);
NYBBLE_API Size floor_mod(const Size& a, const Size& b);
NYBBLE_API Size ceil_div(const Size& a, const Size& b);
NYBBLE_API Size min(const Size& a, const Size& b);
NYBBLE_API Size max(const Size& a, const Size& b);
/// The quotient, if the polynomial `b` divides `a` with nothing left.
NYBBLE_API std::optional<Size> exact_div(const Size& a, const Size& b);

struct Atom {
  enum class Kind : uint8_t { Variable, FloorDiv, Min, Max };
  Kind kind;

  // A variable.
  VariableId id{};
  std::string name{};
  bool may_be_negative = false;
  std::optional<Size> extent{};

  // The others.
  Size left{};
  Size right{};

  // Worked out once, when the atom is made.
  Interval interval{};
  int depth = 0;   // Of nested atoms; 0 for a variable.
  int weight = 1;  // How many atoms a walk of the whole tree meets.
};

/// What an atom that is not a variable gives for these values of its sides.
int64_t atom_value(Atom::Kind kind, int64_t left, int64_t right);

/// `size == 0`, `size != 0` or `size >= 0`.
struct NYBBLE_API SizeFact {
  enum class Relation : uint8_t { Zero, NotZero, NotNegative };
  Size size;
  Relation relation;

  static SizeFact equal(const Size& a, const Size& b) { return {a - b, Relation::Zero}; }
  static SizeFact differ(const Size& a, const Size& b) { return {a - b, Relation::NotZero}; }
  static SizeFact at_most(const Size& a, const Size& b) { return {b - a, Relation::NotNegative}; }
  static SizeFact less(const Size& a, const Size& b) { return at_most(a + 1, b); }

  /// Whether the fact is true when `size` has this value.
  bool holds_for(int64_t value) const;
  /// As a user would write it: `k % 32 == 0`, `n >= 1`.
  std::string to_string() const;
  bool operator==(const SizeFact&) const = default;
};

using Shape = std::vector<Size>;
using SizeValues = std::map<VariableId, int64_t>;
using Substitution = std::map<VariableId, Size>;

NYBBLE_API Size element_count(std::span<const Size> shape);
Shape substitute(std::span<const Size> sizes, const Substitution& values);
/// Gives each of the variables the index at its place.
Substitution bind_axes(const Shape& variables, const Shape& index);

}  // namespace nybble
