#include "interpreter/array.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>

#include "formats/scalar.h"
#include "ir/graph.h"
#include "nybble/error.h"
#include "runtime/interrupt.h"

namespace nybble::interpreter {
namespace {

static_assert(std::endian::native == std::endian::little);

/// Negative if it overflows.
int64_t count_of(const Extents& shape) {
  if (std::ranges::any_of(shape, [](int64_t extent) { return extent < 0; })) {
    throw InternalError(fmt::format("a tensor has the shape [{}]", fmt::join(shape, ", ")));
  }
  if (std::ranges::find(shape, 0) != shape.end()) return 0;
  int64_t count = 1;
  for (const int64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) return -1;
  }
  return count;
}

uint64_t clean(uint64_t code, DType dtype) {
  return dtype.is_bool() ? code != 0 : code & low_bits(dtype.bits());
}

template <typename Code>
Code load(const std::byte* address) {
  Code code = 0;
  std::memcpy(&code, address, sizeof code);
  return code;
}

uint64_t load(const std::byte* address, int bytes) {
  if (bytes == 1) return load<uint8_t>(address);
  if (bytes == 2) return load<uint16_t>(address);
  if (bytes == 4) return load<uint32_t>(address);
  return load<uint64_t>(address);
}

/// Touches a second byte only if the element reaches into it.
uint64_t load_packed(const std::byte* data, int64_t offset, int bits) {
  const int64_t first_bit = offset * bits;
  const int shift = static_cast<int>(first_bit & 7);
  return load(data + (first_bit >> 3), shift + bits > 8 ? 2 : 1) >> shift;
}

}  // namespace

void stop_if_asked() {
  if (runtime::should_stop()) throw CallError("interrupted");
}

Array::Array(DType dtype, Extents shape)
    : dtype_(dtype),
      width_(dtype.bytes()),
      shape_(std::move(shape)),
      count_(count_of(shape_)),
      data_(allocate()) {}

Array::Array(runtime::ObjectPtr object)
    : dtype_(graph::object), width_(8), count_(1), data_(std::move(object)) {
  if (!data_) throw CallError("out of memory: there is no room for a data value");
}

runtime::Buffer Array::allocate() const {
  const bool overflows = count_ < 0 || count_ > INT64_MAX / width_;
  runtime::Buffer buffer = overflows ? nullptr : runtime::allocate_buffer(count_ * width_);
  if (buffer) return buffer;
  throw CallError(fmt::format("out of memory: there is no room for a tensor of type {}[{}]", dtype_.name(),
                              fmt::join(shape_, ", ")));
}

runtime::Buffer Array::copy_of_elements() const {
  runtime::Buffer buffer = allocate();
  std::memcpy(buffer.get(), data_.get(), count_ * width_);
  return buffer;
}

Array Array::read(DType dtype, const runtime::View& view) {
  if (dtype == graph::object) return Array(runtime::share_object(static_cast<runtime::Object*>(view.data)));
  Array array(dtype, Extents(view.shape, view.shape + view.rank));
  const auto* data = static_cast<const std::byte*>(view.data);
  const bool is_packed = view.packed && dtype.bits() < 8;
  Extents index(view.rank);
  for (int64_t i = 0; i < array.count_; ++i, step_index(index, array.shape_)) {
    int64_t offset = 0;
    for (size_t axis = 0; axis < view.rank; ++axis) offset += index[axis] * view.strides[axis];
    const uint64_t code = is_packed ? load_packed(data, offset, dtype.bits())
                                    : load(data + offset * array.width_, array.width_);
    array.set(i, clean(code, dtype));
  }
  return array;
}

Array Array::read(DType dtype, Extents shape, const std::byte* bytes) {
  Array array(dtype, std::move(shape));
  for (int64_t i = 0; i < array.count_; ++i)
    array.set(i, clean(load(bytes + i * array.width_, array.width_), dtype));
  return array;
}

runtime::Buffer Array::write(runtime::View& view) const {
  if (dtype_ == graph::object) {
    view = {.data = runtime::share_object(object()).release(), .is_object = true};
    return {};
  }
  if (shape_.size() > runtime::max_rank) {
    throw CallError(
        fmt::format("a result has {} axes, and the limit is {}", shape_.size(), runtime::max_rank));
  }
  runtime::Buffer buffer = copy_of_elements();
  view = {.data = buffer.get(), .rank = shape_.size(), .packed = false};
  int64_t stride = 1;
  for (size_t axis = shape_.size(); axis-- > 0;) {
    view.shape[axis] = shape_[axis];
    view.strides[axis] = stride;
    if (count_ > 0) stride *= shape_[axis];
  }
  return buffer;
}

Array Array::clone() const {
  Array copy = *this;
  copy.data_ = copy_of_elements();
  return copy;
}

Array Array::reshaped(Extents shape) const {
  if (count_of(shape) != count_) throw InternalError("a reshape changes the number of elements");
  Array alias = *this;
  alias.shape_ = std::move(shape);
  return alias;
}

AroundAxis::AroundAxis(const Extents& shape, size_t axis) : length(shape[axis]) {
  for (size_t i = 0; i < axis; ++i) outer *= shape[i];
  for (size_t i = axis + 1; i < shape.size(); ++i) inner *= shape[i];
}

}  // namespace nybble::interpreter
