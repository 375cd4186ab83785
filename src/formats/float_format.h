#pragma once

#include <optional>
#include <string_view>

#include "nybble/dtype.h"

namespace nybble {

/// Reads a name that `DType::from_format` would give. The format may still be one that it refuses.
std::optional<FloatFormat> parse_float_format(std::string_view name);

}  // namespace nybble
