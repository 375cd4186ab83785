#include "passes/emit/body.h"

#include <algorithm>

namespace nybble::emit {

using plan::Expr;

bool Body::waits_for(const Expr& expr, const std::set<VariableId>& axes) const {
  const Size position = expr.kind == Expr::Kind::Load ? frame_->plan.offset_of(expr.access) : expr.size;
  return std::ranges::any_of(axes, [&](VariableId axis) { return position.mentions(axis); }) ||
         std::ranges::any_of(expr.operands, [&](plan::ExprId operand) { return !(*this)[operand]; });
}

Body Body::without(std::set<VariableId> axes) const {
  Body body = *this;
  Vector point;
  for (size_t i = 0; i < values_.size(); ++i) {
    const Expr& expr = stage_->body[i];
    if (values_[i]) continue;
    if (!body.waits_for(expr, axes)) {
      body.values_[i] = body.compute(expr, point);
    } else if (expr.kind == Expr::Kind::Position) {
      axes.insert(expr.variable.id());
    }
  }
  return body;
}

Body Body::at(Vector vector) const {
  Body body = *this;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!values_[i]) body.values_[i] = body.compute(stage_->body[i], vector);
  }
  std::vector<Write> writes;
  for (const plan::Store& each : stage_->stores) {
    if (each.kind <= plan::Store::Kind::Packed) writes.push_back({&each, body[each.value]});
  }
  store(*frame_, vector, *stage_, writes);
  return body;
}

void Body::report(Value faults, const Vector& vector, int64_t status) const {
  if (vector.count && faults.lanes() > 1) faults = faults & vector.mask(i32);
  frame_->status.set(select(any(faults), status, frame_->status.get()));
}

Value Body::position(const Expr& expr, Vector& vector) const {
  const Value given = (*this)[expr.operands[0]];
  const Value extent = frame_->size(expr.size);
  Value index = given.convert(i64);
  if (given.dtype().is_signed_integer()) index = select(index < 0, index + extent, index);
  const Value is_outside = index.as(u64) >= extent.as(u64);
  report(is_outside, vector, expr.status);
  index = select(is_outside, 0, index);
  if (index.lanes() == 1) {
    frame_->bind(expr.variable, index);
  } else {
    vector.positions[expr.variable.id()] = index;
  }
  return index;
}

Value Body::compute(const Expr& expr, Vector& vector) const {
  std::vector<Value> operands;
  operands.reserve(expr.operands.size());
  for (plan::ExprId operand : expr.operands) operands.push_back((*this)[operand]);
  switch (expr.kind) {
    case Expr::Kind::Constant: return frame_->builder.constant({expr.dtype}, expr.code);
    case Expr::Kind::Index: return index_value(*frame_, vector, expr.size, expr.dtype);
    case Expr::Kind::Load: return load(*frame_, vector, expr.access);
    case Expr::Kind::Cast:
      return operands[0].cast(expr.dtype, expr.mode, operands.size() > 1 ? operands[1] : Value{});
    case Expr::Kind::Bitcast: return operands[0].as(expr.dtype);
    case Expr::Kind::Position: return position(expr, vector);
    case Expr::Kind::Map: break;
  }
  if (expr.status != 0) report(equal(operands[1], 0), vector, expr.status);
  return frame_->builder.map(expr.primitive, operands);
}

}  // namespace nybble::emit
