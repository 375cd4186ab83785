#include "check/indexing.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/constants.h"
#include "check/elementwise.h"
#include "check/movement.h"
#include "check/promote.h"

namespace nybble::check {
namespace {

/// What one item of a subscript does.
struct Selector {
  enum class Kind : uint8_t { Element, Slice, NewAxis, Gather };
  Kind kind;
  Progression elements;  // A gather starts from the whole axis.
  Value indices{};
};
using Selectors = std::vector<Selector>;

int64_t step_of(Context& context, const Value& value) {
  const int64_t step = value.is<None>() ? 1 : context.constant_integer(value, "a step");
  if (step == 0)
    context.fail(ErrorCode::InvalidValue, "a step cannot be zero", "use a positive or negative one");
  return step;
}

Size steps_between(const Size& start, const Size& stop, int64_t step) {
  return step > 0 ? ceil_div(stop - start, step) : ceil_div(start - stop, -step);
}

/// Keeps a bound such as `sys.maxsize` from overflowing the formulas for a slice.
Value clamped(Context& context, const Value& bound) {
  constexpr Integer beyond_any_axis = Integer{1} << 60;
  if (const auto* number = bound.as<Integer>()) return std::clamp(*number, -beyond_any_axis, beyond_any_axis);
  const auto* tensor = bound.as<Tensor>();
  if (tensor == nullptr || !context.dtype(*tensor).is_integer() || context.dtype(*tensor).bits() < 64)
    return bound;
  const Value below[] = {cast(context, bound, i64, std::nullopt, true), beyond_any_axis};
  const Value above[] = {apply(context, Primitive::Min, below, "clamp"), -beyond_any_axis};
  return apply(context, Primitive::Max, above, "clamp");
}

/// A slice's bound, and whether it counts from the end.
std::pair<Size, bool> bound_of(Context& context, const Value& value, const Size& extent) {
  const Size bound = context.size(clamped(context, value), "a slice's bound");
  const Verdict is_negative = context.sizes.decide(SizeFact::less(bound, 0));
  if (is_negative != Verdict::Open) return {bound, is_negative == Verdict::Proved};
  // A formula in the arguments' sizes, such as `n - 1` or `-n`, is meant to have one sign. Any other bound
  // may have either.
  const bool from_end = context.sizes.proves(SizeFact::at_most(bound, 0));
  if (context.assumptions.mentions(bound, SizeKind::Hidden)) {
    return {max(bound + extent * min(max(-bound, 0), 1), -1), false};
  }
  context.sizes.require(from_end ? SizeFact::less(bound, 0) : SizeFact::at_most(0, bound), [&] {
    return Complaint{
        ErrorCode::OutOfRange,
        fmt::format("the bound {} counts from the {}", context.show(bound), from_end ? "end" : "start"),
        {"it cannot be {}", {bound}}};
  });
  return {bound, from_end};
}

Size element_position(Context& context, const Value& value, const Size& extent, size_t axis) {
  Size index = context.size(value, "an index");
  const auto complain = [&] {
    return Complaint{ErrorCode::OutOfRange,
                     "an index is out of range",
                     {fmt::format("it is {{}}, and axis {} has size {{}}", axis), {index, extent}}};
  };
  context.sizes.require(SizeFact::less(index, extent), complain);
  const Verdict is_negative = context.sizes.decide(SizeFact::less(index, 0));
  if (is_negative == Verdict::Refuted) return index;
  context.sizes.require(SizeFact::at_most(-extent, index), complain);
  return is_negative == Verdict::Proved ? index + extent : floor_mod(index, extent);
}

bool is_mask(const Context& context, const Value& item) {
  return item.is_numeric() && element_of(context, item).dtype.is_bool();
}

Selectors selectors_of(Context& context, const Tensor& tensor, const Value& index,
                       bool gathers_scalars = false) {
  using enum Selector::Kind;
  const Shape& shape = context.shape(tensor);
  const Values items = index.is<TuplePtr>() ? Values(index.as_tuple()->items) : Values(&index, 1);
  const auto ellipses = static_cast<size_t>(std::ranges::count_if(items, &Value::is<Ellipsis>));
  const size_t used =
      items.size() - ellipses - static_cast<size_t>(std::ranges::count_if(items, &Value::is<None>));
  if (ellipses > 1)
    context.fail(ErrorCode::InvalidValue, "a subscript has at most one `...`", "use `:` for one axis");
  if (used > shape.size()) {
    context.fail(ErrorCode::OutOfRange, fmt::format("too many indices for {}", context.show(tensor)),
                 fmt::format("its rank is {}, and the subscript takes {}", shape.size(), used));
  }

  Selectors selectors;
  size_t axis = 0;
  const auto keep_axes = [&](size_t count) {
    for (; count > 0; --count) selectors.push_back({Slice, {0, 1, shape[axis++]}});
  };
  for (const Value& item : items) {
    if (item.is<Ellipsis>()) {
      keep_axes(shape.size() - used);
    } else if (item.is<None>()) {
      selectors.push_back({NewAxis, {0, 1, 1}});
    } else if (is_mask(context, item)) {
      context.fail(ErrorCode::Unsupported, "selecting by a mask is outside nybble's subset of NumPy",
                   "use ny.where");
    } else if (item.is<Stride>() && !item.as<Stride>()->is_range) {
      selectors.push_back({Slice, slice_of(context, *item.as<Stride>(), shape[axis++])});
    } else if (item.is<TuplePtr>() || !shape_of(context, item).empty() ||
               (gathers_scalars && item.is<Tensor>() &&
                !context.builder.constant_code(item.as<Tensor>()->id))) {
      selectors.push_back(
          {Gather, {0, 1, shape[axis++]}, item.is<TuplePtr>() ? table(context, item, i64) : item});
    } else {
      selectors.push_back({Element, {element_position(context, item, shape[axis], axis), 0, 1}});
      ++axis;
    }
  }
  keep_axes(shape.size() - axis);
  return selectors;
}

/// The selectors that make an axis, in the order of those axes. As in NumPy, gathered axes stay in place if
/// they and the integers are neighbours, and otherwise go first.
std::vector<size_t> axis_order(const Selectors& selectors) {
  const auto is_gather = [&](size_t i) { return selectors[i].kind == Selector::Kind::Gather; };
  std::vector<size_t> order;
  std::vector<size_t> advanced;
  for (size_t i = 0; i < selectors.size(); ++i) {
    if (selectors[i].kind != Selector::Kind::Element) order.push_back(i);
    if (selectors[i].kind == Selector::Kind::Element || is_gather(i)) advanced.push_back(i);
  }
  if (!advanced.empty() && advanced.back() - advanced.front() >= advanced.size()) {
    std::ranges::sort(order, {}, [&](size_t i) { return std::pair(!is_gather(i), i); });
  }
  return order;
}

Shape shape_of(const Selectors& selectors, std::span<const size_t> order) {
  Shape shape;
  for (const size_t i : order) shape.push_back(selectors[i].elements.length);
  return shape;
}

Shape coordinates_of(const Selectors& selectors, std::span<const size_t> order, const Shape& axes) {
  Shape coordinates;
  for (size_t i = 0; i < selectors.size(); ++i) {
    const auto& [start, step, length] = selectors[i].elements;
    if (selectors[i].kind == Selector::Kind::NewAxis) continue;
    const auto place = static_cast<size_t>(std::ranges::find(order, i) - order.begin());
    coordinates.push_back(place == order.size() || length == 1 ? start : start + axes[place] * step);
  }
  return coordinates;
}

/// Gathers from neighbouring axes at once, as one axis.
Tensor gather(Context& context, const Tensor& tensor, size_t first, Values indices) {
  if (indices.size() == 1) return take(context, tensor, indices[0], first);
  const Shape& shape = context.shape(tensor);
  Value offset;
  for (size_t i = 0; i < indices.size(); ++i) {
    // Taking from the positions themselves wraps each index and checks it against its own axis.
    const Size stride = element_count(std::span(shape).subspan(first + i + 1, indices.size() - i - 1));
    const Tensor positions{
        context.builder.index(i64, {shape[first + i]}, [&](const Shape& axes) { return axes[0] * stride; })};
    const Value terms[] = {offset, take(context, positions, indices[i], 0)};
    offset = i == 0 ? terms[1] : apply(context, Primitive::Add, terms, "broadcast the indices");
  }
  std::vector<std::optional<Size>> merged(shape.begin(), shape.end());
  const auto begin = merged.begin() + static_cast<ptrdiff_t>(first);
  *begin = element_count(std::span(shape).subspan(first, indices.size()));
  merged.erase(begin + 1, begin + static_cast<ptrdiff_t>(indices.size()));
  return take(context, reshape(context, tensor, merged), offset, first);
}

}  // namespace

// Only the bounds that could make the slice read outside the axis are clamped: any other makes it empty.
Progression slice_of(Context& context, const Stride& slice, const Size& extent) {
  const Sizes& sizes = context.sizes;
  const std::vector<Value>& bounds = slice.bounds->items;
  const int64_t step = step_of(context, bounds[2]);
  Size floor = step > 0 ? 0 : -1;
  Size ceiling = step > 0 ? extent : extent - 1;
  const auto low_end = [&](const Value& value) {
    if (value.is<None>()) return floor;
    const auto [bound, from_end] = bound_of(context, value, extent);
    return from_end ? extent - sizes.least(-bound, extent - floor) : sizes.greatest(bound, floor);
  };
  const auto high_end = [&](const Value& value) {
    if (value.is<None>()) return ceiling;
    const auto [bound, from_end] = bound_of(context, value, extent);
    return from_end ? extent + bound : sizes.least(bound, ceiling);
  };
  const Size start = step > 0 ? low_end(bounds[0]) : high_end(bounds[0]);
  const Size stop = step > 0 ? high_end(bounds[1]) : low_end(bounds[1]);
  return {start, step, sizes.greatest(steps_between(start, stop, step), 0)};
}

Progression range_of(Context& context, const Stride& range) {
  const std::vector<Value>& bounds = range.bounds->items;
  const int64_t step = step_of(context, bounds[2]);
  const Size start = context.size(bounds[0], "the start of a range");
  return {start, step, steps_between(start, context.size(bounds[1], "the end of a range"), step)};
}

Tensor subscript(Context& context, const Tensor& tensor, const Value& index) {
  const Selectors selectors = selectors_of(context, tensor, index, context.is_batching);
  const std::vector<size_t> order = axis_order(selectors);
  const Tensor view = reindex(context, tensor, shape_of(selectors, order),
                              [&](const Shape& axes) { return coordinates_of(selectors, order, axes); });
  std::vector<Value> indices;
  size_t end = 0;
  for (size_t axis = 0; axis < order.size(); ++axis) {
    if (selectors[order[axis]].kind != Selector::Kind::Gather) continue;
    indices.push_back(selectors[order[axis]].indices);
    end = axis + 1;
  }
  return indices.empty() ? view : gather(context, view, end - indices.size(), indices);
}

Tensor update(Context& context, const Tensor& tensor, const Value& index, const Value& value) {
  const DType dtype = context.dtype(tensor);
  const auto what = [&] {
    return fmt::format("cannot assign {} to part of {}", context.show(value), context.show(tensor));
  };
  if (common_element({dtype}, element_of(context, value)) != Element{dtype}) {
    context.fail(ErrorCode::DTypeMismatch, what(), fmt::format("cast the value to {}", dtype.name()));
  }
  const Tensor converted = convert(context, value, dtype);
  const Shape& whole = context.shape(tensor);
  if (is_mask(context, index) && context.shape(converted).empty() &&
      shape_of(context, index).size() == whole.size()) {
    const Value operands[] = {broadcast_to(context, to_tensor(context, index), whole, what), converted,
                              tensor};
    return select(context, operands);
  }

  const Selectors selectors = selectors_of(context, tensor, index);
  if (std::ranges::count(selectors, Selector::Kind::Gather, &Selector::kind) > 0) {
    context.fail(ErrorCode::Unsupported,
                 "assigning through a tensor of indices is outside nybble's subset of NumPy",
                 "assign in a loop, or use ny.where");
  }
  const std::vector<size_t> order = axis_order(selectors);
  const Shape shape = shape_of(selectors, order);
  const Tensor patch = broadcast_to(context, converted, shape, what);
  const auto write = [&](graph::Value into, graph::Value from) {
    Shape axes = index_variables(shape);
    Shape target = coordinates_of(selectors, order, axes);
    if (shape == whole && target == axes) return from;
    return context.builder.emit(graph::Update{std::move(axes), std::move(target)}, {into, from},
                                context.builder.type(into));
  };
  Tensor result{write(tensor.id, patch.id)};
  if (tensor.imaginary) result.imaginary = write(*tensor.imaginary, patch.imaginary.value());
  return result;
}

}  // namespace nybble::check
