// Room for recursion. A thread's own stack has an unknown size, so calls use a little of it, and then move to
// a large one whose pages exist only once they are touched.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace nybble::runtime {

class DeepStack {
 public:
  explicit DeepStack(int64_t depth_limit = max_call_depth) : calls_left_(depth_limit) {}
  DeepStack(const DeepStack&) = delete;
  DeepStack& operator=(const DeepStack&) = delete;
  ~DeepStack();

  /// Gives the status of `work`, which must not throw; or `too_deep`, or `out_of_memory`.
  template <class Work>
  Status run(const Work& work) {
    const auto here = reinterpret_cast<uintptr_t>(__builtin_frame_address(0));
    if (limit_ == 0) limit_ = here - borrowed_bytes;
    if (calls_left_ == 0) return too_deep;
    --calls_left_;
    const Status status =
        here > limit_
            ? work()
            : move_and_run([](const void* any) { return (*static_cast<const Work*>(any))(); }, &work);
    ++calls_left_;
    return status;
  }

 private:
  static constexpr uintptr_t borrowed_bytes = 64 << 10;

  Status move_and_run(Status (*call)(const void*), const void* work);

  int64_t calls_left_;
  uintptr_t limit_ = 0;
  void* memory_ = nullptr;
  bool has_moved_ = false;
};

}  // namespace nybble::runtime
