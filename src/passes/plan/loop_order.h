// Shapes a new stage's loops to the memory that it reads.
#pragma once

#include "passes/passes.h"

namespace nybble {

/// Undoes reshapes between a stage and its producers by splitting and joining its axes, so that their rows
/// can be matched: a loop over `j` that reads `scale[j // 32]` becomes two, and reads `scale[block]`.
void align_axes(const plan::Plan& plan, plan::Stage& stage);

/// Puts innermost the axis that moves fastest in memory, and gives the same order to buffers without one.
void order_loops(Planning& planning, plan::Stage& stage);

/// Whether it has a packed store. Its last axis must then stay last, and be cut only at whole bytes.
bool packs(const plan::Stage& stage);
/// Whether the row is such an axis. Only a kernel whose stages all have the same loops is cut at whole bytes.
bool ends_in_packing(const plan::Kernel& kernel, const plan::Axis& row);

/// Makes one loop of this axis and the next. If they `walk_as_one`, the inner index runs on past its extent,
/// which needs no division but hides the rows from fusion.
void join_axes(plan::Stage& stage, size_t place, bool walk_as_one = false);

/// Gives some of its axes the variables of another kernel's rows.
void rename_rows(plan::Stage& stage, const Substitution& names);

}  // namespace nybble
