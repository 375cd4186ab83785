// A loop becomes a `graph::Loop`, unless it is short or must be run at compile time: then it is unrolled.
#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/closures.h"
#include "check/evaluator.h"
#include "check/indexing.h"
#include "check/merge.h"

namespace nybble::check {
namespace {

/// A loop is short if it has at most this many turns, and with the loops around it at most that many.
constexpr int64_t short_loop = 8;
constexpr int64_t short_nest = 64;
/// So is one that adds nothing to the graph, and takes at most this many steps.
constexpr int64_t short_computation = 100'000;

}  // namespace

struct Evaluator::Iteration {
  const syntax::Loop& node;
  syntax::Range range;
  std::optional<Size> length;  // Empty for `while`. Negative for some empty ranges.
  std::function<Value(const Size& count)> item;
  bool is_over_tuple;
  uint64_t site;
};

void Evaluator::execute_loop(const syntax::Loop& node, syntax::Range range) {
  Frame& frame = *frame_;
  const Value source = node.target != nullptr ? evaluate(*node.source) : None{};
  Iteration iteration{node,
                      range,
                      std::nullopt,
                      nullptr,
                      source.is<TuplePtr>(),
                      context.typing.site(reinterpret_cast<uintptr_t>(&node))};
  point_at(node.source->range);
  if (const auto* stride = source.as<Stride>(); stride != nullptr && stride->is_range) {
    const Progression numbers = range_of(context, *stride);
    iteration.length = numbers.length;
    iteration.item = [numbers](const Size& count) { return numbers.start + count * numbers.step; };
  } else if (node.target != nullptr) {
    const bool has_rows = source.is<Tensor>() && !context.shape(*source.as<Tensor>()).empty();
    iteration.length = has_rows ? context.shape(*source.as<Tensor>())[0] : std::ssize(items_of(source));
    iteration.item = [&](const Size& count) { return element(source, count); };
  }

  const Override in_loop(frame.loop, &node);
  const Builder::Checkpoint checkpoint = context.builder.checkpoint();
  const std::vector<Value> before = frame.slots;
  count_copies(before.size());
  const TypeBindings types = frame.types;
  const auto start_again = [&] {
    context.builder.roll_back(checkpoint);
    frame.slots = before;
    frame.types = types;
  };
  if (!unroll(iteration, !iteration.is_over_tuple)) {
    start_again();
    try {
      emit_loop(iteration);
    } catch (const Diagnostic& fault) {
      if (fault.code() == ErrorCode::Limit) throw;
      start_again();
      if (fault.code() == ErrorCode::NotConstant && iteration.length)
        context.want_constant(*iteration.length);
      const int64_t turns = iteration.length.value_or(0).constant().value_or(0);
      if (fault.code() == ErrorCode::NotConstant && turns > max_unrolled) {
        point_at(range);
        context.fail(
            fault.code(), fmt::format("only a loop of at most {} turns can be unrolled", max_unrolled),
            fmt::format("this one has {}, and as a loop it has this fault:\n{}", turns, fault.what()));
      }
      if (!unroll(iteration, false)) throw;
    }
  }
  const bool is_endless = node.target == nullptr && !node.has_break &&
                          node.source->as<syntax::Singleton>() != nullptr &&
                          *node.source->as<syntax::Singleton>() == syntax::Singleton::True;
  if (is_endless && frame[Frame::Result].is<Absent>()) throw Unreachable{};
  if (is_endless) frame[Frame::Returns] = true;
  frame[Frame::SkipsRest] = frame[Frame::LeavesLoop] = frame[Frame::Returns];
}

void Evaluator::run_body(const Iteration& iteration, const Size& count) {
  if (iteration.node.target != nullptr) assign(*iteration.node.target, iteration.item(count));
  execute(iteration.node.body);
  (*frame_)[Frame::SkipsRest] = (*frame_)[Frame::LeavesLoop];
}

/// Gives up, part of the way through, if the number of turns is not known now or is too large.
bool Evaluator::unroll(const Iteration& iteration, bool only_if_short) {
  Frame& frame = *frame_;
  const std::optional<int64_t> length = iteration.length ? iteration.length->constant() : std::nullopt;
  if (iteration.length && (!length || (*length > max_unrolled && !iteration.is_over_tuple))) return false;
  const int64_t turns = std::clamp<int64_t>(length.value_or(short_loop), 1, short_nest);
  const Override copies(unrolled_copies_, std::min(unrolled_copies_ * turns, short_nest + 1));
  const int64_t last_step = steps_ + short_computation;
  const Builder::Checkpoint start = context.builder.checkpoint();
  for (int64_t count = 0;; ++count) {
    const Value leaves = frame[Frame::LeavesLoop];
    if (leaves.is<bool>() && *leaves.as<bool>()) return true;
    if (length) {
      if (count >= *length) return true;
    } else {
      const Value goes_on = leaves.is<bool>() ? evaluate_truth(*iteration.node.source) : leaves;
      if (!goes_on.is<bool>() || count > max_unrolled) return false;
      if (!*goes_on.as<bool>()) return true;
    }
    const bool is_short = length.value_or(count + 1) <= short_loop && unrolled_copies_ <= short_nest;
    if (only_if_short && !is_short &&
        (context.builder.has_grown_since(start) || steps_ > last_step ||
         !changing_tensors(iteration).empty()))
      return false;
    unless_skipping([&] { run_body(iteration, count); });
  }
}

std::vector<size_t> Evaluator::changing_tensors(const Iteration& iteration) const {
  const auto found = changed_by_loops_.find(iteration.site);
  // Only a loop that stays one checks the loops inside it again.
  if (found == changed_by_loops_.end() || !context.builder.is_conditional()) return {};
  std::vector<size_t> slots;
  std::ranges::copy_if(found->second, std::back_inserter(slots), [&](size_t slot) {
    const auto* tensor = frame_->slots[slot].as<Tensor>();
    return tensor != nullptr && !context.builder.constant_code(tensor->id);
  });
  return slots;
}

/// The body is checked with the values from before the loop, and again each time that its results show a
/// variable to need a wider type.
void Evaluator::emit_loop(const Iteration& iteration) {
  Builder& builder = context.builder;
  Frame& frame = *frame_;
  const auto test = [&](const Size& count) {
    return iteration.length ? context.test(SizeFact::less(count, *iteration.length))
                            : evaluate_truth(*iteration.node.source);
  };
  const Value enters = test(0);
  if (enters.is<bool>() && !*enters.as<bool>()) return;
  const TypeBindings types = frame.types;
  std::vector<Value> before = frame.slots;
  for (Value& value : before) {
    if (enters.is<bool>() && value.is<Unbound>()) value = Absent{};  // The first turn is sure to set it.
  }
  const std::vector<Value> unset = frame.slots;
  std::vector<Join> joins(before.begin(), before.end());
  for (const size_t slot : changing_tensors(iteration)) joins[slot].open(context, before[slot]);
  // A closure that the body leaves alone goes on reading its variables; one that changes travels packed.
  std::map<size_t, Value> packed;
  for (size_t i = 0; i < before.size(); ++i) {
    if (before[i].holds_closure()) packed.emplace(i, pack_closures(before[i]));
  }
  // The body cannot read a variable that it is the first to set. Such ones join the state last, once it is
  // checked.
  std::vector<size_t> carried, fresh;
  for (size_t i = 0; i < unset.size(); ++i) (unset[i].is<Unbound>() ? fresh : carried).push_back(i);
  std::vector<size_t> all = carried;
  all.insert(all.end(), fresh.begin(), fresh.end());
  const auto types_of = [&](std::span<const size_t> slots, std::vector<graph::TensorType> state) {
    for (const size_t i : slots) joins[i].add_types(context, state);
    return state;
  };
  const auto load_state = [&](std::span<const size_t> slots, std::span<const graph::Value> ids) {
    ids = ids.subspan(1);
    for (const size_t i : slots) frame.slots[i] = joins[i].rebuild(ids);
  };
  const auto store_state = [&](const Value& goes_on, const Size& count, const std::vector<Value>& values) {
    Builder::Ids ids{context.condition(goes_on), builder.scalar(count)};
    for (const size_t i : all) joins[i].flatten(context, values[i], ids);
    return ids;
  };
  const graph::TensorType counter{i64, {}};

  while (true) {
    const Builder::RegionId body = builder.open_region();
    Builder::Ids parameters;
    for (graph::TensorType& type : types_of(carried, {counter}))
      parameters.push_back(builder.add_parameter(std::move(type)));
    frame.slots = unset;
    load_state(carried, parameters);
    frame[Frame::SkipsRest] = frame[Frame::LeavesLoop] = frame[Frame::Returns] = false;
    frame[Frame::Result] = Absent{};
    const auto* target =
        iteration.node.target != nullptr ? iteration.node.target->as<syntax::Name>() : nullptr;
    const Size count =
        builder.bind_size(Size::variable(std::string(target != nullptr ? target->text : "?")), parameters[0]);
    if (iteration.length) builder.assume(SizeFact::less(count, *iteration.length));

    Value goes_on = false;
    try {
      run_body(iteration, count);
      goes_on = branch(
          context.truth(frame[Frame::LeavesLoop]), iteration.range, [] { return false; },
          [&] { return test(count + 1); });
    } catch (const Unreachable&) {
      context.end_path();
      std::ranges::fill(frame.slots, Absent{});
    }
    std::vector<Value> after = frame.slots;
    for (size_t i = 0; i < after.size(); ++i) {
      if (after[i].is<Absent>() || same(after[i], before[i])) continue;
      after[i] = pack_closures(frame.slots[i]);
      if (const auto first = packed.extract(i)) joins[i] = Join(before[i] = first.mapped());
    }
    builder.close_region();
    frame.types = types;
    bool has_grown = false;
    for (size_t i = 0; i < joins.size(); ++i) {
      if (!joins[i].cover(context, after[i], std::nullopt) || unset[i].is<Unbound>()) continue;
      has_grown = true;
      changed_by_loops_[iteration.site].insert(i);
    }
    if (has_grown) continue;

    point_at(iteration.range);
    builder.reopen_region(body);
    for (graph::TensorType& type : types_of(fresh, {})) builder.add_parameter(std::move(type));
    builder.set_results(store_state(goes_on, count + 1, after));
    builder.close_region();
    Builder::Ids operands = store_state(enters, 0, before);
    return load_state(all, builder.loop(std::move(operands), body, types_of(all, {counter})));
  }
}

}  // namespace nybble::check
