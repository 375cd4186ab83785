// Each operation on tensors whose result lies in memory becomes stages that fill it.
#include <fmt/format.h>

#include <algorithm>

#include "passes/plan/groups.h"
#include "passes/plan/limits.h"
#include "passes/plan/plan_maker.h"

namespace nybble {
namespace {

Shape without(Shape shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return shape;
}

}  // namespace

using plan::BufferId;

BufferId PlanMaker::compute(const Node& node) {
  const Value value = node.results[0];
  const graph::Operation& operation = node.operation;
  if (const auto* table = std::get_if<graph::Table>(&operation)) {
    plan_.tables.push_back(table->bytes);
    return row_major(add_buffer(fmt::format("table{}", plan_.tables.size() - 1), values_.dtype(value),
                                values_.shape(value), Storage::Table, plan_.tables.size() - 1));
  }
  if (const auto* update = std::get_if<graph::Update>(&operation)) return add_update(node, *update);
  if (node.is<graph::Consume>()) return consume(node.operands[0], value);

  const BufferId buffer = home_of(value);
  if (const auto* reduce = std::get_if<graph::Reduce>(&operation)) {
    add_reduction(buffer, node.operands[0], *reduce);
  } else if (const auto* scan = std::get_if<graph::Scan>(&operation)) {
    add_sweep({Store::Kind::Scan, {buffer}, {}, scan->combine}, node.operands[0], scan->axis);
  } else if (packs_along_memory(node)) {
    add_sweep({Store::Kind::Packed, {row_major(buffer)}}, node.operands[0], function_.type(value).rank() - 1);
  } else if (const auto* concatenate = std::get_if<graph::Concatenate>(&operation)) {
    add_pieces(buffer, node, concatenate->axis);
  } else if (const auto* contract = std::get_if<graph::Contract>(&operation)) {
    add_product(buffer, node, *contract);
  } else {
    write(buffer, value);
  }
  return buffer;
}

/// A stage whose store treats one axis of the operand specially.
void PlanMaker::add_sweep(Store store, Value operand, size_t axis) {
  StageBuilder stage(planning_, values_);
  Shape index;
  for (const Size& extent : values_.shape(operand))
    index.push_back(stage.add_axis(extent, index.size() == axis));
  if (store.kind != Store::Kind::Packed) stage.sweep(index[axis]);
  store.value = stage.element(operand, index);
  store.access.index = store.kind == Store::Kind::Reduce ? without(index, axis) : index;
  stage.store(std::move(store));
  add_stage(std::move(stage));
}

void PlanMaker::add_reduction(BufferId buffer, Value operand, const graph::Reduce& reduce) {
  const Shape shape = values_.shape(operand);
  const std::optional<int64_t> length = shape[reduce.axis].constant();
  if (!length || *length > longest_unrolled) {
    add_sweep({Store::Kind::Reduce, {buffer}, {}, reduce.combine}, operand, reduce.axis);
    return;
  }
  StageBuilder stage(planning_, values_);
  const Shape index = stage.add_axes(without(shape, reduce.axis));
  stage.store({Store::Kind::Each, {buffer, index}, stage.short_reduction(operand, reduce, *length, index)});
  add_stage(std::move(stage));
}

bool PlanMaker::add_shallow_product(BufferId buffer, const Node& node) {
  const int64_t depth = values_.shape(node.operands[0]).back().constant().value_or(INT64_MAX);
  if (depth > longest_unrolled) return false;
  StageBuilder stage(planning_, values_);
  const Shape index = stage.add_axes(values_.shape(node.results[0]));
  ExprId total = stage.constant(0, values_.dtype(node.results[0]));
  for (int64_t step = 0; step < depth; ++step) total = stage.product_term(node, index, step, total);
  stage.store({Store::Kind::Each, {buffer, index}, total});
  add_stage(std::move(stage));
  return true;
}

/// A reduction shares one long sum among threads, and the folding of many short ones among lanes.
bool PlanMaker::add_product_as_sum(BufferId buffer, const Node& node) {
  const Shape& shape = values_.shape(node.results[0]);
  const Size depth = values_.shape(node.operands[0]).back();
  const ptrdiff_t vectors = std::count(shape.end() - 2, shape.end(), 1);
  if (vectors == 0 || (vectors == 1 && !planning_.classes.at_most(depth, longest_short_dot))) return false;
  StageBuilder stage(planning_, values_);
  const Shape index = stage.add_axes(shape);
  const Size step = stage.add_axis(depth, true);
  stage.sweep(step);
  const ExprId term = stage.product_term(node, index, step, std::nullopt);
  if (vectors == 1 && !StageBuilder(stage).runs_along(step)) return false;
  stage.store({Store::Kind::Reduce, {buffer, index}, term, Primitive::Add});
  add_stage(std::move(stage));
  return true;
}

void PlanMaker::add_product(BufferId buffer, const Node& node, const graph::Contract& contract) {
  const Shape& shape = values_.shape(node.results[0]);
  if (node.operands.size() == 2 && (add_shallow_product(buffer, node) || add_product_as_sum(buffer, node)))
    return;
  const size_t batch_rank = shape.size() - 2;
  plan::Product product{.sums = row_major(add_temporary(node.results[0]))};
  auto scales = node.operands.begin() + 2;
  for (size_t side = 0; side < 2; ++side) {
    const Value operand = node.operands[side];
    const std::optional<Value> scale = contract.blocks[side] != 0 ? std::optional(*scales++) : std::nullopt;
    plan::Factor& factor = product.factors[side];
    factor.block = contract.blocks[side];
    factor.bits = values_.dtype(operand).bits();
    factor.dimension = batch_rank + side;
    const auto build = [&](std::optional<BufferId> copy) {
      StageBuilder stage(planning_, values_);
      Shape index;
      for (const Size& extent : values_.shape(operand)) index.push_back(stage.add_axis(extent, true));
      stage.store({Store::Kind::Factor,
                   {product.sums},
                   copy ? stage.load(*copy, index) : stage.element(operand, index)});
      if (scale) {
        index.back() = floor_div(index.back(), factor.block);
        stage.store({Store::Kind::Factor, {product.sums}, stage.element(*scale, index)});
      }
      factor.stage = std::move(stage).as_built();
    };
    build(std::nullopt);
    if (!planning_.target.is_gpu() && !fix_group_sizes(planning_, factor)) build(counted(operand));
  }
  StageBuilder epilogue(planning_, values_);
  const Shape index = epilogue.add_axes(shape);
  epilogue.store({Store::Kind::Each, {buffer, index}, epilogue.load(product.sums, index)});
  plan::Kernel kernel = plan::kernel_of(std::move(epilogue).finish());
  kernel.product = std::move(product);
  add(std::move(kernel));
}

void PlanMaker::add_pieces(BufferId buffer, const Node& node, size_t axis) {
  const size_t together = has_equal_pieces(function_, node) ? node.operands.size() : 1;
  if (together == 1) row_major(buffer);
  Size start;
  for (size_t first = 0; first < node.operands.size(); first += together) {
    StageBuilder stage(planning_, values_);
    const Shape shape = values_.shape(node.operands[first]);
    const Shape index = stage.add_axes(shape);
    for (Value piece : std::span(node.operands).subspan(first, together)) {
      Shape target = index;
      target[axis] = target[axis] + start;
      stage.store({Store::Kind::Each, {buffer, target}, stage.element(piece, index)});
      start = start + shape[axis];
    }
    add_stage(std::move(stage));
  }
}

BufferId PlanMaker::add_update(const Node& node, const graph::Update& update) {
  const BufferId buffer = row_major(add_temporary(node.results[0]));
  if (is_counted(node.operands[0])) {
    add(plan::Assign{buffer, values_.buffers.at(node.operands[0])});
    add(plan::Unshare{buffer});
  } else {
    write(buffer, node.operands[0]);
  }
  StageBuilder stage(planning_, values_);
  const Shape index = stage.add_axes(values_.shape(node.operands[1]));
  const Shape target = substitute(update.target, bind_axes(update.axes, index));
  stage.store({Store::Kind::Each, {buffer, target}, stage.element(node.operands[1], index)});
  add_stage(std::move(stage));
  return buffer;
}

/// Only an argument that lies as a counted buffer would can become one. Any other is copied.
BufferId PlanMaker::consume(Value parameter, Value value) {
  const BufferId argument = values_.buffers.at(parameter);
  const BufferId buffer = row_major(add_temporary(value));
  const plan::Buffer& own = plan_[buffer];
  bool fits = own.storage == Storage::Heap && own.dtype.bits() >= 8 && !own.dtype.is_bool();
  for (size_t axis = 0; fits && axis < own.shape.size(); ++axis)
    fits = own.shape[axis] == 1 || plan_[argument].strides.value()[axis] == own.strides.value()[axis];
  fits ? add(plan::Adopt{buffer, argument}) : write(buffer, parameter);
  return buffer;
}

}  // namespace nybble
