// What an integer tensor can hold, judged from the operations that make it.
#pragma once

#include <vector>

#include "check/builder.h"
#include "check/check.h"

namespace nybble::check {

struct IntegerRange {
  Integer least;
  Integer greatest;
  /// Some of its values, each of which a choice of the conditions gives. The bounds may never be reached.
  std::vector<Integer> examples{};

  bool is_within(const IntegerRange& other) const {
    return other.least <= least && greatest <= other.greatest;
  }
};

/// Of an integer dtype, or bool.
IntegerRange integer_range(DType dtype);
IntegerRange integer_range(const Builder& builder, graph::Value value);

}  // namespace nybble::check
