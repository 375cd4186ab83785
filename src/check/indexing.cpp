#include "check/indexing.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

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

Values items_in(const Value& index) {
  return index.is<TuplePtr>() ? Values(index.as_tuple()->items) : Values(&index, 1);
}

bool is_mask(const Context& context, const Value& item) {
  if (const TupleData* list = item.as_tuple()) {
    return !list->items.empty() &&
           std::ranges::all_of(list->items, [&](const Value& each) { return is_mask(context, each); });
  }
  return item.is_numeric() && element_of(context, item).dtype.is_bool();
}

bool has_many(const Context& context, const Value& item) {
  return item.is<TuplePtr>() || !shape_of(context, item).empty();
}

Describe cannot_assign(const Context& context, const Tensor& tensor, const Value& value) {
  return [&] {
    return fmt::format("cannot assign {} to part of {}", context.show(value), context.show(tensor));
  };
}

/// In the tensor's dtype.
Tensor assignable(Context& context, const Tensor& tensor, const Value& value) {
  const DType dtype = context.dtype(tensor);
  if (common_element({dtype}, element_of(context, value)) != Element{dtype}) {
    context.fail(ErrorCode::DTypeMismatch, cannot_assign(context, tensor, value)(),
                 fmt::format("cast the value to {}", dtype.name()));
  }
  return convert(context, value, dtype);
}

Selectors selectors_of(Context& context, const Tensor& tensor, const Value& index,
                       bool gathers_scalars = false) {
  using enum Selector::Kind;
  const Shape& shape = context.shape(tensor);
  const Values items = items_in(index);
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
                   "use ny.where; a mask can only assign, as in `x[m] = 0` or `x[m] = y[m] * 2`");
    } else if (item.is<Stride>() && !item.as<Stride>()->is_range) {
      selectors.push_back({Slice, slice_of(context, *item.as<Stride>(), shape[axis++])});
    } else if (has_many(context, item) || (gathers_scalars && item.is<Tensor>() &&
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
  const Tensor converted = assignable(context, tensor, value);
  const Shape& whole = context.shape(tensor);
  const Selectors selectors = selectors_of(context, tensor, index);
  const std::vector<size_t> order = axis_order(selectors);
  const Shape shape = shape_of(selectors, order);
  const Tensor patch = broadcast_to(context, converted, shape, cannot_assign(context, tensor, value));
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

std::optional<MaskedPart> masked_part(Context& context, const Tensor& tensor, const Value& index) {
  const Values items = items_in(index);
  const auto found = std::ranges::find_if(items, [&](const Value& item) { return is_mask(context, item); });
  if (found == items.end()) return std::nullopt;
  const Values before(items.begin(), found);
  const Values after(found + 1, items.end());
  const auto picks_many = [&](const Value& item) {
    return is_mask(context, item) || has_many(context, item);
  };
  if (std::ranges::any_of(before, picks_many) || std::ranges::any_of(after, picks_many)) {
    context.fail(ErrorCode::Unsupported,
                 "a mask beside another, or beside a tensor of indices, is outside nybble's subset of NumPy",
                 "make one mask of all their axes");
  }
  const Tensor mask = found->is<TuplePtr>() ? table(context, *found, boolean) : to_tensor(context, *found);
  const size_t mask_axes = context.shape(mask).size();
  std::vector<Value> plain(before.begin(), before.end());
  plain.insert(plain.end(), mask_axes, Stride{false, tuple_of({None{}, None{}, None{}})});
  plain.insert(plain.end(), after.begin(), after.end());
  const Value whole_axes = tuple_of(std::move(plain));

  const Shape shape = context.shape(subscript(context, tensor, whole_axes));
  const auto keeps_axes = std::not_fn(&Value::is_numeric);
  const auto axes_of = [&](Values some) {
    return static_cast<size_t>(std::ranges::count_if(some, keeps_axes));
  };
  const size_t later_axes = std::ranges::any_of(before, &Value::is<Ellipsis>)
                                ? axes_of(after)
                                : shape.size() - axes_of(before) - mask_axes;
  const auto end = shape.end() - static_cast<ptrdiff_t>(later_axes);
  const Shape covered(end - static_cast<ptrdiff_t>(mask_axes), end);
  const Tensor fitted = broadcast_to(context, mask, covered, [&] {
    return fmt::format("the mask {} does not suit {}", context.show(mask), context.show(tensor));
  });
  const Tensor stretched = reindex(context, fitted, shape, [&](const Shape& axes) {
    const auto last = axes.end() - static_cast<ptrdiff_t>(later_axes);
    return Shape(last - static_cast<ptrdiff_t>(mask_axes), last);
  });
  const bool integers_are_neighbours = std::ranges::is_partitioned(before, keeps_axes) &&
                                       std::ranges::is_partitioned(after, &Value::is_numeric);
  return MaskedPart{whole_axes, stretched, mask_axes, later_axes,
                    integers_are_neighbours || shape.size() == mask_axes + later_axes};
}

Value spread(Context& context, const MaskedPart& part, const Value& value) {
  const Shape& shape = shape_of(context, value);
  if (shape.size() <= part.later_axes) return value;
  const size_t selected = shape.size() - part.later_axes - 1;
  if (shape[selected] != 1 || !part.stays_in_place) {
    context.fail(
        ErrorCode::Unsupported,
        fmt::format("assigning {} through a mask is outside nybble's subset of NumPy", context.show(value)),
        "give all the selected elements one value, or read through the same mask: `x[m] = y[m]`");
  }
  std::vector<std::optional<Size>> sizes(shape.begin(), shape.end());
  sizes.insert(sizes.erase(sizes.begin() + static_cast<ptrdiff_t>(selected)), part.mask_axes, Size(1));
  return reshape(context, *value.as<Tensor>(), sizes);
}

Tensor update_masked(Context& context, const Tensor& tensor, const MaskedPart& part, const Value& value) {
  Tensor patch = assignable(context, tensor, value);
  const Tensor old = subscript(context, {tensor.id, tensor.imaginary}, part.index);
  if (!context.shape(patch).empty())
    patch = broadcast_to(context, patch, context.shape(old), cannot_assign(context, tensor, value));
  const Value choices[] = {part.mask, patch, old};
  const Tensor chosen = select(context, choices);
  return old.id == tensor.id ? chosen : update(context, tensor, part.index, chosen);
}

std::optional<Scatter> scatter(Context& context, const Tensor& tensor, const Value& index,
                               const Value& value) {
  const auto is_indices = [&](const Value& item) { return has_many(context, item); };
  if (std::ranges::none_of(items_in(index), is_indices)) return std::nullopt;
  const Selectors selectors = selectors_of(context, tensor, index);
  std::vector<Value> indices;
  for (const Selector& selector : selectors) {
    if (selector.kind == Selector::Kind::Gather) indices.push_back(selector.indices);
  }
  const Shape turns = common_shape(context, indices);
  const std::optional<Size> count = element_count(turns);
  std::vector<Value> items;
  std::vector<Value> varies;
  auto next = indices.begin();
  for (const Value& item : items_in(index)) {
    varies.emplace_back(is_indices(item));
    if (!is_indices(item)) {
      items.push_back(item);
      continue;
    }
    const Tensor all = broadcast_to(context, to_tensor(context, *next++), turns, [&] {
      return fmt::format("cannot broadcast the indices {}", context.show(indices, " and "));
    });
    items.emplace_back(reshape(context, all, {&count, 1}));
  }

  Tensor values = assignable(context, tensor, value);
  if (!context.shape(values).empty()) {
    const std::vector<size_t> order = axis_order(selectors);
    const auto first =
        std::ranges::find(order, Selector::Kind::Gather, [&](size_t i) { return selectors[i].kind; }) -
        order.begin();
    Shape shape = shape_of(selectors, order);
    const auto place = shape.erase(shape.begin() + first, shape.begin() + first + std::ssize(indices));
    std::vector<std::optional<Size>> by_turn{count};
    by_turn.insert(by_turn.end(), shape.begin(), shape.end());
    shape.insert(place, turns.begin(), turns.end());
    std::vector<size_t> turns_first(shape.size());
    std::iota(turns_first.begin(), turns_first.end(), size_t{0});
    std::rotate(turns_first.begin(), turns_first.begin() + first,
                turns_first.begin() + first + std::ssize(turns));
    values = broadcast_to(context, values, shape, cannot_assign(context, tensor, value));
    values = reshape(context, transpose(context, values, turns_first), by_turn);
  }
  return Scatter{tuple_of(std::move(items)), tuple_of(std::move(varies)), *count, values};
}

}  // namespace nybble::check
