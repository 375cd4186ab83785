#include "passes/emit/loops.h"

#include <algorithm>

namespace nybble::emit {

Body before_loops(Frame& frame, const plan::Stage& stage, const std::set<VariableId>& axes) {
  Size points = 1;
  for (const plan::Axis& axis : stage.axes) {
    if (axes.contains(axis.variable.id())) points = points * axis.extent;
  }
  const Shape sizes = points.variables();
  const auto may_be_missing = [&](const plan::Expr& expr) {
    if (expr.kind != plan::Expr::Kind::Load) return false;
    const plan::Buffer& buffer = frame.plan[expr.access.buffer];
    const Size position = frame.plan.offset_of(expr.access);
    const Size count = element_count(buffer.shape);
    return buffer.storage != plan::Storage::Scratch &&
           std::ranges::none_of(axes, [&](VariableId axis) { return position.mentions(axis); }) &&
           std::ranges::any_of(sizes, [&](const Size& size) { return count.mentions(size.id()); });
  };
  const Body body(frame, stage);
  return std::ranges::any_of(stage.body, may_be_missing) ? body : body.without(axes);
}

void for_each_point(Frame& frame, std::span<const plan::Axis> axes, const std::function<void()>& body) {
  if (axes.empty()) {
    body();
    return;
  }
  frame.builder.loop(frame.builder.index(0), frame.size(axes[0].extent), 1, [&](Value counter) {
    frame.bind(axes[0].variable, counter);
    for_each_point(frame, axes.subspan(1), body);
  });
}

void for_each_vector(Frame& frame, VariableId axis, const Size& first, const Size& length, plan::Lanes lanes,
                     const std::function<void(const Vector&)>& body) {
  // Counting vectors, not elements, shows every index that it starts at a multiple of the lanes.
  tile::Builder& builder = frame.builder;
  const Size whole = lanes.main == 0 ? Size() : lanes.period * floor_div(length, lanes.main * lanes.period);
  builder.loop(builder.index(0), frame.size(floor_div(whole, lanes.period)), 1, [&](Value counter) {
    const Size start = lanes.period * frame.name(counter);
    for (int phase = 0; phase < lanes.period; ++phase)
      body({.axis = axis, .first = first + lanes.main * (start + phase), .lanes = lanes.main});
  });
  if (lanes.main * whole == length) return;
  const bool is_masked = !exact_div(length, lanes.tail);
  builder.loop(frame.size(whole * (lanes.main / lanes.tail)), frame.size(ceil_div(length, lanes.tail)), 1,
               [&](Value counter) {
                 const Size start = lanes.tail * frame.name(counter);
                 Value count = is_masked ? min(frame.size(length - start), lanes.tail) : Value{};
                 if (count && count.code() == static_cast<uint64_t>(lanes.tail)) count = {};
                 body({.axis = axis, .first = first + start, .lanes = lanes.tail, .count = count});
               });
}

std::vector<plan::Axis> outer_axes(const plan::Stage& stage) {
  std::vector<plan::Axis> axes(stage.axes.begin(), stage.axes.end() - 1);
  std::erase_if(axes, [&](const plan::Axis& axis) { return axis.variable.id() == stage.swept; });
  return axes;
}

void emit_stage(Task& task, const plan::Stage& stage) {
  if (stage.axes.empty()) {
    Body(task, stage).at({});
    return;
  }
  const plan::Axis& last = stage.axes.back();
  if (stage.stores[0].kind == plan::Store::Kind::Transposed) {
    emit_transposed_copy(task, stage);
  } else if (!stage.swept) {
    for_each_point(task, outer_axes(stage), [&] {
      const Body body = before_loops(task, stage, {last.variable.id()});
      for_each_vector(task, last.variable.id(), 0, last.extent, stage.lanes,
                      [&](const Vector& vector) { body.at(vector); });
    });
  } else if (stage.stores[0].kind == plan::Store::Kind::Scan) {
    emit_scan(task, stage);
  } else if (last.variable.id() == stage.swept) {
    emit_row_reduction(task, stage);
  } else {
    emit_column_reduction(task, stage);
  }
}

}  // namespace nybble::emit
