#include "passes/plan/loop_order.h"

#include <algorithm>
#include <numeric>

#include "passes/plan/limits.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Stage;

/// The place of a lone variable among the axes that may be split or joined.
std::optional<size_t> free_axis(const Stage& stage, const Size& size) {
  const std::optional<VariableId> variable = size.as_variable();
  const Axis* axis = variable && variable != stage.swept ? stage.find_axis(*variable) : nullptr;
  if (axis == nullptr) return std::nullopt;
  return axis - stage.axes.data();
}

bool split_for(Stage& stage, const Atom& division, bool is_produced) {
  if (division.kind != Atom::Kind::FloorDiv) return false;
  const std::optional<size_t> place = free_axis(stage, division.left);
  const Size block = division.right;
  // Vectors can read an argument at `j // 32` as it is, and a split would only shorten them.
  if (!place || (block.constant() && !is_produced)) return false;
  if (packs(stage) && *place + 1 == stage.axes.size() && !exact_div(block, 8)) return false;
  const Axis whole = stage.axes[*place];
  const std::optional<Size> blocks = exact_div(whole.extent, block);
  if (!blocks) return false;

  const std::string name = whole.variable.to_string();
  const Axis outer{Size::index(name + "0", *blocks), *blocks};
  const Axis inner{Size::index(name + "1", block), block};
  stage.axes[*place] = inner;
  stage.axes.insert(stage.axes.begin() + static_cast<ptrdiff_t>(*place), outer);
  stage.substitute({{whole.variable.id(), outer.variable * block + inner.variable}});
  return true;
}

bool join_for(Stage& stage, const Size& index) {
  const size_t joinable = stage.axes.size() - (packs(stage) ? 1 : 0);
  for (size_t place = 0; place + 1 < joinable; ++place) {
    const Axis outer = stage.axes[place];
    const Axis inner = stage.axes[place + 1];
    if (!free_axis(stage, outer.variable) || !free_axis(stage, inner.variable)) continue;
    if (index != outer.variable * inner.extent + inner.variable) continue;
    join_axes(stage, place);
    return true;
  }
  return false;
}

bool align_once(const plan::Plan& plan, Stage& stage) {
  for (const plan::Expr& expr : stage.body) {
    if (expr.kind != plan::Expr::Kind::Load) continue;
    const plan::Storage storage = plan[expr.access.buffer].storage;
    const bool is_produced = storage != plan::Storage::Argument && storage != plan::Storage::Table;
    for (const Size& index : is_produced ? expr.access.index : Shape{plan.offset_of(expr.access)}) {
      if (is_produced && join_for(stage, index)) return true;
      for (const Term& term : index.terms()) {
        for (const AtomPtr& factor : term.factors) {
          if (split_for(stage, *factor, is_produced)) return true;
        }
      }
    }
  }
  return false;
}

/// Sorts the items that have a key among their own places, and leaves the others where they are.
std::vector<size_t> partial_order(const std::vector<std::optional<double>>& keys) {
  std::vector<size_t> order(keys.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<size_t> places;
  std::ranges::copy_if(order, std::back_inserter(places), [&](size_t i) { return keys[i].has_value(); });
  std::vector<size_t> sorted = places;
  std::ranges::sort(sorted, {}, [&](size_t i) { return std::pair(keys[i].value(), i); });
  for (size_t i = 0; i < places.size(); ++i) order[places[i]] = sorted[i];
  return order;
}

/// The offset that involves the most axes. A store wins a tie, since scattering costs more than gathering.
Size leading_offset(const plan::Plan& plan, const Stage& stage) {
  Size leader;
  ptrdiff_t most = 0;
  const auto consider = [&](const Size& offset) {
    const ptrdiff_t count = std::ranges::count_if(
        stage.axes, [&](const Axis& axis) { return offset.mentions(axis.variable.id()); });
    if (count > most) leader = offset;
    most = std::max(most, count);
  };
  for (const plan::Store& store : stage.stores) {
    if (plan[store.access.buffer].strides) consider(plan.offset_of(stage, store));
  }
  for (const plan::Expr& expr : stage.body) {
    if (expr.kind == plan::Expr::Kind::Load) consider(plan.offset_of(expr.access));
  }
  return leader;
}

/// Orders the loops so that the position moves least in the last.
void follow(const SizeClasses& classes, const Size& position, Stage& stage) {
  std::vector<std::optional<double>> slowness;
  for (const Axis& axis : stage.axes) {
    const double slope = classes.slope(position, axis.variable);
    slowness.push_back(slope > 0 ? std::optional(-slope) : std::nullopt);
  }
  if (packs(stage)) slowness.back().reset();
  std::vector<Axis> ordered;
  for (size_t place : partial_order(slowness)) ordered.push_back(stage.axes[place]);
  stage.axes = std::move(ordered);
}

/// A new buffer takes the order of the loops, but not within one of its dimensions, as in `x.T.reshape(-1)`.
/// This is the index of such a dimension, if the last loop jumps through it and a long one does not.
const Size* scattered_index(Planning& planning, const Stage& stage) {
  if (stage.axes.empty() || stage.stores.empty() || planning.plan[stage.stores[0].access.buffer].strides)
    return nullptr;
  const VariableId last = stage.axes.back().variable.id();
  for (const Size& index : stage.stores[0].access.index) {
    const auto walks = [&](const Axis& axis) {
      return axis.variable.id() != last && index.coefficient_of(axis.variable.id()) == Size(1) &&
             planning.classes.exceeds(axis.extent, shortest_turned_row - 1);
    };
    if (index.mentions(last) && std::ranges::any_of(stage.axes, walks)) return &index;
  }
  return nullptr;
}

}  // namespace

bool packs(const Stage& stage) {
  return std::ranges::any_of(
      stage.stores, [](const plan::Store& store) { return store.kind == plan::Store::Kind::Packed; });
}

bool ends_in_packing(const plan::Kernel& kernel, const Axis& row) {
  return std::ranges::any_of(kernel.stages, [&](const Stage& stage) {
    return packs(stage) && stage.axes.back().variable == row.variable;
  });
}

void rename_rows(Stage& stage, const Substitution& names) {
  stage.substitute(names);
  for (Axis& axis : stage.axes) axis.variable = axis.variable.substitute(names);
}

void join_axes(Stage& stage, size_t place, bool walk_as_one) {
  const Axis outer = stage.axes[place];
  const Axis inner = stage.axes[place + 1];
  const Size extent = outer.extent * inner.extent;
  const Size joined = Size::index(outer.variable.to_string() + inner.variable.to_string(), extent);
  stage.axes[place] = {joined, extent};
  stage.axes.erase(stage.axes.begin() + static_cast<ptrdiff_t>(place) + 1);
  const Size quotient = walk_as_one ? Size(0) : floor_div(joined, inner.extent);
  stage.substitute(
      {{outer.variable.id(), quotient}, {inner.variable.id(), joined - quotient * inner.extent}});
}

void align_axes(const plan::Plan& plan, Stage& stage) {
  // Two producers can want opposite things, so this need not settle.
  constexpr int most_changes = 4;
  int changes = 0;
  while (changes < most_changes && align_once(plan, stage)) ++changes;
}

void order_loops(Planning& planning, Stage& stage) {
  const Size leader = leading_offset(planning.plan, stage);
  follow(planning.classes, leader, stage);
  if (const Size* index = scattered_index(planning, stage)) follow(planning.classes, *index, stage);
  // Vectors run along the tensor, not along a short table that each of its elements meets.
  if (stage.axes.size() > 1 && stage.axes.back().variable.id() == stage.swept &&
      !leader.mentions(*stage.swept) && leader.mentions(stage.axes.end()[-2].variable.id()) &&
      planning.classes.at_most(stage.axes.back().extent, longest_table))
    std::swap(stage.axes.back(), stage.axes.end()[-2]);

  for (const plan::Store& store : stage.stores) {
    plan::Buffer& buffer = planning.plan[store.access.buffer];
    if (buffer.strides) continue;
    std::vector<std::optional<double>> depths(buffer.shape.size());
    for (size_t dimension = 0; dimension < depths.size(); ++dimension) {
      for (size_t loop = 0; loop < stage.axes.size(); ++loop) {
        if (store.access.index[dimension].mentions(stage.axes[loop].variable.id())) depths[dimension] = loop;
      }
    }
    buffer.lay_out(partial_order(depths));
  }
}

}  // namespace nybble
