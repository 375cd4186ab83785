#include "formats/scalar.h"
#include "ir/order.h"
#include "passes/emit/accumulator.h"
#include "passes/emit/loops.h"

namespace nybble::emit {
namespace {

/// Scans the swept axis for one vector of the others.
void scan(Task& task, const plan::Stage& stage, const Vector& vector) {
  tile::Builder& builder = task.builder;
  const plan::Store& result = stage.stores[0];
  const plan::Axis& swept = *stage.find_axis(stage.swept.value());
  const tile::Type type{stage[result.value].dtype, vector.lanes};
  const auto combine = [&](Value a, Value b) { return apply(result.combine, a, b); };
  // Adding -0 changes nothing at all, where adding +0 would change a first element of -0.
  const bool is_float_sum = type.dtype.is_float() && result.combine == Primitive::Add;
  const Value neutral = builder.constant(
      type, is_float_sum ? from_double(-0.0, type.dtype) : identity_of(result.combine, type.dtype));

  // `blocks` is the pairwise stack of run totals. `offsets[i]` combines its first i levels in order.
  const Value blocks = builder.local(pairwise_levels * type.bytes());
  const Value offsets = builder.local(pairwise_levels * type.bytes());
  const auto level_of = [&](Value stack, Value level) {
    return tile::Variable{offset(stack, level * type.bytes()), type};
  };
  level_of(offsets, builder.index(0)).set(neutral);

  const Value length = task.size(swept.extent);
  for_each_leaf(
      builder, task.size(ceil_div(swept.extent, scan_run)), [&](Value run, Value top, Value bottom) {
        const Value before = level_of(offsets, top).get();
        const tile::Variable total = builder.variable(neutral);
        builder.loop(run * scan_run, min(length, (run + 1) * scan_run), 1, [&](Value position) {
          task.bind(swept.variable, position);
          const Value so_far = combine(total.get(), Body(task, stage).at(vector)[result.value]);
          total.set(so_far);
          store(task, vector, stage, {{Write{&result, combine(before, so_far)}}});
        });
        for_each_level(top, bottom,
                       [&](Value level) { total.set(combine(level_of(blocks, level).get(), total.get())); });
        level_of(blocks, bottom).set(total.get());
        level_of(offsets, bottom + 1).set(combine(level_of(offsets, bottom).get(), total.get()));
      });
}

}  // namespace

void emit_scan(Task& task, const plan::Stage& stage) {
  const plan::Axis& last = stage.axes.back();
  for_each_point(task, outer_axes(stage), [&] {
    if (last.variable.id() == stage.swept) {
      scan(task, stage, {});
    } else {
      for_each_vector(task, last.variable.id(), 0, last.extent, stage.lanes,
                      [&](const Vector& vector) { scan(task, stage, vector); });
    }
  });
}

}  // namespace nybble::emit
