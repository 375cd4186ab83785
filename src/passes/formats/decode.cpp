#include <cmath>

#include "passes/formats/formats.h"
#include "passes/formats/gpu.h"
#include "passes/formats/lookup.h"

namespace nybble::formats {
namespace {

/// Whether each code is infinite or NaN. `code` may be in lanes of any width.
Value is_special(const FloatFormat& format, Value code, Value magnitude) {
  switch (format.specials) {
    case Specials::Ieee: return magnitude >= format.infinity_code();
    case Specials::NanAllOnes: return equal(magnitude, format.nan_code());
    case Specials::NanNegativeZero: return equal(code, format.nan_code());
    case Specials::None: break;
  }
  return code.builder->constant({boolean}, 0);
}

/// The bits that turn a shifted special code into the same in `wide`. An IEEE code keeps its mantissa.
int64_t special_bits(const FloatFormat& format, DType wide) {
  return static_cast<int64_t>(format.specials == Specials::Ieee ? wide.format().infinity_code()
                                                                : wide.format().nan_code());
}

bool fits_f16_fields(const FloatFormat& format) {
  const bool exponent_fits =
      format.exponent_bits < 5 || (format.exponent_bits == 5 && format.specials == Specials::Ieee);
  return format.is_signed && format.has_zero && exponent_fits && format.mantissa_bits <= 10 &&
         std::abs(format.bias) < 100;
}

/// With its fields moved into f16's, a code is off by one power of two, subnormals included. The processor
/// converts f16 with no penalty for those, and the bit work is done in 16-bit lanes.
Value through_f16(const FloatFormat& format, Value bits) {
  const int spare_exponent = 5 - format.exponent_bits;
  const Value code = bits.as(signed_like(bits.dtype())).convert(i16);
  const int to_top = 15 - format.magnitude_bits();
  // The sign's copies fill the spare bits of the exponent.
  const Value shifted = format.magnitude_bits() + 1 == bits.dtype().bits()
                            ? code << (to_top - spare_exponent)
                            : (code << to_top) >> spare_exponent;
  Value half = shifted & (0x8000 | (0x7fff >> spare_exponent));
  if (spare_exponent == 1 && format.specials == Specials::NanAllOnes && format.mantissa_bits > 0) {
    // Adding a step carries into the spare bit for NaN alone, so this clears that bit for the rest.
    half = shifted ^ ((shifted + (1 << (to_top - 1))) & 0x4000);
  } else if (spare_exponent > 0 && format.specials != Specials::None) {
    const Value special = is_special(format, code & low_mask(format.magnitude_bits() + 1),
                                     code & low_mask(format.magnitude_bits()));
    half = half | select(special, half.like(special_bits(format, f16)), 0);
  }
  const Value value = half.as(f16).convert(f32);
  return format.bias == 15 ? value : value * std::ldexp(1.0, 15 - format.bias);
}

/// Moves the fields into those of `wide`, in which every normal code must be normal.
Value by_fields(const FloatFormat& format, Value bits, DType wide) {
  const FloatFormat& into = wide.format();
  const Value code = bits.convert(unsigned_like(wide)).as(signed_like(wide));
  const Value magnitude = code & low_mask(format.magnitude_bits());
  const Value shifted = magnitude << (into.mantissa_bits - format.mantissa_bits);
  Value result = shifted + (static_cast<int64_t>(into.bias - format.bias) << into.mantissa_bits);
  if (format.has_zero) {
    const double least = std::ldexp(1.0, format.min_exponent() - format.mantissa_bits);
    const Value subnormal = (magnitude.convert(i32).convert(wide) * least).as(code.dtype());
    result = select(magnitude <= low_mask(format.mantissa_bits), subnormal, result);
  }
  result = select(is_special(format, code, magnitude), shifted | special_bits(format, wide), result);
  if (format.is_signed) result = result | ((code ^ magnitude) << (wide.bits() - 1 - format.magnitude_bits()));
  return result.as(wide);
}

/// Each lane becomes the high half of one twice as wide.
Value above_zeros(Value bits) {
  std::vector<int64_t> picks;
  for (int lane = 0; lane < bits.lanes(); ++lane) picks.insert(picks.end(), {lane, bits.lanes() + lane});
  return bits.builder->shuffle({{bits.like(0).spread(bits.lanes()), bits}}, picks);
}

}  // namespace

Value decode(const Target& target, Value code) {
  const FloatFormat& format = code.dtype().format();
  const Value bits = code.as(unsigned_like(code.dtype()));
  if (code.dtype() == bf16 && code.type().bytes() >= target.vector_bytes) return above_zeros(bits).as(f32);
  if (const Value decoded = decode_on_gpu(target, code)) return decoded;
  if (is_truncated_f32(format)) return (bits.convert(u32) << (23 - format.mantissa_bits)).as(f32);
  if (const Value decoded = decode_by_tables(target, code)) return decoded;
  if (target.converts_f16 && fits_f16_fields(format)) return through_f16(format, bits);
  if (format.min_exponent() >= f32.format().min_exponent()) return by_fields(format, bits, f32);
  if (format.mantissa_bits == 0 && !format.has_zero && !format.is_signed && format.bias == 127) {
    // Only code 0 is subnormal in f32, and shifting takes it to zero.
    return max(by_fields(format, bits, f32).as(u32), 1 << 22).as(f32);
  }
  return by_fields(format, bits, f64).convert(f32);
}

}  // namespace nybble::formats
