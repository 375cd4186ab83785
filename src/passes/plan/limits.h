// The boundaries of the size classes, in elements. Each costs a compilation to cross, so there are few.
#pragma once

#include <cstdint>

#include "passes/size_classes.h"

namespace nybble {

/// Up to this length an axis is written out, and vectors run across its rows instead.
constexpr int64_t longest_unrolled = 8;
/// In a tensor this large, that repays a compilation for each length.
constexpr int64_t worth_unrolling = 1 << 14;
/// Rows up to these lengths reduce in narrower vectors.
constexpr int64_t short_rows[] = {8, 16};
/// A reduction of rows up to this length spends much of its time folding lanes, so rows share that work.
constexpr int64_t longest_shared_fold = 256;
/// A matrix times a vector up to this long runs as such a reduction.
constexpr int64_t longest_short_dot = 64;
/// Of a table that every element of a tensor is compared with.
constexpr int64_t longest_table = 64;
/// Shorter rows do not repay transposing in registers.
constexpr int64_t shortest_turned_row = 32;
/// A row of f32 this long stays in a core's own cache, with a scratch copy.
constexpr int64_t cached_row = 1 << 16;
/// One this long stays in the shared cache, which is still better than memory if all threads have rows.
constexpr int64_t longest_fused_row = 1 << 20;
constexpr int64_t enough_rows = 16;
/// Columns go a strip at a time, which must be wide enough to stream, so they must be far shorter.
constexpr int64_t cached_column = 512;
/// Rows up to this width are too short to read out of order, as a sum of their columns otherwise does.
constexpr int64_t widest_narrow_row = 128;
/// Past this, a reduction of columns is shared out by chunks of rows instead of strips.
constexpr int64_t longest_whole_column = 8192;

/// Of one kernel.
constexpr size_t most_stages = 48;

/// Whether one thread should take whole rows of this length through several sweeps.
inline bool fits_in_cache(SizeClasses& classes, const Size& row, const Size& rows) {
  return !classes.exceeds(row, cached_row) ||
         (classes.at_most(row, longest_fused_row) && !classes.at_most(rows, enough_rows - 1));
}

}  // namespace nybble
