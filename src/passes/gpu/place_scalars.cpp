// A scalar that the device computes stays there, so that `x / x.max()` and an `assert` on data never wait.
// Only a branch, a loop or a size that turns on such a scalar makes the host fetch it.
#include <algorithm>
#include <map>

#include "passes/gpu/passes.h"

namespace nybble::gpu {
namespace {

using plan::BufferId;
using plan::Expr;
using plan::Kernel;
using plan::Storage;

class ScalarPlacer {
 public:
  explicit ScalarPlacer(Scheduling& scheduling) : scheduling_(scheduling), plan_(scheduling.plan) {}

  void run() {
    for_each_block(plan_.body, [&](plan::Block& block) {
      for (plan::Step& step : block) survey(step);
    });
    while (move_slots()) {
    }
    for (const auto& [slot, count] : writers_) {
      if (count > 1 && plan_[slot].storage == Storage::Heap) allocate_ahead(plan_.body, slot);
    }
    for_each_block(plan_.body, [&](plan::Block& block) {
      plan::Block steps;
      for (plan::Step& step : block) place(std::move(step), steps);
      block = std::move(steps);
    });
  }

 private:
  Kernel copy(BufferId to, BufferId from) const {
    plan::Stage stage;
    const plan::ExprId value =
        stage.add({.kind = Expr::Kind::Load, .dtype = plan_[from].dtype, .access = {from}});
    stage.stores = {{plan::Store::Kind::Each, {to}, value}};
    return kernel_of(std::move(stage));
  }

  /// Reports a fault on the device, as an index out of range does, unless the condition is true.
  static Kernel check(const plan::Assert& step) {
    plan::Stage stage;
    const auto holds = stage.add({.kind = Expr::Kind::Load, .dtype = boolean, .access = {step.condition}});
    const auto fails = stage.add(
        {.kind = Expr::Kind::Map, .dtype = boolean, .operands = {holds}, .primitive = Primitive::Not});
    stage.add({.kind = Expr::Kind::Position,
               .dtype = i64,
               .operands = {fails},
               .size = 1,
               .variable = Size::variable("failed"),
               .status = step.status});
    return kernel_of(std::move(stage));
  }

  BufferId add_twin(BufferId scalar, Storage storage) {
    const std::string name = plan_[scalar].name + (storage == Storage::Slot ? "_on_host" : "_on_device");
    return plan_.add_buffer(
        {.name = name, .dtype = plan_[scalar].dtype, .storage = storage, .strides = Shape{}});
  }

  /// Makes kernels of the copies between slots, and finds the slots that cannot leave the host.
  void survey(plan::Step& step) {
    if (const auto* assign = std::get_if<plan::Assign>(&step.action)) {
      if (plan_[assign->to].storage == Storage::Slot) step.action = copy(assign->to, assign->from);
    }
    if (std::holds_alternative<Kernel>(step.action)) {
      for (BufferId id : uses_of(step).writes) {
        if (plan_[id].storage == Storage::Slot) ++writers_[id];
      }
    } else if (const auto* loop = std::get_if<plan::While>(&step.action)) {
      pinned_.insert(loop->condition);
    } else if (scalar_read_by(step) == nullptr) {
      plan::Uses uses = uses_of(step);
      pinned_.merge(uses.reads);
      pinned_.merge(uses.writes);
    }
  }

  static BufferId* scalar_read_by(plan::Step& step) {
    if (auto* branch = std::get_if<plan::If>(&step.action)) return &branch->condition;
    if (auto* assertion = std::get_if<plan::Assert>(&step.action)) return &assertion->condition;
    auto* bind = std::get_if<plan::BindSize>(&step.action);
    return bind != nullptr ? &bind->source : nullptr;
  }

  bool host_can_read(BufferId id) const {
    return scheduling_.is_on_host(id) || plan_[id].storage == Storage::Table;
  }

  bool is_host_work(const Kernel& kernel) const {
    return !kernel.product && std::ranges::all_of(kernel.stages, [&](const plan::Stage& stage) {
      plan::Uses uses = uses_of(stage);
      uses.reads.merge(uses.writes);
      return stage.axes.empty() &&
             std::ranges::all_of(uses.reads, [&](BufferId id) { return host_can_read(id); });
    });
  }

  static std::set<BufferId> written_by(const Kernel& kernel) {
    std::set<BufferId> written;
    for (const plan::Stage& stage : kernel.stages) written.merge(uses_of(stage).writes);
    return written;
  }

  bool move_slots() {
    bool has_moved = false;
    for_each_kernel(plan_.body, [&](Kernel& kernel) {
      if (is_host_work(kernel)) return;
      for (BufferId id : written_by(kernel)) {
        if (plan_[id].storage != Storage::Slot || pinned_.contains(id)) continue;
        plan_[id].storage = Storage::Heap;
        has_moved = true;
      }
    });
    return has_moved;
  }

  /// A scalar that is carried out of a branch or round a loop must outlive the block that first writes it.
  static void allocate_ahead(plan::Block& block, BufferId scalar) {
    const auto first =
        std::ranges::find_if(block, [&](const plan::Step& step) { return uses_of(step).touches(scalar); });
    block.insert(first, {plan::Allocate{scalar}});
  }

  void place(plan::Step step, plan::Block& steps) {
    if (BufferId* scalar = scalar_read_by(step); scalar != nullptr && !host_can_read(*scalar)) {
      if (const auto* assertion = std::get_if<plan::Assert>(&step.action)) {
        step.action = check(*assertion);
      } else {
        const BufferId fetched = add_twin(*scalar, Storage::Slot);
        steps.push_back({copy(fetched, *scalar)});
        *scalar = fetched;
      }
    }
    plan::Block fetches;
    if (auto* kernel = std::get_if<Kernel>(&step.action); kernel != nullptr && !is_host_work(*kernel)) {
      kernel->tiling = plan::Tiling{.tile = 1, .granule = 1};
      for (BufferId id : written_by(*kernel)) {
        if (plan_[id].storage == Storage::Slot) fetches.push_back({copy(id, redirect(*kernel, id))});
      }
    }
    steps.push_back(std::move(step));
    std::ranges::move(fetches, std::back_inserter(steps));
  }

  BufferId redirect(Kernel& kernel, BufferId slot) {
    const BufferId twin = add_twin(slot, Storage::Heap);
    for (plan::Stage& stage : kernel.stages) {
      stage.for_each_access([&](plan::Access& access) {
        if (access.buffer == slot) access.buffer = twin;
      });
    }
    return twin;
  }

  const Scheduling& scheduling_;
  plan::Plan& plan_;
  std::set<BufferId> pinned_;
  std::map<BufferId, int> writers_;  // Of what were slots.
};

}  // namespace

void place_scalars(Scheduling& scheduling) { ScalarPlacer(scheduling).run(); }

}  // namespace nybble::gpu
