#pragma once

#include <vector>

#include "ir/tile_builder.h"

namespace nybble::emit {

/// Transposes as many vectors as each has lanes.
std::vector<tile::Value> transpose(std::vector<tile::Value> rows);

}  // namespace nybble::emit
