// The builder's rewrite rules. Each keeps every bit of the result.
#include <algorithm>
#include <bit>

#include "formats/scalar.h"
#include "ir/tile_builder.h"

namespace nybble::tile {
namespace {

int64_t lane_of(const Instruction& constant, int64_t lane) {
  return constant.numbers[constant.numbers.size() == 1 ? 0 : lane];
}

bool is_constant(Value value) { return value.definition().op == Op::Constant; }

Value fold_lanes(Builder& builder, const Instruction& instruction) {
  const DType from = builder[instruction.operands.back()].type.dtype;
  const DType to = instruction.type.dtype;
  const bool is_uniform =
      std::ranges::all_of(instruction.operands, [&](Id id) { return builder[id].numbers.size() == 1; });
  std::vector<int64_t> results;
  for (int lane = 0; lane < (is_uniform ? 1 : instruction.type.lanes); ++lane) {
    uint64_t codes[3] = {};
    for (size_t i = 0; i < instruction.operands.size(); ++i) {
      codes[i] = lane_of(builder[instruction.operands[i]], lane);
    }
    CastMode mode = instruction.mode;
    if (instruction.op == Op::Convert && !to.is_float()) mode.rounding = Rounding::TowardZero;
    results.push_back(static_cast<int64_t>(
        instruction.op == Op::Map
            ? evaluate(instruction.primitive, from, {codes, instruction.operands.size()})
            : cast_code(codes[0], builder[instruction.operands[0]].type.dtype, to, mode, codes[1])));
  }
  return is_uniform ? builder.constant(instruction.type, results[0]) : builder.constants(to, results);
}

/// Rules for `a op constant` on integers and bool. None holds for floats: -0.0 + 0.0 is +0.0.
Value simplify_with_constant(Primitive primitive, Value a, uint64_t code) {
  const DType dtype = a.dtype();
  const uint64_t all_ones = dtype.is_bool() ? 1 : from_integer(-1, dtype);
  const Value constant = a.builder->constant(a.type(), code);
  const bool is_power_of_two = dtype.is_integer() && std::has_single_bit(code) && to_integer(code, dtype) > 0;
  using enum Primitive;
  if (code == 0 && (primitive == Add || primitive == Sub || primitive == Or || primitive == Xor)) return a;
  if (code == 0 && (primitive == ShiftLeft || primitive == ShiftRight)) return a;
  if (code == 0 && (primitive == Mul || primitive == And)) return constant;
  if (code == 1 && primitive == Mul) return a;
  if (code == all_ones && primitive == And) return a;
  if (code == all_ones && primitive == Or) return constant;
  if (is_power_of_two && primitive == FloorDiv) return a >> std::countr_zero(code);
  if (is_power_of_two && primitive == Mod) return a & (code - 1);
  return {};
}

/// repeat(a) op repeat(b) = repeat(a op b), which is less work. For bytes that are about to be unpacked, LLVM
/// 22 can loop for ever on the first form.
Value compute_before_repeating(Builder& builder, const Instruction& original) {
  const auto is_byte = [](Type type) { return type.dtype.is_integer() && type.dtype.bits() == 8; };
  if (!is_byte(original.type)) return {};
  Instruction instruction = original;
  const Instruction repeat = builder[instruction.operands.back()].op == Op::Shuffle
                                 ? builder[instruction.operands.back()]
                                 : builder[instruction.operands[0]];
  if (!is_byte(repeat.type) || repeat.op != Op::Shuffle) return {};
  const int lanes = builder[repeat.operands[0]].type.lanes;
  if (lanes == 1 || lanes >= instruction.type.lanes) return {};
  for (Id& id : instruction.operands) {
    const Value operand{&builder, id};
    if (const auto code = operand.code()) {
      id = builder.constant({operand.dtype(), lanes}, *code).id;
      continue;
    }
    const Instruction& own = operand.definition();
    if (own.op != Op::Shuffle || own.numbers != repeat.numbers || own.operands.size() > 1 ||
        operand.operand(0).lanes() != lanes)
      return {};
    id = own.operands[0];
  }
  instruction.type.lanes = lanes;
  return builder.shuffle({{builder.add(std::move(instruction))}}, repeat.numbers);
}

Value simplify_map(Builder& builder, const Instruction& instruction) {
  const auto operand = [&](size_t i) { return Value{&builder, instruction.operands[i]}; };
  if (instruction.primitive == Primitive::Select) {
    if (const auto known = operand(0).code()) return operand(*known != 0 ? 1 : 2);
    return operand(1).id == operand(2).id ? operand(1) : Value{};
  }
  if (instruction.operands.size() != 2 || !operand(1).code()) return {};
  const DType dtype = operand(0).dtype();
  if (dtype.is_integer() || dtype.is_bool()) {
    return simplify_with_constant(instruction.primitive, operand(0), *operand(1).code());
  }
  return {};
}

Value simplify_convert(Value source, const Instruction& instruction) {
  const DType to = instruction.type.dtype;
  if (source.dtype() == to) return source;
  // Narrowing and widening again only clears the high bits.
  const Instruction& inner = source.definition();
  if (inner.op != Op::Convert || inner.mode.saturate || source.dtype().kind() != DTypeKind::UInt) return {};
  const Value wide = source.operand(0);
  if (!wide.dtype().is_integer() || !to.is_integer() || wide.dtype().bits() != to.bits()) return {};
  if (instruction.mode.saturate || source.dtype().bits() >= to.bits()) return {};
  return wide.as(to) & from_integer(-1, source.dtype());
}

Value simplify_bitcast(Value source, Type type) {
  if (source.type() == type) return source;
  const Instruction& inner = source.definition();
  if (inner.op == Op::Bitcast) return source.operand(0).as(type.dtype);
  if (inner.op != Op::Constant || inner.type.lanes != type.lanes) return {};
  return source.builder->add({.op = Op::Constant, .type = type, .numbers = inner.numbers});
}

Value simplify_shuffle(Builder& builder, const Instruction& instruction) {
  const std::vector<int64_t>& picks = instruction.numbers;
  const int width = builder[instruction.operands[0]].type.lanes;
  const int64_t first = picks[0] / width;
  if (!std::ranges::all_of(picks, [&](int64_t pick) { return pick / width == first; })) return {};

  const Value source{&builder, instruction.operands[first]};
  std::vector<int64_t> lanes;
  bool is_identity = instruction.type.lanes == width;
  for (int64_t pick : picks) {
    is_identity = is_identity && pick % width == static_cast<int64_t>(lanes.size());
    lanes.push_back(pick % width);
  }
  if (is_identity) return source;
  const Instruction& inner = source.definition();
  if (inner.op != Op::Constant && inner.op != Op::Shuffle) return {};
  for (int64_t& lane : lanes) lane = lane_of(inner, lane);
  if (inner.op == Op::Constant) return builder.constants(inner.type.dtype, std::move(lanes));
  return builder.add(
      {.op = Op::Shuffle, .type = instruction.type, .operands = inner.operands, .numbers = std::move(lanes)});
}

}  // namespace

Value simplify(Builder& builder, const Instruction& instruction) {
  if (instruction.operands.empty()) return {};
  const Value first{&builder, instruction.operands[0]};
  const Op op = instruction.op;
  if ((op == Op::Map || op == Op::Cast || op == Op::Convert) &&
      std::ranges::all_of(instruction.operands, [&](Id id) { return is_constant({&builder, id}); })) {
    return fold_lanes(builder, instruction);
  }
  if (op == Op::Map || op == Op::Convert || op == Op::Bitcast) {
    if (const Value repeated = compute_before_repeating(builder, instruction)) return repeated;
  }
  if (op == Op::Map) return simplify_map(builder, instruction);
  if (op == Op::Convert) return simplify_convert(first, instruction);
  if (op == Op::Bitcast) return simplify_bitcast(first, instruction.type);
  if (op == Op::Shuffle) return simplify_shuffle(builder, instruction);
  if (op == Op::Any && first.code()) return builder.constant({boolean}, *first.code());
  if (op == Op::Offset && Value{&builder, instruction.operands[1]}.code() == 0U) return first;
  return {};
}

}  // namespace nybble::tile
