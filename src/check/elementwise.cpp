#include "check/elementwise.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/movement.h"
#include "check/promote.h"
#include "check/ranges.h"

namespace nybble::check {
namespace {

/// Gives every operand the common shape, but leaves scalars as they are.
void broadcast_operands(Context& context, std::span<Tensor> tensors, Values written, std::string_view verb) {
  const Describe what = [&] { return fmt::format("cannot {} {}", verb, context.show(written, " and ")); };
  const Shape shape = common_shape(context, written);
  for (Tensor& tensor : tensors) {
    if (!context.shape(tensor).empty()) tensor = broadcast_to(context, tensor, shape, what);
  }
}

/// As in NumPy, bools add and multiply as logic.
Primitive on_bools(Primitive primitive) {
  if (primitive == Primitive::Add || primitive == Primitive::Max) return Primitive::Or;
  return primitive == Primitive::Mul || primitive == Primitive::Min ? Primitive::And : primitive;
}

void require_support(const Context& context, const PrimitiveRow& row, DType dtype, Values operands,
                     std::string_view verb) {
  std::string_view way_out;
  if (dtype == handle) {
    way_out = "handles can only be moved";
  } else if (dtype.kind() == DTypeKind::Complex) {
    way_out = "this takes real numbers; use `.real`, `.imag` or ny.abs";
  } else if (dtype.is_float() && !row.takes_floats) {
    way_out = "this takes integers; ny.bitcast gives a float's bits";
  } else if (dtype.is_integer() && !row.takes_integers) {
    way_out = "this takes floats; cast first, as in ny.f32(x)";
  } else if (dtype.is_bool() && !row.takes_bool) {
    way_out = "this takes numbers; cast first, as in ny.i32(x), or use `~`, `&`, `|` and `^`";
  } else {
    return;
  }
  context.fail(ErrorCode::DTypeMismatch, fmt::format("cannot {} {}", verb, context.show(operands, " and ")),
               way_out);
}

/// Comparing has an answer even where the other operand could not hold the number.
DType comparison_dtype(const Context& context, DType dtype, Values operands) {
  if (dtype.is_bool()) return u8;
  const auto may_not_fit = [&](const Value& operand) {
    if (const auto* number = operand.as<Integer>()) return !fits(*number, dtype);
    const auto* tensor = operand.as<Tensor>();
    return tensor != nullptr && tensor->is_weak && !context.shape(*tensor).empty() &&
           !integer_range(context.builder, tensor->id).is_within(integer_range(dtype));
  };
  return dtype.is_integer() && dtype != u64 && std::ranges::any_of(operands, may_not_fit) ? i64 : dtype;
}

}  // namespace

Tensor apply(Context& context, Primitive primitive, Values operands, std::string_view verb) {
  const auto [promoted, is_weak] = promote(context, operands, verb);
  DType dtype = arithmetic_dtype(promoted);
  if (dtype.is_bool()) primitive = on_bools(primitive);
  const PrimitiveRow& row = row_of(primitive);
  if (row.gives_bool && !(dtype.is_bool() && row.takes_bool))
    dtype = comparison_dtype(context, dtype, operands);
  if (is_weak && !row.takes_integers) dtype = dtype.is_integer() ? f64 : dtype;
  require_support(context, row, dtype, operands, verb);

  Builder& builder = context.builder;
  std::vector<Tensor> tensors;
  for (const Value& operand : operands) {
    // A tensor goes straight to the native dtype, but a Python number is first rounded like its partner.
    const Tensor source =
        element_of(context, operand).is_weak ? convert(context, operand, dtype) : to_tensor(context, operand);
    tensors.push_back({builder.cast(source.id, native_dtype(dtype))});
  }
  broadcast_operands(context, tensors, operands, verb);
  Builder::Ids ids;
  for (const Tensor& tensor : tensors) ids.push_back(tensor.id);
  const graph::Value result = builder.map(primitive, std::move(ids));
  if (row.gives_bool) return {result};
  return {.id = builder.cast(result, dtype), .is_weak = is_weak};
}

Tensor select(Context& context, Values operands) {
  if (const DType given = element_of(context, operands[0]).dtype; given == handle || is_complex(given)) {
    context.fail(
        ErrorCode::DTypeMismatch,
        fmt::format("the condition must be bool or a real number, but it is {}", context.show(operands[0])),
        "compare it, as in `x != 0`");
  }
  const auto [dtype, is_weak] = promote(context, operands.subspan(1), "choose between");
  Tensor tensors[] = {cast(context, operands[0], boolean), convert(context, operands[1], dtype),
                      convert(context, operands[2], dtype)};
  broadcast_operands(context, tensors, operands, "broadcast");
  const auto choose = [&](graph::Value if_true, graph::Value if_false) {
    return context.builder.map(Primitive::Select, {tensors[0].id, if_true, if_false});
  };
  Tensor result{.id = choose(tensors[1].id, tensors[2].id), .is_weak = is_weak};
  if (tensors[1].imaginary) result.imaginary = choose(*tensors[1].imaginary, *tensors[2].imaginary);
  return result;
}

Tensor cast(Context& context, const Value& value, DType dtype, std::optional<Rounding> rounding,
            bool saturate, std::optional<Tensor> random) {
  const DType from = element_of(context, value).dtype;
  const bool drops_imaginary = from.kind() == DTypeKind::Complex && dtype.kind() != DTypeKind::Complex;
  if (drops_imaginary || (from == handle) != (dtype == handle)) {
    context.fail(ErrorCode::DTypeMismatch,
                 fmt::format("cannot cast {} to {}", context.show(value), dtype.name()),
                 drops_imaginary ? "take `.real` or ny.abs first" : "handles can only be moved");
  }
  const DType part = part_dtype(dtype);
  const bool is_huge = value.is<Integer>() && !fits(*value.as<Integer>(), from) && part.is_float();
  const Tensor source = is_huge ? convert(context, value, f64) : to_tensor(context, value);
  const bool is_exact = !part_dtype(from).is_float() ? !part.is_float() : part.holds(part_dtype(from));
  CastMode mode{rounding.value_or(part.is_float() ? Rounding::NearestEven : Rounding::TowardZero), saturate};
  if (is_exact || part.is_bool() || from.is_bool()) mode.rounding = Rounding::NearestEven;

  Builder& builder = context.builder;
  const Tensor result = each_part(source, [&](graph::Value id) {
    if (mode.rounding != Rounding::Stochastic) return builder.cast(id, part, mode);
    return builder.emit(graph::Cast{mode}, {id, random.value().id}, {part, context.shape(source)});
  });
  return convert(context, Tensor{result.id, result.imaginary}, dtype);
}

Tensor bitcast(Context& context, const Value& value, DType dtype) {
  const Tensor source = to_tensor(context, value);
  const DType from = context.dtype(source);
  if (from == dtype) return {source.id, source.imaginary};
  std::string way_out;
  if (from == handle || dtype == handle) {
    way_out = "handles can only be moved";
  } else if (source.imaginary || dtype.kind() == DTypeKind::Complex) {
    way_out = "use `.real`, `.imag` and ny.complex";
  } else if (dtype.is_bool()) {
    way_out = "compare with zero instead";
  } else if (from.bytes() != dtype.bytes()) {
    way_out = fmt::format("they have {} and {} bits; choose a dtype of the same width, or use `.view`",
                          from.bits(), dtype.bits());
  } else {
    return {context.builder.bitcast(source.id, dtype)};
  }
  context.fail(ErrorCode::DTypeMismatch,
               fmt::format("cannot bitcast {} to {}", context.show(value), dtype.name()), way_out);
}

Tensor make_complex(Context& context, Values parts) {
  const auto [dtype, is_weak] = promote(context, parts, "pair");
  if (!dtype.is_float() && !(is_weak && dtype.is_integer())) {
    context.fail(ErrorCode::DTypeMismatch, fmt::format("cannot pair {}", context.show(parts, " and ")),
                 "the parts of a complex number are floats");
  }
  const Shape shape = common_shape(context, parts);
  const auto part = [&](const Value& value) {
    const Tensor converted = convert(context, value, is_weak || dtype == f64 ? f64 : f32);
    return broadcast_to(context, converted, shape,
                        [&] { return "cannot pair " + context.show(parts, " and "); })
        .id;
  };
  return {part(parts[0]), part(parts[1]), is_weak};
}

}  // namespace nybble::check
