#include "passes/gpu/emit/thread.h"

namespace nybble::gpu {
namespace {

using emit::Vector;
using plan::Factor;

/// Of the streamed factor, for each thread.
constexpr int loads_in_flight = 4;

Value multiply_add(Value a, Value b, Value sum) {
  return sum.dtype().is_float() ? sum.builder->map(Primitive::Fma, {a, b, sum}) : a * b + sum;
}

/// Some elements of a factor. They have a scale only if it is the same for all, and is still to be applied.
struct Elements {
  Value values;
  Value scale;

  Value scaled() const { return scale ? values * scale : values; }
};

class Product {
 public:
  explicit Product(Thread& thread)
      : thread_(thread),
        builder_(thread.builder),
        product_(thread.kernel.product.value()),
        total_(thread.plan[product_.sums].dtype),
        begins_{thread.kernel.tiling.value().begin, product_.held_begin},
        depth_(thread.size(product_.factors[0].depth().extent)) {}

  /// A team streams a few lines, 16 bytes to a thread, and multiplies them by every held line. Where the
  /// lines lie side by side in memory, so do the threads of several teams, which have one line each.
  void emit_dots() {
    const plan::Lanes lanes = product_.factors[0].stage.lanes;
    const Team team{lanes.threads, lanes.rows_together};
    const Value member = thread_.member_of(team);
    const Value first_line = thread_.team_of(team) * product_.register_lines;
    std::vector<tile::Variable> sums;
    for (int64_t i = 0; i < product_.register_lines * product_.held_tile; ++i)
      sums.push_back(builder_.variable(builder_.constant({total_}, 0)));

    const auto take = [&](Value step, int count) {
      const Size first = count * thread_.name(step);
      std::vector<Elements> held;
      for (int line = 0; line < product_.held_tile; ++line)
        held.push_back(along_depth(1, builder_.index(line), first, count));
      auto sum = sums.begin();
      for (int line = 0; line < product_.register_lines; ++line) {
        const Elements streamed = along_depth(0, first_line + line, first, count);
        for (const Elements& other : held) {
          sum->set(add_dot(streamed, other, sum->get()));
          ++sum;
        }
      }
    };
    Value done = builder_.index(0);
    if (const int together = loads_in_flight / product_.register_lines; together > 1) {
      const int stride = together * team.threads;
      done = depth_ / (stride * lanes.main) * stride;
      builder_.loop(member, done, stride, [&](Value step) {
        for (int i = 0; i < together; ++i) take(step + i * team.threads, lanes.main);
      });
    }
    builder_.loop(done + member, depth_ / lanes.main, team.threads,
                  [&](Value step) { take(step, lanes.main); });
    if (!exact_div(product_.factors[0].depth().extent, lanes.main)) {
      builder_.loop(depth_ / lanes.main * lanes.main + member, depth_, lanes.threads,
                    [&](Value step) { take(step, 1); });
    }

    std::vector<Value> partials;
    for (const tile::Variable& sum : sums) partials.push_back(sum.get());
    const Value totals =
        thread_.fold(builder_.concatenate(partials), team, [](Value a, Value b) { return a + b; });
    builder_.branch(equal(member, 0), [&] {
      for (int i = 0; i < totals.lanes(); ++i) {
        builder_.store(
            sum_address(first_line + i / product_.held_tile, builder_.index(i % product_.held_tile)),
            totals.lane(i));
      }
    });
  }

  /// The block decodes a stretch of the depth of both factors into shared memory, and each thread multiplies
  /// out a square of the tile.
  void emit_panels() {
    const int side = product_.register_lines;
    const int64_t squares = product_.held_tile / side;
    const Value corner[] = {thread_.number / squares * side, thread_.number % squares * side};
    const Size panel_bytes = product_.step * product_.held_tile * total_.bytes();
    const Value panels[] = {thread_.reserve_shared(panel_bytes), thread_.reserve_shared(panel_bytes)};
    std::vector<tile::Variable> rows;
    for (int row = 0; row < side; ++row)
      rows.push_back(builder_.variable(builder_.constant({total_, side}, 0)));

    builder_.loop(builder_.index(0), (depth_ + (product_.step - 1)) / product_.step, 1, [&](Value stretch) {
      for (size_t factor = 0; factor < 2; ++factor) fill_panel(factor, panels[factor], stretch);
      thread_.barrier();
      builder_.loop(builder_.index(0), builder_.index(product_.step), side, [&](Value first) {
        for (int k = 0; k < side; ++k) {
          const Value left = builder_.load({total_, side}, in_panel(panels[0], first + k, corner[0]));
          const Value right = builder_.load({total_, side}, in_panel(panels[1], first + k, corner[1]));
          for (int row = 0; row < side; ++row)
            rows[row].set(multiply_add(left.lane(row), right, rows[row].get()));
        }
      });
      thread_.barrier();
    });
    for (int row = 0; row < side; ++row)
      builder_.store(sum_address(corner[0] + row, corner[1]), rows[row].get());
  }

 private:
  Elements elements_at(const Factor& factor, const Vector& vector) const {
    const emit::Body body = emit::Body(thread_, factor.stage).at(vector);
    const Elements elements{body[factor.stage.stores[0].value].spread(vector.lanes),
                            factor.block != 0 ? body[factor.stage.stores[1].value] : Value{}};
    return elements.scale && elements.scale.lanes() > 1 ? Elements{elements.scaled()} : elements;
  }

  /// A line past the end repeats the last, and its sums are never read.
  Elements along_depth(size_t side, Value line, const Size& first, int lanes) const {
    const Factor& factor = product_.factors[side];
    thread_.bind(factor.lines().variable,
                 min(thread_.size(begins_[side]) + line, thread_.size(factor.lines().extent - 1)));
    return elements_at(factor, {.axis = factor.depth().variable.id(), .first = first, .lanes = lanes});
  }

  static Value add_dot(const Elements& a, const Elements& b, Value sum) {
    Value dot = a.scale || b.scale ? sum.like(0) : sum;
    for (int lane = 0; lane < a.values.lanes(); ++lane)
      dot = multiply_add(a.values.lane(lane), b.values.lane(lane), dot);
    if (a.scale && b.scale) return multiply_add(dot * a.scale, b.scale, sum);
    return a.scale || b.scale ? multiply_add(dot, a.scale ? a.scale : b.scale, sum) : dot;
  }

  Value sum_address(Value streamed_line, Value held_line) const {
    const Shape& strides = thread_.plan[product_.sums].strides.value();
    return thread_.address(product_.sums,
                           thread_.name(streamed_line) * strides[product_.factors[0].dimension] +
                               thread_.name(held_line) * strides[product_.factors[1].dimension]);
  }

  Value in_panel(Value panel, Value depth, Value line) const {
    return offset(panel, (depth * product_.held_tile + line) * total_.bytes());
  }

  /// Each thread decodes one vector, along whichever axis memory runs. Past an edge the panel is zero.
  void fill_panel(size_t side, Value panel, Value stretch) {
    const Factor& factor = product_.factors[side];
    const int lanes = factor.stage.lanes.main;
    const bool is_across = factor.stage.swept == factor.lines().variable.id();
    const int64_t side_by_side = product_.held_tile / (is_across ? lanes : 1);
    const Size line = (is_across ? lanes : 1) * thread_.name(thread_.number % side_by_side);
    const Size depth = (is_across ? 1 : lanes) * thread_.name(thread_.number / side_by_side);
    const Size first_line = begins_[side] + line;
    const Size first_depth = product_.step * thread_.name(stretch) + depth;

    // These take a lane of the vector.
    const auto enter = [&](const Size& lane) {
      const Value at_line = thread_.size(is_across ? first_line + lane : first_line);
      const Value at_depth = thread_.size(is_across ? first_depth : first_depth + lane);
      thread_.bind(factor.lines().variable, at_line);
      thread_.bind(factor.depth().variable, at_depth);
      return (at_line < thread_.size(factor.lines().extent)) & (at_depth < depth_);
    };
    const auto cell = [&](const Size& lane) {
      return in_panel(panel, thread_.size(is_across ? depth : depth + lane),
                      thread_.size(is_across ? line + lane : line));
    };
    const auto whole = [&] {
      const Vector vector{
          .axis = factor.stage.swept, .first = is_across ? first_line : first_depth, .lanes = lanes};
      const Value values = elements_at(factor, vector).scaled();
      if (is_across) return builder_.store(cell(0), values);
      for (int lane = 0; lane < lanes; ++lane) builder_.store(cell(lane), values.lane(lane));
    };
    const auto at_edge = [&] {
      builder_.loop(builder_.index(0), builder_.index(lanes), 1, [&](Value counter) {
        const Size lane = thread_.name(counter);
        builder_.branch(
            enter(lane), [&] { builder_.store(cell(lane), elements_at(factor, {}).scaled()); },
            [&] { builder_.store(cell(lane), builder_.constant({total_}, 0)); });
      });
    };
    builder_.branch(enter(lanes - 1), whole, at_edge);
  }

  Thread& thread_;
  tile::Builder& builder_;
  const plan::Product& product_;
  const DType total_;
  const Size begins_[2];
  const Value depth_;
};

}  // namespace

void emit_product(Thread& thread) {
  Product product(thread);
  thread.kernel.product.value().method == plan::Product::Method::Dots ? product.emit_dots()
                                                                      : product.emit_panels();
}

}  // namespace nybble::gpu
