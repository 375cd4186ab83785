// A sound and terminating procedure for facts about sizes, with three answers and no solver.
#pragma once

#include <span>
#include <string>

#include "types/size.h"

namespace nybble {

/// `size == 0`, `size != 0` or `size >= 0`.
struct SizeFact {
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

enum class Verdict : uint8_t { Proved, Refuted, Open };

/// Uses bounds, a gcd test, the known facts, and a capped split of variables by remainder.
Verdict decide(const SizeFact& fact, std::span<const SizeFact> known = {});

/// Constant bounds, from the indices' extents and the remainders in the size. Far quicker than `decide`.
Interval interval_of(const Size& size);

}  // namespace nybble
