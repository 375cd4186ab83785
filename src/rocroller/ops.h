#pragma once

#include <span>
#include <string_view>

#include "nybble/rocroller.h"

namespace nybble::rocroller {

struct OpRow {
  std::string_view tag;
  std::span<const std::string_view> operand_keys;
  std::string_view symbol = {};  // Of an operator in a formula.
  int precedence = 0;            // C's: the higher, the tighter.
};

const OpRow& row_of(Op op);

inline bool is_comparison(Op op) { return op >= Op::GreaterThan && op <= Op::NotEqual; }

}  // namespace nybble::rocroller
