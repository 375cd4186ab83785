// The interpreter's one kind of value: a dense row-major array of codes.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "nybble/dtype.h"
#include "runtime/abi.h"
#include "runtime/buffer.h"
#include "runtime/object.h"

namespace nybble::interpreter {

using Extents = std::vector<int64_t>;

/// Throws `CallError` if the call should stop.
void stop_if_asked();

/// Copies share their elements, so only the operation that makes an array writes to it.
class Array {
 public:
  /// The elements start unset. Throws `CallError` if there is no room for them.
  Array(DType dtype, Extents shape);

  /// A scalar of the dtype `graph::object`. Throws `CallError` if it is null.
  explicit Array(runtime::ObjectPtr object);

  /// Copies from any layout, and cleans each code: stray high bits go, and a true bool becomes 1.
  static Array read(DType dtype, const runtime::View& view);
  /// Likewise, from unpacked row-major bytes.
  static Array read(DType dtype, Extents shape, const std::byte* bytes);
  /// Copies into a new buffer, which `view` then describes. An object is shared instead.
  runtime::Buffer write(runtime::View& view) const;

  Array clone() const;
  Array reshaped(Extents shape) const;

  DType dtype() const { return dtype_; }
  const Extents& shape() const { return shape_; }
  int64_t count() const { return count_; }
  runtime::Object* object() const { return static_cast<runtime::Object*>(data_.get()); }

  /// An array of rank 0 gives its element at every position.
  uint64_t operator[](int64_t position) const {
    const int64_t index = shape_.empty() ? 0 : position;
    if (width_ == 1) return elements<uint8_t>()[index];
    if (width_ == 2) return elements<uint16_t>()[index];
    if (width_ == 4) return elements<uint32_t>()[index];
    return elements<uint64_t>()[index];
  }

  /// Whatever takes long sets many elements, so this is where it may stop.
  void set(int64_t position, uint64_t code) {
    if (position % 1024 == 0) stop_if_asked();
    if (width_ == 1) elements<uint8_t>()[position] = static_cast<uint8_t>(code);
    if (width_ == 2) elements<uint16_t>()[position] = static_cast<uint16_t>(code);
    if (width_ == 4) elements<uint32_t>()[position] = static_cast<uint32_t>(code);
    if (width_ == 8) elements<uint64_t>()[position] = code;
  }

 private:
  template <typename Code>
  Code* elements() const {
    return static_cast<Code*>(data_.get());
  }
  runtime::Buffer allocate() const;
  runtime::Buffer copy_of_elements() const;

  DType dtype_;
  int width_;
  Extents shape_;
  int64_t count_;
  std::shared_ptr<void> data_;
};

/// Steps `index` to the next position in row-major order.
inline void step_index(std::span<int64_t> index, const Extents& shape) {
  for (size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < shape[axis]) return;
    index[axis] = 0;
  }
}

/// A shape seen as [outer, length, inner] around one axis. The product of the other axes must not overflow.
struct AroundAxis {
  AroundAxis(const Extents& shape, size_t axis);
  int64_t position(int64_t before, int64_t along, int64_t after) const {
    return (before * length + along) * inner + after;
  }

  int64_t outer = 1;
  int64_t length;
  int64_t inner = 1;
};

}  // namespace nybble::interpreter
