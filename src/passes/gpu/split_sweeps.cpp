#include "ir/order.h"
#include "passes/gpu/passes.h"

namespace nybble::gpu {
namespace {

using plan::Stage;
using plan::Store;

/// Where the order is free, one block takes a row up to this long.
constexpr int64_t longest_free_row = 4 * reduction_chunk;

bool needs_split(SizeClasses& classes, const Stage& stage) {
  if (stage.stores[0].kind != Store::Kind::Reduce) return false;
  const plan::Axis* swept = stage.find_axis(stage.swept.value());
  const bool is_free_row = swept == &stage.axes.back() && !is_ordered(stage, stage.stores[0]);
  return !classes.at_most(swept->extent, is_free_row ? longest_free_row : reduction_chunk);
}

}  // namespace

bool is_ordered(const Stage& stage, const Store& store) {
  return store.reduces() && stage[store.value].dtype.is_float() &&
         (store.combine == Primitive::Add || store.combine == Primitive::Mul);
}

void split_sweeps(Scheduling& scheduling) {
  plan::for_each_kernel(scheduling.plan.body, [&](plan::Kernel& kernel) {
    for (auto stage = kernel.stages.begin(); stage != kernel.stages.end(); ++stage) {
      if (!needs_split(scheduling.classes, *stage)) continue;
      Stage total = split_into_chunks(scheduling.plan, *stage);
      if (!is_ordered(total, total.stores[0])) total.stores[0].kind = Store::Kind::Reduce;
      stage = kernel.stages.insert(stage + 1, std::move(total));
    }
  });
}

}  // namespace nybble::gpu
