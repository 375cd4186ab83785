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

/// The stage's points, counted in loop order.
Size flat_position(const Stage& stage) {
  Size position;
  for (const plan::Axis& axis : stage.axes) position = position * axis.extent + axis.variable;
  return position;
}

/// Such a stage reads several rows at once, and the processor follows those better by itself.
bool walks_columns(const Stage& stage) {
  return stage.swept && stage.swept != stage.axes.back().variable.id();
}

class Prefetcher {
 public:
  Prefetcher(Planning& planning, plan::Kernel& kernel)
      : planning_(planning),
        plan_(planning.plan),
        kernel_(kernel),
        tiling_(kernel.tiling.value()),
        begin_(exact_div(tiling_.begin, tiling_.granule).value()) {}

  void run() {
    const auto weight = [&](const Stage& stage) {
      const Size points = stage.points().substitute({{tiling_.length.id(), 1}});
      return planning_.classes.example(points).value_or(1) * stage.cost();
    };
    Stage& longest = *std::ranges::max_element(kernel_.stages, {}, weight);
    if (longest.lanes.main == 0 || std::ranges::any_of(kernel_.stages, walks_columns)) return;

    Size ahead = floor_div(tiling_.tile, tiling_.granule);
    if (kernel_.stages.size() == 1) ahead = ceil_div(ahead * min(tiling_.traffic, far_traffic), far_traffic);
    const plan::Uses uses = uses_of(plan::Step{kernel_});
    for (const Stage& stage : kernel_.stages) {
      if (stage.axes.empty() || stage.points() != longest.points()) continue;
      for (const plan::Expr& expr : stage.body) {
        if (expr.kind == plan::Expr::Kind::Load && !uses.writes.contains(expr.access.buffer))
          add(longest, stage, expr.access, ahead);
      }
      for (const plan::Store& store : stage.stores) {
        if (&stage > &longest && store.kind == plan::Store::Kind::Each) add(longest, stage, store.access, 0);
      }
    }
  }

 private:
  /// Has `asker` ask for what `stage` touches `ahead` granules from now.
  void add(Stage& asker, const Stage& stage, const plan::Access& access, const Size& ahead) {
    const Size offset = plan_.offset_of(access);
    const int64_t step =
        offset.coefficient_of(stage.axes.back().variable.id()).value_or(0).constant().value_or(0);
    const bool is_dense = step == 1 || (step == 2 && &stage == &asker);
    const auto is_known = [&](const plan::Expr& other) {
      return other.variable == 0 || !offset.mentions(other.variable.id());
    };
    if (plan_[access.buffer].storage == plan::Storage::Scratch || !offset.mentions(begin_.id()) ||
        !std::ranges::all_of(stage.body, is_known) || !is_dense || !done_.insert(access.buffer).second)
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
