#include <algorithm>
#include <map>

#include "passes/gpu/passes.h"
#include "passes/plan/tiles.h"

namespace nybble::gpu {
namespace {

using plan::Axis;
using plan::BufferId;
using plan::Kernel;
using plan::Stage;
using plan::Storage;
using plan::Store;

/// Four vectors of a 16-bit dtype for each thread.
constexpr int64_t points_in_tile = 8192;
/// Past this, the stages of a row go faster with a whole grid each.
constexpr int64_t longest_row = 32768;
/// A block may have 48 KiB, of which exchanges between warps take 4. With a third of that, eight blocks fit
/// on a multiprocessor.
constexpr int64_t most_scratch = 40 << 10;
constexpr int64_t usual_scratch = 16 << 10;
/// The 32 lanes of a sum up to this long keep enough of a block's threads busy.
constexpr int64_t longest_direct_sum = 512;

using Users = std::map<BufferId, int>;

bool is_row(const Kernel& kernel, const Size& variable) {
  return std::ranges::count(kernel.rows, variable, &Axis::variable) > 0;
}

/// A buffer for the stage's value at every point.
plan::Access add_buffer_over(plan::Plan& plan, const Stage& stage, const Store& sum) {
  plan::Buffer buffer{plan[sum.access.buffer].name + "_terms", stage[sum.value].dtype, {}, Storage::Heap};
  plan::Access access;
  Substitution at_start;
  for (const Axis& axis : stage.axes) {
    buffer.shape.push_back(axis.extent.substitute(at_start));
    access.index.push_back(axis.variable);
    at_start[axis.variable.id()] = 0;
  }
  buffer.lay_out_row_major();
  access.buffer = plan.add_buffer(std::move(buffer));
  return access;
}

/// An ordered sum has work for only 32 lanes. So the whole block computes a long one's terms, into shared
/// memory, and a stage of its own adds them.
Kernel with_terms_apart(Scheduling& scheduling, Kernel kernel) {
  std::vector<Stage> stages;
  for (Stage& stage : kernel.stages) {
    const auto is_sum = [&](const Store& store) {
      return store.kind == Store::Kind::Reduce && is_ordered(stage, store);
    };
    const bool is_long = std::ranges::any_of(stage.stores, is_sum) &&
                         stage.swept == stage.axes.back().variable.id() &&
                         !scheduling.classes.at_most(stage.axes.back().extent, longest_direct_sum);
    const auto is_written_here = [&](const Stage& earlier) {
      return uses_of(earlier).writes.contains(stage.body[0].access.buffer);
    };
    const bool only_reads_scratch = stage.body.size() == 1 && stage.body[0].kind == plan::Expr::Kind::Load &&
                                    std::ranges::any_of(stages, is_written_here);
    if (!is_long || only_reads_scratch) {
      stages.push_back(std::move(stage));
      continue;
    }
    Stage sums{.axes = stage.axes, .swept = stage.swept};
    for (Store& store : stage.stores) {
      if (!is_sum(store)) continue;
      const auto kept = std::ranges::find_if(stage.stores, [&](const Store& other) {
        return other.kind == Store::Kind::Each && other.value == store.value;
      });
      const bool is_kept = kept != stage.stores.end();
      const plan::Access terms = is_kept ? kept->access : add_buffer_over(scheduling.plan, stage, store);
      sums.stores.push_back(store);
      sums.stores.back().value =
          sums.add({.kind = plan::Expr::Kind::Load, .dtype = stage[store.value].dtype, .access = terms});
      if (!is_kept) store = {Store::Kind::Each, terms, store.value};
    }
    std::erase_if(stage.stores, is_sum);
    if (std::ranges::none_of(stage.stores, &Store::reduces)) stage.swept.reset();
    stages.push_back(std::move(stage));
    stages.push_back(std::move(sums));
  }
  kernel.stages = std::move(stages);
  return kernel;
}

class RowTiler {
 public:
  RowTiler(Scheduling& scheduling, Kernel kernel, const Users& users)
      : classes_(scheduling.classes), plan_(scheduling.plan), kernel_(std::move(kernel)) {
    const Stage& deepest = order_rows(kernel_);
    for (const Stage& stage : kernel_.stages) row_points_ = max(row_points_, stage.points(kernel_.rows));
    // Where memory runs along the rows, a warp needs a run of them.
    if (!kernel_.rows.empty() && is_row(kernel_, deepest.axes.back().variable)) fewest_rows_ = warp_threads;
    scratch_ = row_buffers(plan_, kernel_, users);
    for (const auto& [id, dimensions] : scratch_) {
      Shape shape = plan_[id].shape;
      for (const auto& [variable, dimension] : dimensions) shape[dimension] = 1;
      row_bytes_ = row_bytes_ + element_count(shape) * plan_[id].dtype.bytes();
    }
  }

  bool fits() {
    return classes_.at_most(fewest_rows_ * row_points_, longest_row) &&
           classes_.at_most(fewest_rows_ * row_bytes_, most_scratch);
  }

  Kernel tiled() && {
    plan::Tiling& tiling = kernel_.tiling.value();
    if (kernel_.rows.empty()) {
      for (const auto& [id, dimensions] : scratch_) plan_[id].storage = Storage::Scratch;
      return std::move(kernel_);
    }
    const Size rows =
        min(floor_div(points_in_tile, row_points_), floor_div(usual_scratch, max(row_bytes_, 1)));
    tiling.tile = fewest_rows_ * max(1, floor_div(rows, fewest_rows_));
    tiling.granule = tiling.tile.constant().value_or(fewest_rows_);
    tiling.begin = tiling.granule * Size::variable("begin");
    tiling.length = Size::variable("length");
    const Axis row{Size::index("r", tiling.length), tiling.length};
    for (const auto& [id, dimensions] : scratch_) shrink(id, dimensions, row);
    enter_tile(row);
    return std::move(kernel_);
  }

 private:
  void shrink(BufferId id, const RowDimensions& dimensions, const Axis& row) {
    const size_t last = dimensions.at(kernel_.rows.back().variable.id());
    plan::Buffer& buffer = plan_[id];
    buffer.storage = Storage::Scratch;
    for (const auto& [variable, dimension] : dimensions) buffer.shape[dimension] = 1;
    buffer.shape[last] = kernel_.tiling->tile;
    buffer.lay_out(buffer.order);
    for (Stage& stage : kernel_.stages) {
      stage.for_each_access([&](plan::Access& access) {
        if (access.buffer != id) return;
        for (const auto& [variable, dimension] : dimensions) access.index[dimension] = 0;
        access.index[last] = row.variable;
      });
    }
  }

  /// Counts all the rows as one axis. The divisions that this takes cancel where memory is dense.
  void enter_tile(const Axis& row) {
    Substitution digits;
    Size rest = kernel_.tiling->begin + row.variable;
    for (size_t i = kernel_.rows.size(); i-- > 0;) {
      const Size outer = i == 0 ? Size(0) : floor_div(rest, kernel_.rows[i].extent);
      digits[kernel_.rows[i].variable.id()] = rest - outer * kernel_.rows[i].extent;
      rest = outer;
    }
    for (Stage& stage : kernel_.stages) {
      stage.substitute(digits);
      const auto is_a_row = [&](const Axis& axis) { return is_row(kernel_, axis.variable); };
      *std::find_if(stage.axes.rbegin(), stage.axes.rend(), is_a_row) = row;
      std::erase_if(stage.axes, is_a_row);
    }
    kernel_.rows = {{Size::variable("row"), count_of(kernel_.rows)}};
  }

  SizeClasses& classes_;
  plan::Plan& plan_;
  Kernel kernel_;
  std::map<BufferId, RowDimensions> scratch_;
  Size row_points_ = 1;
  Size row_bytes_;
  int64_t fewest_rows_ = 1;
};

void add_tiled(Scheduling& scheduling, const Kernel& kernel, const Users& users, plan::Block& steps) {
  if (kernel.stages.size() > 1) {
    for (const Kernel& form : {with_terms_apart(scheduling, kernel), kernel}) {
      RowTiler tiler(scheduling, form, users);
      if (tiler.fits()) return steps.push_back({std::move(tiler).tiled()});
    }
  }
  for (const Stage& stage : kernel.stages)
    steps.push_back({Kernel{.stages = {stage}, .tiling = kernel.tiling}});
}

}  // namespace

void tile_rows(Scheduling& scheduling) {
  const Users users = plan::count_users(scheduling.plan.body);
  for_each_block(scheduling.plan.body, [&](plan::Block& block) {
    plan::Block steps;
    for (plan::Step& step : block) {
      const auto* kernel = std::get_if<Kernel>(&step.action);
      if (kernel != nullptr && kernel->tiling && !kernel->product) {
        add_tiled(scheduling, *kernel, users, steps);
      } else {
        steps.push_back(std::move(step));
      }
    }
    block = std::move(steps);
  });
}

}  // namespace nybble::gpu
