// Builds one stage, by inlining graph values down to those that are in memory.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "passes/plan/placement.h"

namespace nybble {

/// Where the values of a graph are, so far.
struct ValueMap {
  const graph::Function& function;
  std::vector<Placement> placements;
  std::map<graph::Value, plan::BufferId> buffers{};
  /// For a packed argument, whose buffer is its bytes: the strides of its elements.
  std::map<graph::Value, Shape> packed_strides{};
  std::map<const graph::Node*, int64_t> fault_statuses{};

  const Placement& placement(graph::Value value) const { return placements[static_cast<size_t>(value)]; }
  const Shape& shape(graph::Value value) const { return function.type(value).shape; }
  /// An opaque handle moves as an integer.
  DType dtype(graph::Value value) const {
    return function.type(value).dtype == handle ? u64 : function.type(value).dtype;
  }
};

class StageBuilder {
 public:
  StageBuilder(Planning& planning, ValueMap& values) : planning_(planning), values_(values) {}

  /// Adds a loop, and gives its index. A unit axis needs none, unless it is `essential`.
  Size add_axis(const Size& extent, bool essential = false);
  Shape add_axes(const Shape& shape);
  void sweep(const Size& axis) { stage_.swept = axis.id(); }

  plan::ExprId element(graph::Value value, const Shape& index);
  plan::ExprId load(plan::BufferId buffer, const Shape& index);
  plan::ExprId size(const Size& value, DType dtype);
  plan::ExprId constant(uint64_t code, DType dtype);
  /// One element of the result, with every term written out.
  plan::ExprId short_reduction(graph::Value operand, const graph::Reduce& reduce, int64_t length,
                               const Shape& index);
  /// One step of a contraction's depth, plus the total if there is one.
  plan::ExprId product_term(const graph::Node& node, const Shape& index, const Size& step,
                            std::optional<plan::ExprId> total);
  void store(plan::Store store) { stage_.stores.push_back(std::move(store)); }

  /// Whether the last axis of these codes is not their fastest in memory, and fills whole bytes. Each byte is
  /// then computed as any element is, so that vectors can run along another axis.
  bool packs_across(graph::Value codes) &&;

  /// Whether the loads so far would make this the last loop.
  bool runs_along(const Size& axis) &&;

  /// Orders the loops by the layouts that are known, and lays out the new buffers to match.
  plan::Stage finish() &&;
  plan::Stage as_built() && { return std::move(stage_); }

 private:
  using ByteReader = std::function<plan::ExprId(const Size&)>;

  plan::ExprId compute(const graph::Node& node, const Shape& index);
  /// A constant for a table that registers can hold, which makes a size class of its length.
  Size extent_to_take(const graph::Node& node, size_t axis);
  plan::ExprId take(const graph::Node& node, size_t axis, const Shape& index);
  plan::ExprId packed_byte(graph::Value codes, const Shape& index);
  /// The codes of a constant vector that fits in registers.
  std::optional<std::vector<int64_t>> small_table(graph::Value value) const;
  /// Reads the low bits of a value as a code of `dtype`.
  plan::ExprId low_bits(plan::ExprId value, DType dtype);
  plan::ExprId packed_element(const Size& position, DType dtype, const ByteReader& byte_at);

  Planning& planning_;
  ValueMap& values_;
  plan::Stage stage_;
  std::map<std::pair<graph::Value, Shape>, plan::ExprId> elements_;
};

}  // namespace nybble
