// The function that threads run for one kernel.
#pragma once

#include "passes/emit/frame.h"

namespace nybble::emit {

/// It takes from the host whatever it turns out to need, through a closure of 8-byte words.
class Task final : public Frame {
 public:
  /// `cache_bytes` is a value of the host's.
  Task(Frame& host, const plan::Kernel& kernel, std::string name, Value cache_bytes);

  /// Emits the loop over tiles and each stage.
  void emit();

  const plan::Kernel& kernel;
  /// How many items `Context::parallel_for` deals out.
  Size items() const;
  const std::vector<Value>& captures() const { return captures_; }
  Size scratch_bytes() const;
  /// Memory of this thread's own, aligned to a cache line.
  Value reserve_scratch(const Size& bytes);
  /// Whether the kernel moves more than the caches hold.
  Value leaves_cache();

  Value pointer(plan::BufferId buffer) override;
  bool is_fixed(plan::BufferId buffer) const override;
  Value streams(plan::BufferId buffer) override;

 private:
  Value outer_size(const Size& variable) override { return capture(host_.size(variable)); }
  Value capture(Value of_host);
  void enter_item(Value item);

  Frame& host_;
  const plan::Uses uses_;
  Value cache_bytes_;
  std::vector<Value> captures_;
  std::map<plan::BufferId, Value> host_pointers_;
  std::map<plan::BufferId, Value> scratch_;
  Size reserved_;
  bool has_streamed_ = false;
};

}  // namespace nybble::emit
