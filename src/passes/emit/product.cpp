#include "passes/emit/product.h"

#include <algorithm>

#include "passes/formats/formats.h"

namespace nybble::emit {
namespace {

Value plus(Value total, Value term) { return total ? total + term : term; }

}  // namespace

void emit_product(Task& task) {
  switch (task.kernel.product.value().method) {
    case plan::Product::Method::Panels: emit_panels(task); break;
    case plan::Product::Method::Dots: emit_dots(task); break;
    case plan::Product::Method::Strips: emit_strips(task); break;
  }
}

Value factor_at(const Body& body, const plan::Stage& stage, const Vector& vector) {
  const Value value = body.at(vector)[stage.stores[0].value].spread(vector.lanes);
  return vector.count ? select(vector.mask(value.dtype()), value, 0) : value;
}

void for_each_in_line(Task& task, const plan::Stage& stage, Value line, const Size& first, const Size& length,
                      int lanes, const std::function<void(Value position, Value elements)>& visit) {
  const VariableId axis = stage.axes.back().variable.id();
  task.bind(stage.axes.end()[-2].variable, line);
  const Body body = before_loops(task, stage, {axis});
  for_each_vector(task, axis, first, length, {.main = lanes, .tail = lanes}, [&](const Vector& vector) {
    visit(task.size(vector.first - first), factor_at(body, stage, vector));
  });
}

void decode_line(Task& task, const plan::Stage& stage, Value line, const Size& first, const Size& length,
                 int lanes, Value to) {
  for_each_in_line(task, stage, line, first, length, lanes, [&](Value position, Value elements) {
    task.builder.store(offset(to, position * elements.dtype().bytes()), elements);
  });
}

Value nibbles_of(Task& task, const plan::Stage& stage, const Vector& vector) {
  const plan::Expr& element = stage[stage.stores[0].value];
  const auto is_chosen = [](const plan::Expr& expr) { return expr.variable != 0; };
  if (element.kind != plan::Expr::Kind::Lookup || std::ranges::any_of(stage.body, is_chosen)) return {};
  return Body(task, stage).nibbles(element.operands[0], vector);
}

Value add_scaled(Task& task, Value total, Value sum, Value scale) {
  if (!scale) return total + sum;
  return task.target.fuses ? task.builder.map(Primitive::Fma, {sum, scale, total}) : total + sum * scale;
}

Value sum_address(Task& task, Value streamed_line, Value held_line) {
  const plan::Product& product = task.kernel.product.value();
  const Shape& strides = task.plan[product.sums].strides.value();
  return task.address(product.sums, task.name(streamed_line) * strides[product.factors[0].dimension] +
                                        task.name(held_line) * strides[product.factors[1].dimension]);
}

void ProductSum::add(Value streamed, Value held) {
  const plan::Product& product = task_->kernel.product.value();
  tile::Builder& builder = task_->builder;
  streamed = streamed.spread(held.lanes());
  if (product.group == 1) {
    const bool fuses = total_ && held.dtype().is_float() && task_->target.fuses;
    total_ = fuses ? builder.map(Primitive::Fma, {streamed, held, total_}) : plus(total_, streamed * held);
  } else if (const plan::Stage& stage = product.factors[0].stage;
             stage[stage.stores[0].value].dtype == bf16) {
    const Value start = total_ ? total_ : builder.constant({f32, held.lanes()}, 0);
    total_ = builder.add(
        {.op = tile::Op::AddHalves, .type = start.type(), .operands = {start.id, streamed.id, held.id}});
  } else if (product.group == 2) {
    total_ = plus(total_, add_pairs(streamed.as(i16), held.as(i16)));
  } else if (task_->target.adds_quads) {
    const Value start = total_ ? total_ : builder.constant(held.type(), 0);
    total_ = builder.add({.op = tile::Op::AddQuads,
                          .type = held.type(),
                          .operands = {start.id, streamed.as(u8).id, held.as(i8).id}});
  } else {
    narrow_ = plus(narrow_, add_pairs(streamed.as(u8), held.as(i8)));
    if (++pending_ == product.reach) total();
  }
}

Value ProductSum::total() {
  if (pending_ > 0) total_ = plus(total_, add_pairs(narrow_, narrow_.like(1).spread(narrow_.lanes())));
  narrow_ = {};
  pending_ = 0;
  return total_;
}

Value offset_correction(Task& task, std::span<const Value> held) {
  ProductSum sum(task);
  const Value offsets =
      task.builder.constant({i32}, (task.kernel.product.value().offset * 0x01010101) & formats::low_mask(32));
  for (Value words : held) sum.add(offsets, words);
  return apply(Primitive::Neg, sum.total());
}

}  // namespace nybble::emit
