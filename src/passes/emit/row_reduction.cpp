#include <algorithm>
#include <numeric>

#include "ir/order.h"
#include "passes/emit/accumulator.h"
#include "passes/emit/loops.h"

namespace nybble::emit {
namespace {

/// The distances at which a run's lanes meet, in turn. Where the order is free, the steps that take the most
/// vectors are those that move words inside 128 bits, which is cheapest.
std::vector<int> folding_steps(const Accumulator& accumulator, int run) {
  std::vector<int> halves;
  for (const bool takes_cheap : {true, false}) {
    for (int half = run / 2; half > 0; half /= 2) {
      const bool is_cheap = !accumulator.is_ordered() && half * accumulator.dtype.bytes() / 4 % 4 != 0;
      if (is_cheap == takes_cheap) halves.push_back(half);
    }
  }
  return halves;
}

/// Folds each of `rows` runs of `partial` to one lane. Every step halves the runs of two vectors into one
/// vector, so no lane is wasted.
Value fold_rows(const Accumulator& accumulator, Value partial, int rows) {
  tile::Builder& builder = *partial.builder;
  const int run = partial.lanes() / rows;
  std::vector<int64_t> row_of_lane(partial.lanes());
  for (int lane = 0; lane < partial.lanes(); ++lane) row_of_lane[lane] = lane / run;

  for (const int half : folding_steps(accumulator, run)) {
    const int block = std::min(rows, std::max(2 * half, 16 / partial.dtype().bytes()));
    std::vector<int64_t> lows;
    for (int pair = 0; pair < partial.lanes(); pair += 2 * rows) {
      for (int start = pair; start < pair + rows; start += block) {
        for (const int source : {start, start + rows}) {
          for (int lane = source; lane < source + block; ++lane) {
            if ((lane & half) == 0) lows.push_back(lane);
          }
        }
      }
    }
    std::vector<int64_t> highs = lows;
    std::vector<int64_t> next_rows = lows;
    for (int64_t& lane : highs) lane += half;
    for (int64_t& lane : next_rows) lane = row_of_lane[lane];
    partial = accumulator.combine(builder.shuffle({{partial}}, lows), builder.shuffle({{partial}}, highs));
    row_of_lane = std::move(next_rows);
  }
  std::vector<int64_t> in_order(rows);
  for (int lane = 0; lane < rows; ++lane) in_order[row_of_lane[lane]] = lane;
  return builder.shuffle({{partial}}, in_order);
}

class RowReduction {
 public:
  RowReduction(Task& task, const plan::Stage& stage)
      : task_(task),
        builder_(task.builder),
        stage_(stage),
        axis_(stage.axes.back()),
        all_(accumulators_of(stage)) {}

  void emit() {
    std::vector<plan::Axis> outer = outer_axes(stage_);
    if (stage_.lanes.rows_together == 1) {
      for_each_point(task_, outer, [&] { reduce_one_row(); });
      return;
    }
    const plan::Axis rows = outer.back();
    outer.pop_back();
    for_each_point(task_, outer, [&] {
      const int together = stage_.lanes.rows_together;
      for_each_vector(task_, rows.variable.id(), 0, rows.extent,
                      {.main = stage_.lanes.unrolls_rows ? together : 0, .tail = together},
                      [&](const Vector& vector) { reduce_rows(rows, vector); });
    });
  }

 private:
  /// Each accumulator's lanes, after a stretch of the row.
  std::vector<Value> sweep(const Body& row, const Size& first, const Size& length) {
    std::vector<tile::Variable> partials;
    partials.reserve(all_.size());
    for (const Accumulator& each : all_)
      partials.push_back(builder_.variable(each.identity(builder_, stage_.lanes.tail)));
    for_each_vector(task_, axis_.variable.id(), first, length, stage_.lanes, [&](const Vector& vector) {
      const Body body = row.at(vector);
      for (size_t i = 0; i < all_.size(); ++i) {
        const int lanes = stage_.lanes.tail;
        Value element = all_[i].terms(body, vector).spread(vector.lanes);
        if (!all_[i].is_ordered()) element = all_[i].fold(element, lanes);
        for (int lane = 0; lane < element.lanes(); lane += lanes)
          partials[i].set(all_[i].combine(partials[i].get(), element.slice(lane, lanes)));
      }
    });
    std::vector<Value> values;
    values.reserve(partials.size());
    for (const tile::Variable& partial : partials) values.push_back(partial.get());
    return values;
  }

  void write(const Vector& vector, const std::function<Value(size_t)>& total) {
    std::vector<Write> writes;
    writes.reserve(all_.size());
    for (size_t i = 0; i < all_.size(); ++i) writes.push_back({&all_[i].store, all_[i].leave(total(i))});
    store(task_, vector, stage_, writes);
  }

  void reduce_one_row() {
    const Body row = before_loops(task_, stage_, {axis_.variable.id()});
    const int64_t chunk = all_[0].store.kind == plan::Store::Kind::Pairwise ? 1 : reduction_chunk;
    const bool is_one_chunk = (stage_.lanes.main == 0 && chunk > 1) ||
                              std::ranges::none_of(all_, &Accumulator::is_ordered) ||
                              decide(SizeFact::at_most(axis_.extent, chunk)) == Verdict::Proved;
    if (is_one_chunk) {
      const std::vector<Value> partials = sweep(row, 0, axis_.extent);
      write({}, [&](size_t i) { return all_[i].fold(partials[i], 1); });
      return;
    }

    std::vector<Value> stacks;
    stacks.reserve(all_.size());
    for (const Accumulator& each : all_)
      stacks.push_back(builder_.local(pairwise_levels * each.dtype.bytes()));
    const auto level_of = [&](size_t i, Value level) {
      return tile::Variable{offset(stacks[i], level * all_[i].dtype.bytes()), {all_[i].dtype}};
    };
    for_each_leaf(
        builder_, task_.size(ceil_div(axis_.extent, chunk)), [&](Value leaf, Value top, Value bottom) {
          // Whole vectors in the row mean whole vectors in each chunk.
          const Size first = chunk * task_.name(leaf);
          const int64_t unit = exact_div(axis_.extent, stage_.lanes.tail) ? stage_.lanes.tail : 1;
          const Size length = unit * task_.name(min(task_.size(axis_.extent - first), chunk) / unit);
          const std::vector<Value> partials = sweep(row, first, length);
          for (size_t i = 0; i < all_.size(); ++i) {
            const tile::Variable total = builder_.variable(all_[i].fold(partials[i], 1));
            for_each_level(top, bottom, [&](Value level) {
              total.set(all_[i].combine(level_of(i, level).get(), total.get()));
            });
            level_of(i, bottom).set(total.get());
          }
        });
    write({}, [&](size_t i) { return level_of(i, builder_.index(0)).get(); });
  }

  void reduce_rows(const plan::Axis& rows, const Vector& vector) {
    const int run = std::min(vector.lanes, stage_.lanes.tail);
    std::vector<tile::Variable> runs;
    runs.reserve(all_.size());
    for (const Accumulator& each : all_) runs.push_back(builder_.variable({each.dtype, run * vector.lanes}));
    const auto reduce_row = [&](Value row) {
      task_.bind(rows.variable, task_.size(vector.first) + row);
      const std::vector<Value> partials =
          sweep(before_loops(task_, stage_, {axis_.variable.id()}), 0, axis_.extent);
      for (size_t i = 0; i < all_.size(); ++i) {
        builder_.store(offset(runs[i].address, row * (run * all_[i].dtype.bytes())),
                       all_[i].fold(partials[i], run));
      }
    };
    if (stage_.lanes.unrolls_rows && !vector.count) {
      for (int row = 0; row < vector.lanes; ++row) reduce_row(builder_.index(row));
    } else {
      builder_.loop(builder_.index(0), vector.count ? vector.count : builder_.index(vector.lanes), 1,
                    reduce_row);
    }
    write(vector, [&](size_t i) { return fold_rows(all_[i], runs[i].get(), vector.lanes); });
  }

  Task& task_;
  tile::Builder& builder_;
  const plan::Stage& stage_;
  const plan::Axis& axis_;
  const std::vector<Accumulator> all_;
};

}  // namespace

void emit_row_reduction(Task& task, const plan::Stage& stage) { RowReduction(task, stage).emit(); }

}  // namespace nybble::emit
