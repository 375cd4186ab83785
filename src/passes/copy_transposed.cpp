#include <algorithm>

#include "passes/lane_pattern.h"
#include "passes/passes.h"
#include "passes/plan/limits.h"
#include "passes/plan/loop_order.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Stage;

/// A cache line's worth of rows this long fits a core's own cache.
constexpr int64_t longest_row = 16384;

bool reads_across(Planning& planning, const Stage& stage, const plan::Expr& expr) {
  if (expr.kind != plan::Expr::Kind::Load || stage.axes.size() < 2) return false;
  const Axis& outer = stage.axes.end()[-2];
  const Axis& inner = stage.axes.back();
  const Size offset = planning.plan.offset_of(expr.access);
  const std::optional<Size> step = offset.coefficient_of(inner.variable.id());
  const auto is_used = [&](const Axis& axis) { return offset.mentions(axis.variable.id()); };
  const auto is_chosen = [&](const plan::Expr& other) { return other.variable != 0; };
  return offset.coefficient_of(outer.variable.id()) == Size(1) && step &&
         !is_compact({0, step->constant().value_or(INT32_MAX)}) &&
         (!stage.swept || stage.swept == inner.variable.id()) && std::ranges::all_of(stage.axes, is_used) &&
         std::ranges::none_of(stage.body, is_chosen) && planning.classes.at_most(inner.extent, longest_row) &&
         planning.classes.exceeds(inner.extent, shortest_turned_row - 1);
}

/// Joins the last loops if that leaves a load across the last two, as from channels last to channels first.
void join_to_turn(Planning& planning, plan::Kernel& kernel) {
  Stage stage = kernel.stages[0];
  while (!stage.swept && !packs(stage) && stage.axes.size() > 2 &&
         planning.plan.walk_as_one(stage, stage.axes.end()[-2], stage.axes.back())) {
    join_axes(stage, stage.axes.size() - 2);
    if (std::ranges::any_of(stage.body,
                            [&](const plan::Expr& expr) { return reads_across(planning, stage, expr); })) {
      kernel = plan::kernel_of(std::move(stage));
      return;
    }
  }
}

/// Makes the load read a copy that lies in the stage's own order, and gives the stage that fills it.
Stage copy_for(plan::Plan& plan, const Stage& stage, plan::Expr& load) {
  plan::Buffer buffer{plan[load.access.buffer].name + "_turned", load.dtype, {}, plan::Storage::Heap};
  Stage copy;
  Shape ours;
  Shape theirs;
  for (const Axis& axis : stage.axes) {
    buffer.shape.push_back(axis.extent);
    theirs.push_back(axis.variable);
    ours.push_back(Size::index(axis.variable.to_string(), axis.extent));
    copy.axes.push_back({ours.back(), axis.extent});
  }
  buffer.lay_out_row_major();
  const plan::BufferId id = plan.add_buffer(buffer);
  const plan::ExprId value = copy.add(load);
  copy.substitute(bind_axes(theirs, ours));
  copy.stores = {{plan::Store::Kind::Transposed, {id, ours}, value}};
  load.access = {id, theirs};
  return copy;
}

}  // namespace

void copy_transposed(Planning& planning) {
  plan::for_each_block(planning.plan.body, [&](plan::Block& block) {
    plan::Block steps;
    for (plan::Step& step : block) {
      auto* kernel = std::get_if<plan::Kernel>(&step.action);
      if (kernel != nullptr && !kernel->product && !kernel->stays_apart) {
        join_to_turn(planning, *kernel);
        Stage& stage = kernel->stages[0];
        for (plan::Expr& expr : stage.body) {
          if (reads_across(planning, stage, expr))
            steps.push_back({plan::kernel_of(copy_for(planning.plan, stage, expr))});
        }
      }
      steps.push_back(std::move(step));
    }
    block = std::move(steps);
  });
}

}  // namespace nybble
