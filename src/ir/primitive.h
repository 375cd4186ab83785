// The elementwise primitives. Every level of the IR computes with these and no others.
//
// They take native dtypes only, all operands alike: the checker widens f16, bf16, i4 and the narrow floats
// and casts back. `Select` alone moves any dtype. A float primitive rounds once, to nearest even.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "nybble/dtype.h"

namespace nybble {

enum class Primitive : uint8_t {
  Add,  // Integers wrap.
  Sub,
  Mul,
  Div,       // Floats.
  FloorDiv,  // Integers, as in Python. A zero divisor is a fault, and gives 0.
  Mod,       // Likewise.
  Fmod,      // Floats, as in C: exact, with the sign of the first operand.
  Neg,       // Of a float, flips the sign bit.
  Abs,       // Of a float, clears the sign bit.
  Min,       // Floats: NaN wins, and -0 is below +0.
  Max,
  Sqrt,
  Fma,
  RoundEven,
  Floor,
  Ceil,
  Trunc,
  Equal,  // Comparisons give bool. Equal and NotEqual also take it.
  NotEqual,
  Less,
  LessEqual,
  And,  // Integers and bool.
  Or,
  Xor,
  Not,
  ShiftLeft,   // A count that is negative or past the width shifts every bit out.
  ShiftRight,  // Arithmetic for signed integers.
  CountLeadingZeros,
  CountOnes,
  Select,  // A bool, then the value if true and the value if false.
};

struct PrimitiveRow {
  std::string_view name;
  int arity;
  bool takes_floats;
  bool takes_integers;
  bool takes_bool;
  bool gives_bool;
  bool commutes;
  int cost;  // Roughly, vector instructions. Fusion weighs recomputing by it.
};

const PrimitiveRow& row_of(Primitive primitive);

/// The meaning of a primitive on codes. `dtype` is that of the last operand.
uint64_t evaluate(Primitive primitive, DType dtype, std::span<const uint64_t> operands);

/// The code that a reduction by Add, Mul, Min, Max, And or Or starts from. For Add on floats it is +0.
uint64_t identity_of(Primitive primitive, DType dtype);

}  // namespace nybble
