// Reads how the example call's tensors lie in memory, and guards on what it finds.
#pragma once

#include "passes/passes.h"

namespace nybble {

/// An argument, or the destination of a result.
struct CallTensor {
  std::string name;
  bool of_result;
  size_t position;
};

/// Symbolic strides, which are products of the extents as far as the tensor is dense.
Shape read_strides(Planning& planning, const CallTensor& tensor, const Shape& shape, const Layout& layout);

/// Reads a yes or no, and keeps the size class to the example's answer.
bool read_flag(Planning& planning, const CallTensor& tensor, plan::Input::Field field, bool example);

}  // namespace nybble
