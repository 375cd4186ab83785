#include <bit>
#include <cmath>

#include "formats/scalar.h"
#include "passes/formats/formats.h"
#include "passes/formats/gpu.h"
#include "passes/formats/narrowing.h"

namespace nybble::formats {
namespace {

/// A number as `significand * 2^(exponent - bias - fraction_bits)`, with an exponent of at least 1.
struct Parts {
  Value significand;  // Unsigned.
  Value exponent;     // Signed, of the same width.
  int fraction_bits;
  int bias;
  Value is_negative;
  Value is_infinite;
  Value is_nan;
};

Parts parts_of_float(Value source) {
  const FloatFormat& format = source.dtype().format();
  const Value bits = source.as(signed_like(source.dtype()));
  const Value magnitude = bits & low_mask(format.magnitude_bits());
  const Value exponent = max(magnitude >> format.mantissa_bits, 1);
  return {
      .significand = (magnitude - ((exponent - 1) << format.mantissa_bits)).as(unsigned_like(source.dtype())),
      .exponent = exponent,
      .fraction_bits = format.mantissa_bits,
      .bias = format.bias,
      .is_negative = (bits < 0),
      .is_infinite = equal(magnitude, format.infinity_code()),
      .is_nan = (magnitude > format.infinity_code())};
}

Parts parts_of_integer(Value source) {
  constexpr int bias = 2047;  // Puts exponent 1, which zero gets, below every format's range.
  const Value no = source.builder->constant({boolean}, 0);
  const Value magnitude = (source.dtype() == i64 ? apply(Primitive::Abs, source) : source).as(u64);
  const Value zeros = apply(Primitive::CountLeadingZeros, magnitude);
  return {.significand = magnitude << zeros,
          .exponent = select(equal(magnitude, 0), 1, (zeros.like(bias + 63) - zeros).as(i64)),
          .fraction_bits = 63,
          .bias = bias,
          .is_negative = source.dtype() == i64 ? source < 0 : no,
          .is_infinite = no,
          .is_nan = no};
}

/// The magnitude's code, as if the format's exponent had no upper limit.
Value rounded_code(const Request& request, const Parts& parts) {
  const FloatFormat& format = request.to.format();
  const DType wide = parts.significand.dtype();
  const Value& significand = parts.significand;
  const int least = format.min_exponent() + parts.bias;
  const Value binade = max(parts.exponent, least);
  const Value shift = (binade - parts.exponent + (parts.fraction_bits - format.mantissa_bits)).as(wide);
  const Value kept = significand >> shift;
  Value code = kept.as(binade.dtype()) + ((binade - least) << format.mantissa_bits);
  if (!format.has_zero) code = code - (int64_t{1} << format.mantissa_bits);

  // A shift out of range gives 0, so these hold however many bits are dropped.
  const Value is_inexact = differ(kept << shift, significand);
  const Value is_past_half = differ((significand >> (shift - 1)) & 1, 0);
  const auto up_if = [&](Value condition) { return code + condition.convert(code.dtype()); };
  switch (request.mode.rounding) {
    case Rounding::NearestEven: {
      const Value rest = significand & ((shift.like(1) << (shift - 1)) - 1);
      code = up_if(is_past_half & differ(rest | (code.as(wide) & 1), 0));
      break;
    }
    case Rounding::NearestAway: code = up_if(is_past_half); break;
    case Rounding::TowardZero: break;
    case Rounding::Up: code = up_if(is_inexact & ~parts.is_negative); break;
    case Rounding::Down: code = up_if(is_inexact & parts.is_negative); break;
    case Rounding::Odd: code = code | is_inexact.convert(code.dtype()); break;
    case Rounding::Stochastic: {
      const Value fraction = (significand << (shift.like(32) - shift)) | (significand >> (shift - 32));
      code = up_if(fraction.convert(u32) > ~request.random);
      break;
    }
  }
  return format.has_zero ? code : max(code, 0);
}

/// Any format and mode, in integer arithmetic.
Value encode_parts(const Request& request, const Parts& parts) {
  const FloatFormat& format = request.to.format();
  const Rounding rounding = request.mode.rounding;
  Value code = rounded_code(request, parts);

  Value stops =
      code.builder->constant({boolean}, rounding == Rounding::TowardZero || rounding == Rounding::Odd);
  if (rounding == Rounding::Up) stops = parts.is_negative;
  if (rounding == Rounding::Down) stops = ~parts.is_negative;
  const Value overflows = ((code > format.max_code()) & ~stops) | parts.is_infinite;
  code = select(overflows, overflow_code(request), min(code, format.max_code()));

  const bool has_nan = format.specials != Specials::None;
  Value is_nan = parts.is_nan;
  if (has_nan && overflow_code(request) == format.nan_code()) is_nan = is_nan | overflows;
  if (format.is_signed) {
    code = with_sign(format, code, select(parts.is_negative, code.like(-1), 0), is_nan);
  } else {
    const Value is_below_zero = parts.is_negative & differ(parts.significand, 0) & ~parts.is_nan;
    code = select(is_nan, format.nan_code(), code);
    code = select(is_below_zero, has_nan && !request.mode.saturate ? format.nan_code() : 0, code);
  }
  return code.convert(unsigned_like(request.to)).as(request.to);
}

bool suits_magic_number(const FloatFormat& format) {
  const int spare_bits = 23 - format.mantissa_bits;
  return format.is_signed && format.has_zero && format.mantissa_bits > 0 && format.magnitude_bits() < 8 &&
         format.min_exponent() > -120 && format.max_exponent() + 1 + spare_bits < 127;
}

/// Keeps a sticky last bit, so that rounding again to a far narrower format gives what rounding once would.
Value narrow_to_odd(Value source) {
  const Value nearest = source.convert(f32);
  const Value back = nearest.convert(f64);
  const Value overshot = (apply(Primitive::Abs, back) > apply(Primitive::Abs, source)).convert(i32);
  return ((nearest.as(i32) - overshot) | differ(back, source).convert(i32)).as(f32);
}

/// Rounding to nearest even by a magic number: adding a power of two whose last bit is worth one step of the
/// result makes the processor round, subnormals included, and leaves the count of steps in the low bits.
/// This gives that power, less its factor of 2^(23 - mantissa bits).
Value binade_of(const FloatFormat& format, Value source) {
  const int64_t least = static_cast<int64_t>(format.min_exponent() + 127) << 23;
  return max(source.as(i32) & f32.format().infinity_code(), least).as(f32);
}

/// Where the product is exact, it does not matter whether it is fused.
Value add_exact_product(const Target& target, Value a, double factor, Value addend) {
  return target.fuses ? a.builder->map(Primitive::Fma, {a, a.like(factor), addend}) : a * factor + addend;
}

/// To a format of at most 8 bits. The sign and the special codes wait until the lanes are bytes.
Value encode_by_magic_number(const Request& request, Value source) {
  const FloatFormat& format = request.to.format();
  const int spare_bits = 23 - format.mantissa_bits;
  // The sum's high half holds its exponent, and its low half the steps, so one multiply-add of halves makes
  // the code. The magic number's own low half cancels the exponent's bias.
  const int64_t bias = static_cast<int64_t>(format.min_exponent() + 127 + spare_bits) << format.mantissa_bits;
  const double magic = std::ldexp(1 + std::ldexp(static_cast<double>(0x10000 - bias), -23), spare_bits);
  const Value sum =
      add_exact_product(request.target, binade_of(format, source), magic, apply(Primitive::Abs, source));
  // Every NaN becomes this, which lies above infinity and has a negative low half.
  constexpr int64_t nan_mark = 0x7fbf8000;
  const int scale_bits = 7 - format.mantissa_bits;
  const Value weights = source.builder->constant({i32, source.lanes()}, (1 << 16) | (1 << scale_bits));
  const Value wide = add_pairs(min(sum.as(u32), nan_mark).as(i16), weights.as(i16));
  // Where 127 is a number, an overflow must be able to stop above it.
  const int headroom = format.max_code() == INT8_MAX && overflow_code(request) != INT8_MAX ? 1 : 0;
  const Narrowing narrowing(request.target, wide.type(), i8);
  const Value code = narrowing.halve((narrowing.halve(wide) >> scale_bits) - headroom) + headroom;

  const uint64_t overflow = overflow_code(request);
  const bool overflows_to_nan = format.specials != Specials::None && overflow == format.nan_code();
  const Value is_nan = overflows_to_nan ? code.as(u8) > format.max_code() : code < 0;
  const Value signs = narrowing.narrow(source.as(i32));
  return narrowing.in_order(with_sign(format, overflows_to_nan ? code : min(code, overflow), signs, is_nan))
      .as(request.to);
}

/// Nearest even, by a carry into the kept bits. Subnormals and overflow need nothing more.
Value encode_by_carry(const Request& request, Value source) {
  const DType to = request.to;
  const int dropped = 23 - to.format().mantissa_bits;
  const Value bits = source.as(i32);
  const Value rounded = (bits + low_mask(dropped - 1) + ((bits >> dropped) & 1)) >> dropped;
  const Value code = select(differ(source, source), to.format().nan_code(), rounded);
  const Value narrow = saturate(request.target, code, signed_like(to));
  return (to.bits() == 8 * to.bytes() ? narrow : narrow & low_mask(to.bits())).as(to);
}

}  // namespace

uint64_t overflow_code(const Request& request) {
  const FloatFormat& format = request.to.format();
  if (request.mode.saturate) return format.max_code();
  return format.specials == Specials::Ieee ? format.infinity_code() : format.nan_code();
}

Value with_sign(const FloatFormat& format, Value code, Value signs, Value is_nan) {
  const Value bit = code.like(uint64_t{1} << format.magnitude_bits());
  if (format.specials == Specials::NanNegativeZero) signs = select(equal(code, 0), 0, signs);
  const bool is_top_bit = format.magnitude_bits() + 1 == code.dtype().bits();
  return select(is_nan, format.nan_code(),
                is_top_bit ? code | (signs & bit) : select(signs < 0, code + bit, code));
}

Value with_sign_of(Value magnitude, Value source) {
  const DType bits = signed_like(source.dtype());
  return (magnitude.as(bits) | (source.as(bits) & ~low_mask(bits.bits() - 1))).as(source.dtype());
}

Value round_in_place(const Request& request, Value source) {
  const FloatFormat& format = request.to.format();
  if (source.dtype() != f32 || request.mode.rounding != Rounding::NearestEven || !suits_magic_number(format))
    return {};
  // Overflow stops at the largest value, or else at the one that the next code would have.
  const bool stops = overflow_code(request) == format.max_code();
  const double step =
      std::ldexp(1.0, std::max(format.max_exponent(), format.min_exponent()) - format.mantissa_bits);
  const Value limit = source.like(format.max_value() + (stops ? 0 : step));
  // Without a NaN of its own, the format takes it to the largest value. x86's minimum does just that.
  const Value below =
      format.specials == Specials::None ? select(source < limit, source, limit) : min(source, limit);
  const Value clamped = max(below, apply(Primitive::Neg, limit));
  const Value binade = binade_of(format, clamped);
  // Half as much again keeps the sum in one binade, whatever the sign.
  const double magic = std::ldexp(1.5, 23 - format.mantissa_bits);
  Value rounded = add_exact_product(request.target, binade, -magic,
                                    add_exact_product(request.target, binade, magic, clamped));
  if (!stops) {
    rounded = select(apply(Primitive::Abs, rounded) > format.max_value(),
                     to_double(overflow_code(request), request.to), rounded);
  }
  const Value result = with_sign_of(rounded, clamped);
  return format.specials == Specials::NanNegativeZero ? result + 0.0 : result;
}

Value encode(const Request& request, Value source) {
  if (source.dtype().is_integer()) return encode_parts(request, parts_of_integer(source));
  const DType to = request.to;
  const FloatFormat& format = to.format();
  if (const Value code = encode_by_table(request, source)) return code;
  const bool is_exact = to.is_native() && to.bits() >= source.dtype().bits();
  if (is_exact || request.mode.rounding == Rounding::NearestEven) {
    if (is_exact) source = source.convert(to);
    const auto clamped = [&] {
      return request.mode.saturate ? min(max(source, -format.max_value()), format.max_value()) : source;
    };
    if (to.is_native()) return clamped().convert(to);
    if (const Value code = encode_on_gpu(request, source)) return code;
    if (source.dtype() == f32 && is_truncated_f32(format)) return encode_by_carry(request, clamped());
    if (source.dtype() == f32 && to == f16 && request.target.converts_f16) {
      return select(differ(source, source), std::nan(""), clamped()).convert(f16);
    }
    if (suits_magic_number(format)) {
      return encode_by_magic_number(request, source.dtype() == f32 ? source : narrow_to_odd(source));
    }
  }
  if (format.min_exponent() < source.dtype().format().min_exponent()) source = source.convert(f64);
  return encode_parts(request, parts_of_float(source));
}

}  // namespace nybble::formats
