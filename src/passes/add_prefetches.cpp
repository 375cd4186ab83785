// A fused kernel reads a tile in its first stage and then computes with memory idle. Spreading requests for
// the next tile through the longest stage keeps both busy.
#include <algorithm>

#include "passes/passes.h"

namespace nybble {
namespace {

using plan::Stage;

/// The stage's points, counted in loop order.
Size flat_position(const Stage& stage) {
  Size position;
  for (const plan::Axis& axis : stage.axes) position = position * axis.extent + axis.variable;
  return position;
}

bool walks_columns(const Stage& stage) {
  return stage.swept && stage.swept != stage.axes.back().variable.id();
}

void add_to_kernel(Planning& planning, plan::Kernel& kernel) {
  const plan::Plan& plan = planning.plan;
  const plan::Tiling& tiling = kernel.tiling.value();
  const auto weight = [&](const Stage& stage) {
    const Size points = stage.points().substitute({{tiling.length.id(), 1}});
    return planning.classes.example(points).value_or(1) * stage.cost();
  };
  Stage& longest = *std::ranges::max_element(kernel.stages, {}, weight);
  if (longest.lanes.main == 0 || std::ranges::any_of(kernel.stages, walks_columns)) return;

  const Size begin = exact_div(tiling.begin, tiling.granule).value();
  const plan::Uses uses = uses_of(plan::Step{kernel});
  std::set<plan::BufferId> done = uses.writes;
  for (const Stage& stage : kernel.stages) {
    if (stage.axes.empty() || stage.points() != longest.points()) continue;
    Substitution next_tile{{begin.id(), begin + floor_div(tiling.tile, tiling.granule)}};
    for (const plan::Axis& axis : stage.axes) next_tile[axis.variable.id()] = 0;
    for (const plan::Expr& expr : stage.body) {
      if (expr.kind != plan::Expr::Kind::Load || done.contains(expr.access.buffer)) continue;
      const Size offset = plan.offset_of(expr.access);
      const auto is_known = [&](const plan::Expr& other) {
        return other.variable == 0 || !offset.mentions(other.variable.id());
      };
      if (!offset.mentions(begin.id()) || !std::ranges::all_of(stage.body, is_known)) continue;
      if (offset.coefficient_of(stage.axes.back().variable.id()) != Size(1)) continue;
      done.insert(expr.access.buffer);
      longest.prefetches.push_back(
          {expr.access.buffer, offset.substitute(next_tile) + flat_position(longest)});
    }
  }
}

}  // namespace

void add_prefetches(Planning& planning) {
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    if (kernel.tiling && !kernel.rows.empty() && !kernel.product) add_to_kernel(planning, kernel);
  });
}

}  // namespace nybble
