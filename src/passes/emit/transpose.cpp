#include "passes/emit/transpose.h"

#include <algorithm>

#include "passes/emit/loops.h"

namespace nybble::emit {

// Each round swaps one bit of the row number with one of the lane number. The first rounds interleave within
// 128 bits, and the rest move those whole, so every shuffle is one instruction.
std::vector<tile::Value> transpose(std::vector<tile::Value> rows) {
  const int lanes = rows[0].lanes();
  const int block = std::min(lanes, 16 / rows[0].dtype().bytes());
  const auto round = [&](int distance, const auto& source_of) {
    for (int row = 0; row < lanes; ++row) {
      if ((row & distance) != 0) continue;
      const tile::Value pair[] = {rows[row], rows[row + distance]};
      for (int half = 0; half < 2; ++half) {
        std::vector<int64_t> picks(lanes);
        for (int lane = 0; lane < lanes; ++lane) picks[lane] = source_of(lane, half);
        rows[row + half * distance] = pair[0].builder->shuffle(pair, picks);
      }
    }
  };
  for (int distance = block / 2; distance > 0; distance /= 2) {
    round(distance, [&](int lane, int half) {
      return lane % 2 * lanes + lane / block * block + half * block / 2 + lane % block / 2;
    });
  }
  for (int distance = block; distance < lanes; distance *= 2) {
    round(distance, [&](int lane, int half) {
      return ((lane & distance) != 0 ? lanes : 0) + (lane & ~distance) + half * distance;
    });
  }
  return rows;
}

void emit_transposed_copy(Task& task, const plan::Stage& stage) {
  const plan::Store& copy = stage.stores[0];
  const plan::Expr& source = stage[copy.value];
  const plan::Axis& rows = stage.axes.end()[-2];
  const plan::Axis& columns = stage.axes.back();
  const int bytes = source.dtype.bytes();
  const int side = std::min(task.target.lanes_of(bytes), 16);
  // Past an edge a square repeats its last column or row, so that it touches nothing out of range.
  const auto bind_within = [&](const plan::Axis& axis, const Vector& vector, int lane) {
    task.bind(axis.variable, task.size(vector.first) +
                                 (vector.count ? min(vector.count - 1, lane) : task.builder.index(lane)));
  };
  const auto copy_square = [&](const Vector& down, const Vector& along) {
    std::vector<Value> square;
    for (int lane = 0; lane < side; ++lane) {
      bind_within(columns, along, lane);
      square.push_back(load(task, down, stage, source.access).spread(side));
    }
    square = transpose(square);
    for (int lane = side; lane-- > 0;) {
      bind_within(rows, down, lane);
      store(task, along, stage, {{Write{&copy, square[lane]}}});
    }
  };
  for_each_point(task, std::span(stage.axes).first(stage.axes.size() - 2), [&] {
    for_each_vector(task, columns.variable.id(), 0, columns.extent, {.main = side, .tail = side},
                    [&](const Vector& along) {
                      for_each_vector(task, rows.variable.id(), 0, rows.extent, {.main = side, .tail = side},
                                      [&](const Vector& down) { copy_square(down, along); });
                    });
  });
}

}  // namespace nybble::emit
