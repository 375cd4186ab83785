// The kernels that the tools run on slabs. A slab is a matrix: a `Tensor` or a `Quantized`.
#pragma once

#include <string_view>
#include <vector>

#include "nybble/checkpoint_tools.h"
#include "nybble/kernel.h"

namespace nybble::checkpoint {

/// A function of the source in kernels.cpp.
const Kernel& kernel(std::string_view name);

/// Element `index` of a row-major tensor of real numbers.
double number_at(const Tensor& tensor, int64_t index = 0);
/// The numbers of a tuple of scalars.
std::vector<double> numbers_of(const Value& scalars);

Deviation deviation_of(const Value& reference, const Value& other);
/// Between two's complement and integers with half their range added, either way.
Tensor with_signs_flipped(const Tensor& qdata, DType element);

}  // namespace nybble::checkpoint
