// PTX's float formats, and `cvt`.
#include <algorithm>
#include <bit>
#include <cmath>

#include "ptx.h"

namespace emulator {
namespace {

struct Format {
  explicit Format(Type type)
      : mantissa_bits(type.bits - 1 - type.exponent_bits),
        bias((1 << (type.exponent_bits - 1)) - 1),
        sign(uint64_t{1} << (type.bits - 1)),
        has_infinity(type.exponent_bits >= 5),
        // E4M3 gives up one code to NaN, and the narrower formats none.
        largest(has_infinity ? sign - (uint64_t{1} << mantissa_bits) - 1 : sign - (type.bits == 8 ? 2 : 1)) {}

  int mantissa_bits;
  int bias;
  uint64_t sign;
  bool has_infinity;
  uint64_t largest;
};

long double whole(const Instruction& cvt, long double value) {
  if (cvt.has(Flag::Rni)) return std::nearbyint(value);
  if (cvt.has(Flag::Rzi)) return std::trunc(value);
  if (cvt.has(Flag::Rmi)) return std::floor(value);
  return cvt.has(Flag::Rpi) ? std::ceil(value) : value;
}

/// It saturates. NaN gives 0, or from f64 or to 64 bits the top bit alone.
uint64_t to_integer(const Instruction& cvt, long double value) {
  const Type type = cvt.type;
  if (std::isnan(value)) return type.bits == 64 || cvt.source.bits == 64 ? uint64_t{1} << (type.bits - 1) : 0;
  const long double limit = std::ldexp(1.0L, type.bits - (type.kind == Type::Signed ? 1 : 0));
  value = std::clamp(value, type.kind == Type::Signed ? -limit : 0, limit - 1);
  return value < 0 ? static_cast<uint64_t>(static_cast<int64_t>(value)) : static_cast<uint64_t>(value);
}

/// The two elements of FP6 have a byte each.
int spacing(Type type) { return type.bits == 6 ? 8 : type.bits; }

}  // namespace

double decode(Type type, uint64_t code) {
  if (type.bits == 64) return std::bit_cast<double>(code);
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(code));
  const Format format(type);
  const uint64_t magnitude = code & (format.sign - 1);
  const int exponent = std::max(static_cast<int>(magnitude >> format.mantissa_bits), 1);
  const uint64_t steps = magnitude - (static_cast<uint64_t>(exponent - 1) << format.mantissa_bits);
  double value = std::ldexp(static_cast<double>(steps), exponent - format.bias - format.mantissa_bits);
  if (magnitude > format.largest)
    value = format.has_infinity && magnitude == format.largest + 1 ? INFINITY : NAN;
  return (code & format.sign) != 0 ? -value : value;
}

uint64_t encode(Type type, long double value, bool saturates) {
  const Format format(type);
  if (std::isnan(value)) return format.sign - 1;
  if (type.bits == 64) return std::bit_cast<uint64_t>(static_cast<double>(value));
  if (type.bits == 32) return std::bit_cast<uint32_t>(static_cast<float>(value));
  if (!saturates && !format.has_infinity) throw Fault("this format needs .satfinite");
  uint64_t magnitude = format.largest + 1;
  if (!std::isinf(value)) {
    const int exponent = value == 0 ? 1 : std::max(std::ilogb(value) + format.bias, 1);
    const long double steps =
        std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits + format.bias - exponent));
    magnitude = (static_cast<uint64_t>(exponent - 1) << format.mantissa_bits) + static_cast<uint64_t>(steps);
  }
  return std::min(magnitude, format.largest + (saturates ? 0 : 1)) | (std::signbit(value) ? format.sign : 0);
}

uint64_t convert(const Instruction& instruction, const std::array<uint64_t, 3>& sources) {
  const Type to = instruction.type;
  const Type from = instruction.source;
  const bool saturates = instruction.has(Flag::Satfinite);
  if (to.is_pair) {
    const uint64_t high = from.is_pair ? sources[0] >> spacing(from) : sources[0];
    const uint64_t low = from.is_pair ? sources[0] : sources[1];
    return encode(to, decode(from, high), saturates) << spacing(to) |
           encode(to, decode(from, low), saturates);
  }
  if (from.kind == Type::Float) {
    const long double value = whole(instruction, decode(from, sources[0]));
    return to.kind == Type::Float ? encode(to, value, saturates) : to_integer(instruction, value);
  }
  const uint64_t value = from.extend(sources[0]);
  if (to.kind != Type::Float) return to.extend(value);
  return from.kind == Type::Signed ? encode(to, static_cast<int64_t>(value)) : encode(to, value);
}

}  // namespace emulator
