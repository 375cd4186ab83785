#include "nybble/tensor.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "api/devices.h"
#include "cuda/queue.h"
#include "nybble/error.h"
#include "runtime/buffer.h"
#include "runtime/copy.h"

namespace nybble {
namespace {

// Offsets are worked out in bits, so this leaves room for the widest element.
constexpr int64_t max_elements = int64_t{1} << 55;

[[noreturn]] void refuse_shape(std::span<const int64_t> shape, std::string_view reason) {
  throw CallError(fmt::format("a tensor cannot have the shape [{}]: {}", fmt::join(shape, ", "), reason));
}

runtime::View view_of(const Tensor& tensor) {
  runtime::View view{.data = tensor.data(), .rank = tensor.rank(), .packed = tensor.is_packed()};
  std::ranges::copy(tensor.shape(), view.shape);
  std::ranges::copy(tensor.strides(), view.strides);
  return view;
}

void copy_elements(const Tensor& from, const Tensor& to) {
  if (!from.device().is_cpu() || !to.device().is_cpu()) return copy_with_gpu(from, to);
  runtime::copy_elements(view_of(from), view_of(to), from.dtype().bytes(), from.dtype().bits());
}

}  // namespace

Tensor::Tensor(DType dtype, void* data, std::span<const int64_t> shape, std::span<const int64_t> strides,
               std::shared_ptr<void> owner, Storage storage)
    : dtype_(dtype), data_(data), owner_(std::move(owner)), storage_(storage), rank_(shape.size()) {
  if (rank_ > max_rank) throw CallError(fmt::format("a tensor has at most {} axes, not {}", max_rank, rank_));
  if (!strides.empty() && strides.size() != rank_) refuse_shape(shape, "it needs one stride for each axis");
  storage_.packed &= dtype.bits() < 8;
  int64_t step = 1;
  for (size_t axis = rank_; axis-- > 0;) {
    shape_[axis] = shape[axis];
    strides_[axis] = strides.empty() ? step : strides[axis];
    if (shape[axis] < 0) refuse_shape(shape, "a size is negative");
    if (__builtin_mul_overflow(step, std::max<int64_t>(shape[axis], 1), &step) || step > max_elements) {
      refuse_shape(shape, "it has too many elements");
    }
  }
}

Tensor Tensor::empty(DType dtype, std::span<const int64_t> shape, bool packed, Device device) {
  Tensor tensor(dtype, nullptr, shape, {}, {}, {.packed = packed, .device = device});
  int64_t bytes = (tensor.element_count() * tensor.element_bits() + 7) / 8;
  if (!device.is_cpu()) {
    tensor.owner_ = cuda::Queue(device).allocate(bytes);
    tensor.data_ = tensor.owner_.get();
    return tensor;
  }
  runtime::Buffer buffer = runtime::allocate_buffer(bytes);
  if (!buffer) throw CallError(fmt::format("out of memory: {} takes {} bytes", tensor.type(), bytes));
  // The bits after the last packed element belong to no element, and are exported with the rest.
  if (tensor.is_packed() && bytes > 0) static_cast<std::byte*>(buffer.get())[bytes - 1] = {};
  tensor.data_ = buffer.get();
  tensor.owner_ = std::move(buffer);
  return tensor;
}

int64_t Tensor::element_count() const {
  int64_t count = 1;
  for (int64_t size : shape()) count *= size;
  return count;
}

bool Tensor::is_row_major() const { return runtime::is_row_major(view_of(*this)); }

std::span<std::byte> Tensor::bytes() const {
  if (element_count() == 0) return {};
  int64_t lowest = 0;
  int64_t highest = 0;
  for (size_t axis = 0; axis < rank_; axis++) {
    (strides_[axis] < 0 ? lowest : highest) += strides_[axis] * (shape_[axis] - 1);
  }
  auto* origin = static_cast<std::byte*>(data_);
  return {origin + (lowest * element_bits() >> 3), origin + (((highest + 1) * element_bits() + 7) >> 3)};
}

std::string Tensor::type() const { return fmt::format("{}[{}]", dtype_.name(), fmt::join(shape(), ", ")); }

Tensor Tensor::copy(bool packed) const {
  Tensor result = empty(dtype_, shape(), packed, device());
  copy_elements(*this, result);
  return result;
}

void Tensor::assign(const Tensor& source) const {
  if (source.dtype() != dtype_ || !std::ranges::equal(source.shape(), shape())) {
    throw CallError(fmt::format("cannot assign {} to {}", source.type(), type()));
  }
  if (is_read_only()) throw CallError("cannot assign to a read-only tensor");
  copy_elements(source, *this);
}

}  // namespace nybble
