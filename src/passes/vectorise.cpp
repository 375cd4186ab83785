#include <algorithm>
#include <bit>
#include <map>
#include <numeric>

#include "ir/order.h"
#include "passes/lane_pattern.h"
#include "passes/passes.h"
#include "passes/plan/limits.h"
#include "passes/plan/loop_order.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Stage;
using plan::Store;

/// Eight elements of any width fill whole bytes.
constexpr int fewest_packed_lanes = 8;

/// Rows of one vector each are written out if they are this cheap, so that they stay in registers.
constexpr int most_unrolled_cost = 12;

class Vectoriser {
 public:
  Vectoriser(Planning& planning, const plan::Kernel& kernel, Stage& stage)
      : planning_(planning),
        plan_(planning.plan),
        kernel_(kernel),
        tiling_(kernel.tiling.value()),
        stage_(stage) {}

  void run() {
    int widest = 4;
    for (const plan::Expr& expr : stage_.body) widest = std::max(widest, expr.dtype.bytes());
    register_lanes_ = planning_.target.lanes_of(widest);
    if (packs(stage_)) register_lanes_ = std::max(register_lanes_, fewest_packed_lanes);

    if (stage_.stores[0].kind == Store::Kind::Transposed) return;
    while (join_last_axes()) {
    }
    if (stage_.axes.back().variable.id() != stage_.swept) {
      choose_for_map();
      stage_.lanes.has_narrow_rows = std::ranges::any_of(stage_.stores, &Store::reduces) &&
                                     planning_.classes.at_most(whole_row(), widest_narrow_row);
    } else if (std::ranges::any_of(stage_.stores,
                                   [](const Store& s) { return s.kind == Store::Kind::Reduce; })) {
      choose_for_row_reduction();
    }
  }

 private:
  /// Four registers at once fill one with bytes, and hide latency. A long body does that by itself.
  int preferred_lanes() const {
    int cost = stage_.cost();
    for (const plan::Expr& expr : stage_.body) {
      if (expr.kind != plan::Expr::Kind::Load) continue;
      // Each lane of a strided load brings its neighbours into registers too.
      const auto step = plan_.offset_of(expr.access).coefficient_of(stage_.axes.back().variable.id());
      if (step && step->constant() > 2)
        cost += 4 * static_cast<int>(std::min(step->constant().value(), longest_unrolled));
    }
    return register_lanes_ * (cost <= 64 ? 4 : cost <= 128 ? 2 : 1);
  }

  bool moves_in_vectors(const Stage& stage, int lanes) const {
    const VariableId axis = stage.axes.back().variable.id();
    const Size first = lanes * stage.lanes.period * Size::variable("vector");
    const auto is_regular = [&](const Size& position, bool needs_compact) {
      const auto pattern = lane_pattern(position, axis, first, lanes);
      return pattern && (!needs_compact || is_compact(*pattern));
    };
    const auto reads_well = [&](const plan::Expr& expr) {
      if (expr.kind == plan::Expr::Kind::Load) return is_regular(plan_.offset_of(expr.access), true);
      return expr.variable == 0 && is_regular(expr.size, false);
    };
    const auto writes_well = [&](const Store& store) {
      const Size step = plan_.offset_of(stage, store).coefficient_of(axis).value_or(0);
      if (store.kind == Store::Kind::Packed) return step == stage[store.value].dtype.bits();
      return store.reduces() || (step.constant() && step != 0);
    };
    return std::ranges::all_of(stage.body, reads_well) && std::ranges::all_of(stage.stores, writes_well);
  }

  bool join_last_axes() {
    if (stage_.axes.size() < 2) return false;
    const Axis outer = stage_.axes.end()[-2];
    const Axis inner = stage_.axes.back();
    if (outer.variable.id() == stage_.swept || inner.variable.id() == stage_.swept) return false;

    const bool walk_as_one = plan_.walk_as_one(stage_, outer, inner);
    Stage stage = stage_;
    if (walk_as_one) {
      join_axes(stage, stage.axes.size() - 2, walk_as_one);
    } else {
      // A block shorter than a vector joins its neighbours if shuffles can spread what differs between them.
      const int64_t block = inner.extent.constant().value_or(0);
      if (block < 2 || block >= preferred_lanes() || stage_.lanes.period > 1) return false;
      const auto period = static_cast<int>(block / std::gcd<int64_t>(block, preferred_lanes()));
      if (period > 1 && (period > longest_unrolled || packs(stage_))) return false;
      stage.lanes.period = period;
      join_axes(stage, stage.axes.size() - 2);
      if (!moves_in_vectors(stage, period > 1 ? register_lanes_ : preferred_lanes())) return false;
    }
    stage_ = std::move(stage);
    return true;
  }

  /// The last axis, over all tiles.
  Size whole_row() const {
    const Size& extent = stage_.axes.back().extent;
    return kernel_.rows.empty() ? extent
                                : extent.substitute({{tiling_.length.id(), kernel_.rows.back().extent}});
  }

  void choose_for_map() {
    const Size& extent = stage_.axes.back().extent;
    plan::Lanes& lanes = stage_.lanes;
    lanes.tail = register_lanes_;
    lanes.main = lanes.period == 1 && moves_in_vectors(stage_, preferred_lanes()) ? preferred_lanes()
                                                                                  : register_lanes_;
    const bool is_per_row = extent == tiling_.length && (tiling_.granule == 1 || tiling_.tile.constant());
    const std::optional<int64_t> most = (is_per_row ? tiling_.tile : extent).constant();
    if (most) {
      while (lanes.main > *most && lanes.main >= lanes.tail) lanes.main /= 2;
    }
    if (lanes.main < lanes.tail || (is_per_row && !most)) lanes.main = 0;
  }

  void choose_for_row_reduction() {
    const Size& extent = stage_.axes.back().extent;
    plan::Lanes& lanes = stage_.lanes;
    lanes.main = lanes.tail = reduction_lanes;
    const auto* const limit = std::ranges::find_if(
        short_rows, [&](int64_t most) { return planning_.classes.at_most(extent, most); });
    const bool is_short = limit != std::end(short_rows);
    if (is_short) {
      lanes.tail = static_cast<int>(*limit);
      lanes.main = extent == *limit ? lanes.tail : 0;
    }
    if (stage_.axes.size() > 1 && (is_short || planning_.classes.at_most(extent, longest_shared_fold))) {
      int widest = 2;
      for (const Store& store : stage_.stores) widest = std::max(widest, stage_[store.value].dtype.bytes());
      lanes.rows_together = planning_.target.lanes_of(std::min(widest, 4));
      lanes.unrolls_rows = extent == lanes.main && stage_.cost() <= most_unrolled_cost;
    } else if (!is_short && moves_in_vectors(stage_, preferred_lanes())) {
      // Twice the vectors in flight hide the latency of a long body.
      lanes.main = std::clamp<int>(preferred_lanes(), reduction_lanes, 2 * reduction_lanes);
    }
  }

  Planning& planning_;
  const plan::Plan& plan_;
  const plan::Kernel& kernel_;
  const plan::Tiling& tiling_;
  Stage& stage_;
  int register_lanes_ = 1;
};

/// A buffer's only store may finish its last vector if every row of it starts a new one.
void allow_overruns(const plan::Plan& plan, plan::Kernel& kernel) {
  std::map<plan::BufferId, int> stores;
  for (const Stage& stage : kernel.stages) {
    for (const Store& store : stage.stores) ++stores[store.access.buffer];
  }
  for (Stage& stage : kernel.stages) {
    for (Store& store : stage.stores) {
      if (plan[store.access.buffer].storage != plan::Storage::Scratch || stage.axes.empty()) continue;
      if (stores[store.access.buffer] > 1 || store.kind == Store::Kind::Packed ||
          store.kind == Store::Kind::Transposed)
        continue;
      const bool is_across = store.reduces() && stage.lanes.rows_together > 1;
      const Size& axis = stage.axes.end()[is_across ? -2 : -1].variable;
      const Size row_start = plan.offset_of(store.access) - axis;
      store.may_overrun = !row_start.mentions(axis.id()) &&
                          exact_div(row_start, is_across ? stage.lanes.rows_together : stage.lanes.tail);
    }
  }
}

}  // namespace

void vectorise(Planning& planning) {
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    for (Stage& stage : kernel.stages) {
      // Tiling may have taken away the loops that there were to turn.
      if (stage.axes.size() < 2 && stage.stores[0].kind == Store::Kind::Transposed)
        stage.stores[0].kind = Store::Kind::Each;
      if (!stage.axes.empty()) Vectoriser(planning, kernel, stage).run();
    }
    allow_overruns(planning.plan, kernel);
  });
}

}  // namespace nybble
