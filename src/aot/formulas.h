// The shapes of a function's results, in terms of its arguments' extents.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/graph.h"

namespace nybble::aot {

/// For people: a formula for each axis of a result, or "?" where it turns on data.
std::vector<std::string> shape_text(const graph::Function& function, size_t result);

/// For the runtime, as `embedded/tables.h` describes. Empty if an axis turns on data.
std::optional<std::vector<int64_t>> shape_formulas(const graph::Function& function, size_t result);

}  // namespace nybble::aot
