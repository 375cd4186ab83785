#include <algorithm>
#include <map>
#include <numeric>

#include "ir/order.h"
#include "passes/passes.h"
#include "passes/plan/limits.h"
#include "passes/plan/tiles.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::BufferId;
using plan::Stage;
using plan::Storage;

/// A tile of this many points keeps its f32 scratch in the first-level cache, and is far enough to prefetch.
constexpr int64_t points_in_tile = 4096;
/// With nothing in scratch, a tile need only be long enough to hide the cost of starting it.
constexpr int64_t points_in_strip = 8192;
constexpr int64_t points_in_column_tile = 1 << 16;
/// Tiles along the fastest axis start at a multiple of the widest vector.
constexpr int64_t vector_granule = 64;

/// Row axes that walk memory as one. `axis.variable` is that of the innermost.
struct RowGroup {
  Axis axis;
  Shape outer_variables;
};

class Tiler {
 public:
  Tiler(Planning& planning, plan::Kernel& kernel, const std::map<BufferId, int>& users)
      : planning_(planning),
        plan_(planning.plan),
        kernel_(kernel),
        scratch_(row_buffers(plan_, kernel, users)) {}

  void run() {
    for (const auto& [id, dimensions] : scratch_) {
      plan_[id].storage = Storage::Scratch;
      plan_[id].strides.reset();
    }
    order_rows(kernel_);
    join_rows();
    // Whole rows make longer tiles than the last axis alone would.
    while (rows_.size() > 1 && !planning_.classes.exceeds(largest_row(1), cached_row)) {
      demoted_.push_back(rows_.back());
      rows_.pop_back();
    }
    kernel_.tiling = choose_tiling();
    for (const auto& [buffer, dimensions] : scratch_) shrink(buffer, dimensions);
    enter_tile();
  }

 private:
  void join_rows() {
    for (const Axis& row : kernel_.rows) {
      const auto can_join = [&](const Stage& stage) {
        const Axis* inner = stage.find_axis(row.variable.id());
        return inner != stage.axes.data() && inner[-1].variable == rows_.back().axis.variable &&
               plan_.walk_as_one(stage, inner[-1], *inner);
      };
      if (rows_.empty() || !std::ranges::all_of(kernel_.stages, can_join)) {
        rows_.push_back({row});
        continue;
      }
      RowGroup& group = rows_.back();
      group.outer_variables.push_back(group.axis.variable);
      group.axis = {row.variable, group.axis.extent * row.extent};
    }
  }

  /// The points of the largest stage for one row, were the last `dropped` groups not rows.
  Size largest_row(size_t dropped = 0) const {
    std::vector<Axis> rows;
    for (const RowGroup& group : std::span(rows_).first(rows_.size() - dropped)) {
      rows.push_back(group.axis);
      for (const Size& variable : group.outer_variables) rows.push_back({variable});
    }
    Size largest = 1;
    for (const Stage& stage : kernel_.stages) largest = max(largest, stage.points(rows));
    return largest;
  }

  /// A transposing stage needs rows enough to use whole cache lines.
  int64_t rows_together() const {
    int64_t rows = 1;
    for (const Stage& stage : kernel_.stages) {
      const plan::Store& store = stage.stores[0];
      if (store.kind == plan::Store::Kind::Transposed)
        rows = std::max<int64_t>(rows, 64 / stage[store.value].dtype.bytes());
    }
    return rows;
  }

  plan::Tiling choose_tiling() const {
    plan::Tiling tiling{.tile = 1, .granule = 1};
    std::set<BufferId> seen;
    for (const Stage& stage : kernel_.stages) {
      const bool is_scalar =
          stage.stores[0].kind == plan::Store::Kind::Scan && stage.swept == stage.axes.back().variable.id();
      // A vector instruction takes about as long as moving a byte for each of its lanes from the outer cache.
      tiling.work =
          tiling.work + stage.points() * (stage.cost() * (is_scalar ? planning_.target.lanes_of(4) : 1) + 4);
      const plan::Uses uses = uses_of(stage);
      for (const auto& buffers : {uses.reads, uses.writes}) {
        for (BufferId id : buffers) {
          if (plan_[id].storage == Storage::Scratch || !seen.insert(id).second) continue;
          tiling.traffic =
              tiling.traffic + min(element_count(plan_[id].shape), stage.points()) * plan_[id].dtype.bytes();
        }
      }
    }
    if (rows_.empty()) return tiling;

    const Axis& tiled = rows_.back().axis;
    const Size row = largest_row();
    const bool is_fastest = std::ranges::any_of(kernel_.stages, [&](const Stage& stage) {
      return stage.axes.back().variable == tiled.variable &&
             (row == 1 || stage.axes.size() > kernel_.rows.size());
    });
    if (!is_fastest) {
      tiling.tile = rows_together() * max(1, floor_div(points_in_tile, rows_together() * row));
      // Short rows run in vectors across them, which should be whole.
      if (tiling.tile.constant() >= 2 * vector_granule)
        tiling.tile = vector_granule * floor_div(tiling.tile, vector_granule);
      tiling.granule = std::gcd(tiling.tile.constant().value_or(1), vector_granule);
    } else if (row == 1) {
      tiling.tile = scratch_.empty() ? points_in_strip : points_in_tile;
    } else {
      // Columns stream best in strips as wide as the threads and the cache allow.
      Size outer = 1;
      for (const RowGroup& group : std::span(rows_).first(rows_.size() - 1))
        outer = outer * group.axis.extent;
      Size width = ceil_div(tiled.extent, ceil_div(planning_.threads, outer));
      width = min(width, kernel_.stages.size() > 1 ? floor_div(points_in_column_tile, row) : points_in_strip);
      tiling.tile = vector_granule * max(1, ceil_div(width, vector_granule));
    }
    if (is_fastest) tiling.granule = vector_granule;
    tiling.begin = tiling.granule * Size::variable("begin");
    tiling.length = Size::variable("length");
    return tiling;
  }

  /// Keeps of a buffer only what one tile touches.
  void shrink(BufferId id, const RowDimensions& dimensions) {
    plan::Buffer& buffer = plan_[id];
    std::map<size_t, Size> index;
    for (const auto& [variable, dimension] : dimensions) {
      buffer.shape[dimension] = 1;
      index[dimension] = 0;
    }
    const auto keep = [&](const Axis& row, const Size& extent, const Size& first) {
      const size_t dimension = dimensions.at(row.variable.id());
      buffer.shape[dimension] = extent;
      index[dimension] = row.variable - first;
    };
    for (const RowGroup& group : demoted_) keep(group.axis, group.axis.extent, 0);
    if (!rows_.empty()) keep(rows_.back().axis, kernel_.tiling->tile, kernel_.tiling->begin);
    for (Stage& stage : kernel_.stages) {
      stage.for_each_access([&](plan::Access& access) {
        if (access.buffer != id) return;
        for (const auto& [dimension, position] : index) access.index[dimension] = position;
      });
    }
    // Rows padded to whole vectors are aligned, and their tails need no mask.
    if (!buffer.order.empty() && !index.contains(buffer.order.back())) {
      Size& last = buffer.shape[buffer.order.back()];
      if (!last.constant()) {
        const int64_t vector =
            planning_.classes.at_most(last, short_rows[1]) ? short_rows[1] : reduction_lanes;
        last = vector * ceil_div(last, vector);
      }
    }
    buffer.lay_out(buffer.order);
  }

  /// Rewrites the stages to cover one tile. Joined axes get new variables, free of the old bounds.
  void enter_tile() {
    Substitution renamed;
    std::map<VariableId, std::optional<Axis>> replaced;
    const auto replace = [&](const RowGroup& group, bool is_loop, const Size& first, const Size& extent) {
      for (const Size& variable : group.outer_variables) {
        renamed[variable.id()] = 0;
        replaced[variable.id()] = std::nullopt;
      }
      const Axis axis{Size::index(group.axis.variable.to_string(), extent), extent};
      renamed[group.axis.variable.id()] = first + axis.variable;
      replaced[group.axis.variable.id()] = is_loop ? std::optional(axis) : std::nullopt;
      return axis;
    };
    kernel_.rows.clear();
    for (const RowGroup& group : demoted_) replace(group, true, 0, group.axis.extent);
    for (const RowGroup& group : rows_) {
      if (&group == &rows_.back()) {
        replace(group, true, kernel_.tiling->begin, kernel_.tiling->length);
        kernel_.rows.push_back(group.axis);
      } else {
        kernel_.rows.push_back(replace(group, false, 0, group.axis.extent));
      }
    }
    for (Stage& stage : kernel_.stages) {
      stage.substitute(renamed);
      std::vector<Axis> axes;
      for (const Axis& axis : stage.axes) {
        const auto found = replaced.find(axis.variable.id());
        const std::optional<Axis> kept = found == replaced.end() ? axis : found->second;
        if (kept) axes.push_back(*kept);
      }
      stage.axes = std::move(axes);
    }
  }

  Planning& planning_;
  plan::Plan& plan_;
  plan::Kernel& kernel_;
  const std::map<BufferId, RowDimensions> scratch_;
  std::vector<RowGroup> rows_;
  std::vector<RowGroup> demoted_;  // Rows that became loops of every stage.
};

}  // namespace

void tile_kernels(Planning& planning) {
  const std::map<BufferId, int> users = plan::count_users(planning.plan.body);
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    const bool has_loops =
        std::ranges::any_of(kernel.stages, [](const Stage& stage) { return !stage.axes.empty(); });
    if (has_loops && !kernel.product) Tiler(planning, kernel, users).run();
  });
}

}  // namespace nybble
