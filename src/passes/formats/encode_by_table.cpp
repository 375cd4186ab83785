// Encodes in lanes of one byte, 64 to a register, where the target looks up tables of 128.
//
// All that rounding needs lies in a float's high half, once that has a sticky last bit. The half's top byte
// names a pair of binades, and its low byte a place in that pair. A table numbers the pairs that the format
// tells apart, which makes one byte, the *step*, that counts up through the format's range.
#include <algorithm>
#include <cstdlib>
#include <functional>

#include "formats/scalar.h"
#include "passes/formats/formats.h"

namespace nybble::formats {
namespace {

constexpr int width = 64;
constexpr int table_size = 128;
constexpr int half_mantissa_bits = 7;
constexpr int special_pair = 127;  // Holds infinity and NaN.

/// The low or the high half of each lane.
Value half_of(Value lanes, int which) {
  std::vector<int64_t> picks(lanes.lanes());
  for (int lane = 0; lane < lanes.lanes(); ++lane) picks[lane] = 2 * lane + which;
  return lanes.builder->shuffle({{lanes.as(DType::integer(lanes.dtype().bits() / 2, false))}}, picks);
}

Value sticky_halves(const Request& request, Value source) {
  if (source.dtype() == bf16) return source.as(u16);
  return request.fits_bf16 ? half_of(source, 1) : half_of(source, 1) | min(half_of(source, 0), 1);
}

/// Only the low bits of the index count.
Value look_up_bytes(Value index, int size, const std::function<uint64_t(int)>& entry) {
  std::vector<int64_t> entries(size);
  for (int i = 0; i < size; ++i) entries[i] = static_cast<uint8_t>(entry(i));
  return index.builder->add(
      {.op = tile::Op::Lookup, .type = index.type(), .operands = {index.id}, .numbers = std::move(entries)});
}

/// x86 shifts no bytes, so the bits that come in from the top are anything.
Value shifted_down(Value bytes, int bits) { return (bytes.as(u16) >> bits).as(u8); }

class TableEncoder {
 public:
  explicit TableEncoder(const Request& request) : request_(request), format_(request.to.format()) {
    // The first pair holds only what gives zero, and stands for all below. The last two are those of overflow
    // and of the special values.
    first_pair_ = (format_.min_exponent() - format_.mantissa_bits - 1 + 127) / 2 - 1;
    pairs_ = (format_.max_exponent() + 127) / 2 - first_pair_ + 3;
  }

  /// Whether a step for each rounding boundary, and one between each two, fit in a table.
  bool fits_one_table() const { return pairs_ << (format_.mantissa_bits + 3) <= table_size; }

  /// Whether a step for each value fits in a byte, and the subnormal ones in half a table.
  bool counts_in_bytes() const {
    return format_.mantissa_bits > 0 && pairs_ << (format_.mantissa_bits + 1) <= 256 &&
           first_normal_step() <= table_size / 2;
  }

  Value by_one_table(Value top, Value low) const {
    const int bits = format_.mantissa_bits + 2;
    const int sign = 1 << format_.magnitude_bits();
    const Value is_between = min(low & low_mask(half_mantissa_bits - bits + 1), 1);
    const Value step = pair_start(top, bits) |
                       (shifted_down(low, half_mantissa_bits - bits) & (low_mask(bits + 1) - 1)) | is_between;
    // The entries are those of negative values, so one that must have no sign, as NaN's, stays without.
    const Value code =
        look_up_bytes(step, table_size, [&](int each) { return code_of(0x8000 | half_at(each, bits)); });
    return code & (shifted_down(top, 7 - format_.magnitude_bits()) | (sign - 1));
  }

  /// A normal code is the step, moved and rounded. Subnormal codes come from a table.
  Value by_counting(Value top, Value low) const {
    const int bits = format_.mantissa_bits;
    const int dropped = half_mantissa_bits - bits;
    const Value step = pair_start(top, bits) | (shifted_down(low, dropped) & low_mask(bits + 1));
    const Value is_between = min(low & low_mask(dropped), 1);
    const int normal = first_normal_step();
    const Value counted = step + look_up_bytes(low, std::max(width, 2 << dropped), [&](int each) {
                            const int rest = each & static_cast<int>(low_mask(dropped + 1));
                            return code_of(half_at(normal, bits) + rest) - normal - (rest >> dropped);
                          });
    const Value small = look_up_bytes(step + step + is_between, table_size,
                                      [&](int each) { return code_of(half_at(each, bits + 1)); });
    const Value code = select(step < normal, small, counted);

    const uint64_t overflow = overflow_code(request_);
    if (format_.specials != Specials::None && overflow == format_.nan_code())
      return with_sign(format_, code.as(i8), top.as(i8), code > format_.max_code());
    const int infinite = (2 * pairs_ - 1) << bits;
    return with_sign(format_, min(code, overflow).as(i8), top.as(i8), (step | is_between) > infinite);
  }

 private:
  int first_normal_step() const {
    return (format_.min_exponent() + 127 - 2 * first_pair_) << format_.mantissa_bits;
  }

  /// The first step of each pair, where a binade has 2^bits.
  Value pair_start(Value top, int bits) const {
    return look_up_bytes(top, table_size, [&](int pair) {
      return (pair == special_pair ? pairs_ - 1 : std::clamp(pair - first_pair_, 0, pairs_ - 2))
             << (bits + 1);
    });
  }

  /// The reverse: the bf16 code at which a step starts.
  uint64_t half_at(int step, int bits) const {
    const int pair = step >> (bits + 1);
    return (pair >= pairs_ - 1 ? special_pair : first_pair_ + pair) << 8 | (step & low_mask(bits + 1))
                                                                               << (half_mantissa_bits - bits);
  }

  uint64_t code_of(uint64_t half) const { return cast_code(half, bf16, request_.to, request_.mode); }

  const Request& request_;
  const FloatFormat& format_;
  int first_pair_;
  int pairs_;
};

}  // namespace

Value encode_by_table(const Request& request, Value source) {
  const FloatFormat& format = request.to.format();
  const Rounding rounding = request.mode.rounding;
  const bool is_nearest = rounding == Rounding::NearestEven || rounding == Rounding::NearestAway;
  if (!request.target.permutes_bytes || (source.dtype() != f32 && source.dtype() != bf16) ||
      source.lanes() % width != 0 || request.to.bits() > 8 || !format.is_signed || !format.has_zero ||
      std::abs(format.bias) > 64 || format.exponent_bits > 5 || format.mantissa_bits > 4) {
    return {};
  }
  const TableEncoder encoder(request);
  const bool is_one_table = encoder.fits_one_table() && format.specials == Specials::None &&
                            (is_nearest || rounding == Rounding::TowardZero);
  if (!is_one_table && !(is_nearest && encoder.counts_in_bytes())) return {};
  const Value halves = sticky_halves(request, source);
  const Value top = half_of(halves, 1);
  const Value low = half_of(halves, 0);
  return (is_one_table ? encoder.by_one_table(top, low) : encoder.by_counting(top, low)).as(request.to);
}

}  // namespace nybble::formats
