// The function that each thread of a kernel runs.
#pragma once

#include "passes/emit/body.h"
#include "passes/gpu/passes.h"

namespace nybble::gpu {

using tile::Value;

/// How a block's threads take items. `threads` of them, `spacing` apart, share each.
struct Team {
  int threads = 1;
  int spacing = 1;
};

/// It takes from the host whatever it turns out to need, as parameters.
class Thread final : public emit::Frame {
 public:
  Thread(const Scheduling& scheduling, emit::Frame& host, const plan::Kernel& kernel, const Target& target,
         std::string name);

  tile::Function emit();

  const plan::Kernel& kernel;
  /// Its number in the block.
  const Value number;

  // Once it is emitted, what the host needs to launch it.
  const std::vector<Value>& arguments() const { return arguments_; }
  const Size& blocks() const { return blocks_; }
  const Size& shared_bytes() const { return shared_bytes_; }

  Value pointer(plan::BufferId buffer) override { return pointers_.at(buffer); }
  /// Memory of the block's own.
  Value reserve_shared(const Size& bytes);

  /// The number of this thread's team in the block, and its own in the team.
  Value team_of(Team team) const {
    return number / (team.spacing * team.threads) * team.spacing + number % team.spacing;
  }
  Value member_of(Team team) const { return number / team.spacing % team.threads; }

  /// Deals out the points of the axes, and binds their variables. Every thread of the block comes to `body`
  /// equally often, so it may exchange; `is_real` says whether this one has a point, and `member` is its
  /// place in its team.
  void for_each_item(std::span<const plan::Axis> axes, Team team,
                     const std::function<void(Value is_real, Value member)>& body);

  /// Every thread of the block must come to these.
  void barrier() { builder.effect(tile::Op::Meet, {}); }
  /// The value in the thread whose number differs by xor `distance`.
  Value exchange(Value value, int distance);
  /// Combines the members' values by halving. Each member gets the result.
  Value fold(Value value, Team team, const std::function<Value(Value, Value)>& combine);

 private:
  Value outer_size(const Size& variable) override { return uniform(variable); }
  /// A size that the host works out.
  Value uniform(const Size& size);
  Value parameter(Value of_host, int alignment = 1, bool is_constant = false);
  Value add_parameter(DType dtype, size_t position, int alignment, bool is_constant);
  Value locate(plan::BufferId id, bool is_written);
  /// Binds the variables to the digits of `item`, whose bases are `counts`.
  void bind_digits(Value item, std::span<const plan::Axis> axes, std::span<const Value> counts);
  void enter_tile();
  void exchange_between_warps(std::span<Value> words, int distance);

  const Scheduling& scheduling_;
  emit::Frame& host_;
  const Value block_;
  /// Whether the kernel is one stage, whose items the whole grid shares.
  const bool spans_grid_;
  std::vector<Value> arguments_;
  std::map<plan::BufferId, Value> pointers_;
  Size blocks_ = 1;
  Size shared_bytes_;
  std::optional<Size> exchange_area_;
};

/// Visits the vector of the axis that starts at `first`, which is in range: once whole, and once as a tail if
/// the axis may end in one.
void at_vector(Thread& thread, const plan::Axis& axis, const Size& first, int lanes,
               const std::function<void(const emit::Vector&)>& visit);

/// The axes but the swept one. If the last is among them, it counts vectors, under the variable `vector`.
std::vector<plan::Axis> item_axes(const plan::Stage& stage, const Size& vector);

// Each follows the order of `ir/order.h`.
void emit_reduction(Thread& thread, const plan::Stage& stage);
void emit_pairwise(Thread& thread, const plan::Stage& stage);
void emit_scan(Thread& thread, const plan::Stage& stage);

/// Fills the block's tile of the sums.
void emit_product(Thread& thread);

}  // namespace nybble::gpu
