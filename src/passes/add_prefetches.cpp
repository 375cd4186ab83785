// A fused kernel reads a tile in its first stage, computes with memory idle, and writes in its last.
// Spreading requests for both through the longest stage keeps memory and arithmetic busy together.
#include <algorithm>

#include "passes/passes.h"

namespace nybble {
namespace {

using plan::Stage;

/// A kernel that moves this many bytes waits on main memory, and asks a whole tile ahead. With less, the
/// lines come soon, and would only crowd the first cache if they came that early.
constexpr int64_t far_traffic = int64_t{16} << 20;

/// Elements of rows that the data chooses.
constexpr int64_t gathered_ahead = 2048;

/// The stage's points, counted in loop order.
Size flat_position(const Stage& stage) {
  Size position;
  for (const plan::Axis& axis : stage.axes) position = position * axis.extent + axis.variable;
  return position;
}

bool walks_columns(const Stage& stage) {
  return stage.swept && stage.swept != stage.axes.back().variable.id();
}

/// Along the stage's last axis, or 0 if it is not a constant.
int64_t step_of(const Stage& stage, const Size& offset) {
  return offset.coefficient_of(stage.axes.back().variable.id()).value_or(0).constant().value_or(0);
}

bool turns_on_data(const Stage& stage, const Size& offset) {
  return std::ranges::any_of(stage.body, [&](const plan::Expr& expr) {
    return expr.variable != 0 && offset.mentions(expr.variable.id());
  });
}

class Prefetcher {
 public:
  Prefetcher(Planning& planning, plan::Kernel& kernel)
      : planning_(planning),
        plan_(planning.plan),
        kernel_(kernel),
        tiling_(kernel.tiling.value()),
        uses_(uses_of(plan::Step{kernel})),
        begin_(exact_div(tiling_.begin, tiling_.granule).value()) {}

  void run() {
    const auto weight = [&](const Stage& stage) {
      const Size points = stage.points().substitute({{tiling_.length.id(), 1}});
      return planning_.classes.example(points).value_or(1) * stage.cost();
    };
    Stage& longest = *std::ranges::max_element(kernel_.stages, {}, weight);
    if (std::ranges::any_of(kernel_.stages, walks_columns)) {
      for (Stage& stage : kernel_.stages) {
        if (walks_columns(stage) && std::ranges::any_of(stage.stores, &plan::Store::reduces)) add_rows(stage);
      }
      return;
    }
    for (Stage& stage : kernel_.stages) add_gathers(stage);
    if (longest.lanes.main == 0) return;

    Size ahead = floor_div(tiling_.tile, tiling_.granule);
    if (kernel_.stages.size() == 1) ahead = ceil_div(ahead * min(tiling_.traffic, far_traffic), far_traffic);
    for (const Stage& stage : kernel_.stages) {
      if (stage.axes.empty() || stage.points() != longest.points()) continue;
      for (const plan::Expr& expr : stage.body) {
        if (is_input(expr)) add(longest, stage, expr.access, ahead);
      }
      for (const plan::Store& store : stage.stores) {
        if (&stage > &longest && store.kind == plan::Store::Kind::Each) add(longest, stage, store.access, 0);
      }
    }
  }

 private:
  bool is_input(const plan::Expr& expr) const {
    return expr.kind == plan::Expr::Kind::Load && !uses_.writes.contains(expr.access.buffer);
  }

  /// A reduction of columns takes rows in an order that the processor cannot foresee.
  void add_rows(Stage& stage) {
    for (const plan::Expr& expr : stage.body) {
      if (!is_input(expr)) continue;
      const Size offset = plan_.offset_of(expr.access);
      if (step_of(stage, offset) == 1 && offset.mentions(stage.swept.value()) &&
          !turns_on_data(stage, offset) && done_.insert(expr.access.buffer).second)
        stage.row_prefetches.push_back({expr.access.buffer, offset});
    }
  }

  /// The value at another point, if it needs nothing that this kernel writes, and is one for a whole row.
  std::optional<plan::ExprId> repeat_at(Stage& stage, plan::ExprId id, const Substitution& point) const {
    plan::Expr expr = stage[id];
    const bool is_load = expr.kind == plan::Expr::Kind::Load;
    const Size place = is_load ? plan_.offset_of(expr.access) : expr.size;
    if ((is_load && !is_input(expr)) || place.mentions(stage.axes.back().variable.id()) ||
        turns_on_data(stage, place))
      return std::nullopt;
    for (plan::ExprId& operand : expr.operands) {
      const std::optional<plan::ExprId> repeated = repeat_at(stage, operand, point);
      if (!repeated) return std::nullopt;
      operand = *repeated;
    }
    expr.size = expr.size.substitute(point);
    expr.access.index = substitute(expr.access.index, point);
    if (expr.variable != 0) expr.variable = Size::variable("later");
    return stage.add(std::move(expr));
  }

  /// Where the data chooses the rows, it is read a few rows early too, to ask for those.
  void add_gathers(Stage& stage) {
    const auto tiled = std::ranges::find(stage.axes, tiling_.length, &plan::Axis::extent);
    if (tiled == stage.axes.end() || tiled + 1 == stage.axes.end()) return;
    // A later row must have every point that this one has.
    const auto varies = [&](const plan::Axis& axis) { return axis.extent.mentions(tiled->variable.id()); };
    if (std::ranges::any_of(stage.axes, varies)) return;
    const Size row = max(stage.points({{*tiled}}), 1);
    const Size last = kernel_.rows.back().extent - 1 - tiling_.begin;
    const Substitution point{
        {tiled->variable.id(), min(tiled->variable + ceil_div(gathered_ahead, row), last)}};
    Substitution chosen = point;
    const std::vector<plan::Expr> body = stage.body;
    for (size_t i = 0; i < body.size(); ++i) {
      if (body[i].variable == 0) continue;
      if (const auto later = repeat_at(stage, static_cast<plan::ExprId>(i), point))
        chosen[body[i].variable.id()] = stage[*later].variable;
    }
    for (const plan::Expr& expr : body) {
      if (!is_input(expr)) continue;
      const Size offset = plan_.offset_of(expr.access);
      const Size later = offset.substitute(chosen);
      if (turns_on_data(stage, offset) && step_of(stage, offset) == 1 && later != offset &&
          done_.insert(expr.access.buffer).second)
        stage.prefetches.push_back({expr.access.buffer, later});
    }
  }

  /// Has `asker` ask for what `stage` touches `ahead` granules from now.
  void add(Stage& asker, const Stage& stage, const plan::Access& access, const Size& ahead) {
    const Size offset = plan_.offset_of(access);
    const int64_t step = step_of(stage, offset);
    const bool is_dense = step == 1 || (step == 2 && &stage == &asker);
    if (plan_[access.buffer].storage == plan::Storage::Scratch || !offset.mentions(begin_.id()) ||
        turns_on_data(stage, offset) || !is_dense || !done_.insert(access.buffer).second)
      return;
    Substitution later{{begin_.id(), begin_ + ahead}};
    if (&stage == &asker) return asker.prefetches.push_back({access.buffer, offset.substitute(later)});
    for (const plan::Axis& axis : stage.axes) later[axis.variable.id()] = 0;
    asker.prefetches.push_back({access.buffer, offset.substitute(later) + flat_position(asker)});
  }

  Planning& planning_;
  const plan::Plan& plan_;
  plan::Kernel& kernel_;
  const plan::Tiling& tiling_;
  const plan::Uses uses_;
  const Size begin_;
  std::set<plan::BufferId> done_;
};

}  // namespace

void add_prefetches(Planning& planning) {
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    if (kernel.tiling && !kernel.rows.empty() && !kernel.product) Prefetcher(planning, kernel).run();
  });
}

}  // namespace nybble
