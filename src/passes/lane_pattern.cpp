#include "passes/lane_pattern.h"

#include <algorithm>

namespace nybble {

std::optional<std::vector<int64_t>> lane_pattern(const Size& position, VariableId axis, const Size& first,
                                                 int lanes) {
  const std::optional<Size> step = position.coefficient_of(axis);
  const Size start = step ? Size() : position.substitute({{axis, first}});
  std::vector<int64_t> pattern(lanes);
  for (int lane = 1; lane < lanes; ++lane) {
    const Size distance = step ? *step * lane : position.substitute({{axis, first + lane}}) - start;
    const std::optional<int64_t> known = distance.constant();
    if (!known) return std::nullopt;
    pattern[lane] = *known;
  }
  return pattern;
}

bool is_compact(const std::vector<int64_t>& pattern) {
  constexpr int64_t widest_stride = 8;
  const auto [lowest, highest] = std::ranges::minmax(pattern);
  return highest - lowest < widest_stride * static_cast<int64_t>(pattern.size());
}

}  // namespace nybble
