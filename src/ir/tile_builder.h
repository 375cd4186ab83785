// Builds tile functions. As it goes it folds constants, reuses equal values, and lifts each pure
// instruction out of the loops that it does not depend on, so none of those needs a pass.
#pragma once

#include <concepts>
#include <functional>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "ir/tile.h"

namespace nybble::tile {

class Builder;

/// A handle with operators, so that generated arithmetic reads as arithmetic. Scalars spread over lanes.
struct Value {
  Builder* builder = nullptr;
  Id id{};

  explicit operator bool() const { return builder != nullptr; }
  const Instruction& definition() const;
  Type type() const { return definition().type; }
  DType dtype() const { return type().dtype; }
  int lanes() const { return type().lanes; }
  Value operand(size_t position) const { return {builder, definition().operands[position]}; }
  /// Set for a constant whose lanes are all alike.
  std::optional<uint64_t> code() const;

  /// A constant of the same dtype.
  Value like(std::integral auto number) const { return like_integer(static_cast<int64_t>(number)); }
  Value like(double number) const;
  Value like(Value value) const { return value; }

  Value convert(DType dtype, bool saturate = false) const;
  Value cast(DType dtype, CastMode mode, Value random, bool fits_bf16 = false) const;
  /// The same bits, in as many lanes as they fill.
  Value as(DType dtype) const;
  /// A scalar in every lane. A vector must have this many already.
  Value spread(int count) const;
  Value slice(int first, int count) const;
  Value lane(int position) const { return slice(position, 1); }

 private:
  Value like_integer(int64_t number) const;
};

/// Mutable storage for one value.
struct Variable {
  Value address;
  Type type = {i64};

  Value get() const;
  void set(Value value) const;
};

class Builder {
 public:
  Builder(std::string name, std::vector<DType> parameters);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// Drops what nothing uses.
  Function finish() &&;

  const Instruction& operator[](Id id) const { return function_[id]; }
  /// Adds any instruction without blocks.
  Value add(Instruction instruction);

  Value constant(Type type, uint64_t code);
  Value constants(DType dtype, std::vector<int64_t> codes);
  Value index(int64_t number) { return constant({i64}, number); }
  Value parameter(size_t position);
  Value map(Primitive primitive, std::vector<Value> operands);
  Value shuffle(std::span<const Value> sources, std::vector<int64_t> lanes);
  Value concatenate(std::span<const Value> parts);

  Value local(int64_t bytes);
  Variable variable(Type type);
  Variable variable(Value initial);
  Value read(Type type, Value pointer);
  Value load(Type type, Value pointer, Value count = {});
  void store(Value pointer, Value value, Value count = {});
  Value call(DType result, Value function, std::vector<Value> arguments);
  /// An instruction without a result.
  void effect(Op op, std::span<const Value> operands);

  void loop(Value begin, Value end, int64_t step, const std::function<void(Value)>& body);
  void loop_while(const std::function<Value()>& test, const std::function<void()>& body);
  void branch(Value condition, const std::function<void()>& if_true,
              const std::function<void()>& if_false = {});
  void return_if(Value condition, Value status);

  /// How many blocks enclose the value. Combining shallow values first lets more be lifted.
  size_t depth_of(Value value) const { return depths_[static_cast<size_t>(value.id)]; }

 private:
  struct InstructionHash {
    size_t operator()(const Instruction& instruction) const;
  };
  struct Scope {
    bool is_branch;  // Nothing is lifted out of a branch, which may be cold.
    Block block;
    std::unordered_map<Instruction, Id, InstructionHash> known;
  };

  Id append(Instruction instruction, size_t depth);
  Block nested(bool is_branch, const std::function<void()>& body);

  Function function_;
  std::vector<size_t> depths_;
  std::vector<Scope> scopes_;
};

/// A simpler value that is equal to a pure instruction, if a rule knows one.
Value simplify(Builder& builder, const Instruction& instruction);

template <typename T>
concept Operand = std::same_as<T, Value> || std::is_arithmetic_v<T>;

template <Operand T>
Value apply(Primitive primitive, Value a, T b) {
  return a.builder->map(primitive, {a, a.like(b)});
}
inline Value apply(Primitive primitive, Value a) { return a.builder->map(primitive, {a}); }

Value operator+(Value a, Operand auto b) { return apply(Primitive::Add, a, b); }
Value operator-(Value a, Operand auto b) { return apply(Primitive::Sub, a, b); }
Value operator*(Value a, Operand auto b) { return apply(Primitive::Mul, a, b); }
Value operator/(Value a, Operand auto b) { return apply(Primitive::FloorDiv, a, b); }
Value operator%(Value a, Operand auto b) { return apply(Primitive::Mod, a, b); }
Value operator&(Value a, Operand auto b) { return apply(Primitive::And, a, b); }
Value operator|(Value a, Operand auto b) { return apply(Primitive::Or, a, b); }
Value operator^(Value a, Operand auto b) { return apply(Primitive::Xor, a, b); }
Value operator<<(Value a, Operand auto b) { return apply(Primitive::ShiftLeft, a, b); }
Value operator>>(Value a, Operand auto b) { return apply(Primitive::ShiftRight, a, b); }
Value operator<(Value a, Operand auto b) { return apply(Primitive::Less, a, b); }
Value operator<=(Value a, Operand auto b) { return apply(Primitive::LessEqual, a, b); }
Value operator>(Value a, Operand auto b) { return a.like(b) < a; }
Value operator>=(Value a, Operand auto b) { return a.like(b) <= a; }
Value equal(Value a, Operand auto b) { return apply(Primitive::Equal, a, b); }
Value differ(Value a, Operand auto b) { return apply(Primitive::NotEqual, a, b); }
Value min(Value a, Operand auto b) { return apply(Primitive::Min, a, b); }
Value max(Value a, Operand auto b) { return apply(Primitive::Max, a, b); }
inline Value operator~(Value a) { return apply(Primitive::Not, a); }

Value select(Value condition, Value a, Operand auto b) {
  return a.builder->map(Primitive::Select, {condition, a, a.like(b)});
}
template <typename T>
  requires std::is_arithmetic_v<T>
Value select(Value condition, T a, Value b) {
  return select(condition, b.like(a), b);
}

Value any(Value mask);
Value add_pairs(Value a, Value b);
Value offset(Value pointer, Value bytes);
Value offset(Value pointer, int64_t bytes);

/// Builds a copy of the function. Where `replace` gives a value for an instruction, whose operands are
/// already the copies, that stands in its place.
Function rewrite(const Function& function, const std::function<Value(Builder&, const Instruction&)>& replace);

}  // namespace nybble::tile
