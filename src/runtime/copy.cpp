#include "runtime/copy.h"

#include <cstring>

namespace nybble::runtime {
namespace {

/// A run of elements, with its start and stride in bits.
struct Row {
  uint8_t* data;
  int64_t start;
  int64_t stride;

  uint8_t* byte_of(int64_t i) const { return data + ((start + i * stride) >> 3); }
  int shift_of(int64_t i) const { return static_cast<int>((start + i * stride) & 7); }
  bool is_dense(int bits) const { return stride == bits && shift_of(0) == 0; }
};

template <size_t bytes>
void copy_whole(Row from, Row to, int64_t count) {
  if (from.is_dense(8 * bytes) && to.is_dense(8 * bytes)) {
    std::memcpy(to.byte_of(0), from.byte_of(0), count * bytes);
    return;
  }
  for (int64_t i = 0; i < count; i++) std::memcpy(to.byte_of(i), from.byte_of(i), bytes);
}

/// `to_bits` is `bits` if the target is packed, and otherwise 8.
void copy_narrow(Row from, Row to, int64_t count, int bits, int to_bits) {
  int64_t i = 0;
  if (to_bits == 4 && from.is_dense(8) && to.is_dense(4)) {
    const uint8_t* __restrict source = from.byte_of(0);
    uint8_t* __restrict target = to.byte_of(0);
    for (int64_t pair = 0; pair < count / 2; pair++) {
      uint16_t both;
      std::memcpy(&both, source + 2 * pair, 2);
      target[pair] = (both & 0x0f) | (both >> 4 & 0xf0);
    }
    i = count & ~int64_t{1};
  }
  for (; i < count; i++) {
    const uint8_t* source = from.byte_of(i);
    unsigned window = source[0] | (from.shift_of(i) + bits > 8 ? source[1] << 8 : 0);
    unsigned code = (window >> from.shift_of(i) & ((1U << bits) - 1)) << to.shift_of(i);
    unsigned mask = ((1U << to_bits) - 1) << to.shift_of(i);
    uint8_t* target = to.byte_of(i);
    target[0] = (target[0] & ~mask) | code;
    if (mask > 0xff) target[1] = (target[1] & ~(mask >> 8)) | code >> 8;
  }
}

int64_t element_count(const View& view) {
  int64_t count = 1;
  for (size_t axis = 0; axis < view.rank; axis++) count *= view.shape[axis];
  return count;
}

class Copier {
 public:
  Copier(const View& from, const View& to, int bytes, int bits)
      : from_(from), to_(to), bytes_(bytes), bits_(bits) {}

  void run() const {
    if (element_count(from_) == 0) return;
    if (is_row_major(from_) && is_row_major(to_)) {
      copy_row(row(from_, 0, 1), row(to_, 0, 1), element_count(from_));
    } else {
      copy_axis(0, 0, 0);
    }
  }

 private:
  int element_bits(const View& view) const { return view.packed ? bits_ : 8 * bytes_; }

  Row row(const View& view, int64_t offset, int64_t stride) const {
    return {static_cast<uint8_t*>(view.data), offset * element_bits(view), stride * element_bits(view)};
  }

  void copy_axis(size_t axis, int64_t from_offset, int64_t to_offset) const {
    int64_t size = from_.shape[axis];
    int64_t from_stride = from_.strides[axis];
    int64_t to_stride = to_.strides[axis];
    if (axis + 1 == from_.rank) {
      copy_row(row(from_, from_offset, from_stride), row(to_, to_offset, to_stride), size);
      return;
    }
    for (int64_t i = 0; i < size; i++)
      copy_axis(axis + 1, from_offset + i * from_stride, to_offset + i * to_stride);
  }

  void copy_row(Row from, Row to, int64_t count) const {
    if (bits_ < 8) return copy_narrow(from, to, count, bits_, element_bits(to_));
    switch (bytes_) {
      case 1: return copy_whole<1>(from, to, count);
      case 2: return copy_whole<2>(from, to, count);
      case 4: return copy_whole<4>(from, to, count);
      case 8: return copy_whole<8>(from, to, count);
      default: return copy_whole<16>(from, to, count);
    }
  }

  const View& from_;
  const View& to_;
  int bytes_;
  int bits_;
};

}  // namespace

bool is_row_major(const View& view) {
  int64_t step = 1;
  for (size_t axis = view.rank; axis-- > 0; step *= view.shape[axis]) {
    if (view.shape[axis] != 1 && view.strides[axis] != step) return element_count(view) == 0;
  }
  return true;
}

void copy_elements(const View& from, const View& to, int bytes, int bits) {
  Copier(from, to, bytes, bits).run();
}

}  // namespace nybble::runtime
