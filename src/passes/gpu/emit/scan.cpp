// Each thread of a team takes one run of a stretch. A run's number has the member's for its low digits, so a
// butterfly over the run totals meets exactly the blocks that those digits add to its offset. The stretches
// supply the high digits, from a stack.
#include "formats/scalar.h"
#include "ir/order.h"
#include "passes/emit/accumulator.h"
#include "passes/gpu/emit/thread.h"

namespace nybble::gpu {
namespace {

class Scan {
 public:
  Scan(Thread& thread, const plan::Stage& stage)
      : thread_(thread),
        builder_(thread.builder),
        stage_(stage),
        result_(stage.stores[0]),
        swept_(*stage.find_axis(stage.swept.value())),
        dtype_(stage[result_.value].dtype),
        // Adding -0 changes nothing at all, where adding +0 would change a first element of -0.
        neutral_(builder_.constant({dtype_}, dtype_.is_float() && result_.combine == Primitive::Add
                                                 ? from_double(-0.0, dtype_)
                                                 : identity_of(result_.combine, dtype_))),
        blocks_(builder_.local(emit::pairwise_levels * dtype_.bytes())),
        offsets_(builder_.local(emit::pairwise_levels * dtype_.bytes())) {}

  void emit() {
    const int threads = stage_.lanes.threads;
    const Value stretches = thread_.size(ceil_div(swept_.extent, threads * scan_run));
    thread_.for_each_item(
        item_axes(stage_, stage_.axes.back().variable), {threads}, [&](Value is_real, Value member) {
          level_of(offsets_, builder_.index(0)).set(neutral_);
          emit::for_each_leaf(builder_, stretches, [&](Value stretch, Value top, Value bottom) {
            const tile::Variable total = builder_.variable(
                scan_stretch(stretch * threads + member, is_real, level_of(offsets_, top).get()));
            emit::for_each_level(top, bottom, [&](Value level) {
              total.set(combine(level_of(blocks_, level).get(), total.get()));
            });
            level_of(blocks_, bottom).set(total.get());
            level_of(offsets_, bottom + 1).set(combine(level_of(offsets_, bottom).get(), total.get()));
          });
        });
  }

 private:
  Value combine(Value a, Value b) const { return apply(result_.combine, a, b); }

  tile::Variable level_of(Value stack, Value level) const {
    return {offset(stack, level * dtype_.bytes()), {dtype_}};
  }

  /// Gives the run's total. With an offset, it also stores the results.
  Value scan_run_from(Value run, Value is_real, Value before) {
    const int lanes = stage_.lanes.main;
    const tile::Variable total = builder_.variable(neutral_);
    const auto visit = [&](const emit::Vector& vector) {
      Value elements = emit::Body(thread_, stage_).at(vector)[result_.value].spread(lanes);
      if (vector.count) elements = select(vector.mask(dtype_), elements, neutral_);
      std::vector<Value> so_far;
      for (int lane = 0; lane < lanes; ++lane)
        so_far.push_back(combine(lane == 0 ? total.get() : so_far.back(), elements.lane(lane)));
      total.set(so_far.back());
      if (before)
        store(thread_, vector, stage_,
              {{emit::Write{&result_, combine(before, builder_.concatenate(so_far))}}});
    };
    const Value first = run * (scan_run / lanes);
    const Value end =
        select(is_real, min(first + scan_run / lanes, thread_.size(ceil_div(swept_.extent, lanes))), 0);
    builder_.loop(first, max(first, end), 1, [&](Value vector) {
      at_vector(thread_, swept_, lanes * thread_.name(vector), lanes, visit);
    });
    return total.get();
  }

  /// Gives the total of the team's runs.
  Value scan_stretch(Value run, Value is_real, Value before) {
    if (stage_.lanes.threads == 1) return scan_run_from(run, is_real, before);
    Value total = scan_run_from(run, is_real, {});
    std::vector<Value> neighbours;
    for (int distance = 1; distance < stage_.lanes.threads; distance *= 2) {
      neighbours.push_back(thread_.exchange(total, distance));
      total = combine(total, neighbours.back());
    }
    for (size_t digit = neighbours.size(); digit-- > 0;)
      before = select(differ(run & (1 << digit), 0), combine(before, neighbours[digit]), before);
    scan_run_from(run, is_real, before);
    return total;
  }

  Thread& thread_;
  tile::Builder& builder_;
  const plan::Stage& stage_;
  const plan::Store& result_;
  const plan::Axis& swept_;
  const DType dtype_;
  const Value neutral_;
  const Value blocks_;   // The pairwise stack of the stretches' totals.
  const Value offsets_;  // Level i combines the first i levels of that, in order.
};

}  // namespace

void emit_scan(Thread& thread, const plan::Stage& stage) { Scan(thread, stage).emit(); }

}  // namespace nybble::gpu
