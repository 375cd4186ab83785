#include "passes/plan/stage_builder.h"

#include <bit>
#include <cstring>
#include <numeric>

#include "nybble/error.h"
#include "passes/formats/formats.h"
#include "passes/formats/lookup.h"
#include "passes/plan/expressions.h"
#include "passes/plan/loop_order.h"

namespace nybble {
namespace {

using plan::Expr;
using plan::ExprId;

/// The index into `from` of the element that a reshape to `to` puts at `index`.
Shape reshaped_index(const Shape& index, const Shape& to, const Shape& from) {
  const auto moving_axes = [](const Shape& shape) {
    std::vector<size_t> axes;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis] != 1) axes.push_back(axis);
    }
    return axes;
  };
  std::vector<size_t> outer = moving_axes(to);
  std::vector<size_t> inner = moving_axes(from);
  Shape source(from.size());
  // Axes that the reshape leaves alone keep their plain indices, which fusion looks for.
  while (!outer.empty() && !inner.empty() && to[outer.front()] == from[inner.front()]) {
    source[inner.front()] = index[outer.front()];
    outer.erase(outer.begin());
    inner.erase(inner.begin());
  }
  while (!outer.empty() && !inner.empty() && to[outer.back()] == from[inner.back()]) {
    source[inner.back()] = index[outer.back()];
    outer.pop_back();
    inner.pop_back();
  }
  Size flat;
  for (size_t axis : outer) flat = flat * to[axis] + index[axis];
  for (size_t i = inner.size(); i-- > 0;) {
    const Size rest = i == 0 ? Size(0) : floor_div(flat, from[inner[i]]);
    source[inner[i]] = flat - rest * from[inner[i]];
    flat = rest;
  }
  return source;
}

}  // namespace

Size StageBuilder::add_axis(const Size& extent, bool essential) {
  if (extent == 1 && !essential) return 0;
  const size_t count = stage_.axes.size();
  const std::string name = count < 6 ? std::string(1, "ijklpq"[count]) : "i" + std::to_string(count);
  // An index below 1 would simplify to 0.
  stage_.axes.push_back({Size::index(name, extent == 1 ? Size(2) : extent), extent});
  return stage_.axes.back().variable;
}

Shape StageBuilder::add_axes(const Shape& shape) {
  Shape index;
  for (const Size& extent : shape) index.push_back(add_axis(extent));
  return index;
}

ExprId StageBuilder::size(const Size& value, DType dtype) {
  return stage_.add({.kind = Expr::Kind::Index, .dtype = dtype, .size = value});
}

ExprId StageBuilder::constant(uint64_t code, DType dtype) { return plan::constant(stage_, code, dtype); }

ExprId StageBuilder::low_bits(ExprId value, DType dtype) {
  if (dtype.bits() < 8 * dtype.bytes()) {
    const DType wide = formats::unsigned_like(dtype);
    value = map(stage_, Primitive::And,
                {bitcast(stage_, value, wide), constant((uint64_t{1} << dtype.bits()) - 1, wide)});
  }
  return bitcast(stage_, value, dtype);
}

ExprId StageBuilder::load(plan::BufferId buffer, const Shape& index) {
  const plan::Buffer& source = planning_.plan[buffer];
  const ExprId value =
      stage_.add({.kind = Expr::Kind::Load, .dtype = source.dtype, .access = {buffer, index}});
  // The caller's memory may hold anything in the spare bits.
  return source.storage == plan::Storage::Argument ? low_bits(value, source.dtype) : value;
}

ExprId StageBuilder::packed_element(const Size& position, DType dtype, const ByteReader& byte_at) {
  const Size first_bit = position * dtype.bits();
  std::vector<ExprId> bytes{byte_at(floor_div(first_bit, 8))};
  if (8 % dtype.bits() != 0) bytes.push_back(byte_at(floor_div(first_bit + dtype.bits() - 1, 8)));
  return stage_.add(
      {.kind = Expr::Kind::Field, .dtype = dtype, .operands = bytes, .size = floor_mod(first_bit, 8)});
}

ExprId StageBuilder::element(graph::Value value, const Shape& index) {
  const std::pair key{value, values_.function.type(value).rank() == 0 ? Shape{} : index};
  if (auto known = elements_.find(key); known != elements_.end()) return known->second;

  const auto buffer = values_.buffers.find(value);
  const auto packed = values_.packed_strides.find(value);
  ExprId result{};
  if (buffer == values_.buffers.end()) {
    result = compute(*values_.placement(value).node, key.second);
  } else if (packed == values_.packed_strides.end()) {
    result = load(buffer->second, key.second);
  } else {
    const Size position =
        std::inner_product(key.second.begin(), key.second.end(), packed->second.begin(), Size());
    result = packed_element(position, values_.dtype(value),
                            [&](const Size& byte) { return load(buffer->second, {byte}); });
  }
  return elements_[key] = result;
}

std::optional<std::vector<int64_t>> StageBuilder::small_table(graph::Value value) const {
  const graph::Node* node = values_.placement(value).node;
  const DType dtype = values_.dtype(value);
  if (node == nullptr || !node->is<graph::Table>() || values_.shape(value).size() != 1) return std::nullopt;
  const std::vector<std::byte>& bytes = *std::get<graph::Table>(node->operation).bytes;
  const size_t count = bytes.size() / dtype.bytes();
  if (count == 0 || count > plan::lookup_size || dtype.bytes() > 4 || dtype.is_bool()) return std::nullopt;
  std::vector<int64_t> table(count);
  for (size_t i = 0; i < count; ++i) std::memcpy(&table[i], &bytes[i * dtype.bytes()], dtype.bytes());
  return table;
}

Size StageBuilder::extent_to_take(const graph::Node& node, size_t axis) {
  constexpr int64_t most_entries = 256;
  const Shape& shape = values_.shape(node.operands[0]);
  if (axis + 1 < shape.size() || !planning_.classes.at_most(shape[axis], most_entries)) return shape[axis];
  for (int64_t entries = 1; entries <= most_entries; entries *= 2) {
    if (formats::fits_registers(planning_.target, values_.dtype(node.operands[0]), entries) &&
        planning_.classes.holds(SizeFact::equal(shape[axis], entries)))
      return entries;
  }
  return shape[axis];
}

ExprId StageBuilder::take(const graph::Node& node, size_t axis, const Shape& index) {
  const auto first = index.begin() + static_cast<ptrdiff_t>(axis);
  const auto last = first + static_cast<ptrdiff_t>(values_.function.type(node.operands[1]).rank());
  const Size extent = extent_to_take(node, axis);
  Expr checked{.kind = Expr::Kind::Position,
               .dtype = i64,
               .operands = {element(node.operands[1], Shape(first, last))},
               .size = extent,
               .status = values_.fault_statuses.at(&node)};
  // A widened index is checked as it was, where fewer values are possible.
  while (true) {
    const Expr& given = stage_[checked.operands[0]];
    const DType from = given.kind == Expr::Kind::Cast ? stage_[given.operands[0]].dtype : f32;
    if (!from.is_integer() || !from.is_native() || !given.dtype.holds(from)) break;
    checked.operands[0] = given.operands[0];
  }
  if (i32.holds(stage_[checked.operands[0]].dtype) && planning_.classes.at_most(extent, INT32_MAX))
    checked.dtype = i32;
  if (std::optional<std::vector<int64_t>> table = small_table(node.operands[0])) {
    return stage_.add({.kind = Expr::Kind::Lookup,
                       .dtype = values_.dtype(node.operands[0]),
                       .operands = {stage_.add(checked)},
                       .table = std::move(*table)});
  }
  const Size position = checked.variable = Size::index("p" + std::to_string(stage_.body.size()), extent);
  stage_.add(checked);
  Shape source(index.begin(), first);
  source.push_back(position);
  source.insert(source.end(), last, index.end());
  return element(node.operands[0], source);
}

ExprId StageBuilder::short_reduction(graph::Value operand, const graph::Reduce& reduce, int64_t length,
                                     const Shape& index) {
  std::vector<ExprId> lanes;
  for (int64_t lane = 0; lane < length; ++lane) {
    Shape source = index;
    source.insert(source.begin() + static_cast<ptrdiff_t>(reduce.axis), lane);
    lanes.push_back(element(operand, source));
  }
  for (size_t half = std::bit_ceil(lanes.size()) / 2; half > 0; half /= 2) {
    for (size_t lane = half; lane < lanes.size(); ++lane)
      lanes[lane - half] = map(stage_, reduce.combine, {lanes[lane - half], lanes[lane]});
    lanes.resize(half);
  }
  const DType dtype = values_.dtype(operand);
  const ExprId identity = constant(identity_of(reduce.combine, dtype), dtype);
  if (lanes.empty()) return identity;
  // All that the identity can change is a sum of -0, so once at the end is as good as once in each lane.
  return reduce.combine == Primitive::Add ? map(stage_, reduce.combine, {lanes[0], identity}) : lanes[0];
}

ExprId StageBuilder::product_term(const graph::Node& node, const Shape& index, const Size& step,
                                  std::optional<ExprId> total) {
  const DType dtype = values_.dtype(node.results[0]);
  const auto factor = [&](size_t side) {
    Shape source(index.begin(), index.end() - 2);
    source.insert(source.end(), {index[source.size() + side], step});
    return cast(stage_, element(node.operands[side], source), dtype);
  };
  if (total && dtype.is_float() && planning_.target.fuses)
    return map(stage_, Primitive::Fma, {factor(0), factor(1), *total});
  const ExprId term = map(stage_, Primitive::Mul, {factor(0), factor(1)});
  return total ? map(stage_, Primitive::Add, {term, *total}) : term;
}

bool StageBuilder::runs_along(const Size& axis) && {
  order_loops(planning_, stage_);
  return stage_.axes.back().variable == axis;
}

ExprId StageBuilder::packed_byte(graph::Value codes, const Shape& index) {
  const int bits = values_.dtype(codes).bits();
  ExprId byte = constant(0, u8);
  for (int shift = 0; shift < 8; shift += bits) {
    Shape source = index;
    source.back() = 8 / bits * index.back() + shift / bits;
    byte = map(stage_, Primitive::Or,
               {byte, map(stage_, Primitive::ShiftLeft,
                          {bitcast(stage_, element(codes, source), u8), constant(shift, u8)})});
  }
  return byte;
}

bool StageBuilder::packs_across(graph::Value codes) && {
  const Shape index = add_axes(values_.shape(codes));
  const int bits = values_.dtype(codes).bits();
  if (8 % bits != 0 || stage_.axes.size() < 2 || index.back() == 0) return false;
  element(codes, index);
  return !StageBuilder(*this).runs_along(index.back()) &&
         planning_.classes.holds(SizeFact::equal(floor_mod(values_.shape(codes).back(), 8 / bits), 0));
}

ExprId StageBuilder::compute(const graph::Node& node, const Shape& index) {
  const graph::Operation& operation = node.operation;
  const DType dtype = values_.dtype(node.results[0]);
  if (const auto* literal = std::get_if<graph::Constant>(&operation)) return constant(literal->code, dtype);
  if (const auto* counter = std::get_if<graph::Index>(&operation)) {
    const Size value = counter->value.substitute(bind_axes(counter->axes, index));
    return dtype.is_native() ? size(value, dtype) : cast(stage_, size(value, i8), dtype);
  }
  if (const auto* reindex = std::get_if<graph::Reindex>(&operation)) {
    return element(node.operands[0], substitute(reindex->source, bind_axes(reindex->axes, index)));
  }
  if (std::holds_alternative<graph::Reshape>(operation)) {
    return element(node.operands[0],
                   reshaped_index(index, values_.shape(node.results[0]), values_.shape(node.operands[0])));
  }
  if (const auto* gather = std::get_if<graph::Take>(&operation)) return take(node, gather->axis, index);
  if (std::holds_alternative<graph::Pack>(operation)) return packed_byte(node.operands[0], index);
  if (std::holds_alternative<graph::Unpack>(operation)) {
    return packed_element(index.back(), dtype, [&](const Size& byte) {
      Shape source = index;
      source.back() = byte;
      return element(node.operands[0], source);
    });
  }

  std::vector<ExprId> operands;
  operands.reserve(node.operands.size());
  for (graph::Value operand : node.operands) operands.push_back(element(operand, index));
  if (const auto* elementwise = std::get_if<graph::Map>(&operation)) {
    const auto status = values_.fault_statuses.find(&node);
    return map(stage_, elementwise->primitive, operands,
               status == values_.fault_statuses.end() ? 0 : status->second);
  }
  if (const auto* conversion = std::get_if<graph::Cast>(&operation)) {
    return stage_.add({.kind = Expr::Kind::Cast,
                       .dtype = dtype,
                       .operands = operands,
                       .mode = conversion->mode,
                       .fits_bf16 = conversion->fits_bf16});
  }
  if (std::holds_alternative<graph::Bitcast>(operation)) return low_bits(operands[0], dtype);
  throw InternalError("an operation that needs memory was inlined");
}

plan::Stage StageBuilder::finish() && {
  align_axes(planning_.plan, stage_);
  order_loops(planning_, stage_);
  return std::move(stage_);
}

}  // namespace nybble
