#include "ir/tile_builder.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "formats/scalar.h"

namespace nybble::tile {
namespace {

std::vector<Id> ids_of(std::span<const Value> values) {
  std::vector<Id> ids;
  for (Value value : values) {
    if (value) ids.push_back(value.id);
  }
  return ids;
}

bool can_drop(const Instruction& instruction) { return instruction.op <= Op::Load; }

void drop_unused(Function& function, Block& block, std::vector<bool>& used) {
  Block kept;
  for (Id id : std::views::reverse(block)) {
    Instruction& instruction = function.instructions[static_cast<size_t>(id)];
    if (can_drop(instruction) && !used[static_cast<size_t>(id)]) continue;
    for (Id operand : instruction.operands) used[static_cast<size_t>(operand)] = true;
    for (Block& inner : std::views::reverse(instruction.blocks)) drop_unused(function, inner, used);
    kept.push_back(id);
  }
  block.assign(kept.rbegin(), kept.rend());
}

}  // namespace

const Instruction& Value::definition() const { return (*builder)[id]; }

std::optional<uint64_t> Value::code() const {
  const Instruction& instruction = definition();
  if (instruction.op != Op::Constant || instruction.numbers.size() != 1) return std::nullopt;
  return instruction.numbers[0];
}

Value Value::like(double number) const { return builder->constant({dtype()}, from_double(number, dtype())); }

Value Value::like_integer(int64_t number) const {
  if (dtype().is_float()) return like(static_cast<double>(number));
  return builder->constant({dtype()}, dtype().is_integer() ? from_integer(number, dtype()) : number);
}

Value Value::convert(DType dtype, bool saturate) const {
  return builder->add(
      {.op = Op::Convert, .type = {dtype, lanes()}, .operands = {id}, .mode = {.saturate = saturate}});
}

Value Value::cast(DType dtype, CastMode mode, Value random, bool fits_bf16) const {
  const int count = random ? std::max(lanes(), random.lanes()) : lanes();
  const Value operands[] = {spread(count), random ? random.spread(count) : random};
  return builder->add({.op = Op::Cast,
                       .type = {dtype, count},
                       .operands = ids_of(operands),
                       .numbers = std::vector<int64_t>(fits_bf16 ? 1 : 0, 1),
                       .mode = mode});
}

Value Value::as(DType dtype) const {
  return builder->add({.op = Op::Bitcast, .type = {dtype, type().bytes() / dtype.bytes()}, .operands = {id}});
}

Value Value::spread(int count) const {
  return lanes() == count ? *this : builder->shuffle({this, 1}, std::vector<int64_t>(count, 0));
}

Value Value::slice(int first, int count) const {
  std::vector<int64_t> picks(count);
  std::iota(picks.begin(), picks.end(), first);
  return builder->shuffle({this, 1}, std::move(picks));
}

Value Variable::get() const { return address.builder->load(type, address); }
void Variable::set(Value value) const { address.builder->store(address, value.spread(type.lanes)); }

size_t Builder::InstructionHash::operator()(const Instruction& instruction) const {
  size_t hash = static_cast<size_t>(instruction.op) * 64 + static_cast<size_t>(instruction.primitive);
  const auto mix = [&](size_t part) { hash = (hash ^ part) * 0x100000001b3 + (hash >> 29); };
  mix(instruction.type.lanes);
  for (Id operand : instruction.operands) mix(static_cast<size_t>(operand));
  for (int64_t number : instruction.numbers) mix(number);
  return hash;
}

Builder::Builder(std::string name, std::vector<DType> parameters)
    : function_{.name = std::move(name), .parameters = std::move(parameters)}, scopes_(1) {}

Function Builder::finish() && {
  function_.body = std::move(scopes_.front().block);
  std::vector<bool> used(function_.instructions.size());
  drop_unused(function_, function_.body, used);
  return std::move(function_);
}

Id Builder::append(Instruction instruction, size_t depth) {
  const auto id = static_cast<Id>(function_.instructions.size());
  if (instruction.op != Op::Constant) scopes_[depth].block.push_back(id);
  function_.instructions.push_back(std::move(instruction));
  depths_.push_back(depth);
  return id;
}

Value Builder::add(Instruction instruction) {
  size_t depth = scopes_.size() - 1;
  if (!instruction.is_pure()) {
    if (instruction.op == Op::Local) depth = 0;
    return {this, append(std::move(instruction), depth)};
  }
  if (Value simpler = simplify(*this, instruction)) return simpler;

  size_t needed = 0;
  for (Id operand : instruction.operands) needed = std::max(needed, depths_[static_cast<size_t>(operand)]);
  for (size_t outer = needed; outer <= depth; ++outer) {
    const auto& known = scopes_[outer].known;
    if (auto found = known.find(instruction); found != known.end()) return {this, found->second};
  }
  while (depth > needed && (!scopes_[depth].is_branch || instruction.operands.empty())) --depth;
  const Id id = append(instruction, depth);
  scopes_[depth].known.emplace(std::move(instruction), id);
  return {this, id};
}

Value Builder::constant(Type type, uint64_t code) {
  return add({.op = Op::Constant, .type = type, .numbers = {static_cast<int64_t>(code)}});
}

Value Builder::constants(DType dtype, std::vector<int64_t> codes) {
  const Type type{dtype, static_cast<int>(codes.size())};
  if (std::ranges::count(codes, codes[0]) == type.lanes) codes.resize(1);
  return add({.op = Op::Constant, .type = type, .numbers = std::move(codes)});
}

Value Builder::parameter(size_t position) {
  return add({.op = Op::Parameter,
              .type = {function_.parameters[position]},
              .numbers = {static_cast<int64_t>(position)}});
}

Value Builder::map(Primitive primitive, std::vector<Value> operands) {
  int lanes = 1;
  for (Value operand : operands) lanes = std::max(lanes, operand.lanes());
  for (Value& operand : operands) operand = operand.spread(lanes);
  const PrimitiveRow& row = row_of(primitive);
  if (row.commutes && operands.size() == 2 && operands[0].code()) std::swap(operands[0], operands[1]);
  const Type type{row.gives_bool ? boolean : operands.back().dtype(), lanes};
  return add({.op = Op::Map, .type = type, .operands = ids_of(operands), .primitive = primitive});
}

Value Builder::shuffle(std::span<const Value> sources, std::vector<int64_t> lanes) {
  const Type type{sources[0].dtype(), static_cast<int>(lanes.size())};
  return add({.op = Op::Shuffle, .type = type, .operands = ids_of(sources), .numbers = std::move(lanes)});
}

Value Builder::concatenate(std::span<const Value> parts) {
  std::vector<int64_t> lanes(parts.size() * parts[0].lanes());
  std::iota(lanes.begin(), lanes.end(), 0);
  return shuffle(parts, std::move(lanes));
}

Value Builder::local(int64_t bytes) { return add({.op = Op::Local, .type = {handle}, .numbers = {bytes}}); }

Variable Builder::variable(Type type) { return {local(type.bytes()), type}; }

Variable Builder::variable(Value initial) {
  const Variable result = variable(initial.type());
  result.set(initial);
  return result;
}

Value Builder::read(Type type, Value pointer) {
  return add({.op = Op::Read, .type = type, .operands = {pointer.id}});
}

Value Builder::load(Type type, Value pointer, Value count) {
  const Value operands[] = {pointer, count};
  return add({.op = Op::Load, .type = type, .operands = ids_of(operands)});
}

void Builder::store(Value pointer, Value value, Value count) { effect(Op::Store, {{pointer, value, count}}); }

Value Builder::call(DType result, Value function, std::vector<Value> arguments) {
  arguments.insert(arguments.begin(), function);
  return add({.op = Op::Call, .type = {result}, .operands = ids_of(arguments)});
}

void Builder::effect(Op op, std::span<const Value> operands) {
  add({.op = op, .type = {i64}, .operands = ids_of(operands)});
}

Block Builder::nested(bool is_branch, const std::function<void()>& body) {
  scopes_.push_back({.is_branch = is_branch});
  if (body) body();
  Block block = std::move(scopes_.back().block);
  scopes_.pop_back();
  return block;
}

void Builder::loop(Value begin, Value end, int64_t step, const std::function<void(Value)>& body) {
  if (begin.code() && end.code()) {
    const auto length = static_cast<int64_t>(*end.code() - *begin.code());
    if (length > 0 && length <= step) body(begin);
    if (length <= step) return;
  }
  // The loop joins its block last, after all that was lifted out of it.
  const auto id = static_cast<Id>(function_.instructions.size());
  function_.instructions.push_back(
      {.op = Op::For, .type = {i64}, .operands = {begin.id, end.id}, .numbers = {step}});
  depths_.push_back(scopes_.size());
  Block block = nested(false, [&] { body({this, id}); });
  function_.instructions[static_cast<size_t>(id)].blocks = {std::move(block)};
  scopes_.back().block.push_back(id);
}

void Builder::loop_while(const std::function<Value()>& test, const std::function<void()>& body) {
  Value condition;
  Block test_block = nested(false, [&] { condition = test(); });
  Block body_block = nested(false, body);
  add({.op = Op::While, .type = {i64}, .operands = {condition.id}, .blocks = {test_block, body_block}});
}

void Builder::branch(Value condition, const std::function<void()>& if_true,
                     const std::function<void()>& if_false) {
  if (const auto known = condition.code()) {
    if (const auto& taken = *known != 0 ? if_true : if_false) taken();
    return;
  }
  Block true_block = nested(true, if_true);
  Block false_block = nested(true, if_false);
  add({.op = Op::If, .type = {i64}, .operands = {condition.id}, .blocks = {true_block, false_block}});
}

void Builder::return_if(Value condition, Value status) {
  branch(condition, [&] { effect(Op::Return, {{status}}); });
}

Value any(Value mask) {
  if (mask.lanes() == 1) return mask;
  return mask.builder->add({.op = Op::Any, .type = {boolean}, .operands = {mask.id}});
}

Value add_pairs(Value a, Value b) {
  const Type type{DType::integer(2 * a.dtype().bits(), true), a.lanes() / 2};
  return a.builder->add({.op = Op::AddPairs, .type = type, .operands = {a.id, b.id}});
}

Value offset(Value pointer, Value bytes) {
  return pointer.builder->add({.op = Op::Offset, .type = {handle}, .operands = {pointer.id, bytes.id}});
}

Value offset(Value pointer, int64_t bytes) { return offset(pointer, pointer.builder->index(bytes)); }

Function rewrite(const Function& function,
                 const std::function<Value(Builder&, const Instruction&)>& replace) {
  Builder builder(function.name, function.parameters);
  std::vector<Value> copies(function.instructions.size());
  const auto copy_of = [&](Id id) {
    return function[id].op == Op::Constant ? builder.add(function[id]) : copies[static_cast<size_t>(id)];
  };
  const std::function<void(const Block&)> copy_block = [&](const Block& block) {
    for (Id id : block) {
      const Instruction& old = function[id];
      const auto operand = [&](size_t i) { return copy_of(old.operands[i]); };
      Value& copy = copies[static_cast<size_t>(id)];
      if (old.op == Op::For) {
        builder.loop(operand(0), operand(1), old.numbers[0], [&](Value counter) {
          copy = counter;
          copy_block(old.blocks[0]);
        });
      } else if (old.op == Op::While) {
        const auto test = [&] {
          copy_block(old.blocks[0]);
          return operand(0);
        };
        builder.loop_while(test, [&] { copy_block(old.blocks[1]); });
      } else if (old.op == Op::If) {
        builder.branch(operand(0), [&] { copy_block(old.blocks[0]); }, [&] { copy_block(old.blocks[1]); });
      } else {
        Instruction instruction = old;
        for (Id& used : instruction.operands) used = copy_of(used).id;
        copy = replace(builder, instruction);
        if (!copy) copy = builder.add(std::move(instruction));
      }
    }
  };
  copy_block(function.body);
  return std::move(builder).finish();
}

}  // namespace nybble::tile
