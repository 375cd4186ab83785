#include "passes/formats/gpu.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace nybble::formats {
namespace {

constexpr FloatFormat mx_elements[] = {{4, 3, 7, Specials::NanAllOnes},
                                       {5, 2, 15, Specials::Ieee},
                                       {2, 3, 1, Specials::None},
                                       {3, 2, 3, Specials::None},
                                       {2, 1, 1, Specials::None}};

bool has_instruction(const Target& target, DType dtype) {
  return dtype.bits() >= target.narrowest_float && std::ranges::count(mx_elements, dtype.format()) > 0;
}

/// The instructions have a code of their own for NaN.
Value with_our_nan(Value code, Value source) {
  const DType to = code.dtype();
  return select(differ(source, source), to.format().nan_code(), code.as(unsigned_like(to))).as(to);
}

/// A GPU multiplies subnormals at full speed, so a rounded value can be scaled until its bits are the code.
Value encode_by_scaling(const Request& request, Value source) {
  const FloatFormat& format = request.to.format();
  const Value rounded = format.specials == Specials::None ? round_in_place(request, source) : Value{};
  if (!rounded || format.bias < 1) return {};
  const Value bits = (rounded * std::ldexp(1.0, format.bias - 127)).as(u32);
  const Value magnitude = (bits >> (23 - format.mantissa_bits)) & low_mask(format.magnitude_bits());
  return (magnitude | ((bits >> 31) << format.magnitude_bits())).convert(u8).as(request.to);
}

Value permute(Value low, Value high, Value selector) {
  if (low.code() == 0U && high.code() == 0U) return low;
  return low.builder->add(
      {.op = tile::Op::Permute, .type = {u32}, .operands = {low.id, high.id, selector.id}});
}

/// One byte of each of the entries that the four low nibbles name.
Value byte_plane(const Table& table, int byte, Value nibbles) {
  std::array<int64_t, 4> words{};
  for (size_t i = 0; i < table.codes.size(); ++i)
    words[i / 4] |= ((table.codes[i] >> (8 * byte)) & 0xff) << (8 * (i % 4));
  const auto half = [&](size_t first) {
    return permute(nibbles.like(words[first]), nibbles.like(words[first + 1]), nibbles & 0x7777);
  };
  if (table.codes.size() <= 8 || half(0).id == half(2).id) return half(0);
  return permute(half(0), half(2), ((nibbles >> 1) & 0x4444) | 0x3210);
}

/// Appends the four entries, as words.
void look_up_four(const Table& table, Value nibbles, std::vector<Value>& words) {
  const auto halves = [&](int byte, int pair) {
    return permute(byte_plane(table, byte, nibbles), byte_plane(table, byte + 1, nibbles),
                   nibbles.like(pair == 0 ? 0x5140 : 0x7362));
  };
  if (table.dtype.bytes() == 1) return words.push_back(byte_plane(table, 0, nibbles));
  for (int pair = 0; pair < 2; ++pair) {
    const Value low = halves(0, pair);
    if (table.dtype.bytes() == 2) {
      words.push_back(low);
    } else if (const Value high = halves(2, pair); low.code() == 0U) {
      words.insert(words.end(), {high << 16, high & 0xffff0000});
    } else {
      words.insert(words.end(), {permute(low, high, low.like(0x5410)), permute(low, high, low.like(0x7632))});
    }
  }
}

}  // namespace

Value encode_on_gpu(const Request& request, Value source) {
  if (!request.target.is_gpu() || source.dtype() != f32) return {};
  const DType to = request.to;
  const FloatFormat& format = to.format();
  const bool saturates = request.mode.saturate || format.specials == Specials::None;
  if (to == f16 || to == bf16) {
    const Value clamped = saturates ? min(max(source, -format.max_value()), format.max_value()) : source;
    return with_our_nan(clamped.convert(to), source);
  }
  if (!has_instruction(request.target, to)) return encode_by_scaling(request, source);
  if (format.specials == Specials::Ieee)
    return saturates ? with_our_nan(source.convert(to, true), source) : Value{};
  if (!saturates) {
    // The largest code is even, so it takes the tie above it.
    const double tie = format.max_value() + std::ldexp(0.5, format.max_exponent() - format.mantissa_bits);
    source = select(apply(Primitive::Abs, source) <= tie, source, std::nan(""));
  }
  return source.convert(to, true);
}

Value decode_on_gpu(const Target& target, Value code) {
  return has_instruction(target, code.dtype()) ? code.convert(f32) : Value{};
}

Value look_up_on_gpu(const Table& table, Value index) {
  std::vector<Value> words;
  for (int first = 0; first < index.lanes(); first += 4) {
    Value nibbles = index.builder->constant({u32}, 0);
    for (int lane = first; lane < std::min(first + 4, index.lanes()); ++lane)
      nibbles = nibbles | (index.lane(lane).convert(u32) << (4 * (lane - first)));
    look_up_four(table, nibbles, words);
  }
  return index.builder->concatenate(words).as(table.dtype).slice(0, index.lanes());
}

Value look_up_nibbles_on_gpu(const Table& table, Value address, int lanes) {
  const Value packed = address.builder->load({u32, lanes / 8}, address);
  std::vector<Value> words;
  for (int first = 0; first < lanes; first += 4)
    look_up_four(table, packed.lane(first / 8) >> (first % 8 * 4), words);
  return address.builder->concatenate(words).as(table.dtype);
}

}  // namespace nybble::formats
