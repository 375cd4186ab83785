// NumPy's subscripts: integers, slices, `None`, `...` and integer tensors.
#pragma once

#include "check/context.h"

namespace nybble::check {

Tensor subscript(Context& context, const Tensor& tensor, const Value& index);
/// The tensor after `tensor[index] = value`.
Tensor update(Context& context, const Tensor& tensor, const Value& index, const Value& value);

/// `start`, `start + step`, and so on.
struct Progression {
  Size start;
  int64_t step;
  Size length;
};
/// The elements that a slice takes from an axis.
Progression slice_of(Context& context, const Stride& slice, const Size& extent);
/// The elements of a `range`. The length is negative for some empty ones.
Progression range_of(Context& context, const Stride& range);

}  // namespace nybble::check
