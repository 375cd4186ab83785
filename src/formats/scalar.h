// Exact conversions of one element. They define what a cast means; generated code must give the same bits.
//
// An element travels as its code: its bits, at the low end of a uint64_t, with zeros above.
//
// A cast rounds the exact source value once, as if the target's exponent had no upper limit.
//   To a float
//     - A result past the largest finite value becomes that value if the cast saturates, if the mode is
//       `odd`, or if the mode rounds toward zero for this sign. Otherwise it becomes infinity; NaN in a
//       format without infinity; the largest value in a format with neither.
//     - An infinite source is such an overflow in every mode, and only saturation makes it finite.
//     - NaN, however it arose, is `nan_code()`. Only into f32 and f64 may generated code keep a payload.
//     - A format without -0 gives +0 instead. One without zero gives code 0 for all below its least value.
//     - In an unsigned format a source below zero gives NaN, or code 0 if the cast saturates or there is
//       no NaN.
//     - "Even" and "odd" speak of the code.
//   To an integer: a float saturates and NaN gives 0; an integer wraps, or clamps if the cast saturates.
//   To bool: whether the source differs from zero.
// Stochastic rounding takes 32 random bits r. With f in [0, 1) the place of |x| between its two
// neighbours, it rounds away from zero when floor(f * 2^32) + r >= 2^32.
#pragma once

#include <cstdint>
#include <string>

#include "nybble/dtype.h"

namespace nybble {

/// A mask of `count` bits, from 0 to 64.
constexpr uint64_t low_bits(int count) { return count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{0}; }

uint64_t cast_code(uint64_t code, DType from, DType to, CastMode mode = {}, uint32_t random = 0);

/// Exact for every float; integers round to nearest.
double to_double(uint64_t code, DType dtype);
uint64_t from_double(double value, DType dtype, CastMode mode = {});

/// Sign-extends a signed integer's code.
int64_t to_integer(uint64_t code, DType dtype);
/// Wraps into an integer dtype.
uint64_t from_integer(int64_t value, DType dtype);

/// The shortest text that reads back to the same value.
std::string code_to_string(uint64_t code, DType dtype);

}  // namespace nybble
