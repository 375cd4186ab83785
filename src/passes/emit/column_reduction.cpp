// Reduces across vectors, in the same order as along them.
//
// Each lane of each chunk is a leaf: the rows that it takes, combined in order. Folding lanes by halving is
// combining them pairwise in bit-reversed order, so one stack of partial strips serves lanes and chunks
// alike. A strip of columns is walked leaf by leaf, a few rows at a time, which keeps the reads long and the
// stack in cache. Narrow rows would make those reads short and scattered, so there every lane has a partial
// strip of its own, and they take turns through a band of rows.
#include <algorithm>
#include <bit>

#include "ir/order.h"
#include "passes/emit/accumulator.h"
#include "passes/emit/loops.h"
#include "passes/plan/limits.h"

namespace nybble::emit {
namespace {

constexpr int64_t strip_columns = 2048;
constexpr int64_t band_elements = 8192;
/// With a stagger, since levels a power of two apart would share cache sets.
constexpr int64_t level_columns = strip_columns + 192;
/// The lanes' own partial strips lie past the stack.
constexpr int64_t first_lane_column = pairwise_levels * level_columns;
/// A kernel that moves no more bytes than this finds them in the cores' own caches.
constexpr int64_t near_traffic = int64_t{2} << 20;
constexpr int lane_bits = std::countr_zero(static_cast<uint64_t>(reduction_lanes));

struct Rows {
  Value first;
  Value step;

  Value operator[](Value number) const { return first + number * step; }
};

/// A leaf is combined with the stack's levels from `top - 1` down to `bottom`.
struct Levels {
  Value top;
  Value bottom;
};

struct Leaf {
  Rows rows;
  Value count;
};

/// Some rows of one leaf. Places count columns from the start of the stack.
struct Turn {
  Rows rows;
  Value count;
  Rows later;     // To ask for meanwhile.
  Value resumes;  // Whether the leaf has a total so far, at `from`.
  Value from;
  Levels levels;
  Value to;
};

Value ceil_div(Value a, auto b) { return (a + b - 1) / b; }

/// Lanes that no row reaches change nothing, so a short column has fewer.
Value bits_of_lanes(Value length) {
  return min(length.like(64) - apply(Primitive::CountLeadingZeros, max(length, 1) - 1), lane_bits);
}

Leaf lane_of(Value length, Value chunk, Value lane) {
  const Value start = chunk * reduction_chunk;
  const Value rows = min(length - start, reduction_chunk);
  return {{start + lane, lane.like(reduction_lanes)}, ceil_div(rows - lane, reduction_lanes)};
}

Leaf in_folding_order(Value length, Value bits, Value leaf) {
  static_assert(lane_bits == 5);
  const Value reversed_nibbles = leaf.like(0xf7b3d591e6a2c480);
  const Value reversed = ((leaf & 1) << 4) | ((reversed_nibbles >> ((leaf & 30) << 1)) & 15);
  return lane_of(length, leaf >> bits, reversed >> (bits.like(lane_bits) - bits));
}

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
      stacks_.push_back(task.reserve_scratch((first_lane_column + reduction_lanes * widest_narrow_row) *
                                             each.dtype.bytes()));
  }

  void emit() {
    for_each_point(task_, outer_axes(stage_), [&] {
      const Value columns = task_.size(across_.extent);
      builder_.loop(builder_.index(0), task_.size(nybble::ceil_div(across_.extent, strip_columns)), 1,
                    [&](Value strip) {
                      first_column_ = strip_columns * task_.name(strip);
                      width_ = task_.name(min(columns - strip * strip_columns, strip_columns));
                      reduce_strip();
                    });
    });
  }

 private:
  tile::Variable partial(size_t i, Value place, const Vector& vector) const {
    const int bytes = all_[i].dtype.bytes();
    const Value column = task_.size((vector.first - first_column_) * bytes);
    return {offset(offset(stacks_[i], place * bytes), column), {all_[i].dtype, vector.lanes}};
  }

  void across_strip(const std::function<void(const Vector&)>& body) const {
    for_each_vector(task_, across_.variable.id(), first_column_, width_, stage_.lanes, body);
  }

  Value comes_from_afar() const { return task_.size(task_.kernel.tiling.value().traffic) > near_traffic; }
  Value band_rows() const { return builder_.index(band_elements) / max(task_.size(width_), 1); }

  /// More rows pass through the stack less often, but fewer come faster from afar, the more so if they are
  /// long.
  Value rows_at_once() const {
    if (stage_.lanes.has_narrow_rows) return band_rows();
    constexpr int64_t long_row = 512;
    const Value streams_best = task_.leaves_cache() & (task_.size(width_) >= long_row);
    const Value from_afar = select(streams_best, builder_.index(all_.size() == 1 ? 2 : 4), 4);
    return select(comes_from_afar(), from_afar, 8);
  }

  void reduce_strip() {
    const Value length = task_.size(swept_.extent);
    const Value one = builder_.index(1);

    if (std::ranges::none_of(all_, &Accumulator::is_ordered)) {
      reduce_leaves(one, [&](Value leaf) { return Leaf{{leaf * length, one}, length}; });
    } else if (all_[0].store.kind == plan::Store::Kind::Pairwise) {
      reduce_leaves(length, [&](Value leaf) { return Leaf{{leaf, one}, min(length, 1)}; });
    } else if (stage_.lanes.has_narrow_rows) {
      for_each_leaf(builder_, ceil_div(length, reduction_chunk), [&](Value chunk, Value top, Value bottom) {
        reduce_bands(length, chunk, {top, bottom});
      });
    } else {
      const Value bits = bits_of_lanes(length);
      reduce_leaves(ceil_div(length, reduction_chunk) << bits,
                    [&](Value leaf) { return in_folding_order(length, bits, leaf); });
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

  Body before_turns() const {
    return before_loops(task_, stage_, {swept_.variable.id(), across_.variable.id()});
  }

  void reduce_leaves(Value count, const std::function<Leaf(Value)>& leaf_of) {
    const Body strip = before_turns();
    const Value length = task_.size(swept_.extent);
    const Value at_once = rows_at_once();
    // After a strip this small, the next is asked for as it lies in memory.
    const Value is_small = length <= min(band_rows(), reduction_lanes);
    for_each_leaf(builder_, count, [&](Value number, Value top, Value bottom) {
      const Leaf leaf = leaf_of(number);
      const Value next_leaf = select(is_small, length + number, leaf_of(number + 1).rows.first);
      const tile::Variable taken = builder_.variable(builder_.index(0));
      builder_.loop_while(
          [&] { return taken.get() < max(leaf.count, 1); },
          [&] {
            const Value done = taken.get();
            const Value is_last = done + at_once >= leaf.count;
            const Value lowest = select(is_last, bottom, top);
            take(strip, {.rows = {leaf.rows[done], leaf.rows.step},
                         .count = min(leaf.count - done, at_once),

                         .later = {select(is_last, next_leaf, leaf.rows[done + at_once]), leaf.rows.step},
                         .resumes = done > 0,
                         .from = top * level_columns,
                         .levels = {top, lowest},
                         .to = lowest * level_columns});
            taken.set(done + at_once);
          });
    });
  }

  void reduce_bands(Value length, Value chunk, const Levels& levels) {
    const Body strip = before_turns();
    const Value zero = builder_.index(0);
    const Value lanes = zero.like(1) << bits_of_lanes(length);
    const Value at_once = band_rows() / reduction_lanes;
    const Leaf longest = lane_of(length, chunk, zero);
    const Value lane_columns = ceil_div(task_.size(width_), stage_.lanes.tail) * stage_.lanes.tail;
    const auto place_of = [&](Value lane) { return lane * lane_columns + first_lane_column; };
    const tile::Variable unasked =
        builder_.variable(longest.rows.first + min(length, at_once * reduction_lanes));
    builder_.loop(zero, max(ceil_div(longest.count, at_once), 1), 1, [&](Value band) {
      const Value done = band * at_once;
      builder_.loop(zero, lanes, 1, [&](Value lane) {
        const Leaf leaf = lane_of(length, chunk, lane);
        const Value count = min(leaf.count - done, at_once);
        const Value later = unasked.get();
        unasked.set(later + count);
        take(strip, {.rows = {leaf.rows[done], leaf.rows.step},
                     .count = count,

                     .later = {later, later.like(1)},
                     .resumes = band > 0,
                     .from = place_of(lane),
                     .levels = {zero, zero},
                     .to = place_of(lane)});
      });
    });
    builder_.loop(zero, bits_of_lanes(length), 1, [&](Value round) {
      const Value half = (lanes >> (round + 1)) * lane_columns;
      builder_.loop(place_of(zero), place_of(zero) + half, stage_.lanes.tail, [&](Value place) {
        const Vector vector{.first = first_column_, .lanes = stage_.lanes.tail};
        for (size_t i = 0; i < all_.size(); ++i) {
          const tile::Variable low = partial(i, place, vector);
          low.set(all_[i].combine(low.get(), partial(i, place + half, vector).get()));
        }
      });
    });
    across_strip([&](const Vector& vector) {
      std::vector<tile::Variable> totals;
      totals.reserve(all_.size());
      for (size_t i = 0; i < all_.size(); ++i) totals.push_back(partial(i, place_of(zero), vector));
      settle(totals, vector, levels, levels.bottom * level_columns);
    });
  }

  void settle(std::span<const tile::Variable> totals, const Vector& vector, const Levels& levels, Value to) {
    for_each_level(levels.top, levels.bottom, [&](Value level) {
      for (size_t i = 0; i < all_.size(); ++i) {
        totals[i].set(all_[i].combine(partial(i, level * level_columns, vector).get(), totals[i].get()));
      }
    });
    for (size_t i = 0; i < all_.size(); ++i) partial(i, to, vector).set(totals[i].get());
  }

  void take(const Body& strip, const Turn& turn) {
    across_strip([&](const Vector& vector) {
      std::vector<tile::Variable> totals;
      totals.reserve(all_.size());
      for (const Accumulator& each : all_)
        totals.push_back(builder_.variable(each.identity(builder_, vector.lanes)));
      builder_.branch(turn.resumes, [&] {
        for (size_t i = 0; i < all_.size(); ++i) totals[i].set(partial(i, turn.from, vector).get());
      });
      builder_.loop(builder_.index(0), turn.count, 1, [&](Value row) {
        if (!stage_.row_prefetches.empty()) {
          builder_.branch(comes_from_afar(), [&] {
            task_.bind(swept_.variable, turn.later[row]);
            prefetch(task_, vector, stage_.row_prefetches);
          });
        }
        task_.bind(swept_.variable, turn.rows[row]);
        const Body body = strip.at(vector);
        for (size_t i = 0; i < all_.size(); ++i) {
          totals[i].set(all_[i].combine(totals[i].get(), all_[i].enter(body[all_[i].store.value])));
        }
      });
      settle(totals, vector, turn.levels, turn.to);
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
