#include "nybble/dtype.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "formats/complex.h"
#include "formats/float_format.h"
#include "formats/scalar.h"
#include "formats/text.h"
#include "nybble/error.h"

namespace nybble {
namespace {

constexpr std::array<std::string_view, 7> rounding_names{"nearest_even", "nearest_away", "toward_zero", "up",
                                                         "down",         "odd",          "stochastic"};

bool is_spelled(DType dtype, std::string_view word) {
  const auto& [numpy, safetensors, onnx, rocroller, others] = dtype.row()->spellings;
  for (std::string_view words : {dtype.name(), numpy, safetensors, onnx, rocroller, others}) {
    while (!words.empty()) {
      const std::string_view first = words.substr(0, words.find(' '));
      if (first == word) return true;
      words.remove_prefix(std::min(words.size(), first.size() + 1));
    }
  }
  return false;
}

std::string list_names(std::span<const DType> dtypes) {
  std::vector<std::string_view> names;
  std::ranges::transform(dtypes, std::back_inserter(names), &DType::name);
  return fmt::to_string(fmt::join(names, ", "));
}

/// The codes that are hardest for another dtype to hold: the ends of the range, those that use every bit of
/// precision, and the special values.
std::vector<uint64_t> extreme_codes(DType dtype) {
  const FloatFormat& format = dtype.format();
  const uint64_t sign = uint64_t{1} << (dtype.bits() - 1);
  if (dtype.is_bool()) return {0, 1};
  if (dtype.is_signed_integer()) return {0, 1, sign - 2, sign - 1, sign};
  if (dtype.is_integer()) return {0, 1, low_bits(dtype.bits()) - 1, low_bits(dtype.bits())};
  std::vector<uint64_t> codes{0, 1, format.max_code() - 1, format.max_code(), format.nan_code()};
  if (format.specials == Specials::Ieee) codes.push_back(format.infinity_code());
  if (format.is_signed) codes.insert(codes.end(), {sign, sign | format.max_code()});
  return codes;
}

}  // namespace

DType DType::parse(std::string_view spelling) {
  std::string_view word = spelling;
  text::take(word, "torch.");
  std::vector<DType> matches;
  std::ranges::copy_if(built_in(), std::back_inserter(matches),
                       [&](DType dtype) { return is_spelled(dtype, word); });
  if (matches.size() == 1) return matches[0];
  if (!matches.empty()) {
    throw Error(fmt::format("the dtype '{}' is ambiguous; write one of {}", spelling, list_names(matches)));
  }
  if (const auto format = parse_float_format(word)) return from_format(*format);
  throw Error(fmt::format("unknown dtype '{}'; the built-in ones are {}", spelling, list_names(built_in())));
}

DType DType::integer(int bits, bool is_signed) {
  for (const DType dtype : built_in()) {
    if (dtype.is_integer() && dtype.bits() == bits && dtype.is_signed_integer() == is_signed) return dtype;
  }
  throw Error(fmt::format("an integer dtype has 4, 8, 16, 32 or 64 bits, not {}", bits));
}

int DType::bytes() const { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(bits() + 7) / 8)); }

bool DType::is_native() const {
  return is_bool() || (is_integer() && bits() >= 8) || *this == f32 || *this == f64;
}

bool DType::holds(DType other) const {
  if (*this == other) return true;
  if (*this == handle || other == handle) return false;
  if (kind() == DTypeKind::Complex) return part_dtype(*this).holds(part_dtype(other));
  if (other.kind() == DTypeKind::Complex) return false;
  return std::ranges::all_of(extreme_codes(other), [&](uint64_t code) {
    const uint64_t held = cast_code(code, other, *this);
    // Doubles miss the low bits of a wide integer, and the way back misses a clamp; together they miss
    // nothing.
    return cast_code(held, *this, f64) == cast_code(code, other, f64) &&
           cast_code(held, *this, other) == code;
  });
}

std::string_view name_of(Rounding rounding) { return rounding_names[static_cast<size_t>(rounding)]; }

Rounding parse_rounding(std::string_view name) {
  const auto* found = std::ranges::find(rounding_names, name);
  if (found != rounding_names.end()) return static_cast<Rounding>(found - rounding_names.begin());
  throw Error(
      fmt::format("unknown rounding mode '{}'; the modes are {}", name, fmt::join(rounding_names, ", ")));
}

}  // namespace nybble
