#include "passes/formats/narrowing.h"

namespace nybble::formats {

using tile::Value;

Narrowing::Narrowing(const Target& target, tile::Type from, DType to)
    : register_bytes_(target.vector_bytes),
      from_bytes_(from.dtype.bytes()),
      to_bytes_(to.bytes()),
      mixes_(target.family == Target::Family::X86 && from_bytes_ <= 4 &&
             from.lanes * to_bytes_ >= register_bytes_) {}

Value Narrowing::halve(Value value) const {
  const DType half = DType::integer(value.dtype().bits() / 2, true);
  if (!mixes_) return value.convert(half, true);
  return value.builder->add({.op = tile::Op::Narrow,
                             .type = {half, value.lanes()},
                             .operands = {value.id},
                             .numbers = {register_bytes_}});
}

Value Narrowing::narrow(Value value) const {
  if (!mixes_) return value.convert(DType::integer(8 * to_bytes_, true), true);
  while (value.dtype().bytes() > to_bytes_) value = halve(value);
  return value;
}

Value Narrowing::in_order(Value narrowed) const {
  if (!mixes_) return narrowed;
  const int run = 16 / from_bytes_;
  const int ways = from_bytes_ / to_bytes_;
  std::vector<int64_t> picks;
  for (int first = 0; first < narrowed.lanes(); first += register_bytes_ / to_bytes_) {
    for (int source = 0; source < ways; ++source) {
      for (int lane = 0; lane < register_bytes_ / from_bytes_; ++lane) {
        picks.push_back(first + (lane / run * ways + source) * run + lane % run);
      }
    }
  }
  return narrowed.builder->shuffle({{narrowed}}, picks);
}

Value saturate(const Target& target, Value value, DType to) {
  if (to.bytes() >= value.dtype().bytes()) return value.convert(to);
  const Narrowing narrowing(target, value.type(), to);
  return narrowing.in_order(narrowing.narrow(value));
}

}  // namespace nybble::formats
