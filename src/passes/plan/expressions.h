// Adds expressions to a stage's body.
#pragma once

#include "ir/plan.h"

namespace nybble::plan {

inline ExprId constant(Stage& stage, uint64_t code, DType dtype) {
  return stage.add({.kind = Expr::Kind::Constant, .dtype = dtype, .code = code});
}

inline ExprId map(Stage& stage, Primitive primitive, std::vector<ExprId> operands, int64_t status = 0) {
  const DType dtype = row_of(primitive).gives_bool ? boolean : stage[operands.back()].dtype;
  return stage.add({.kind = Expr::Kind::Map,
                    .dtype = dtype,
                    .operands = std::move(operands),
                    .primitive = primitive,
                    .status = status});
}

/// With the default rounding.
inline ExprId cast(Stage& stage, ExprId value, DType dtype) {
  if (stage[value].dtype == dtype) return value;
  const CastMode mode{dtype.is_float() ? Rounding::NearestEven : Rounding::TowardZero};
  return stage.add({.kind = Expr::Kind::Cast, .dtype = dtype, .operands = {value}, .mode = mode});
}

inline ExprId bitcast(Stage& stage, ExprId value, DType dtype) {
  if (stage[value].dtype.is_bool() && !dtype.is_bool()) value = cast(stage, value, u8);
  if (stage[value].dtype == dtype) return value;
  return stage.add({.kind = Expr::Kind::Bitcast, .dtype = dtype, .operands = {value}});
}

}  // namespace nybble::plan
