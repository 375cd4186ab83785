// NumPy's subscripts: integers, slices, `None`, `...` and integer tensors.
#pragma once

#include "check/context.h"

namespace nybble::check {

Tensor subscript(Context& context, const Tensor& tensor, const Value& index);
/// The tensor after `tensor[index] = value`, where the index has neither a mask nor a tensor of indices.
Tensor update(Context& context, const Tensor& tensor, const Value& index, const Value& value);

/// A subscript that has a mask, as one that takes the mask's axes whole.
struct MaskedPart {
  Value index;
  Tensor mask;          // It broadcasts to what `index` takes.
  size_t mask_axes;     // NumPy makes one axis of these.
  size_t later_axes;    // Those that follow them.
  bool stays_in_place;  // Otherwise NumPy puts that axis first.
};
std::optional<MaskedPart> masked_part(Context& context, const Tensor& tensor, const Value& index);
/// From a value that broadcasts to the selected elements, one that broadcasts to the part.
Value spread(Context& context, const MaskedPart& part, const Value& value);
/// The value broadcasts to the part.
Tensor update_masked(Context& context, const Tensor& tensor, const MaskedPart& part, const Value& value);

/// An assignment through tensors of indices, as `count` plain ones.
struct Scatter {
  TuplePtr index;
  TuplePtr varies;  // For each item, whether it is now a vector of `count` indices.
  Size count;
  Tensor values;  // A scalar, or one for each.
};
/// Empty if the index has no tensor of indices.
std::optional<Scatter> scatter(Context& context, const Tensor& tensor, const Value& index,
                               const Value& value);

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
