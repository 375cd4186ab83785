// How a long call learns that it should stop. It asks, on its own thread and between pieces of work, so the
// host may run any code for the answer.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace nybble::runtime {

/// True stops the call. Null, as at first, stops none.
void set_stop_question(bool (*question)());

/// Puts the question, unless this thread did so in the last tenth of a second.
bool should_stop();

/// Spares most steps of one call the look at the clock.
class Watch {
 public:
  /// Whether to stop, before work that is measured as `Context::parallel_for` does.
  bool stops_before(int64_t work) {
    if (work < work_left_) [[likely]] {
      work_left_ -= work + 1;
      return false;
    }
    work_left_ = work_between_looks;
    has_stopped_ = should_stop();
    return has_stopped_;
  }
  bool has_stopped() const { return has_stopped_; }

  /// As `runtime::parallel_for`, but a long loop runs in rounds, and may stop between them.
  Status parallel_for(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes);

 private:
  static constexpr int64_t work_between_looks = int64_t{1} << 20;

  Status run_in_rounds(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes);

  int64_t work_left_ = work_between_looks;
  bool has_stopped_ = false;
};

}  // namespace nybble::runtime
