#include <algorithm>
#include <ranges>

#include "passes/passes.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Expr;
using plan::ExprId;
using plan::Stage;
using plan::Store;

/// Past this a merged body only spills registers.
constexpr int most_cost = 400;

bool shares_its_loops(const Stage& stage) {
  return std::ranges::none_of(stage.stores, [](const Store& store) {
    return store.kind == Store::Kind::Scan || store.kind == Store::Kind::Pairwise ||
           store.kind == Store::Kind::Transposed;
  });
}

/// `later` over the axes of `earlier`, if they walk the same points in the same order.
std::optional<Stage> on_same_axes(const Stage& earlier, Stage later, const std::vector<Axis>& rows) {
  if (earlier.axes.size() != later.axes.size()) return std::nullopt;
  const auto is_row = [&](const Axis& axis) {
    return std::ranges::find(rows, axis.variable, &Axis::variable) != rows.end();
  };
  Substitution renamed;
  std::optional<VariableId> swept = earlier.swept;
  for (size_t i = 0; i < later.axes.size(); ++i) {
    const Axis& theirs = earlier.axes[i];
    const Axis& ours = later.axes[i];
    if (theirs.extent != ours.extent.substitute(renamed)) return std::nullopt;
    if ((is_row(theirs) || is_row(ours)) && theirs.variable != ours.variable) return std::nullopt;
    if (ours.variable.id() == later.swept) {
      if (swept && swept != theirs.variable.id()) return std::nullopt;
      swept = theirs.variable.id();
    }
    renamed[ours.variable.id()] = theirs.variable;
  }
  later.substitute(renamed);
  later.swept = swept;
  return later;
}

std::optional<Stage> merged(Stage stage, const Stage& next, const std::vector<Axis>& rows) {
  if (!shares_its_loops(stage) || !shares_its_loops(next) || stage.cost() + next.cost() > most_cost) {
    return std::nullopt;
  }
  std::optional<Stage> later = on_same_axes(stage, next, rows);
  if (!later) return std::nullopt;
  const plan::Uses uses = uses_of(stage);
  std::vector<ExprId> renamed;
  for (Expr expr : later->body) {
    if (expr.kind == Expr::Kind::Load && uses.writes.contains(expr.access.buffer)) {
      const auto source = std::ranges::find(stage.stores, expr.access, &Store::access);
      if (source == stage.stores.end() || source->kind != Store::Kind::Each) return std::nullopt;
      renamed.push_back(source->value);
    } else {
      for (ExprId& operand : expr.operands) operand = renamed[static_cast<size_t>(operand)];
      renamed.push_back(stage.add(std::move(expr)));
    }
  }
  for (Store store : later->stores) {
    if (uses.touches(store.access.buffer)) return std::nullopt;
    store.value = renamed[static_cast<size_t>(store.value)];
    stage.stores.push_back(std::move(store));
  }
  stage.swept = later->swept;
  return stage;
}

/// Moves the stage up through those that it does not need, until one takes it in.
bool merge_into(std::vector<Stage>& earlier, const Stage& stage, const std::vector<Axis>& rows) {
  const plan::Uses uses = uses_of(stage);
  for (auto& other : std::views::reverse(earlier)) {
    if (std::optional<Stage> both = merged(other, stage, rows)) {
      other = std::move(*both);
      return true;
    }
    if (uses.must_follow(uses_of(other))) break;
  }
  return false;
}

}  // namespace

void merge_stages(Planning& planning) {
  plan::Plan& plan = planning.plan;
  plan::for_each_kernel(plan.body, [](plan::Kernel& kernel) {
    std::vector<Stage> stages;
    for (Stage& stage : kernel.stages) {
      if (!merge_into(stages, stage, kernel.rows)) stages.push_back(std::move(stage));
    }
    kernel.stages = std::move(stages);
  });

  // A temporary whose readers all take it from a register need not be stored.
  std::set<plan::BufferId> read;
  for (const plan::Step& step : plan.body) read.merge(uses_of(step).reads);
  plan::for_each_kernel(plan.body, [&](plan::Kernel& kernel) {
    for (Stage& stage : kernel.stages) {
      const auto is_dead = [&](const Store& store) {
        return plan[store.access.buffer].storage == plan::Storage::Heap && store.kind == Store::Kind::Each &&
               !read.contains(store.access.buffer);
      };
      if (!std::ranges::all_of(stage.stores, is_dead)) std::erase_if(stage.stores, is_dead);
      stage.drop_unused();
    }
  });
}

}  // namespace nybble
