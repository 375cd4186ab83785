// The typing rules of operations that rearrange elements.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>

#include "check/context.h"

namespace nybble::check {

/// Words the first half of an error, such as "cannot add a and b".
using Describe = std::function<std::string()>;

/// The shape that the values broadcast to. `broadcast_to` finds out whether each of them can.
Shape common_shape(Context& context, Values values);
Tensor broadcast_to(Context& context, const Tensor& tensor, const Shape& shape, const Describe& what);
Tensor reindex(Context& context, const Tensor& tensor, const Shape& shape, const IndexMap& source);
/// The same elements, under sizes that are known to equal the tensor's.
Tensor with_shape(Context& context, const Tensor& tensor, const Shape& shape);
void check_rank(const Context& context, size_t rank);

Tensor transpose(Context& context, const Tensor& tensor, std::span<const size_t> order);
/// At most one size is left to be inferred.
Tensor reshape(Context& context, const Tensor& tensor, std::span<const std::optional<Size>> sizes);
Tensor concatenate(Context& context, Values values, size_t axis);
Tensor take(Context& context, const Tensor& tensor, const Value& indices, size_t axis);
Tensor pack(Context& context, const Tensor& tensor);
/// Reads `count` elements from each row, or else as many as it holds.
Tensor unpack(Context& context, const Tensor& bytes, DType dtype, const std::optional<Size>& count);

/// A complex tensor as a real one with a last axis of 2, and back.
graph::Value interleave(Context& context, const Tensor& tensor);
Tensor deinterleave(Context& context, graph::Value pairs);

}  // namespace nybble::check
