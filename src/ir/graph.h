// The graph: a checked function, instantiated for the dtypes and ranks of one call.
//
// nybble has three levels of IR. This is the first: host control flow around pure operations on whole
// tensors. `ir/plan.h` groups those into fused kernels, and `ir/tile.h` spells out loops and vectors.
//
// The graph is in SSA form with nested regions. Every value is a tensor, and a scalar is one of rank 0. The
// checker has already flattened tuples and records, inlined calls, split complex numbers into parts, and
// made every promotion and broadcast explicit. A region may use the values and sizes of those around it.
//
// Data values, closures and references are scalars of the dtype `object`, which only host operations touch.
// What recurses or is called through a closure is a `Routine`.
//
// Shapes are symbolic. A size variable is defined by `Function::extents`, by `LetSize`, by `BindSize`, or
// by standing alone as an axis, not yet defined, in the type of a host operation's result or of a region's
// parameter. Whatever an operation assumes of sizes is proved, or tested by an earlier `CheckSize`.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/primitive.h"
#include "nybble/dtype.h"
#include "nybble/size.h"
#include "nybble/span.h"
#include "types/compare.h"

namespace nybble::graph {

enum class Value : uint32_t {};

/// See `runtime/object.h`. No tensor of a higher rank has it.
extern const DType object;

struct TensorType {
  DType dtype;  // Never complex.
  Shape shape;

  size_t rank() const { return shape.size(); }
  bool operator==(const TensorType&) const = default;
};

struct Node;

struct Region {
  std::vector<Value> parameters;
  std::vector<Node> nodes;
  std::vector<Value> results;
};

/// The text of a run-time error. `{}` stands for the next size; there are at most eight.
struct Message {
  std::string text;
  std::vector<Size> sizes;
};

// Sources: no operands.

/// Rank 0.
struct Constant {
  uint64_t code;
};
/// Any constant shape: unpacked elements in row-major order.
struct Table {
  std::shared_ptr<const std::vector<std::byte>> bytes;
};
/// An integer tensor whose element at `axes` is `value`, wrapped. With no axes it reads a size as a scalar.
struct Index {
  std::vector<Size> axes;  // One `Size::index` for each axis of the result.
  Size value;
};

// Elementwise: each operand has the result's shape, or rank 0.

struct Map {
  Primitive primitive;
};
/// As `formats/scalar.h` defines it. Stochastic rounding has a second operand: u32 random bits.
struct Cast {
  CastMode mode;
  /// A fact that `simplify_graph` finds: the low half of the f32 operand cannot change the result.
  bool fits_bf16 = false;
};
/// Keeps the code, between dtypes of equal `bytes()`. Bits past the target's width are dropped. Not to bool.
struct Bitcast {};

// Movement: any dtype.

/// Broadcast, transpose and slice: result[axes] = operand[source], always in range.
struct Reindex {
  std::vector<Size> axes;    // One `Size::index` for each axis of the result.
  std::vector<Size> source;  // One for each axis of the operand.
};
/// Keeps the row-major order.
struct Reshape {};
struct Concatenate {
  size_t axis;
};
/// `numpy.take(operand 0, operand 1, axis)` with native integer indices. Negative ones count from the end;
/// one out of range is a fault.
struct Take {
  size_t axis;
};
/// Operand 0 with result[target] = operand 1[axes]. Each target is a constant offset from at most one of
/// `axes` times a step, always in range, and no two elements meet.
struct Update {
  std::vector<Size> axes;    // One `Size::index` for each axis of operand 1.
  std::vector<Size> target;  // One for each axis of the result.
};
/// From `n` elements of under 8 bits on the last axis to ceil(n * bits / 8) of u8: low bits first, then
/// zeros.
struct Pack {};
/// The reverse. The result's type says how many elements to read from each row.
struct Unpack {};

// Combining along one axis, in the operand's dtype, which is native. `ir/order.h` fixes the order.

/// By Add, Mul, Min, Max, And or Or. The axis is removed; an empty one gives `identity_of`.
struct Reduce {
  Primitive combine;
  size_t axis;
};
/// Inclusive.
struct Scan {
  Primitive combine;
  size_t axis;
};

/// result[..., i, j] = the sum over k of a[..., i, k] * b[..., j, k], in f32, f64 or i32, to which the
/// elements are cast. Alone among the operations it may fuse and reorder. The operands are `a` and `b`, then
/// the scales of each whose block is not 0: in the result's dtype, with scales[..., i, k // block]
/// multiplying element k.
struct Contract {
  std::array<int64_t, 2> blocks;
};

// Host operations.

/// No operands or results.
struct LetSize {
  Size variable;
  Size value;
};
/// Defines the variable as the operand, an i64 scalar. No results.
struct BindSize {
  Size variable;
};
/// Ends the call with a `CallError` unless the fact holds.
struct CheckSize {
  SizeFact fact;
  Message message;
};
/// Likewise, unless the operand, a bool scalar, is true.
struct Assert {
  Message message;
};
/// The operand is a bool scalar; the results are those of the region taken.
struct If {
  Region then_region;
  Region else_region;
};
/// Operands: a bool scalar that says whether to enter, then the state. The body takes the state, and gives
/// whether to go on and the next state. The results are the last state.
struct Loop {
  Region body;
};

/// The operand, a parameter of the function, whose memory the call may now overwrite.
struct Consume {};

/// An object of the operands. A closure's tag is the number of its routine.
struct Construct {
  size_t tag;
  bool is_closure = false;
};
/// The tag of a data value, as an i64.
struct ReadTag {};
/// The results are the fields that the object has now.
struct Open {
  bool is_mutable = false;
};
/// Replaces the fields of a reference, which is operand 0, with the other operands. No results.
struct Overwrite {};
/// A function that is called as the code runs. Routines come first in the outermost region, after the nodes
/// that solve its sizes, so they see the parameters and their sizes, and nothing else. No operands or
/// results.
struct Routine {
  size_t number;
  std::string name;
  Region body;
};
/// Without a routine, operand 0 is a closure, whose routine takes all the operands.
struct Invoke {
  std::optional<size_t> routine;
};

using Operation =
    std::variant<Constant, Table, Index, Map, Cast, Bitcast, Reindex, Reshape, Concatenate, Take, Update,
                 Pack, Unpack, Reduce, Scan, Contract, LetSize, BindSize, CheckSize, Assert, If, Loop,
                 Consume, Construct, ReadTag, Open, Overwrite, Routine, Invoke>;

struct Node {
  Operation operation;
  std::vector<Value> operands;
  std::vector<Value> results;
  Span span;  // In the user's source, even for what came from the standard library.

  template <typename... Operations>
  bool is() const {
    return (std::holds_alternative<Operations>(operation) || ...);
  }
  /// Whether it works on objects or routines.
  bool is_indirect() const { return is<Construct, ReadTag, Open, Overwrite, Routine, Invoke>(); }
};

struct Function {
  std::string name;
  std::vector<TensorType> types;  // Of every value.
  Region body;
  std::vector<std::string> parameter_names;
  /// For each parameter and axis, a variable that takes the argument's extent. The body opens with the
  /// `LetSize` and `CheckSize` nodes that solve and verify the parameters' declared shapes from these.
  std::vector<Shape> extents;

  const TensorType& type(Value value) const { return types[static_cast<size_t>(value)]; }
  Value add_value(TensorType type);
};

/// Those of an `If`, a `Loop` or a `Routine`; other nodes have none.
std::vector<const Region*> regions_of(const Node& node);
std::vector<Region*> regions_of(Node& node);

std::string to_string(const TensorType& type);
std::string to_string(const Function& function);

/// Throws `InternalError` unless values and sizes are defined before use, and dtypes and ranks agree.
void verify(const Function& function);

/// The sizes that follow from the arguments' shapes alone. Throws `CallError` if a `CheckSize` on them,
/// outside any branch or loop, fails.
SizeValues entry_sizes(const Function& function, std::span<const std::span<const int64_t>> argument_shapes);

/// Every variable must have a value. Throws `CallError` if the arithmetic overflows.
int64_t value_of(const Size& size, const SizeValues& sizes);
/// Throws the `CallError` that has this message.
[[noreturn]] void fail(const Message& message, const Span& span, const SizeValues& sizes);

/// The words of a `CallError`, which the interpreter and generated code share. `values` are the message's
/// sizes.
std::string describe_failure(const Message& message, const Span& span, std::span<const int64_t> values);
/// What `Take`, `FloorDiv` or `Mod` reports when it meets a fault; empty for a node that cannot.
std::optional<Message> fault_of(const Function& function, const Node& node);

}  // namespace nybble::graph
