#include "check/promote.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "check/boxes.h"
#include "check/quantized.h"
#include "check/ranges.h"

namespace nybble::check {
namespace {

/// Python's tower: an integer adapts to a float, and a float to a complex number.
int height_of(DType dtype) { return is_complex(dtype) ? 2 : dtype.is_float() ? 1 : 0; }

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

constexpr std::string_view how_to_fit = "use a wider dtype, or cast it to make it wrap";

/// The part of the dtype's range that a value of `source` can be compared with.
std::pair<int64_t, int64_t> limits_within(DType dtype, DType source) {
  return {static_cast<int64_t>(std::max(integer_range(dtype).least, integer_range(source).least)),
          static_cast<int64_t>(std::min<Integer>(integer_range(dtype).greatest, INT64_MAX))};
}

void assert_range(Context& context, graph::Value value, DType dtype) {
  Builder& builder = context.builder;
  const DType source = builder.type(value).dtype;
  const auto [least, greatest] = limits_within(dtype, source);
  const auto above = builder.map(Primitive::LessEqual, {builder.scalar(least, source), value});
  const auto below = builder.map(Primitive::LessEqual, {value, builder.scalar(greatest, source)});
  auto inside = builder.map(Primitive::And, {above, below});
  for (Shape shape = builder.type(inside).shape; !shape.empty();) {
    shape.pop_back();
    inside = builder.emit(graph::Reduce{Primitive::And, shape.size()}, {inside}, {boolean, shape});
  }
  const std::string text = fmt::format("a Python integer does not fit in {}: {}", dtype.name(), how_to_fit);
  builder.effect(graph::Assert{{context.reporter.attributed(text), {}}}, {inside});
}

/// Most such tensors are proved to fit. Of the others, only the elements show which values are chosen.
void require_range_of_elements(Context& context, const Tensor& tensor, DType dtype) {
  const IntegerRange range = integer_range(context.builder, tensor.id);
  if (range.is_within(integer_range(dtype))) return;
  if (context.shape(tensor).empty()) return assert_range(context, tensor.id, dtype);
  for (const Integer example : range.examples) {
    if (fits(example, dtype) || context.is_saved) continue;
    context.fail(
        ErrorCode::OutOfRange,
        fmt::format("{} can hold {}, which does not fit in {}", context.show(tensor), example, dtype.name()),
        fmt::format("it is made of Python numbers, so it takes the dtype that it meets; give it one "
                    "with a cast, such as ny.{}(...)",
                    range.is_within(integer_range(i16))   ? "i16"
                    : range.is_within(integer_range(i32)) ? "i32"
                                                          : "i64"));
  }
  assert_range(context, tensor.id, dtype);
}

/// A Python integer never wraps on its way into a dtype, nor does a tensor that is made of them.
void require_range(Context& context, const Value& value, DType dtype) {
  const auto what = [&] { return fmt::format("{} does not fit in {}", context.show(value), dtype.name()); };
  if (const auto* number = value.as<Integer>()) {
    if (!fits(*number, dtype)) context.fail(ErrorCode::OutOfRange, what(), how_to_fit);
    return;
  }
  const DType source = element_of(context, value).dtype;
  if (!source.is_integer() || dtype.holds(source)) return;
  if (const auto* tensor = value.as<Tensor>()) return require_range_of_elements(context, *tensor, dtype);
  const auto [least, greatest] = limits_within(dtype, source);
  const Size& size = *value.as<Size>();
  const auto complain = [&] { return Complaint{ErrorCode::OutOfRange, what(), {"it is {}", {size}}}; };
  context.sizes.require(SizeFact::at_most(least, size), complain);
  if (dtype != u64) context.sizes.require(SizeFact::at_most(size, greatest), complain);
}

std::string how_to_meet(const Context& context, DType a, DType b) {
  if (a == handle || b == handle) return "handles can only be moved";
  if (a.is_integer() && b.is_integer()) return "no integer dtype holds both; cast one";
  const std::string_view integer = context.reporter.integer_operand;
  return fmt::format(
      "an integer and a float need a cast{} ny.{}({})", integer.empty() ? ", such as" : ": write",
      part_dtype(a) == f64 || part_dtype(b) == f64 ? "f64" : "f32", integer.empty() ? "x" : integer);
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
      const auto own = [](Element each) { return each.is_weak && each.dtype.is_float() ? f32 : each.dtype; };
      context.fail(ErrorCode::DTypeMismatch,
                   fmt::format("cannot {} {}", verb, context.show(operands, " and ")),
                   how_to_meet(context, own(common), own(next)));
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

bool fits(Integer value, DType dtype) { return IntegerRange{value, value}.is_within(integer_range(dtype)); }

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
