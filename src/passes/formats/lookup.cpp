#include "passes/formats/lookup.h"

#include <algorithm>
#include <bit>

#include "formats/scalar.h"
#include "passes/formats/formats.h"
#include "passes/formats/gpu.h"

namespace nybble::formats {
namespace {

constexpr size_t entries = 16;

Value machine_lookup(std::vector<int64_t> codes, size_t size, Value index) {
  codes.resize(size);
  if (std::ranges::count(codes, codes[0]) == std::ssize(codes))
    return index.builder->constant(index.type(), codes[0]);
  return index.builder->add(
      {.op = tile::Op::Lookup, .type = index.type(), .operands = {index.id}, .numbers = std::move(codes)});
}

Value byte_plane(const Table& table, int byte, Value index) {
  std::vector<int64_t> codes = table.codes;
  for (int64_t& code : codes) code = (code >> (8 * byte)) & 0xff;
  return machine_lookup(codes, entries, index);
}

bool permutes_words(const Target& target, const Table& table) {
  return table.dtype.bytes() == 4 && target.vector_bytes >= 32;
}

/// Only the low four bits of each index count.
Value look_up_words(const Target& target, const Table& table, Value index) {
  constexpr size_t half = entries / 2;
  if (target.lanes_of(4) >= static_cast<int>(entries)) return machine_lookup(table.codes, entries, index);
  if (table.codes.size() <= half) return machine_lookup(table.codes, half, index);
  std::vector<int64_t> high(table.codes.begin() + half, table.codes.end());
  high.resize(half);
  const Value at_top = index << 28;
  if (std::ranges::equal(high, std::span(table.codes).first(half),
                         [](int64_t a, int64_t b) { return (a ^ b) == 1LL << 31; })) {
    // The top bit of the index is the sign. Its other bits come along, so the table holds them too, to
    // cancel.
    std::vector<int64_t> marked = table.codes;
    for (size_t i = 0; i < half; ++i) marked[i] ^= static_cast<int64_t>(i) << 28;
    return machine_lookup(marked, half, index) ^ at_top;
  }
  return select(at_top.as(i32) < 0, machine_lookup(high, half, index),
                machine_lookup(table.codes, half, index));
}

/// Whether the entries are the top halves of words, as small floats are.
bool fits_high_halves(const Table& table) {
  return table.dtype.bytes() == 4 &&
         std::ranges::all_of(table.codes, [](int64_t code) { return (code & 0xffff) == 0; });
}

enum class Scramble : uint8_t {
  Bytes,       // Low nibbles, then high ones.
  HighHalves,  // Two byte tables, interleaved: under half an instruction for each result.
  Words,       // Each nibble of a word in turn.
};

Scramble scramble_for(const Target& target, const Table& table) {
  if (permutes_words(target, table) && target.lanes_of(4) >= static_cast<int>(entries))
    return Scramble::Words;
  if (fits_high_halves(table)) return Scramble::HighHalves;
  return permutes_words(target, table) ? Scramble::Words : Scramble::Bytes;
}

/// The bytes that x86 and Arm interleave cheaply: the low or the high half of each 128 bits.
std::vector<int64_t> unpacked_bytes(int bytes, int half) {
  std::vector<int64_t> picks(bytes / 2);
  for (int lane = 0; lane < bytes / 2; ++lane) picks[lane] = lane / 8 * 16 + half * 8 + lane % 8;
  return picks;
}

/// Four registers of words, whose two high bytes come from a register each, in the order of
/// `high_half_order`.
std::vector<Value> as_high_halves(Value low, Value high) {
  std::vector<Value> parts;
  for (int half = 0; half < 2; ++half) {
    std::vector<int64_t> picks;
    for (int64_t byte : unpacked_bytes(low.lanes(), half))
      picks.insert(picks.end(), {byte, low.lanes() + byte});
    const Value pairs = low.builder->shuffle({{low, high}}, picks).as(u32);
    parts.insert(parts.end(), {pairs << 16, pairs & 0xffff0000});
  }
  return parts;
}

std::vector<int64_t> high_half_order(int width) {
  std::vector<int64_t> order;
  for (int part = 0; part < 4; ++part) {
    const std::vector<int64_t> bytes = unpacked_bytes(width, part / 2);
    for (size_t lane = part % 2; lane < bytes.size(); lane += 2) order.push_back(bytes[lane]);
  }
  return order;
}

}  // namespace

Value look_up(const Target& target, const Table& table, Value index) {
  if (!index.dtype().is_native()) index = index.as(u8);
  if (target.is_gpu()) return look_up_on_gpu(table, index);
  if (permutes_words(target, table)) return look_up_words(target, table, index.convert(u32)).as(table.dtype);
  const DType bits = unsigned_like(table.dtype);
  Value result = index.builder->constant({bits}, 0);
  for (int byte = 0; byte < bits.bytes(); ++byte) {
    result = result | (byte_plane(table, byte, index.convert(u8)).convert(bits) << (8 * byte));
  }
  return result.spread(index.lanes()).as(table.dtype);
}

bool fits_registers(const Target& target, DType dtype, int64_t entries) {
  const int lanes = target.lanes_of(4);
  return dtype.bytes() <= 4 && !dtype.is_bool() && lanes >= 8 &&
         std::has_single_bit(static_cast<uint64_t>(entries)) && entries >= lanes &&
         entries <= (lanes == 8 ? 32 : 256);
}

Value look_up_in_memory(const Target& target, tile::Type table, Value address, Value index) {
  index = index.convert(u32);
  const int half = table.lanes / 2;
  if (table.lanes > (target.vector_bytes == 64 ? 32 : 8)) {
    const Value low = look_up_in_memory(target, {table.dtype, half}, address, index);
    const Value high = look_up_in_memory(target, {table.dtype, half},
                                         offset(address, int64_t{table.dtype.bytes()} * half), index);
    return select(equal(index & half, 0), low, high);
  }
  const DType bits = unsigned_like(table.dtype);
  const Value words = index.builder->load({bits, table.lanes}, address).convert(u32);
  return index.builder->add({.op = tile::Op::Lookup, .type = index.type(), .operands = {index.id, words.id}})
      .convert(bits)
      .as(table.dtype);
}

Value look_up_nibbles(const Target& target, const Table& table, Value address, int lanes) {
  if (target.is_gpu()) return look_up_nibbles_on_gpu(table, address, lanes);
  tile::Builder& builder = *address.builder;
  if (!permutes_words(target, table)) {
    const Value pairs = builder.load({u8, lanes / 2}, address).convert(u16);
    return look_up(target, table, ((pairs | (pairs << 4)) & 0x0f0f).as(u8));
  }
  // A load can spread a word over the lanes for free, and then each lane shifts its own nibble down.
  std::vector<Value> words;
  std::vector<int64_t> picks;
  std::vector<int64_t> shifts;
  for (int lane = 0; lane < lanes; ++lane) {
    if (lane % 8 == 0) words.push_back(builder.load({u32}, offset(address, lane / 2)));
    picks.push_back(lane / 8);
    shifts.push_back(int64_t{4} * (lane % 8));
  }
  return look_up_words(target, table, builder.shuffle(words, picks) >> builder.constants(u32, shifts))
      .as(table.dtype);
}

Value look_up_scrambled(const Target& target, const Table& table, Value bytes) {
  tile::Builder& builder = *bytes.builder;
  const Scramble scramble = scramble_for(target, table);
  std::vector<Value> parts;
  if (scramble == Scramble::Words) {
    for (int nibble = 0; nibble < 8; ++nibble)
      parts.push_back(look_up_words(target, table, bytes.as(u32) >> (4 * nibble)));
    return builder.concatenate(parts).as(table.dtype);
  }
  for (const Value index : {bytes, (bytes.as(u16) >> 4).as(u8)}) {
    if (scramble == Scramble::HighHalves) {
      std::ranges::copy(as_high_halves(byte_plane(table, 2, index & 15), byte_plane(table, 3, index & 15)),
                        std::back_inserter(parts));
    } else if (target.permutes_bytes && table.dtype.bytes() == 1) {
      // With the table repeated, the bits above the nibble need no clearing.
      std::vector<int64_t> repeated(64);
      for (size_t i = 0; i < repeated.size(); ++i)
        repeated[i] = table.codes[i % entries % table.codes.size()];
      parts.push_back(machine_lookup(repeated, repeated.size(), index));
    } else {
      parts.push_back(look_up(target, table, index & 15));
    }
  }
  return builder.concatenate(parts).as(table.dtype);
}

std::vector<int64_t> scrambled_order(const Target& target, const Table& table) {
  const int width = target.vector_bytes;
  const Scramble scramble = scramble_for(target, table);
  const int ways = scramble == Scramble::Words ? 8 : 2;
  std::vector<int64_t> order;
  for (int nibble = 0; nibble < ways; ++nibble) {
    if (scramble != Scramble::HighHalves) {
      for (int lane = 0; lane < 2 * width / ways; ++lane) order.push_back(ways * lane + nibble);
      continue;
    }
    for (int64_t byte : high_half_order(width)) order.push_back(2 * byte + nibble);
  }
  return order;
}

Value decode_by_tables(const Target& target, Value codes) {
  constexpr int width = 64;
  const DType dtype = codes.dtype();
  const FloatFormat& format = dtype.format();
  const bool has_own_sign =
      dtype.bits() == 8 && format.is_signed && format.specials != Specials::NanNegativeZero;
  if (!target.permutes_bytes || codes.lanes() % width != 0 || (dtype.bits() > 7 && !has_own_sign) ||
      !bf16.holds(dtype))
    return {};

  std::vector<int64_t> planes[2];
  for (int code = 0; code < 1 << std::min(dtype.bits(), 7); ++code) {
    const uint64_t half = cast_code(code, dtype, bf16, {});
    for (int byte = 0; byte < 2; ++byte)
      planes[byte].push_back(static_cast<int64_t>(half >> (8 * byte)) & 0xff);
  }
  const size_t size = std::max<size_t>(planes[0].size(), width);
  const std::vector<int64_t> order = high_half_order(width);
  std::vector<Value> parts;
  for (int first = 0; first < codes.lanes(); first += width) {
    std::vector<int64_t> picks(width);
    for (int lane = 0; lane < width; ++lane) picks[order[lane]] = first + lane;
    const Value index = codes.builder->shuffle({{codes.as(u8)}}, picks);
    const Value high = machine_lookup(planes[1], size, index) | (index & (has_own_sign ? 0x80 : 0));
    std::ranges::copy(as_high_halves(machine_lookup(planes[0], size, index), high),
                      std::back_inserter(parts));
  }
  return codes.builder->concatenate(parts).as(f32);
}

}  // namespace nybble::formats
