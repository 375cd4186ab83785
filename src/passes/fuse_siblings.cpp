// `fuse_kernels` joins a kernel with its readers. This joins kernels that only read the same memory, such as
// the least and the greatest element of a tensor, so that it is read once.
#include <algorithm>

#include "passes/passes.h"
#include "passes/plan/limits.h"
#include "passes/plan/loop_order.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Expr;
using plan::Kernel;
using plan::Stage;

/// How many kernels ahead a sibling is looked for.
constexpr size_t reach = 16;

bool share_a_stream(const Stage& a, const Stage& b) {
  return std::ranges::any_of(a.body, [&](const Expr& expr) {
    const auto is_used = [&](const Axis& axis) {
      return std::ranges::any_of(expr.access.index,
                                 [&](const Size& index) { return index.mentions(axis.variable.id()); });
    };
    return expr.kind == Expr::Kind::Load && std::ranges::all_of(a.axes, is_used) &&
           std::ranges::find(b.body, expr) != b.body.end();
  });
}

/// Both as one kernel, if their first stages walk the same memory in the same loops.
std::optional<Kernel> joined(Kernel kernel, Kernel sibling) {
  const Stage& ours = kernel.stages[0];
  const Stage& theirs = sibling.stages[0];
  if (kernel.product || sibling.product || ours.axes.empty() || ours.axes.size() != theirs.axes.size() ||
      kernel.rows.size() != sibling.rows.size() || kernel.stages.size() + sibling.stages.size() > most_stages)
    return std::nullopt;
  const auto is_row = [](const Kernel& of, const Axis& axis) {
    return std::ranges::find(of.rows, axis.variable, &Axis::variable) != of.rows.end();
  };
  Substitution rows;
  Substitution all;
  for (size_t i = 0; i < ours.axes.size(); ++i) {
    const Axis& axis = theirs.axes[i];
    if (axis.extent.substitute(all) != ours.axes[i].extent ||
        is_row(sibling, axis) != is_row(kernel, ours.axes[i]))
      return std::nullopt;
    all[axis.variable.id()] = ours.axes[i].variable;
    if (is_row(sibling, axis)) rows[axis.variable.id()] = ours.axes[i].variable;
  }
  Stage renamed = theirs;
  renamed.substitute(all);
  if (rows.size() != kernel.rows.size() || !share_a_stream(ours, renamed)) return std::nullopt;

  for (Stage& stage : sibling.stages) {
    rename_rows(stage, rows);
    kernel.stages.push_back(std::move(stage));
  }
  const auto is_packed = [&](const Axis& row) { return ends_in_packing(kernel, row); };
  if (kernel.stages.size() > 2 && std::ranges::any_of(kernel.rows, is_packed)) return std::nullopt;
  return kernel;
}

void fuse_in(plan::Block& block) {
  for (size_t first = 0; first < block.size(); ++first) {
    // A sibling moves up, so it must pass nothing but kernels, and need none of them.
    plan::Uses passed;
    for (size_t next = first; next < std::min(block.size(), first + reach); ++next) {
      const auto* sibling = std::get_if<Kernel>(&block[next].action);
      if (sibling == nullptr) break;
      plan::Uses uses = uses_of(block[next]);
      auto& kernel = std::get<Kernel>(block[first].action);
      std::optional<Kernel> both =
          next == first || uses.must_follow(passed) ? std::nullopt : joined(kernel, *sibling);
      if (both) {
        kernel = std::move(*both);
        block.erase(block.begin() + static_cast<ptrdiff_t>(next--));
      }
      passed.reads.merge(uses.reads);
      passed.writes.merge(uses.writes);
    }
  }
}

}  // namespace

void fuse_siblings(Planning& planning) { plan::for_each_block(planning.plan.body, fuse_in); }

}  // namespace nybble
