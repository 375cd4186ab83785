#include "runtime/copy.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "runtime/parallel.h"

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
  const uint8_t* source = from.byte_of(0);
  uint8_t* target = to.byte_of(0);
#pragma GCC unroll 4
  for (int64_t i = 0; i < count; i++)
    std::memcpy(target + i * (to.stride >> 3), source + i * (from.stride >> 3), bytes);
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
      : from_(from), to_(to), bytes_(bytes), bits_(bits) {
    for (size_t axis = 0; axis < from.rank; axis++) {
      if (from.shape[axis] != 1) add_axis({from.shape[axis], from.strides[axis], to.strides[axis]});
    }
    if (rank_ == 0) add_axis({1, 1, 1});
  }

  void run() {
    // Elements of any other target may share memory, and the last to be written must win.
    if (!is_row_major(to_)) return copy_axis(0, {0, axes_[0].size}, 0, 0);
    turn_in_tiles();
    step_ = rank_ == 1 ? long_run : rank_ == 2 && is_tiled_ ? tile : 1;
    const int64_t bytes = element_count(to_) * bytes_;
    const bool shares_bytes = step_ * axes_[0].to * element_bits(to_) % 8 != 0;
    const int64_t steps = (axes_[0].size + step_ - 1) / step_;
    // It fails only for want of scratch, and copying twice does no harm.
    if (bytes < least_shared_bytes || shares_bytes ||
        parallel_for(copy_steps, this, steps, 2 * bytes, 0) != 0)
      copy_steps(this, 0, steps, nullptr);
  }

 private:
  static constexpr int64_t long_run = 4096;
  static constexpr int64_t tile = 32;
  static constexpr int64_t least_shared_bytes = int64_t{128} << 10;

  struct Axis {
    int64_t size, from, to;
  };
  struct Range {
    int64_t begin, end;
  };

  static Status copy_steps(const void* closure, int64_t begin, int64_t end, void* /*scratch*/) {
    const auto& self = *static_cast<const Copier*>(closure);
    self.copy_axis(0, {begin * self.step_, std::min(end * self.step_, self.axes_[0].size)}, 0, 0);
    return 0;
  }

  /// Joins it to the one before where both tensors allow, so that rows are as long as can be.
  void add_axis(Axis axis) {
    if (rank_ > 0 && axes_[rank_ - 1].from == axis.from * axis.size &&
        axes_[rank_ - 1].to == axis.to * axis.size)
      axis.size *= axes_[--rank_].size;
    axes_[rank_++] = axis;
  }

  /// Moves the source's fastest axis next to the target's, so that each cache line is fetched once.
  void turn_in_tiles() {
    Axis* last = axes_ + rank_ - 1;
    Axis* fastest = std::ranges::min_element(axes_, last, {}, [](Axis axis) { return std::abs(axis.from); });
    is_tiled_ = fastest != last && std::abs(fastest->from) < std::abs(last->from) && std::abs(last->from) > 1;
    if (is_tiled_) std::rotate(fastest, fastest + 1, last);
  }

  int element_bits(const View& view) const { return view.packed ? bits_ : 8 * bytes_; }

  Row row(const View& view, int64_t offset, int64_t stride) const {
    return {static_cast<uint8_t*>(view.data), offset * element_bits(view), stride * element_bits(view)};
  }

  void copy_axis(size_t axis, Range range, int64_t from, int64_t to) const {
    const Axis& along = axes_[axis];
    if (axis + 1 == rank_) {
      return copy_row(row(from_, from + range.begin * along.from, along.from),
                      row(to_, to + range.begin * along.to, along.to), range.end - range.begin);
    }
    const int64_t length = axes_[axis + 1].size;
    const int64_t width = is_tiled_ && axis + 2 == rank_ ? tile : length;
    for (int64_t top = range.begin; top < range.end; top += 2 * tile) {
      for (int64_t left = 0; left < length; left += width) {
        for (int64_t i = top; i < std::min(top + 2 * tile, range.end); i++)
          copy_axis(axis + 1, {left, std::min(left + width, length)}, from + i * along.from,
                    to + i * along.to);
      }
    }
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
  Axis axes_[max_rank];
  size_t rank_ = 0;
  bool is_tiled_ = false;
  int64_t step_ = 1;  // Threads share the first axis in multiples of it.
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
  if (element_count(from) > 0) Copier(from, to, bytes, bits).run();
}

}  // namespace nybble::runtime
