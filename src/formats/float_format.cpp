// What follows from a float's format, and the formats that users define.
#include "formats/float_format.h"

#include <fmt/core.h>

#include <cmath>
#include <map>
#include <mutex>

#include "formats/scalar.h"
#include "formats/text.h"
#include "nybble/error.h"

namespace nybble {
namespace {

constexpr int f32_max_exponent = 127;
constexpr int f32_least_exponent = -149;

int bits_of(const FloatFormat& format) { return format.magnitude_bits() + (format.is_signed ? 1 : 0); }

/// The bias is always written, since without it "fn" means two things among the built-in names.
std::string name_for(const FloatFormat& format) {
  constexpr std::string_view suffixes[] = {"", "fn", "fnuz", "_finite"};
  return fmt::format("float{}_{}e{}m{}b{}{}{}{}", bits_of(format), format.is_signed ? "" : "u",
                     format.exponent_bits, format.mantissa_bits, format.bias < 0 ? "n" : "",
                     std::abs(int64_t{format.bias}), suffixes[static_cast<size_t>(format.specials)],
                     format.has_zero ? "" : "_nozero");
}

void require(bool condition, const std::string& rule) {
  if (!condition) throw Error("cannot make this float format: " + rule);
}

void validate(const FloatFormat& format) {
  const auto& [exponent_bits, mantissa_bits, bias, specials, is_signed, has_zero] = format;
  require(exponent_bits >= 1 && exponent_bits <= 8,
          fmt::format("it needs 1 to 8 exponent bits, not {}", exponent_bits));
  require(mantissa_bits >= 0 && mantissa_bits <= 23,
          fmt::format("it needs 0 to 23 mantissa bits, not {}", mantissa_bits));
  require(bits_of(format) >= 2, "it needs at least 2 bits");
  require(specials != Specials::Ieee || mantissa_bits > 0,
          "it needs a mantissa bit to tell infinity from NaN");
  require(specials != Specials::NanNegativeZero || is_signed,
          "its NaN cannot be the code of -0 without a sign");
  require(has_zero || !is_signed, "a format without zero must be unsigned");
  require(!has_zero || format.max_code() >> mantissa_bits != 0,
          "it has no normal value; add an exponent bit");

  const int64_t top_binade = static_cast<int64_t>(format.max_code() >> mantissa_bits);
  const int64_t least_bias = top_binade - f32_max_exponent;
  const int64_t most_bias = (has_zero ? 1 : 0) - mantissa_bits - f32_least_exponent;
  require(bias >= least_bias && bias <= most_bias,
          least_bias <= most_bias
              ? fmt::format("f32 must hold all its values, so the bias must be from {} to {}, not {}",
                            least_bias, most_bias, bias)
              : "f32 must hold all its values, which span too many binades");
}

}  // namespace

uint64_t FloatFormat::infinity_code() const { return low_bits(exponent_bits) << mantissa_bits; }

uint64_t FloatFormat::max_code() const {
  if (specials == Specials::Ieee) return infinity_code() - 1;
  return low_bits(magnitude_bits()) - (specials == Specials::NanAllOnes ? 1 : 0);
}

uint64_t FloatFormat::nan_code() const {
  if (specials == Specials::Ieee) return infinity_code() | uint64_t{1} << (mantissa_bits - 1);
  return specials == Specials::None ? max_code() : max_code() + 1;
}

int FloatFormat::max_exponent() const { return static_cast<int>(max_code() >> mantissa_bits) - bias; }

double FloatFormat::max_value() const {
  const uint64_t significand = (max_code() & low_bits(mantissa_bits)) | uint64_t{1} << mantissa_bits;
  return std::ldexp(static_cast<double>(significand), max_exponent() - mantissa_bits);
}

DType DType::from_format(const FloatFormat& format) {
  for (const DType dtype : built_in()) {
    if (dtype.is_float() && dtype.format() == format) return dtype;
  }
  validate(format);
  static std::mutex mutex;
  static auto& rows =
      *new std::map<std::string, DTypeRow>;  // Never freed: dtypes outlive static destructors.
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = rows.try_emplace(name_for(format));
  if (is_new) entry->second = {entry->first, DTypeKind::Float, bits_of(format), format};
  return DType(entry->second);
}

std::optional<FloatFormat> parse_float_format(std::string_view name) {
  std::string_view rest = name;
  const auto number_after = [&](std::string_view prefix) {
    return text::take(rest, prefix) ? text::take_number(rest).value_or(-1) : -1;
  };
  FloatFormat format;
  number_after("float");
  format.is_signed = !rest.starts_with("_u");
  format.exponent_bits = number_after(format.is_signed ? "_e" : "_ue");
  format.mantissa_bits = number_after("m");
  const bool is_bias_negative = rest.starts_with("bn");
  const int bias = number_after(is_bias_negative ? "bn" : "b");
  if (bias < 0 || format.exponent_bits < 0 || format.mantissa_bits < 0) return std::nullopt;
  if (format.exponent_bits > 64 || format.mantissa_bits > 64) return std::nullopt;
  format.bias = is_bias_negative ? -bias : bias;
  format.has_zero = !rest.ends_with("_nozero");
  for (const Specials specials :
       {Specials::Ieee, Specials::NanAllOnes, Specials::NanNegativeZero, Specials::None}) {
    format.specials = specials;
    if (name_for(format) == name) return format;
  }
  return std::nullopt;
}

}  // namespace nybble
