#pragma once

#include <set>

#include "passes/emit/access.h"

namespace nybble::emit {

/// A stage's expressions, with those computed so far. Each loop takes a copy and computes some more.
class Body {
 public:
  Body(Frame& frame, const plan::Stage& stage) : frame_(&frame), stage_(&stage), values_(stage.body.size()) {}

  /// With all that these axes do not change, to be computed before their loops.
  Body without(std::set<VariableId> axes) const;
  /// With everything, for one vector. It also does the stores that happen at each point.
  Body at(Vector vector) const;

  Value operator[](plan::ExprId id) const { return values_[static_cast<size_t>(id)]; }

  /// The address of the vector's codes, if they are consecutive nibbles from the start of a byte.
  Value nibbles(plan::ExprId code, const Vector& vector) const;

 private:
  bool waits_for(const plan::Expr& expr, const std::set<VariableId>& axes) const;
  Value compute(const plan::Expr& expr, Vector& vector) const;
  Value position(const plan::Expr& expr, Vector& vector) const;
  Value field(const plan::Expr& expr, const Vector& vector) const;
  void report(Value faults, const Vector& vector, int64_t status) const;

  Frame* frame_;
  const plan::Stage* stage_;
  std::vector<Value> values_;
  Size skipped_points_ = 1;  // Of the loops that `without` is lifting values from. If none, nothing faults.
};

}  // namespace nybble::emit
