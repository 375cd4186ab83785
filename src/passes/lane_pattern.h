#pragma once

#include <optional>
#include <vector>

#include "nybble/size.h"

namespace nybble {

/// How `position` moves as `axis` goes through `lanes` values from `first`, if that is known at compile time:
/// the distance of each lane from lane 0. `j` gives 0 1 2 3; `j // 2` from an even start gives 0 0 1 1.
std::optional<std::vector<int64_t>> lane_pattern(const Size& position, VariableId axis, const Size& first,
                                                 int lanes);

/// Whether loading all that a pattern spans, and shuffling, beats loading each lane by itself.
bool is_compact(const std::vector<int64_t>& pattern);

}  // namespace nybble
