#include "check/promote.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "check/boxes.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

/// Python's tower: an integer adapts to a float, and a float to a complex number.
int height_of(DType dtype) { return is_complex(dtype) ? 2 : dtype.is_float() ? 1 : 0; }

Integer least_of(DType dtype) { return dtype.is_signed_integer() ? -(Integer{1} << (dtype.bits() - 1)) : 0; }
Integer greatest_of(DType dtype) { return least_of(dtype) + (Integer{1} << dtype.bits()) - 1; }

std::optional<DType> common_dtype(DType a, DType b) {
  if (a.is_integer() != b.is_integer()) return std::nullopt;
  if (a.is_integer()) {
    if (a.holds(b) || b.holds(a)) return a.holds(b) ? a : b;
    const int bits = 2 * std::max(a.bits(), b.bits());
    return bits <= 64 ? std::optional(DType::integer(bits, true)) : std::nullopt;
  }
  const bool is_double = part_dtype(a) == f64 || part_dtype(b) == f64;
  if (is_complex(a) || is_complex(b)) return is_double ? complex128 : complex64;
  return a.holds(b) ? a : b.holds(a) ? b : f32;
}

graph::Value double_constant(Context& context, double value) {
  return context.builder.constant(f64, std::bit_cast<uint64_t>(value));
}

/// A Python integer never wraps on its way into a dtype.
void require_range(Context& context, const Value& value, DType dtype) {
  const auto what = [&] { return fmt::format("{} does not fit in {}", context.show(value), dtype.name()); };
  constexpr std::string_view way_out = "use a wider dtype, or cast it to make it wrap";
  if (const auto* number = value.as<Integer>()) {
    if (!fits(*number, dtype)) context.fail(ErrorCode::OutOfRange, what(), way_out);
    return;
  }
  const auto* tensor = value.as<Tensor>();
  const DType source = element_of(context, value).dtype;
  if (!source.is_integer() || dtype.holds(source) || !shape_of(context, value).empty()) return;
  const auto least = static_cast<int64_t>(std::max(least_of(dtype), least_of(source)));
  const auto greatest = static_cast<int64_t>(std::min<Integer>(greatest_of(dtype), INT64_MAX));
  if (tensor == nullptr) {
    const Size& size = *value.as<Size>();
    const auto complain = [&] { return Complaint{ErrorCode::OutOfRange, what(), {"it is {}", {size}}}; };
    context.sizes.require(SizeFact::at_most(least, size), complain);
    if (dtype != u64) context.sizes.require(SizeFact::at_most(size, greatest), complain);
    return;
  }
  Builder& builder = context.builder;
  const auto above = builder.map(Primitive::LessEqual, {builder.scalar(least, source), tensor->id});
  const auto below = builder.map(Primitive::LessEqual, {tensor->id, builder.scalar(greatest, source)});
  const auto inside = builder.map(Primitive::And, {above, below});
  if (builder.constant_code(inside) == 1U) return;
  const std::string text = fmt::format("a Python integer does not fit in {}: {}", dtype.name(), way_out);
  builder.effect(graph::Assert{{context.reporter.attributed(text), {}}}, {inside});
}

}  // namespace

Element element_of(const Context& context, const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return {context.dtype(*tensor), tensor->is_weak};
  if (value.is<bool>()) return {boolean};
  if (const auto* number = value.as<Integer>()) return {*number > INT64_MAX ? u64 : i64, true};
  if (value.is<Size>()) return {i64, true};
  if (value.is<double>()) return {f64, true};
  if (value.is<std::complex<double>>()) return {complex128, true};
  if (is_quantized(value.as_tuple())) context.expected("a tensor", value, "ny.dequantize gives its values");
  context.expected("a tensor or a number", value,
                   value.is<TuplePtr>() ? "make a tensor of it with ny.array" : "");
}

const Shape& shape_of(const Context& context, const Value& value) {
  static const Shape scalar;
  if (is_opaque(context, value)) throw NeedsCall{};
  return value.is<Tensor>() ? context.shape(*value.as<Tensor>()) : scalar;
}

std::optional<Element> common_element(Element a, Element b) {
  if (a == b) return a;
  if (a.dtype == handle || b.dtype == handle) return std::nullopt;
  if (a.dtype.is_bool() || b.dtype.is_bool()) return a.dtype.is_bool() ? b : a;
  if (a.is_weak && b.is_weak) {
    if (height_of(a.dtype) == height_of(b.dtype)) return Element{u64, true};
    return height_of(a.dtype) > height_of(b.dtype) ? a : b;
  }
  if (a.is_weak) std::swap(a, b);
  if (b.is_weak) {
    if (height_of(b.dtype) <= height_of(a.dtype)) return a;
    b.dtype = is_complex(b.dtype) ? complex64 : f32;
  }
  const auto dtype = common_dtype(a.dtype, b.dtype);
  return dtype ? std::optional(Element{*dtype}) : std::nullopt;
}

Element promote(const Context& context, Values operands, std::string_view verb) {
  Element common = element_of(context, operands[0]);
  for (const Value& operand : operands.subspan(1)) {
    const Element next = element_of(context, operand);
    const auto joined = common_element(common, next);
    if (!joined) {
      std::string_view way_out = "an integer and a float need a cast, such as ny.f32(x)";
      if (common.dtype.is_integer() && next.dtype.is_integer())
        way_out = "no integer dtype holds both; cast one";
      if (common.dtype == handle || next.dtype == handle) way_out = "handles can only be moved";
      context.fail(ErrorCode::DTypeMismatch,
                   fmt::format("cannot {} {}", verb, context.show(operands, " and ")), way_out);
    }
    common = *joined;
  }
  return common;
}

DType arithmetic_dtype(DType dtype) { return dtype.is_float() && dtype.bits() < 16 ? f32 : dtype; }

DType native_dtype(DType dtype) {
  if (dtype.is_integer() && dtype.bits() < 8) return DType::integer(8, dtype.is_signed_integer());
  return dtype.is_float() && !dtype.is_native() ? f32 : dtype;
}

bool fits(Integer value, DType dtype) { return least_of(dtype) <= value && value <= greatest_of(dtype); }

Tensor to_tensor(Context& context, const Value& value) {
  if (const auto* tensor = value.as<Tensor>()) return *tensor;
  const DType dtype = element_of(context, value).dtype;
  Builder& builder = context.builder;
  if (const auto* truth = value.as<bool>()) return {builder.boolean_constant(*truth)};
  if (const auto* size = value.as<Size>()) return {.id = builder.scalar(*size), .is_weak = true};
  if (const auto* number = value.as<double>())
    return {.id = double_constant(context, *number), .is_weak = true};
  if (const auto* number = value.as<std::complex<double>>()) {
    return {double_constant(context, number->real()), double_constant(context, number->imag()), true};
  }
  require_range(context, value, dtype);
  return {.id = builder.constant(dtype, static_cast<uint64_t>(*value.as<Integer>())), .is_weak = true};
}

Tensor convert(Context& context, const Value& value, DType dtype) {
  const auto* number = value.as<Integer>();
  if (number != nullptr && height_of(dtype) > 0 && !fits(*number, i64) && !fits(*number, u64)) {
    return convert(context, static_cast<double>(*number), dtype);
  }
  if (dtype.is_integer() && element_of(context, value).is_weak) require_range(context, value, dtype);
  Builder& builder = context.builder;
  const DType part = part_dtype(dtype);
  Tensor result =
      each_part(to_tensor(context, value), [&](graph::Value id) { return builder.cast(id, part); });
  if (is_complex(dtype) && !result.imaginary) {
    result.imaginary = builder.fill(builder.constant(part, 0), context.shape(result));
  }
  result.is_weak = false;
  return result;
}

}  // namespace nybble::check
