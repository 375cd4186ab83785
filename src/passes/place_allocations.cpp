// A counted buffer belongs to the block that first writes it. If its last use is inside a branch, it moves
// there, so that an update in the branch finds itself the only owner and need not copy.
#include <algorithm>
#include <map>

#include "passes/passes.h"

namespace nybble {
namespace {

using plan::BufferId;
using plan::Storage;

class AllocationPlacer {
 public:
  explicit AllocationPlacer(const plan::Plan& plan) : plan_(plan) {}

  void place(plan::Block& block, std::set<BufferId> owned) {
    std::map<BufferId, size_t> last_use;
    for (size_t i = 0; i < block.size(); ++i) {
      const plan::Uses uses = uses_of(block[i]);
      for (BufferId buffer : uses.reads) last_use[buffer] = i;
      for (BufferId buffer : uses.writes) last_use[buffer] = i;
    }
    plan::Block placed;
    const auto take_finished = [&](size_t next) {
      std::set<BufferId> finished;
      std::ranges::copy_if(owned, std::inserter(finished, finished.end()), [&](BufferId buffer) {
        return !last_use.contains(buffer) || last_use.at(buffer) < next;
      });
      for (BufferId buffer : finished) owned.erase(buffer);
      return finished;
    };
    const auto release_finished = [&](size_t next) {
      for (BufferId buffer : take_finished(next)) placed.push_back({plan::Release{buffer}});
    };

    release_finished(0);
    for (size_t i = 0; i < block.size(); ++i) {
      auto& action = block[i].action;
      if (auto* branch = std::get_if<plan::If>(&action)) {
        const std::set<BufferId> moved = take_finished(i + 1);
        place(branch->then_block, moved);
        place(branch->else_block, moved);
      } else if (auto* loop = std::get_if<plan::While>(&action)) {
        place(loop->body, {});
      } else if (auto* routine = std::get_if<plan::Routine>(&action)) {
        place(routine->body, {});
      } else {
        for (BufferId buffer : uses_of(block[i]).writes) {
          const Storage storage = plan_[buffer].storage;
          if ((storage != Storage::Heap && storage != Storage::Result) || !exists_.insert(buffer).second)
            continue;
          if (storage == Storage::Heap) owned.insert(buffer);
          if (std::holds_alternative<plan::Kernel>(action)) placed.push_back({plan::Allocate{buffer}});
        }
      }
      placed.push_back(std::move(block[i]));
      release_finished(i + 1);
    }
    block = std::move(placed);
  }

 private:
  const plan::Plan& plan_;
  std::set<BufferId> exists_;
};

}  // namespace

void place_allocations(Planning& planning) { AllocationPlacer(planning.plan).place(planning.plan.body, {}); }

}  // namespace nybble
