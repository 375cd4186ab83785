#include <algorithm>
#include <bit>
#include <map>

#include "ir/order.h"
#include "passes/gpu/passes.h"
#include "passes/lane_pattern.h"
#include "passes/plan/loop_order.h"

namespace nybble::gpu {
namespace {

using plan::Axis;
using plan::Expr;
using plan::Stage;
using plan::Store;

/// Eight elements of any width fill whole bytes.
constexpr int fewest_packed_lanes = 8;
/// Instructions for one vector. A longer body gains nothing from wide accesses, and needs more registers.
constexpr int most_cost = 800;
/// Up to this length, one thread takes a whole column.
constexpr int64_t short_column = 64;

class LaneChooser {
 public:
  explicit LaneChooser(Scheduling& scheduling) : classes_(scheduling.classes), plan_(scheduling.plan) {}

  void run() {
    for_each_kernel(plan_.body, [&](plan::Kernel& kernel) {
      if (!kernel.tiling) return;
      for (Stage& stage : kernel.stages) choose(kernel, stage);
      if (!kernel.product) return;
      for (plan::Factor& factor : kernel.product->factors) {
        const Axis& axis = factor.stage.swept ? *factor.stage.find_axis(*factor.stage.swept) : factor.depth();
        ask_alignment(factor.stage, axis);
        if (&axis == &factor.depth()) show_whole_vectors(factor.stage);
      }
    });
    show_alignment();
  }

 private:
  /// An access that consecutive lanes make to neighbouring memory.
  struct Run {
    Size offset;
    int bytes;
  };

  std::vector<Run> runs_of(const Stage& stage, const Axis& axis) const {
    std::vector<Run> runs;
    const auto consider = [&](const plan::Access& access) {
      const Size offset = plan_.offset_of(access);
      constexpr int lanes = widest_access;
      const auto pattern = lane_pattern(offset, axis.variable.id(), lanes * Size::variable("vector"), lanes);
      if (pattern && is_compact(*pattern) && pattern->back() != 0)
        runs.push_back({offset, plan_[access.buffer].dtype.bytes()});
    };
    for (const Expr& expr : stage.body) {
      if (expr.kind == Expr::Kind::Load) consider(expr.access);
    }
    for (const Store& store : stage.stores) {
      if (store.kind != Store::Kind::Factor) consider(store.access);
    }
    return runs;
  }

  void join_loops(Stage& stage) const {
    for (size_t place = stage.axes.size(); place-- > 1;) {
      const Axis outer = stage.axes[place - 1];
      const Axis inner = stage.axes[place];
      if (outer.variable.id() == stage.swept || inner.variable.id() == stage.swept) continue;
      if (plan_.walk_as_one(stage, outer, inner)) join_axes(stage, place - 1, true);
    }
  }

  int lanes_for(const plan::Kernel& kernel, const Stage& stage) const {
    const Axis& last = stage.axes.back();
    const bool is_column_scan =
        stage.stores[0].kind == Store::Kind::Scan && stage.swept != last.variable.id();
    const bool is_per_row = stage.axes.size() == 1 && last.extent == kernel.tiling->length &&
                            kernel.tiling->tile.constant().value_or(0) <= 2 * block_threads;
    const int fewest = packs(stage) ? fewest_packed_lanes : 1;
    if (is_column_scan || is_per_row || stage.stores[0].kind == Store::Kind::Pairwise) return fewest;

    const std::vector<Run> runs = runs_of(stage, last);
    if (runs.empty()) return fewest;
    int lanes = widest_access / std::ranges::max(runs, {}, &Run::bytes).bytes;
    if (std::ranges::count(stage.body, Expr::Kind::Field, &Expr::kind) > 0)
      lanes = std::max(lanes, fewest_packed_lanes);
    while (lanes > 1 && (lanes * stage.cost() > most_cost || last.extent.constant().value_or(0) % lanes != 0))
      lanes /= 2;
    return std::max(lanes, fewest);
  }

  int threads_for(const Stage& stage) {
    const Axis& swept = *stage.find_axis(stage.swept.value());
    const bool is_row = &swept == &stage.axes.back();
    const std::optional<int64_t> length = swept.extent.constant();
    if (stage.stores[0].kind == Store::Kind::Pairwise) return warp_threads;
    if (stage.stores[0].kind == Store::Kind::Scan) {
      if (!is_row || classes_.at_most(swept.extent, 4 * scan_run)) return 1;
      return classes_.at_most(swept.extent, 4 * warp_threads * scan_run) ? warp_threads : block_threads;
    }
    // Lanes that no element reaches change nothing, so a short sweep has fewer.
    const int each = is_row ? stage.lanes.main : 1;
    const auto enough_for = [&](int64_t elements) {
      return static_cast<int>(std::bit_ceil(static_cast<uint64_t>((elements + each - 1) / each)));
    };
    if (std::ranges::any_of(stage.stores, [&](const Store& store) { return is_ordered(stage, store); }))
      return enough_for(std::min(length.value_or(reduction_lanes), reduction_lanes));
    if (!is_row) return classes_.at_most(swept.extent, short_column) ? 1 : warp_threads;
    if (classes_.at_most(swept.extent, reduction_lanes)) return enough_for(length.value_or(reduction_lanes));
    return classes_.at_most(swept.extent, 1024) ? std::min(enough_for(length.value_or(1024)), warp_threads)
                                                : block_threads;
  }

  void choose(const plan::Kernel& kernel, Stage& stage) {
    if (stage.axes.empty()) return;
    join_loops(stage);
    stage.lanes.main = lanes_for(kernel, stage);
    if (stage.swept) stage.lanes.threads = threads_for(stage);
    ask_alignment(stage, stage.axes.back());
    show_whole_vectors(stage);
  }

  bool is_multiple(const Size& size, int64_t divisor) {
    std::vector<Term> terms;
    std::ranges::copy_if(size.terms(), std::back_inserter(terms),
                         [&](const Term& term) { return term.coefficient % divisor != 0; });
    if (terms.size() == 1 && terms[0].factors.size() == 1 && terms[0].factors[0]->kind == Atom::Kind::Min)
      return is_multiple(terms[0].factors[0]->left, divisor) &&
             is_multiple(terms[0].factors[0]->right, divisor);
    const Size rest(std::move(terms));
    return classes_.example(rest) && classes_.holds(SizeFact::equal(floor_mod(rest, divisor), 0));
  }

  /// An extent that is seen to be a multiple of the lanes needs no tail.
  void show_whole_vectors(Stage& stage) {
    Size& extent = stage.axes.back().extent;
    if (is_multiple(extent, stage.lanes.main))
      extent = stage.lanes.main * floor_div(extent, stage.lanes.main);
  }

  /// Finds the sizes that keep each row of a run aligned, if they do in this class of calls.
  void ask_alignment(const Stage& stage, const Axis& axis) {
    for (const Run& run : runs_of(stage, axis)) {
      const int64_t elements = std::min(stage.lanes.main, widest_access / run.bytes);
      for (const Term& term : run.offset.terms()) {
        if (term.coefficient % elements == 0) continue;
        const int64_t missing = elements >> std::countr_zero(static_cast<uint64_t>(term.coefficient));
        const auto factor = std::ranges::find_if(term.factors, [&](const AtomPtr& atom) {
          return atom->kind == Atom::Kind::Variable && is_multiple(Size(atom), missing);
        });
        if (factor != term.factors.end())
          multiples_[Size(*factor)] = std::max(multiples_[Size(*factor)], missing);
      }
    }
  }

  /// Writes each such size as a multiple, from which the code generator proves the alignment of an address.
  void show_alignment() {
    Substitution shown;
    for (const auto& [size, divisor] : multiples_) shown[size.id()] = divisor * floor_div(size, divisor);
    for (plan::Buffer& buffer : plan_.buffers) {
      if (buffer.strides) buffer.strides = substitute(*buffer.strides, shown);
    }
    for_each_kernel(plan_.body, [&](plan::Kernel& kernel) {
      for_each_stage(kernel, [&](Stage& stage) {
        const std::vector<Axis> axes = stage.axes;
        stage.substitute(shown);
        stage.axes = axes;
      });
    });
  }

  SizeClasses& classes_;
  plan::Plan& plan_;
  std::map<Size, int64_t> multiples_;
};

}  // namespace

void choose_lanes(Scheduling& scheduling) { LaneChooser(scheduling).run(); }

}  // namespace nybble::gpu
