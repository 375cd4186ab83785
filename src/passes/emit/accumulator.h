#pragma once

#include <functional>

#include "passes/emit/body.h"

namespace nybble::emit {

/// How one reduction holds its partial results. A float maximum must let NaN win and rank -0 below +0, which
/// takes six instructions; as integers that sort the same way it takes one.
class Accumulator {
 public:
  Accumulator(const plan::Stage& stage, const plan::Store& store);

  const plan::Store& store;
  DType dtype;

  Value identity(tile::Builder& builder, int lanes) const;
  Value enter(Value element) const;
  /// What a vector of the stage adds, with the identity in the lanes that are out of range.
  Value terms(const Body& body, const Vector& vector) const;
  Value combine(Value a, Value b) const { return apply(store.combine, a, b); }
  Value leave(Value total) const;
  /// By halving, down to `lanes`.
  Value fold(Value partial, int lanes) const;
  /// Whether the order changes the result.
  bool is_ordered() const { return dtype.is_float(); }

 private:
  enum class Form : uint8_t { Plain, Magnitude, SortKey };

  int64_t nan_shift() const;

  DType element_;
  Form form_ = Form::Plain;
};

std::vector<Accumulator> accumulators_of(const plan::Stage& stage);

/// Pairwise combination needs a stack, whose depth is the number of ones in a count of leaves.
constexpr int64_t pairwise_levels = 64;

/// Visits `count` leaves, and at least one. Each is to be combined with the stack's levels from `top - 1`
/// down to `bottom`, and left at `bottom`. The total ends at level 0.
void for_each_leaf(tile::Builder& builder, Value count,
                   const std::function<void(Value leaf, Value top, Value bottom)>& body);

/// Runs from `top - 1` down to `bottom`.
void for_each_level(Value top, Value bottom, const std::function<void(Value level)>& body);

}  // namespace nybble::emit
