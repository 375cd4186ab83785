// The loops of one stage.
#pragma once

#include <functional>

#include "passes/emit/body.h"
#include "passes/emit/task.h"

namespace nybble::emit {

/// The body with all that these axes do not change, unless that reads an element which may be missing when
/// their loops have no turns, as `x[:, :1]` is in `x - x[:, :1]`.
Body before_loops(Frame& frame, const plan::Stage& stage, const std::set<VariableId>& axes);

void emit_stage(Task& task, const plan::Stage& stage);

/// Plain loops over the axes, with each variable bound inside.
void for_each_point(Frame& frame, std::span<const plan::Axis> axes, const std::function<void()>& body);

/// Covers `length` steps of an axis from `first`: whole vectors, then masked ones for what is left.
void for_each_vector(Frame& frame, VariableId axis, const Size& first, const Size& length, plan::Lanes lanes,
                     const std::function<void(const Vector&)>& body);

/// All but the swept axis and the last.
std::vector<plan::Axis> outer_axes(const plan::Stage& stage);

void emit_transposed_copy(Task& task, const plan::Stage& stage);

// A stage that sweeps, in the orders of `ir/order.h`.

/// The swept axis is the last: vectors run along it.
void emit_row_reduction(Task& task, const plan::Stage& stage);
/// Vectors run across the swept axis.
void emit_column_reduction(Task& task, const plan::Stage& stage);
void emit_scan(Task& task, const plan::Stage& stage);

}  // namespace nybble::emit
