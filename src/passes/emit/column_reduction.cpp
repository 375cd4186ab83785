// Reduces across vectors, in the same order as along them.
//
// Each lane of each chunk is a leaf: the rows that it takes, combined in order. Folding lanes by halving is
// combining them pairwise in bit-reversed order, so one stack of partial strips serves lanes and chunks
// alike. A strip of columns is walked a few rows at a time, which keeps the reads long and the stack in
// cache.
#include <algorithm>
#include <bit>

#include "ir/order.h"
#include "passes/emit/accumulator.h"
#include "passes/emit/loops.h"

namespace nybble::emit {
namespace {

constexpr int64_t strip_columns = 2048;
constexpr int64_t rows_at_once = 8;
/// A strip no wider than this is one turn of the loop across it, so it takes all the rows of a leaf at once.
constexpr int64_t narrow_strip = 64;
/// Levels a power of two apart would share cache sets.
constexpr int64_t level_stagger = 192;
constexpr int lane_bits = std::countr_zero(static_cast<uint64_t>(reduction_lanes));

/// `count` rows, from `first`, `step` apart.
struct Leaf {
  Value first;
  Value count;
  int64_t step;
};

class ColumnReduction {
 public:
  ColumnReduction(Task& task, const plan::Stage& stage)
      : task_(task),
        builder_(task.builder),
        stage_(stage),
        swept_(*stage.find_axis(stage.swept.value())),
        across_(stage.axes.back()),
        all_(accumulators_of(stage)) {
    for (const Accumulator& each : all_)
      stacks_.push_back(task.reserve_scratch(pairwise_levels * level_bytes(each)));
  }

  void emit() {
    for_each_point(task_, outer_axes(stage_), [&] {
      const Value columns = task_.size(across_.extent);
      builder_.loop(builder_.index(0), task_.size(ceil_div(across_.extent, strip_columns)), 1,
                    [&](Value strip) {
                      first_column_ = strip_columns * task_.name(strip);
                      width_ = task_.name(min(columns - strip * strip_columns, strip_columns));
                      reduce_strip();
                    });
    });
  }

 private:
  static int64_t level_bytes(const Accumulator& each) {
    return strip_columns * each.dtype.bytes() + level_stagger;
  }

  tile::Variable partial(size_t i, Value level, const Vector& vector) const {
    const Value column = task_.size((vector.first - first_column_) * all_[i].dtype.bytes());
    return {offset(offset(stacks_[i], level * level_bytes(all_[i])), column), {all_[i].dtype, vector.lanes}};
  }

  void across_strip(const std::function<void(const Vector&)>& body) const {
    for_each_vector(task_, across_.variable.id(), first_column_, width_, stage_.lanes, body);
  }

  void reduce_strip() {
    const Value length = task_.size(swept_.extent);
    const auto reduce_leaves = [&](Value count, const std::function<Leaf(Value)>& leaf_of) {
      for_each_leaf(builder_, count,
                    [&](Value leaf, Value top, Value bottom) { reduce_leaf(leaf_of(leaf), top, bottom); });
    };
    if (std::ranges::none_of(all_, &Accumulator::is_ordered)) {
      reduce_leaves(builder_.index(1), [&](Value leaf) { return Leaf{leaf, length, 1}; });
    } else if (all_[0].store.kind == plan::Store::Kind::Pairwise) {
      reduce_leaves(length, [&](Value leaf) { return Leaf{leaf, min(length, 1), 1}; });
    } else {
      // Lanes that no row reaches change nothing, so a short column has fewer.
      const Value bits =
          min(length.like(64) - apply(Primitive::CountLeadingZeros, max(length, 1) - 1), lane_bits);
      reduce_leaves((length + reduction_chunk - 1) / reduction_chunk << bits, [&](Value leaf) {
        static_assert(lane_bits == 5);
        const Value reversed_nibbles = builder_.constant({i64}, 0xf7b3d591e6a2c480);
        const Value reversed = ((leaf & 1) << 4) | ((reversed_nibbles >> ((leaf & 30) << 1)) & 15);
        const Value start = (leaf >> bits) * reduction_chunk;
        const Value first = start + (reversed >> (bits.like(lane_bits) - bits));
        const Value end = min(length, start + reduction_chunk);
        return Leaf{first, (end - first + reduction_lanes - 1) / reduction_lanes, reduction_lanes};
      });
    }
    across_strip([&](const Vector& vector) {
      std::vector<Write> writes;
      writes.reserve(all_.size());
      for (size_t i = 0; i < all_.size(); ++i) {
        writes.push_back({&all_[i].store, all_[i].leave(partial(i, builder_.index(0), vector).get())});
      }
      store(task_, vector, stage_, writes);
    });
  }

  void reduce_leaf(const Leaf& leaf, Value top, Value bottom) {
    const Body strip = before_loops(task_, stage_, {swept_.variable.id(), across_.variable.id()});
    const Value end = max(leaf.count, 1);
    const Value is_narrow = task_.size(width_) <= narrow_strip;
    builder_.loop(builder_.index(0), select(is_narrow, 1, end), rows_at_once, [&](Value done) {
      const Value stop = select(is_narrow, end, done + rows_at_once);
      const Value lowest = select(stop >= end, bottom, top);
      across_strip([&](const Vector& vector) {
        std::vector<tile::Variable> totals;
        totals.reserve(all_.size());
        for (const Accumulator& each : all_)
          totals.push_back(builder_.variable(each.identity(builder_, vector.lanes)));
        builder_.branch(done > 0, [&] {
          for (size_t i = 0; i < all_.size(); ++i) totals[i].set(partial(i, top, vector).get());
        });
        builder_.loop(done, min(leaf.count, stop), 1, [&](Value row) {
          task_.bind(swept_.variable, leaf.first + row * leaf.step);
          const Body body = strip.at(vector);
          for (size_t i = 0; i < all_.size(); ++i) {
            totals[i].set(all_[i].combine(totals[i].get(), all_[i].enter(body[all_[i].store.value])));
          }
        });
        for_each_level(top, lowest, [&](Value level) {
          for (size_t i = 0; i < all_.size(); ++i) {
            totals[i].set(all_[i].combine(partial(i, level, vector).get(), totals[i].get()));
          }
        });
        for (size_t i = 0; i < all_.size(); ++i) partial(i, lowest, vector).set(totals[i].get());
      });
    });
  }

  Task& task_;
  tile::Builder& builder_;
  const plan::Stage& stage_;
  const plan::Axis& swept_;
  const plan::Axis& across_;
  const std::vector<Accumulator> all_;
  std::vector<Value> stacks_;
  Size first_column_;
  Size width_;
};

}  // namespace

void emit_column_reduction(Task& task, const plan::Stage& stage) { ColumnReduction(task, stage).emit(); }

}  // namespace nybble::emit
