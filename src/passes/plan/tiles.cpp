#include "passes/plan/tiles.h"

#include <algorithm>

namespace nybble {

using plan::Axis;
using plan::BufferId;
using plan::Expr;
using plan::Stage;

const Stage& order_rows(plan::Kernel& kernel) {
  const Stage& deepest =
      *std::ranges::max_element(kernel.stages, {}, [](const Stage& stage) { return stage.axes.size(); });
  std::ranges::sort(kernel.rows, {}, [&](const Axis& row) { return deepest.find_axis(row.variable.id()); });
  return deepest;
}

std::map<BufferId, RowDimensions> row_buffers(const plan::Plan& plan, plan::Kernel& kernel,
                                              const std::map<BufferId, int>& users) {
  std::map<BufferId, std::vector<Shape>> indices;
  for (Stage& stage : kernel.stages)
    stage.for_each_access(
        [&](const plan::Access& access) { indices[access.buffer].push_back(access.index); });
  std::map<BufferId, RowDimensions> buffers;
  for (const auto& [id, all] : indices) {
    if (plan[id].storage != plan::Storage::Heap || (users.contains(id) && users.at(id) > 1)) continue;
    RowDimensions dimensions;
    for (const Axis& row : kernel.rows) {
      const size_t dimension = std::ranges::find(all[0], row.variable) - all[0].begin();
      const auto agrees = [&](const Shape& index) { return index[dimension] == row.variable; };
      if (dimension < all[0].size() && std::ranges::all_of(all, agrees))
        dimensions[row.variable.id()] = dimension;
    }
    if (dimensions.size() == kernel.rows.size()) buffers[id] = std::move(dimensions);
  }
  return buffers;
}

bool is_across(const plan::Plan& plan, const SizeClasses& classes, const plan::Factor& factor) {
  Stage elements = factor.stage;
  elements.stores.resize(1);
  elements.drop_unused();
  return factor.lines().extent != 1 && std::ranges::any_of(elements.body, [&](const Expr& expr) {
           if (expr.kind != Expr::Kind::Load) return false;
           const Size offset = plan.offset_of(expr.access);
           const double along = classes.slope(offset, factor.lines().variable);
           return along > 0 && along < classes.slope(offset, factor.depth().variable);
         });
}

void enter_product_tile(plan::Plan& plan, plan::Kernel& kernel) {
  plan::Product& product = kernel.product.value();
  auto& [streamed, held] = product.factors;
  const plan::Tiling& tiling = kernel.tiling.value();
  const Size panels = ceil_div(held.lines().extent, product.held_tile);
  kernel.rows.assign(streamed.stage.axes.begin(), streamed.stage.axes.end() - 2);
  kernel.rows.push_back({Size::index("panel", panels), panels});
  product.held_begin = product.held_tile * kernel.rows.back().variable;
  product.held_length = min(product.held_tile, held.lines().extent - product.held_begin);
  kernel.rows.push_back(streamed.lines());

  const Shape index = std::ranges::find_if(kernel.stages[0].body, [&](const Expr& expr) {
                        return expr.kind == Expr::Kind::Load && expr.access.buffer == product.sums;
                      })->access.index;
  plan::Buffer& sums = plan[product.sums];
  sums.storage = plan::Storage::Scratch;
  Substitution batch;
  Substitution moved;
  std::map<VariableId, Axis> loops;
  Shape within(index.size());
  for (size_t dimension = 0; dimension < index.size(); ++dimension) {
    const bool is_batch = dimension + 2 < index.size();
    const bool is_held = dimension == held.dimension;
    sums.shape[dimension] = is_batch ? 1 : is_held ? product.held_tile : tiling.tile;
    if (is_batch) batch[held.stage.axes[dimension].variable.id()] = kernel.rows[dimension].variable;
    if (index[dimension] == 0) continue;
    const VariableId variable = index[dimension].id();
    if (is_batch) {
      moved[variable] = kernel.rows[dimension].variable;
      continue;
    }
    within[dimension] = Size::index(index[dimension].to_string(), sums.shape[dimension]);
    moved[variable] = (is_held ? product.held_begin : tiling.begin) + within[dimension];
    loops[variable] = {within[dimension], is_held ? product.held_length : tiling.length};
  }
  held.stage.substitute(batch);
  if (held.scales) held.scales->substitute(batch);
  for (Stage& stage : kernel.stages) {
    stage.substitute(moved);
    stage.for_each_access([&](plan::Access& access) {
      if (access.buffer == product.sums) access.index = within;
    });
    std::erase_if(stage.axes, [&](const Axis& axis) { return !loops.contains(axis.variable.id()); });
    for (Axis& axis : stage.axes) axis = loops.at(axis.variable.id());
  }
}

}  // namespace nybble
