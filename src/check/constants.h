// Python's arithmetic on what is known at compile time, and constants to and from the host.
#pragma once

#include <optional>
#include <string>

#include "check/context.h"
#include "syntax/tree.h"

namespace nybble::check {

/// On constant numbers and sizes. Empty where the result is neither, or needs the kernel to run.
std::optional<Value> fold(Context& context, syntax::Operator op, const Value& a, const Value& b);
std::optional<double> as_double(const Value& value);

/// A tensor of nested tuples of constant numbers.
Tensor table(Context& context, const Value& nested, DType dtype);

/// `path` is how the user reached it. The value may point into the `Known`, which must outlive it.
Value from_known(Context& context, const Known& known, const std::string& path);
/// Empty for what the host cannot hold, such as a function or a tensor.
std::optional<Known> to_known(const Value& value);

}  // namespace nybble::check
