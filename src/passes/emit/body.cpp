#include "passes/emit/body.h"

#include <algorithm>

#include "passes/formats/formats.h"
#include "passes/formats/lookup.h"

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
  for (const plan::Axis& axis : stage_->axes) {
    if (axes.contains(axis.variable.id())) body.skipped_points_ = body.skipped_points_ * axis.extent;
  }
  for (size_t i = 0; i < values_.size(); ++i) {
    const Expr& expr = stage_->body[i];
    if (values_[i]) continue;
    if (!body.waits_for(expr, axes)) {
      body.values_[i] = body.compute(expr, point);
    } else if (expr.variable != 0) {
      axes.insert(expr.variable.id());
    }
  }
  body.skipped_points_ = 1;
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
  prefetch(*frame_, vector, stage_->prefetches);
  return body;
}

void Body::report(Value faults, const Vector& vector, int64_t status) const {
  if (vector.count && faults.lanes() > 1) faults = faults & vector.mask(i32);
  frame_->status.set(select(any(faults) & (frame_->size(skipped_points_) > 0), status, frame_->status.get()));
}

Value Body::position(const Expr& expr, Vector& vector) const {
  const Value given = (*this)[expr.operands[0]];
  const Value extent = frame_->size(expr.size).convert(expr.dtype);
  Value index = given.convert(expr.dtype);
  if (given.dtype().is_signed_integer()) index = select(index < 0, index + extent, index);
  const DType bits = formats::unsigned_like(expr.dtype);
  const bool is_surely_inside = given.dtype().kind() == DTypeKind::UInt && given.dtype().bits() < 32 &&
                                expr.size.constant().value_or(0) >> given.dtype().bits() > 0;
  if (!is_surely_inside) {
    const Value is_outside = index.as(bits) >= extent.as(bits);
    report(is_outside, vector, expr.status);
    index = select(is_outside, 0, index);
  }
  if (expr.variable == 0) return index;
  if (index.lanes() == 1) {
    frame_->bind(expr.variable, index.convert(i64));
  } else {
    vector.positions[expr.variable.id()] = {index, expr.size};
  }
  return index;
}

Value Body::field(const Expr& expr, const Vector& vector) const {
  if (expr.operands.size() > 1 && vector.lanes > 1 && !frame_->target.is_gpu()) {
    // Interleaving the two bytes joins the shuffles that brought them.
    std::vector<int64_t> picks;
    for (int lane = 0; lane < vector.lanes; ++lane) picks.insert(picks.end(), {lane, vector.lanes + lane});
    const Value pairs = frame_->builder
                            .shuffle({{(*this)[expr.operands[0]].spread(vector.lanes),
                                       (*this)[expr.operands[1]].spread(vector.lanes)}},
                                     picks)
                            .as(u16);
    return ((pairs >> index_value(*frame_, vector, expr.size, u16)) & formats::low_mask(expr.dtype.bits()))
        .convert(u8)
        .as(expr.dtype);
  }
  // Shifts by a count that differs between lanes exist for 32-bit lanes, which decoding wants anyway.
  const Value shift = index_value(*frame_, vector, expr.size, u32);
  const DType lanes = shift.lanes() == 1 && expr.operands.size() == 1 ? u8 : u32;
  Value window = (*this)[expr.operands[0]].convert(lanes);
  if (expr.operands.size() > 1) window = window | ((*this)[expr.operands[1]].convert(lanes) << 8);
  return ((window >> shift.convert(lanes)) & formats::low_mask(expr.dtype.bits())).convert(u8).as(expr.dtype);
}

Value Body::nibbles(plan::ExprId code, const Vector& vector) const {
  constexpr int fewest_lanes = 8;
  const Expr& expr = (*stage_)[code];
  if (expr.kind != Expr::Kind::Field || expr.dtype.bits() != 4 || vector.count || vector.lanes < fewest_lanes)
    return {};
  const Expr& byte = (*stage_)[expr.operands[0]];
  if (byte.kind != Expr::Kind::Load) return {};
  const Size offset = frame_->plan.offset_of(byte.access);
  const std::optional<Size> first_bit = start_of_run(vector, 8 * offset + expr.size, 4);
  const std::optional<Size> first_byte = first_bit ? exact_div(*first_bit, 8) : std::nullopt;
  return first_byte ? frame_->address(byte.access.buffer, *first_byte) : Value{};
}

Value Body::compute(const Expr& expr, Vector& vector) const {
  std::vector<Value> operands;
  operands.reserve(expr.operands.size());
  for (plan::ExprId operand : expr.operands) operands.push_back((*this)[operand]);
  switch (expr.kind) {
    case Expr::Kind::Constant: return frame_->builder.constant({expr.dtype}, expr.code);
    case Expr::Kind::Index: return index_value(*frame_, vector, expr.size, expr.dtype);
    case Expr::Kind::Load: return load(*frame_, vector, *stage_, expr.access);
    case Expr::Kind::Cast:
      return operands[0].cast(expr.dtype, expr.mode, operands.size() > 1 ? operands[1] : Value{},
                              expr.fits_bf16);
    case Expr::Kind::Bitcast: return operands[0].as(expr.dtype);
    case Expr::Kind::Position: return position(expr, vector);
    case Expr::Kind::Field: return field(expr, vector);
    case Expr::Kind::Lookup:
      if (const Value bytes = nibbles(expr.operands[0], vector)) {
        return formats::look_up_nibbles(frame_->target, {expr.dtype, expr.table}, bytes, vector.lanes);
      }
      return formats::look_up(frame_->target, {expr.dtype, expr.table}, operands[0]);
    case Expr::Kind::Map: break;
  }
  if (expr.status != 0) report(equal(operands[1], 0), vector, expr.status);
  return frame_->builder.map(expr.primitive, operands);
}

}  // namespace nybble::emit
