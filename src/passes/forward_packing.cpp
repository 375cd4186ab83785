// Packing needs memory of its own, so a reshape of packed bytes is planned as a copy:
//
//     t[i, j, k] = packed q;  out[i, 16 * j + b] = t[i, j, b]      becomes      out[i, 32 * j + k] = packed q
#include <algorithm>
#include <map>

#include "passes/passes.h"

namespace nybble {
namespace {

using plan::Stage;
using plan::Store;

/// Where `copy` would put what `store` packs, if it moves all of it and keeps each row of bytes together.
std::optional<plan::Access> destination(const plan::Plan& plan, const Stage& writer, const Store& store,
                                        const Stage& copy) {
  const Shape& source = copy.body[0].access.index;
  const Shape& shape = plan[store.access.buffer].shape;
  const int bits = writer[store.value].dtype.bits();
  const std::optional<Size> elements = exact_div(8 * shape.back(), bits);
  if (!elements || writer.axes.back().extent != *elements) return std::nullopt;

  Substitution written;
  for (size_t dimension = 0; dimension < source.size(); ++dimension) {
    if (shape[dimension] == 1) continue;
    const std::optional<VariableId> variable = source[dimension].as_variable();
    const plan::Axis* axis = variable ? copy.find_axis(*variable) : nullptr;
    if (axis == nullptr || axis->extent != shape[dimension]) return std::nullopt;
    written[*variable] = dimension + 1 < source.size() ? store.access.index[dimension] : 0;
  }
  plan::Access target = copy.stores[0].access;
  if (written.size() != copy.axes.size() || shape.back() == 1 ||
      plan[target.buffer].strides.value().back() != 1)
    return std::nullopt;
  const VariableId byte = source.back().id();
  if (target.index.back().coefficient_of(byte) != Size(1) ||
      plan.offset_of(target).coefficient_of(byte) != Size(1))
    return std::nullopt;

  target.index = substitute(target.index, written);
  const std::optional<Size> first = exact_div(8 * target.index.back(), bits);
  if (!first) return std::nullopt;
  target.index.back() = *first + store.access.index.back();
  return target;
}

/// Whether an earlier stage has taken over the work of the one at `place`.
bool forward(const plan::Plan& plan, std::vector<Stage>& stages, size_t place,
             const std::map<plan::BufferId, int>& users) {
  const Stage& copy = stages[place];
  if (copy.body.size() != 1 || copy.body[0].kind != plan::Expr::Kind::Load || copy.stores.size() != 1 ||
      copy.stores[0].kind != Store::Kind::Each)
    return false;
  const plan::BufferId packed = copy.body[0].access.buffer;
  if (plan[packed].storage != plan::Storage::Heap || users.at(packed) != 2) return false;
  while (place-- > 0) {
    if (uses_of(stages[place]).touches(copy.stores[0].access.buffer)) break;
    for (Store& store : stages[place].stores) {
      if (store.access.buffer != packed || store.kind != Store::Kind::Packed) continue;
      const std::optional<plan::Access> target = destination(plan, stages[place], store, copy);
      if (target) store.access = *target;
      return target.has_value();
    }
  }
  return false;
}

}  // namespace

void forward_packing(Planning& planning) {
  const std::map<plan::BufferId, int> steps = plan::count_users(planning.plan.body);
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    // Two means one store and one load, in this kernel alone.
    std::map<plan::BufferId, int> users;
    plan::for_each_stage(kernel, [&](Stage& stage) {
      stage.for_each_access(
          [&](const plan::Access& access) { users[access.buffer] += steps.at(access.buffer) == 1 ? 1 : 3; });
    });
    for (size_t place = kernel.stages.size(); place-- > 0;) {
      if (forward(planning.plan, kernel.stages, place, users))
        kernel.stages.erase(kernel.stages.begin() + static_cast<ptrdiff_t>(place));
    }
  });
}

}  // namespace nybble
