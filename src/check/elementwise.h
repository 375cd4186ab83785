// The typing rules of operations that work one element at a time.
#pragma once

#include <optional>
#include <string_view>

#include "check/context.h"

namespace nybble::check {

/// Promotes, broadcasts, computes in a native dtype and rounds back. `verb` words errors: "cannot VERB a and
/// b".
Tensor apply(Context& context, Primitive primitive, Values operands, std::string_view verb);
/// `where`: a condition, then the two choices.
Tensor select(Context& context, Values operands);
/// With the default rounding for the dtype if none is given. `random` is u32, of the value's shape.
Tensor cast(Context& context, const Value& value, DType dtype,
            std::optional<Rounding> rounding = std::nullopt, bool saturate = false,
            std::optional<Tensor> random = std::nullopt);
Tensor bitcast(Context& context, const Value& value, DType dtype);
Tensor make_complex(Context& context, Values parts);

}  // namespace nybble::check
