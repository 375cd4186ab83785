#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// Between any two layouts of one dtype and shape that share no memory. Writes in row-major order.
void copy_elements(const Tensor& from, const Tensor& to);

}  // namespace nybble
