#include "interpreter/combine.h"

#include <algorithm>
#include <array>
#include <bit>

#include "ir/order.h"

namespace nybble::interpreter {
namespace {

struct Combine {
  Primitive primitive;
  DType dtype;

  uint64_t operator()(uint64_t a, uint64_t b) const { return evaluate(primitive, dtype, std::array{a, b}); }
};

uint64_t pairwise(const Combine& combine, std::span<const uint64_t> items) {
  if (items.size() == 1) return items[0];
  const size_t split = std::bit_floor(items.size() - 1);
  return combine(pairwise(combine, items.first(split)), pairwise(combine, items.subspan(split)));
}

/// The totals of the runs so far, in blocks that follow the binary digits of their count.
class RunTotals {
 public:
  explicit RunTotals(Combine combine) : combine_(combine) {}

  void add(uint64_t total) {
    for (uint64_t carries = count_++; (carries & 1) != 0; carries >>= 1) {
      total = combine_(blocks_.back(), total);
      blocks_.pop_back();
    }
    blocks_.push_back(total);
  }

  uint64_t offset() const {
    uint64_t sum = blocks_.front();
    for (const uint64_t block : std::span(blocks_).subspan(1)) sum = combine_(sum, block);
    return sum;
  }

 private:
  Combine combine_;
  uint64_t count_ = 0;
  std::vector<uint64_t> blocks_;
};

}  // namespace

void reduce(Primitive primitive, const Array& operand, size_t axis, Array& result) {
  const Combine combine{primitive, operand.dtype()};
  const uint64_t identity = identity_of(primitive, operand.dtype());
  const AroundAxis around(operand.shape(), axis);
  std::vector<uint64_t> chunks;
  for (int64_t line = 0; line < result.count(); ++line) {
    const int64_t first = around.position(line / around.inner, 0, line % around.inner);
    chunks.clear();
    for (int64_t start = 0; start < around.length; start += reduction_chunk) {
      stop_if_asked();
      std::array<uint64_t, reduction_lanes> lanes{};
      lanes.fill(identity);
      for (int64_t i = start; i < std::min(start + reduction_chunk, around.length); ++i) {
        uint64_t& lane = lanes[i % reduction_lanes];
        lane = combine(lane, operand[first + i * around.inner]);
      }
      for (int64_t half = reduction_lanes / 2; half > 0; half /= 2) {
        for (int64_t lane = 0; lane < half; ++lane) lanes[lane] = combine(lanes[lane], lanes[lane + half]);
      }
      chunks.push_back(lanes[0]);
    }
    result.set(line, chunks.empty() ? identity : pairwise(combine, chunks));
  }
}

void scan(Primitive primitive, const Array& operand, size_t axis, Array& result) {
  const Combine combine{primitive, operand.dtype()};
  const AroundAxis around(operand.shape(), axis);
  for (int64_t line = 0; line < around.outer * around.inner; ++line) {
    const int64_t first = around.position(line / around.inner, 0, line % around.inner);
    RunTotals earlier(combine);
    for (int64_t start = 0; start < around.length; start += scan_run) {
      const uint64_t offset = start == 0 ? 0 : earlier.offset();
      uint64_t total = 0;
      for (int64_t i = start; i < std::min(start + scan_run, around.length); ++i) {
        const int64_t position = first + i * around.inner;
        total = i == start ? operand[position] : combine(total, operand[position]);
        result.set(position, start == 0 ? total : combine(offset, total));
      }
      earlier.add(total);
    }
  }
}

}  // namespace nybble::interpreter
