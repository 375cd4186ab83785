// A team's threads hold the lanes of `ir/order.h` between them. Along a row each has a vector of neighbouring
// lanes; down a column each has one lane of a vector of columns. Halving the lanes is a butterfly of
// exchanges.
#include "passes/emit/accumulator.h"
#include "passes/gpu/emit/thread.h"

namespace nybble::gpu {
namespace {

using emit::Accumulator;
using emit::Vector;

/// A short body takes this many steps at once, so that their loads are in flight together.
constexpr int unrolled_steps = 4;
constexpr int most_unrolled_cost = 128;

class Reduction {
 public:
  Reduction(Thread& thread, const plan::Stage& stage)
      : thread_(thread),
        builder_(thread.builder),
        stage_(stage),
        swept_(*stage.find_axis(stage.swept.value())),
        is_row_(&swept_ == &stage.axes.back()),
        lanes_(stage.lanes.main),
        team_{stage.lanes.threads, is_row_ ? 1 : block_threads / stage.lanes.threads},
        all_(emit::accumulators_of(stage)) {}

  void emit() {
    thread_.for_each_item(item_axes(stage_, vector_), team_, [&](Value is_real, Value member) {
      for (const Accumulator& each : all_)
        partials_.push_back(builder_.variable(each.identity(builder_, lanes_)));
      builder_.branch(is_real, [&] { at_result([&](const Vector& columns) { sweep(member, columns); }); });
      std::vector<emit::Write> writes;
      for (size_t i = 0; i < all_.size(); ++i)
        writes.push_back({&all_[i].store, total(all_[i], partials_[i].get())});
      builder_.branch(is_real & equal(member, 0), [&] {
        at_result([&](const Vector& columns) { store(thread_, columns, stage_, writes); });
      });
    });
  }

 private:
  void at_result(const std::function<void(const Vector&)>& visit) {
    is_row_ ? visit({}) : at_vector(thread_, stage_.axes.back(), lanes_ * vector_, lanes_, visit);
  }

  void take(const Vector& vector) {
    const emit::Body body = emit::Body(thread_, stage_).at(vector);
    for (size_t i = 0; i < all_.size(); ++i) {
      partials_[i].set(all_[i].combine(partials_[i].get(), all_[i].terms(body, vector)));
    }
  }

  /// A step is a vector of a row, or one row of the columns.
  void take_step(Value step, const Vector& columns, bool is_whole) {
    if (!is_row_) {
      thread_.bind(swept_.variable, step);
      return take(columns);
    }
    const Size first = lanes_ * thread_.name(step);
    if (is_whole) return take({.axis = swept_.variable.id(), .first = first, .lanes = lanes_});
    at_vector(thread_, swept_, first, lanes_, [&](const Vector& vector) { take(vector); });
  }

  void sweep(Value member, const Vector& columns) {
    const int step = is_row_ ? lanes_ : 1;
    const int round = step * team_.threads;
    if (swept_.extent == round) return take_step(member, columns, true);
    Value done = builder_.index(0);
    if (lanes_ * stage_.cost() <= most_unrolled_cost && !columns.count) {
      const int stride = unrolled_steps * team_.threads;
      done = thread_.size(floor_div(swept_.extent, unrolled_steps * round)) * stride;
      builder_.loop(builder_.index(0), done, stride, [&](Value first) {
        for (int i = 0; i < unrolled_steps; ++i) take_step(first + member + i * team_.threads, columns, true);
      });
    }
    builder_.loop(done + member, thread_.size(ceil_div(swept_.extent, step)), team_.threads,
                  [&](Value each) { take_step(each, columns, false); });
  }

  Value total(const Accumulator& each, Value partial) {
    if (is_row_ && !each.is_ordered()) partial = each.fold(partial, 1);
    partial = thread_.fold(partial, team_, [&](Value a, Value b) { return each.combine(a, b); });
    return each.leave(is_row_ ? each.fold(partial, 1) : partial);
  }

  Thread& thread_;
  tile::Builder& builder_;
  const plan::Stage& stage_;
  const plan::Axis& swept_;
  const bool is_row_;
  const int lanes_;
  const Team team_;
  const std::vector<Accumulator> all_;
  const Size vector_ = Size::variable("vector");
  std::vector<tile::Variable> partials_;
};

}  // namespace

void emit_reduction(Thread& thread, const plan::Stage& stage) { Reduction(thread, stage).emit(); }

// Padded with the identity to a power of two, the pairwise tree is a full one. Each thread of a warp takes
// one of its subtrees.
void emit_pairwise(Thread& thread, const plan::Stage& stage) {
  tile::Builder& builder = thread.builder;
  const Accumulator sum(stage, stage.stores[0]);
  const plan::Axis& swept = *stage.find_axis(stage.swept.value());
  const Value stack = builder.local(emit::pairwise_levels * sum.dtype.bytes());
  const auto level_of = [&](Value level) {
    return tile::Variable{offset(stack, level * sum.dtype.bytes()), {sum.dtype}};
  };
  const Value length = thread.size(swept.extent);
  const Value height = length.like(64) - apply(Primitive::CountLeadingZeros, max(length, warp_threads) - 1);
  const Value share = (length.like(1) << height) / warp_threads;

  thread.for_each_item(
      item_axes(stage, stage.axes.back().variable), {warp_threads}, [&](Value is_real, Value member) {
        const tile::Variable partial = builder.variable(sum.identity(builder, 1));
        const Value first = member * share;
        builder.branch(is_real & (first < length), [&] {
          emit::for_each_leaf(builder, min(length - first, share), [&](Value leaf, Value top, Value bottom) {
            thread.bind(swept.variable, first + leaf);
            partial.set(emit::Body(thread, stage).at({})[sum.store.value]);
            emit::for_each_level(top, bottom, [&](Value level) {
              partial.set(sum.combine(level_of(level).get(), partial.get()));
            });
            level_of(bottom).set(partial.get());
          });
        });
        Value total = partial.get();
        for (int distance = 1; distance < warp_threads; distance *= 2)
          total = sum.combine(total, thread.exchange(total, distance));
        builder.branch(is_real & equal(member, 0),
                       [&] { store(thread, {}, stage, {{emit::Write{&sum.store, total}}}); });
      });
}

}  // namespace nybble::gpu
