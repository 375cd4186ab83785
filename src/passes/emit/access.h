// Loads, stores and indices for one vector of a loop. Each takes the cheapest form that the way its position
// moves across the lanes allows: a scalar, a run of memory, a run and a shuffle, a gather, or a lane at a
// time.
#pragma once

#include <map>
#include <span>

#include "passes/emit/frame.h"

namespace nybble::emit {

/// `lanes` steps of an axis from `first`. One with no axis is a single point.
struct Vector {
  std::optional<VariableId> axis;
  Size first;
  int lanes = 1;
  Value count;  // Of the lanes that are in range, from 1 up; unset if all are.
  /// An index that the data chose, and that differs between lanes. All of them are in range.
  struct Chosen {
    Value index;
    Size extent;
  };
  std::map<VariableId, Chosen> positions;

  /// Which lanes are in range, to select among values of `dtype`. Needs a count.
  Value mask(DType dtype) const;
};

/// A scalar if all lanes are alike.
Value index_value(Frame& frame, const Vector& vector, const Size& position, DType dtype);
Value load(Frame& frame, const Vector& vector, const plan::Stage& stage, const plan::Access& access);

/// The position of lane 0, if each lane is `step` past the one before.
std::optional<Size> start_of_run(const Vector& vector, const Size& position, int64_t step);

/// Gives the hints, one for each cache line that the vector's lanes stand for.
void prefetch(Frame& frame, const Vector& vector, std::span<const plan::Prefetch> hints);

/// Asks for the runs of memory that the stage would load for this vector, which may be out of range.
void prefetch_loads(Frame& frame, const Vector& vector, const plan::Stage& stage);

struct Write {
  const plan::Store* store;
  Value value;
};
/// Writes that interleave in one buffer go out as whole vectors.
void store(Frame& frame, const Vector& vector, const plan::Stage& stage, std::span<const Write> writes);

}  // namespace nybble::emit
