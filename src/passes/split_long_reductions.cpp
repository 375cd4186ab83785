#include <algorithm>
#include <utility>

#include "ir/order.h"
#include "passes/passes.h"
#include "passes/plan/limits.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Stage;
using plan::Store;

bool needs_split(SizeClasses& classes, const plan::Kernel& kernel) {
  const Stage& stage = kernel.stages[0];
  if (stage.stores[0].kind != Store::Kind::Reduce) return false;
  const Axis* swept = stage.find_axis(stage.swept.value());
  if (swept != &stage.axes.back()) return classes.exceeds(swept->extent, longest_whole_column);
  return classes.exceeds(swept->extent, cached_row) &&
         classes.at_most(count_of(kernel.rows), enough_rows - 1);
}

}  // namespace

Stage split_into_chunks(plan::Plan& plan, Stage& stage) {
  const auto place = stage.find_axis(stage.swept.value()) - stage.axes.data();
  const Axis whole = stage.axes[place];
  const Size chunks = ceil_div(whole.extent, reduction_chunk);
  const Axis chunk{Size::index("chunk", chunks), chunks};

  Stage total{.axes = stage.axes, .swept = chunk.variable.id()};
  total.axes[place] = chunk;
  Store& store = stage.stores[0];
  plan::Buffer partial{
      plan[store.access.buffer].name + "_chunks", plan[store.access.buffer].dtype, {}, plan::Storage::Heap};
  plan::Access access;
  for (const Axis& axis : total.axes) {
    partial.shape.push_back(axis.extent);
    access.index.push_back(axis.variable);
  }
  partial.lay_out_row_major();
  access.buffer = plan.add_buffer(partial);
  const plan::ExprId value =
      total.add({.kind = plan::Expr::Kind::Load, .dtype = partial.dtype, .access = access});
  total.stores = {{Store::Kind::Pairwise, std::exchange(store.access, access), value, store.combine}};

  const Size start = reduction_chunk * chunk.variable;
  const Axis within{Size::index(whole.variable.to_string(), reduction_chunk),
                    min(reduction_chunk, whole.extent - start)};
  stage.substitute({{whole.variable.id(), start + within.variable}});
  stage.axes[place] = within;
  stage.axes.insert(stage.axes.begin() + place, chunk);
  stage.swept = within.variable.id();
  return total;
}

void split_long_reductions(Planning& planning) {
  plan::for_each_block(planning.plan.body, [&](plan::Block& block) {
    for (auto step = block.begin(); step != block.end(); ++step) {
      auto* kernel = std::get_if<plan::Kernel>(&step->action);
      if (kernel == nullptr || !needs_split(planning.classes, *kernel)) continue;
      Stage total = split_into_chunks(planning.plan, kernel->stages[0]);
      *kernel = plan::kernel_of(kernel->stages[0]);
      kernel->stays_apart = true;
      step = block.insert(step + 1, {plan::kernel_of(std::move(total))});
    }
  });
}

}  // namespace nybble
