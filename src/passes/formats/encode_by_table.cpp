// A format of a few bits has so few rounding boundaries that a byte table can hold them all. The index is the
// exponent, the bits that the format keeps, the rounding bit, and whether any bit after that is set. All of
// it lies in a float's high half, so the work is done in lanes of 16 bits.
#include <cstdlib>

#include "formats/scalar.h"
#include "passes/formats/formats.h"
#include "passes/formats/narrowing.h"

namespace nybble::formats {
namespace {

constexpr int table_size = 64;
constexpr int half_mantissa_bits = 7;

/// The high halves, with a sticky last bit.
Value sticky_halves(Value source) {
  const auto halves = [&](int which) {
    std::vector<int64_t> picks(source.lanes());
    for (int lane = 0; lane < source.lanes(); ++lane) picks[lane] = 2 * lane + which;
    return source.builder->shuffle({{source.as(u16)}}, picks);
  };
  return (halves(1) | min(halves(0), 1)).as(i16);
}

}  // namespace

Value encode_by_table(const Request& request, Value source) {
  const FloatFormat& format = request.to.format();
  const Rounding rounding = request.mode.rounding;
  const bool ignores_sign = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway ||
                            rounding == Rounding::TowardZero;
  // All below a quarter of the least step gives zero.
  const int first_binade = format.min_exponent() - format.mantissa_bits - 2;
  const int dropped = half_mantissa_bits - format.mantissa_bits - 2;
  if (!request.target.permutes_bytes || source.dtype() != f32 || source.lanes() % table_size != 0 ||
      !ignores_sign || format.specials != Specials::None || !format.is_signed || !format.has_zero ||
      dropped < 1 || std::abs(format.bias) > 100 ||
      (format.max_exponent() + 1 - first_binade) << (format.mantissa_bits + 2) >= table_size) {
    return {};
  }
  const int64_t first = (first_binade + 127) << half_mantissa_bits;
  std::vector<int64_t> codes(table_size);
  for (int64_t i = 0; i < table_size; ++i)
    codes[i] = static_cast<int64_t>(cast_code(first + (i << dropped), bf16, request.to, request.mode));

  const Narrowing narrowing(request.target, {i16, source.lanes()}, i8);
  const Value halves = sticky_halves(source);
  const Value above = (halves & INT16_MAX) - first;
  const Value index = narrowing.narrow((above | ((above + low_mask(dropped)) & (1 << dropped))) >> dropped);
  const Value code = source.builder->add({.op = tile::Op::Lookup,
                                          .type = index.type(),
                                          .operands = {min(max(index, 0), table_size - 1).id},
                                          .numbers = std::move(codes)});
  // NaN's code has no sign. Of the negative halves, only a NaN's is too near zero to saturate.
  const Value is_negative = equal(narrowing.narrow(halves), INT8_MIN);
  return narrowing.in_order(select(is_negative, code + (1 << format.magnitude_bits()), code)).as(request.to);
}

}  // namespace nybble::formats
