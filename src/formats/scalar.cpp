// All in integers, so that the processor's floating-point mode cannot matter.
#include "formats/scalar.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>

#include "nybble/error.h"

namespace nybble {
namespace {

using Wide = unsigned __int128;

/// A finite one is ±significand * 2^exponent.
struct Number {
  enum class Kind : uint8_t { Finite, Infinite, NaN };
  Kind kind = Kind::Finite;
  bool is_negative = false;
  uint64_t significand = 0;
  int exponent = 0;

  bool is_zero() const { return kind == Kind::Finite && significand == 0; }
  /// Of the leading bit.
  int top_exponent() const { return exponent + static_cast<int>(std::bit_width(significand)) - 1; }
};

Number decode_float(uint64_t code, const FloatFormat& format) {
  const uint64_t magnitude = code & low_bits(format.magnitude_bits());
  const bool is_negative = format.is_signed && (code >> format.magnitude_bits() & 1) != 0;
  if (magnitude > format.max_code()) {
    const bool is_infinite = format.specials == Specials::Ieee && magnitude == format.infinity_code();
    return {is_infinite ? Number::Kind::Infinite : Number::Kind::NaN, is_negative};
  }
  if (format.specials == Specials::NanNegativeZero && is_negative && magnitude == 0)
    return {Number::Kind::NaN};

  const int binade = static_cast<int>(magnitude >> format.mantissa_bits);
  const bool is_normal = binade != 0 || !format.has_zero;
  const uint64_t leading_bit = is_normal ? uint64_t{1} << format.mantissa_bits : 0;
  return {Number::Kind::Finite, is_negative, leading_bit | (magnitude & low_bits(format.mantissa_bits)),
          (is_normal ? binade : 1) - format.bias - format.mantissa_bits};
}

Number decode(uint64_t code, DType dtype) {
  if (dtype.is_float()) return decode_float(code, dtype.format());
  if (dtype.is_bool()) return {.significand = code != 0 ? 1U : 0U};
  const auto value = static_cast<uint64_t>(to_integer(code, dtype));
  const bool is_negative = dtype.is_signed_integer() && static_cast<int64_t>(value) < 0;
  return {.is_negative = is_negative, .significand = is_negative ? -value : value};
}

struct FixedPoint {
  uint64_t whole;
  uint64_t fraction;  // In units of 2^-64. Its lowest bit also stands for any below it.
};

/// The magnitude in units of 2^`unit`, of which there must be fewer than 2^64.
FixedPoint in_units(const Number& number, int unit) {
  const int shift = unit - number.exponent;
  if (shift <= 0) return {number.significand << -shift, 0};
  if (shift >= 128) return {0, 1};
  const Wide scaled = Wide{number.significand} << 64;
  const Wide kept = scaled >> shift;
  return {static_cast<uint64_t>(kept >> 64), static_cast<uint64_t>(kept) | (kept << shift != scaled ? 1 : 0)};
}

/// Chooses between the magnitudes `below` and `below + 1`.
uint64_t round(uint64_t below, uint64_t fraction, bool is_negative, Rounding rounding, uint32_t random) {
  constexpr uint64_t half = uint64_t{1} << 63;
  if (fraction == 0) return below;
  bool away = false;
  switch (rounding) {
    case Rounding::NearestEven: away = fraction > half - (below & 1); break;
    case Rounding::NearestAway: away = fraction >= half; break;
    case Rounding::TowardZero: break;
    case Rounding::Up: away = !is_negative; break;
    case Rounding::Down: away = is_negative; break;
    case Rounding::Odd: away = (below & 1) == 0; break;
    case Rounding::Stochastic: away = ((fraction >> 32) + random) >> 32 != 0; break;
  }
  return below + (away ? 1 : 0);
}

/// The code of a finite magnitude, which may be past `max_code()`.
uint64_t round_magnitude(const Number& number, const FloatFormat& format, Rounding rounding,
                         uint32_t random) {
  if (number.is_zero() || (!format.has_zero && number.top_exponent() < format.min_exponent())) return 0;
  const int binade = std::max(number.top_exponent(), format.min_exponent());
  const auto [whole, fraction] = in_units(number, binade - format.mantissa_bits);
  // The leading bit of `whole` carries into the exponent field.
  const auto field = static_cast<uint64_t>(binade + format.bias - 1);
  return round((field << format.mantissa_bits) + whole, fraction, number.is_negative, rounding, random);
}

bool never_overflows(Rounding rounding, bool is_negative) {
  return rounding == Rounding::TowardZero || rounding == Rounding::Odd ||
         rounding == (is_negative ? Rounding::Up : Rounding::Down);
}

uint64_t encode_float(const Number& number, const FloatFormat& format, CastMode mode, uint32_t random) {
  if (number.kind == Number::Kind::NaN) return format.nan_code();
  const bool has_nan = format.specials != Specials::None;
  if (number.is_negative && !format.is_signed) {
    return number.is_zero() || mode.saturate || !has_nan ? 0 : format.nan_code();
  }

  const bool is_finite = number.kind == Number::Kind::Finite;
  const uint64_t largest = format.max_code();
  uint64_t magnitude = is_finite ? round_magnitude(number, format, mode.rounding, random) : largest + 1;
  if (magnitude > largest) {
    const bool clamps =
        mode.saturate || !has_nan || (is_finite && never_overflows(mode.rounding, number.is_negative));
    if (!clamps && format.specials != Specials::Ieee) return format.nan_code();
    magnitude = clamps ? largest : format.infinity_code();
  }
  const bool has_sign =
      number.is_negative && (magnitude != 0 || format.specials != Specials::NanNegativeZero);
  return magnitude | (has_sign ? uint64_t{1} << format.magnitude_bits() : 0);
}

uint64_t encode_clamped_integer(const Number& number, DType dtype, Rounding rounding, uint32_t random) {
  if (number.kind == Number::Kind::NaN || number.is_zero()) return 0;
  const uint64_t most = low_bits(dtype.bits() - (dtype.is_signed_integer() ? 1 : 0));
  uint64_t magnitude = !number.is_negative ? most : dtype.is_signed_integer() ? most + 1 : 0;
  if (number.kind == Number::Kind::Finite && number.top_exponent() < 64) {
    const auto [whole, fraction] = in_units(number, 0);
    magnitude = std::min(magnitude, round(whole, fraction, number.is_negative, rounding, random));
  }
  return (number.is_negative ? -magnitude : magnitude) & low_bits(dtype.bits());
}

bool is_real(DType dtype) { return dtype.is_float() || dtype.is_integer() || dtype.is_bool(); }

std::string float_to_string(uint64_t code, DType dtype) {
  const double value = to_double(code, dtype);
  std::string exact = fmt::format("{}", value);
  for (int digits = 1; std::isfinite(value) && digits < std::ssize(exact); ++digits) {
    const std::string scientific = fmt::format("{:.{}e}", value, digits - 1);
    double rounded = 0;
    std::from_chars(scientific.data(), scientific.data() + scientific.size(), rounded);
    if (from_double(rounded, dtype) != code) continue;
    const std::string text = fmt::format("{}", rounded);
    return text.size() < exact.size() ? text : exact;  // 448 reads better than 450.
  }
  return exact;
}

}  // namespace

uint64_t cast_code(uint64_t code, DType from, DType to, CastMode mode, uint32_t random) {
  if (!is_real(from) || !is_real(to)) {
    if (from == to) return code;
    throw InternalError(fmt::format("there is no scalar cast from {} to {}", from.name(), to.name()));
  }
  const Number number = decode(code, from);
  if (to.is_bool()) return number.is_zero() ? 0 : 1;
  if (to.is_float()) return encode_float(number, to.format(), mode, random);
  if (from.is_float() || mode.saturate) return encode_clamped_integer(number, to, mode.rounding, random);
  return (number.is_negative ? -number.significand : number.significand) & low_bits(to.bits());
}

double to_double(uint64_t code, DType dtype) { return std::bit_cast<double>(cast_code(code, dtype, f64)); }

uint64_t from_double(double value, DType dtype, CastMode mode) {
  return cast_code(std::bit_cast<uint64_t>(value), f64, dtype, mode);
}

int64_t to_integer(uint64_t code, DType dtype) {
  const int spare = 64 - dtype.bits();
  return dtype.is_signed_integer() ? static_cast<int64_t>(code << spare) >> spare
                                   : static_cast<int64_t>(code);
}

uint64_t from_integer(int64_t value, DType dtype) {
  return static_cast<uint64_t>(value) & low_bits(dtype.bits());
}

std::string code_to_string(uint64_t code, DType dtype) {
  if (dtype.is_bool()) return code != 0 ? "True" : "False";
  if (dtype.is_float()) return float_to_string(code, dtype);
  return dtype.is_signed_integer() ? std::to_string(to_integer(code, dtype)) : std::to_string(code);
}

}  // namespace nybble
