// Evaluates the formulas of `tables.h`. `extent(slot, axis)` gives an argument's size.
#pragma once

#include <algorithm>
#include <cstdint>

#include "embedded/tables.h"

namespace nybble::embedded {

/// Moves past the formula. It saturates.
template <class Extent>
int64_t evaluate(const int64_t*& formula, const Extent& extent) {
  const int64_t operation = *formula++;
  if (operation == NYBBLE_NUMBER) return *formula++;
  if (operation == NYBBLE_EXTENT) {
    formula += 2;
    return extent(formula[-2], formula[-1]);
  }
  const int64_t a = evaluate(formula, extent);
  const int64_t b = evaluate(formula, extent);
  int64_t result = 0;
  switch (operation) {
    case NYBBLE_ADD: return __builtin_add_overflow(a, b, &result) ? INT64_MAX : result;
    case NYBBLE_MULTIPLY: return __builtin_mul_overflow(a, b, &result) ? INT64_MAX : result;
    case NYBBLE_DIVIDE: return b <= 0 ? 0 : a / b - (a % b < 0 ? 1 : 0);
    case NYBBLE_MIN: return std::min(a, b);
    default: return std::max(a, b);
  }
}

/// A formula is negative only for arguments that the code goes on to refuse.
template <class Extent>
int64_t size_of(const int64_t*& formula, const Extent& extent) {
  return std::max<int64_t>(evaluate(formula, extent), 0);
}

}  // namespace nybble::embedded
