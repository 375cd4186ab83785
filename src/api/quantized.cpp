#include "nybble/quantized.h"

#include <algorithm>
#include <utility>

#include "api/known.h"
#include "check/quantized.h"
#include "nybble/error.h"
#include "nybble/kernel.h"

namespace nybble {
namespace {

namespace field = check::quantized_field;

/// Ends the name of a repacked layout whose parts are those of the transpose.
constexpr const char* transposed_mark = ".T";

const Value& field_of(const Value& quantized, size_t position) { return quantized.tuple().items[position]; }

Value or_none(const std::string& text) { return text.empty() ? Value() : Value(text); }

template <class T>
Value or_none(const std::optional<T>& value) {
  return value ? Value(*value) : Value();
}

Value tuple_of(std::span<const int64_t> numbers) { return Tuple{{numbers.begin(), numbers.end()}}; }

std::vector<int64_t> copy_of(std::span<const int64_t> numbers) { return {numbers.begin(), numbers.end()}; }

Tensor view_of(const Tensor& tensor, DType dtype, std::span<const int64_t> shape,
               std::span<const int64_t> strides) {
  return {dtype,   tensor.data(),  shape,
          strides, tensor.owner(), {.read_only = tensor.is_read_only(), .device = tensor.device()}};
}

Tensor with_axes_swapped(const Tensor& tensor, size_t first) {
  std::vector<int64_t> shape = copy_of(tensor.shape());
  std::vector<int64_t> strides = copy_of(tensor.strides());
  std::swap(shape.at(first), shape.at(first + 1));
  std::swap(strides[first], strides[first + 1]);
  return view_of(tensor, tensor.dtype(), shape, strides);
}

/// The memory of `elements` as `qdata`. Empty unless they are packed along the axis in whole bytes.
std::optional<Tensor> as_qdata(const Tensor& elements, size_t axis) {
  const int bits = elements.dtype().bits();
  if (bits >= 8)
    return view_of(elements, bits == 8 ? u8 : elements.dtype(), elements.shape(), elements.strides());
  std::vector<int64_t> shape = copy_of(elements.shape());
  std::vector<int64_t> strides = copy_of(elements.strides());
  if (!elements.is_packed() || strides[axis] != 1) return std::nullopt;
  for (size_t i = 0; i < shape.size(); i++) {
    int64_t& count = i == axis ? shape[i] : strides[i];
    if (count * bits % 8 != 0) return std::nullopt;
    count = count * bits / 8;
  }
  return view_of(elements, u8, shape, strides);
}

Value from_parts(const Tensor& qdata, const Tensor& scale, const Value& format,
                 const Quantized::Parts& parts) {
  // A kernel's results are new memory. So the library checks the parts, and the views are put in here.
  static const Kernel without_data = Kernel::library("_quantized_without_data");
  static const Kernel with_copies = Kernel::library("_quantized_from_parts");
  const Value shape = parts.shape.empty() ? Value() : tuple_of(parts.shape);
  Tuple checked = without_data(qdata, scale, format, parts.per_tensor_scale, shape, parts.axis).tuple();
  const auto rank = static_cast<int64_t>(qdata.rank());
  const std::optional<Tensor> bytes = as_qdata(qdata, static_cast<size_t>((parts.axis + rank) % rank));
  if (!bytes || scale.is_packed())
    return with_copies(qdata, scale, format, parts.per_tensor_scale, shape, parts.axis);
  checked.items[field::qdata] = *bytes;
  checked.items[field::scale] =
      view_of(scale, *checked.items[field::scale].as<DType>(), scale.shape(), scale.strides());
  return checked;
}

Value run_quantizer(const Kernel& kernel, const Tensor& x, const Value& format,
                    const QuantizeOptions& options) {
  return kernel(x, format, options.axis, or_none(options.scaling_mode), options.per_tensor_scale,
                or_none(options.rounding), or_none(options.seed), or_none(options.preset));
}

Tensor run_product(const Kernel& kernel, const Value& a, const Value& b, const ProductOptions& options) {
  return kernel(a, b, or_none(options.addend), or_none(options.dtype), or_none(options.accumulate)).tensor();
}

}  // namespace

Quantized::Quantized(Value value) : value_(std::move(value)) {
  const auto* tuple = value_.as<Tuple>();
  if (!tuple || !is(*tuple) || tuple->items.size() != field::count ||
      field_of(value_, field::extent).tensor().rank() < 2)
    throw CallError("expected a Quantized, not " + value_.description());
}

Quantized::Quantized(const Tensor& qdata, const Tensor& scale, const Value& format, const Parts& parts)
    : value_(from_parts(qdata, scale, format, parts)) {}

Quantized::Quantized(const Tensor& qdata, const Tensor& scale, const Value& format)
    : Quantized(qdata, scale, format, Parts{}) {}

const RecordType& Quantized::record() {
  static const RecordType record(check::quantized_class());
  return record;
}

Constant Quantized::type(const Value& format, std::span<const Value> axes) {
  static const Kernel kernel = Kernel::library("_quantized_type");
  const Value type = kernel(format, Tuple{{axes.begin(), axes.end()}});
  return Constant(std::make_shared<const check::Known>(known_constant(type)));
}

const Tensor& Quantized::qdata() const { return field_of(value_, field::qdata).tensor(); }
const Tensor& Quantized::scale() const { return field_of(value_, field::scale).tensor(); }
const Value& Quantized::format() const { return field_of(value_, field::format); }
bool Quantized::is_repacked() const { return field_of(value_, field::layout).as<std::string>() != nullptr; }

const Tensor* Quantized::per_tensor_scale() const {
  return field_of(value_, field::per_tensor_scale).as<Tensor>();
}

std::span<const int64_t> Quantized::shape() const {
  const Tensor& extent = field_of(value_, field::extent).tensor();
  return extent.shape().first(extent.rank() - 1);
}

int64_t Quantized::axis() const {
  const Value& layout = field_of(value_, field::layout);
  if (const auto* name = layout.as<std::string>()) return name->ends_with(transposed_mark) ? -2 : -1;
  const auto* axis = layout.as<int64_t>();
  return axis ? *axis : -1;
}

Quantized Quantized::transposed() const {
  if (shape().size() < 2) throw CallError("a Quantized needs two axes to be transposed");
  Tuple tuple = value_.tuple();
  const auto swap_axes = [&](size_t position) {
    tuple.items[position] = with_axes_swapped(tuple.items[position].tensor(), shape().size() - 2);
  };
  swap_axes(field::extent);
  Value& layout = tuple.items[field::layout];
  if (const auto* name = layout.as<std::string>()) {
    layout = axis() == -1 ? *name + transposed_mark : name->substr(0, name->rfind(transposed_mark));
  } else {
    swap_axes(field::qdata);
    swap_axes(field::scale);
    if (axis() >= -2) layout = axis() == -1 ? Value(int64_t{-2}) : Value();
  }
  return Quantized(std::move(tuple));
}

Value block_format(DType element, DType scale, std::span<const int64_t> block, bool has_tensor_scale) {
  static const Kernel kernel = Kernel::library("block_format");
  return kernel(element, scale, tuple_of(block), has_tensor_scale);
}

Quantized quantize(const Tensor& x, const Value& format, const QuantizeOptions& options) {
  static const Kernel kernel = Kernel::library("quantize");
  return Quantized(run_quantizer(kernel, x, format, options));
}

Tensor dequantize(const Quantized& q, DType dtype) {
  static const Kernel kernel = Kernel::library("dequantize");
  return kernel(q.value(), dtype).tensor();
}

Tensor fake_quantize(const Tensor& x, const Value& format, const QuantizeOptions& options) {
  static const Kernel kernel = Kernel::library("fake_quantize");
  return run_quantizer(kernel, x, format, options).tensor();
}

Quantized repack(const Quantized& weights) {
  static const Kernel kernel = Kernel::library("repack");
  return Quantized(kernel(weights.value()));
}

Tensor matmul(const Value& a, const Value& b, const ProductOptions& options) {
  static const Kernel kernel = Kernel::library("matmul");
  return run_product(kernel, a, b, options);
}

Tensor linear(const Value& x, const Value& weights, const ProductOptions& options) {
  static const Kernel kernel = Kernel::library("linear");
  return run_product(kernel, x, weights, options);
}

}  // namespace nybble
