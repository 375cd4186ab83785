#include "check/movement.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/promote.h"

namespace nybble::check {
namespace {

bool is_hidden(const Context& context, const Size& size) {
  return context.assumptions.mentions(size, SizeKind::Hidden);
}

/// Such as the size of `x[:1]`, which is 1 unless `x` is empty.
bool is_at_most_one(const Context& context, const Size& size) {
  return !size.constant() && context.sizes.proves(SizeFact::at_most(size, 1));
}

/// Of two sizes that must be equal, the one that says more.
const Size& more_precise(const Context& context, const Size& a, const Size& b) {
  return !a.constant() && (b.constant() || (is_hidden(context, a) && !is_hidden(context, b))) ? b : a;
}

Size common_size(Context& context, const Size& a, const Size& b) {
  if (a == b || b == 1) return a;
  if (a == 1) return b;
  if (context.sizes.proves_equal(a, b)) return more_precise(context, a, b);
  if (is_at_most_one(context, b)) return a;
  if (is_at_most_one(context, a)) return b;
  if (!is_hidden(context, a) || !is_hidden(context, b)) return more_precise(context, a, b);
  // Not max(a, b), which is wrong for 0 with 1.
  const Size a_is_one = 1 - min(1, max(a - 1, 1 - a));
  return context.sizes.forget(a + (b - a) * a_is_one);
}

/// How far one step along an axis of `target` elements moves in an axis of `size`: 0 or 1.
Size broadcast_step(Context& context, const Size& size, const Size& target, const Describe& what) {
  if (size == target) return 1;
  if (size == 1 || size == min(target, 1)) return 0;
  const auto complain = [&] {
    return Complaint{ErrorCode::ShapeMismatch,
                     what(),
                     {"the sizes {} and {} must match, or one must be 1", {target, size}}};
  };
  if (context.sizes.proves_equal(size, target)) return 1;
  if (is_at_most_one(context, size)) {
    context.sizes.require(SizeFact::at_most(min(target, 1), size), complain);  // Both may be empty.
    return 0;
  }
  if (is_hidden(context, size) && !context.sizes.proves(SizeFact::differ(size, 1))) {
    const auto distance = [&](const Size& other) { return max(size - other, other - size); };
    context.sizes.require(SizeFact::equal(min(distance(1), distance(target)), 0), complain);
    return min(size - 1, 1);
  }
  context.sizes.require_equal(size, target, complain);
  return 1;
}

Shape without_units(Shape shape) {
  std::erase(shape, Size(1));
  return shape;
}

/// Removes from both the sizes that they share.
void cancel(Shape& a, Shape& b) {
  std::erase_if(a, [&](const Size& size) {
    const auto found = std::ranges::find(b, size);
    if (found == b.end() || size == 0) return false;
    b.erase(found);
    return true;
  });
}

}  // namespace

void check_rank(const Context& context, size_t rank) {
  if (rank <= max_rank) return;
  context.fail(ErrorCode::Limit, fmt::format("a tensor has at most {} axes, but this has {}", max_rank, rank),
               "merge some with `reshape`");
}

Shape common_shape(Context& context, Values values) {
  Shape common;
  for (const Value& value : values) {
    const Shape& shape = shape_of(context, value);
    if (shape.size() > common.size()) common.insert(common.begin(), shape.size() - common.size(), 1);
    Size* place = common.data() + (common.size() - shape.size());
    for (const Size& size : shape) {
      *place = common_size(context, *place, size);
      ++place;
    }
  }
  return common;
}

Tensor reindex(Context& context, const Tensor& tensor, const Shape& shape, const IndexMap& source) {
  check_rank(context, shape.size());
  return each_part(tensor, [&](graph::Value id) { return context.builder.reindex(id, shape, source); });
}

Tensor with_shape(Context& context, const Tensor& tensor, const Shape& shape) {
  if (context.shape(tensor) == shape) return tensor;
  return reindex(context, tensor, shape, [](const Shape& axes) { return axes; });
}

Tensor broadcast_to(Context& context, const Tensor& tensor, const Shape& shape, const Describe& what) {
  const Shape& own = context.shape(tensor);
  if (own == shape) return tensor;
  if (own.size() > shape.size()) {
    context.fail(ErrorCode::ShapeMismatch, what(),
                 fmt::format("broadcasting cannot go from {} axes to {}", own.size(), shape.size()));
  }
  const size_t added = shape.size() - own.size();
  Shape steps;
  for (size_t axis = 0; axis < own.size(); ++axis) {
    steps.push_back(broadcast_step(context, own[axis], shape[added + axis], what));
  }
  return reindex(context, tensor, shape, [&](const Shape& axes) {
    Shape source;
    for (size_t axis = 0; axis < own.size(); ++axis) source.push_back(axes[added + axis] * steps[axis]);
    return source;
  });
}

Tensor transpose(Context& context, const Tensor& tensor, std::span<const size_t> order) {
  Shape shape;
  for (const size_t axis : order) shape.push_back(context.shape(tensor)[axis]);
  return reindex(context, tensor, shape, [&](const Shape& axes) {
    Shape source(axes.size());
    for (size_t i = 0; i < axes.size(); ++i) source[order[i]] = axes[i];
    return source;
  });
}

Tensor reshape(Context& context, const Tensor& tensor, std::span<const std::optional<Size>> sizes) {
  check_rank(context, sizes.size());
  const Shape& own = context.shape(tensor);
  Shape have = own;
  Shape want;
  for (const auto& size : sizes) {
    if (size) want.push_back(*size);
  }
  const bool infers = want.size() < sizes.size();
  cancel(have, want);
  const Size count = element_count(have);
  const Size divisor = element_count(want);
  const auto complain = [&](const char* detail) -> Complain {
    return [&, detail] {
      Shape written;
      for (const auto& size : sizes) written.push_back(size.value_or(-1));
      const std::string what =
          fmt::format("cannot reshape {} to {}", context.show(tensor), context.show(tuple_of(written)));
      return Complaint{ErrorCode::ShapeMismatch, what, {detail, {count, divisor}}};
    };
  };

  std::optional<Size> inferred;
  if (!infers) {
    context.sizes.require_equal(count, divisor, complain("the element counts {} and {} must match"));
  } else if (inferred = divisor == 0 ? std::nullopt : exact_div(count, divisor); !inferred) {
    const Complain not_multiple = complain("{} must be a multiple of {}");
    context.sizes.require(SizeFact::differ(divisor, 0), not_multiple);
    context.sizes.require(SizeFact::equal(floor_mod(count, divisor), 0), not_multiple);
    inferred = floor_div(count, divisor);
  }
  Shape shape;
  for (const auto& size : sizes) shape.push_back(size ? *size : *inferred);

  if (without_units(shape) != without_units(own)) {
    return each_part(tensor, [&](graph::Value id) {
      return context.builder.emit(graph::Reshape{}, {id}, {context.builder.type(id).dtype, shape});
    });
  }
  return reindex(context, tensor, shape, [&](const Shape& axes) {
    Shape source;
    size_t next = 0;
    for (const Size& size : own) {
      while (size != 1 && shape[next] == 1) ++next;
      source.push_back(size == 1 ? Size(0) : axes[next++]);
    }
    return source;
  });
}

Tensor concatenate(Context& context, Values values, size_t axis) {
  const DType dtype = promote(context, values, "concatenate").dtype;
  Shape shape = shape_of(context, values[0]);
  for (const Value& value : values.subspan(1)) {
    const auto what = [&] {
      return fmt::format("cannot concatenate {} and {}", context.show(values[0]), context.show(value));
    };
    const Shape& own = shape_of(context, value);
    if (own.size() != shape.size()) context.fail(ErrorCode::ShapeMismatch, what(), "their ranks must match");
    for (size_t i = 0; i < own.size(); ++i) {
      if (i == axis) continue;
      context.sizes.require_equal(shape[i], own[i], [&] {
        return Complaint{
            ErrorCode::ShapeMismatch,
            what(),
            {fmt::format("the sizes {{}} and {{}} on axis {} must match", i), {shape[i], own[i]}}};
      });
      shape[i] = more_precise(context, shape[i], own[i]);
    }
  }

  Builder::Ids real;
  Builder::Ids imaginary;
  Size total;
  for (const Value& value : values) {
    shape[axis] = shape_of(context, value)[axis];
    if (shape[axis] == 0 && (!real.empty() || &value != &values.back())) continue;
    total = total + shape[axis];
    const Tensor piece = with_shape(context, convert(context, value, dtype), shape);
    real.push_back(piece.id);
    if (piece.imaginary) imaginary.push_back(*piece.imaginary);
  }
  shape[axis] = total;
  const auto join = [&](const Builder::Ids& pieces) {
    if (pieces.size() == 1) return pieces[0];
    return context.builder.emit(graph::Concatenate{axis}, pieces, {part_dtype(dtype), shape});
  };
  return {join(real), imaginary.empty() ? std::nullopt : std::optional(join(imaginary))};
}

Tensor take(Context& context, const Tensor& tensor, const Value& indices, size_t axis) {
  const Tensor given = to_tensor(context, indices);
  if (!context.dtype(given).is_integer())
    context.expected("integers as indices", indices, "cast them, as in ny.i64(i)");
  const graph::Value positions = context.builder.cast(given.id, native_dtype(context.dtype(given)));
  Shape shape = context.shape(tensor);
  const auto place = shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  shape.insert(place, context.shape(given).begin(), context.shape(given).end());
  check_rank(context, shape.size());
  return each_part(tensor, [&](graph::Value id) {
    return context.builder.emit(graph::Take{axis}, {id, positions}, {context.builder.type(id).dtype, shape});
  });
}

Tensor pack(Context& context, const Tensor& tensor) {
  const int bits = context.dtype(tensor).bits();
  Shape shape = context.shape(tensor);
  if (bits >= 8 || shape.empty())
    context.expected("a tensor of elements under 8 bits, with at least one axis", tensor);
  shape.back() = ceil_div(shape.back() * bits, 8);
  return {context.builder.emit(graph::Pack{}, {tensor.id}, {u8, shape})};
}

Tensor unpack(Context& context, const Tensor& bytes, DType dtype, const std::optional<Size>& count) {
  Shape shape = context.shape(bytes);
  if (context.dtype(bytes) != u8 || shape.empty())
    context.expected("a u8 tensor with at least one axis", bytes);
  if (dtype.bits() >= 8) context.expected("a dtype of under 8 bits", dtype, "use ny.bitcast for whole bytes");
  const Size room = floor_div(shape.back() * 8, dtype.bits());
  shape.back() = count.value_or(room);
  context.sizes.require(SizeFact::at_most(shape.back(), room), [&] {
    return Complaint{ErrorCode::ShapeMismatch,
                     fmt::format("{} is too short", context.show(bytes)),
                     {"a row holds {} elements, not {}", {room, shape.back()}}};
  });
  return {context.builder.emit(graph::Unpack{}, {bytes.id}, {dtype, shape})};
}

graph::Value interleave(Context& context, const Tensor& tensor) {
  Shape shape = context.shape(tensor);
  shape.emplace_back(1);
  const Tensor parts =
      reindex(context, tensor, shape, [](const Shape& axes) { return Shape(axes.begin(), axes.end() - 1); });
  const Value pieces[] = {Tensor{parts.id}, Tensor{parts.imaginary.value()}};
  return concatenate(context, pieces, shape.size() - 1).id;
}

Tensor deinterleave(Context& context, graph::Value pairs) {
  const Shape& paired = context.builder.type(pairs).shape;
  const auto part = [&](int64_t position) {
    return context.builder.reindex(pairs, Shape(paired.begin(), paired.end() - 1), [&](Shape axes) {
      axes.emplace_back(position);
      return axes;
    });
  };
  return {part(0), part(1)};
}

}  // namespace nybble::check
