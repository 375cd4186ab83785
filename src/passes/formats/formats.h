// Conversions, derived from the rows of the dtype table. `formats/scalar.h` says what each must give.
#pragma once

#include "ir/tile_builder.h"

namespace nybble::formats {

using tile::Value;

/// What one cast is to do.
struct Request {
  const Target& target;
  DType to;
  CastMode mode;
  Value random;            // For stochastic rounding.
  bool fits_bf16 = false;  // As in `graph::Cast`.
};

/// Any float, exactly, as f32.
Value decode(const Target& target, Value code);
/// From f32, f64 or a 64-bit integer, to any float.
Value encode(const Request& request, Value source);

/// From f32 or bf16. Unset unless the format has few enough values, and the target looks up tables of bytes.
Value encode_by_table(const Request& request, Value source);

/// What decoding the encoded value would give, still as f32; unset if that is no quicker.
Value round_in_place(const Request& request, Value source);

Value remainder(Value a, Value b);

/// What an overflow becomes if it does not stop at the largest value.
uint64_t overflow_code(const Request& request);
/// Puts the sign of the integer `signs` on a magnitude's code. NaN has one code, and a format may have no -0.
Value with_sign(const FloatFormat& format, Value code, Value signs, Value is_nan);
/// `magnitude`, which has no sign or the same one, with that of `source`.
Value with_sign_of(Value magnitude, Value source);

inline DType signed_like(DType dtype) { return DType::integer(8 * dtype.bytes(), true); }
inline DType unsigned_like(DType dtype) { return DType::integer(8 * dtype.bytes(), false); }
inline int64_t low_mask(int bits) { return static_cast<int64_t>((uint64_t{1} << bits) - 1); }

/// Whether its codes are the top bits of f32's, as bf16's are.
inline bool is_truncated_f32(const FloatFormat& format) {
  return format == FloatFormat{8, format.mantissa_bits, 127, Specials::Ieee};
}

}  // namespace nybble::formats
