// The pools that can run a job. Each returns once all threads have left it.
#pragma once

#include "runtime/job.h"

namespace nybble::runtime {

/// nybble's own threads, started as needed. The caller takes share 0. Any number of threads may call at once.
void run_on_own_pool(Job& job);

/// PyTorch's threads spin after each of its operations, so a second pool would fight them for the cores.
class TorchPool {
 public:
  /// Null unless PyTorch is loaded and its threads exist, which they do not after a fork.
  static const TorchPool* find();

  int threads() const;
  void run(Job& job) const;

 private:
  using Body = void (*)(int64_t begin, int64_t end, void* context);

  static const TorchPool* load();

  int32_t (*parallel_for_)(int64_t begin, int64_t end, int64_t grain, Body body, void* context);
  int32_t (*get_num_threads_)(uint32_t* count);
};

}  // namespace nybble::runtime
