// Chooses the pool and the number of threads for each parallel loop.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace nybble::runtime {

/// The threads that the user of a built library chose.
struct HostPool {
  using Body = void (*)(void* job, int share);

  int threads = 0;  // 0 leaves the choice to nybble.
  /// Calls `body` once for each share, and returns when all have. Null stands for nybble's own threads.
  void (*run)(void* pool, int shares, Body body, void* job) = nullptr;
  void* pool = nullptr;
};

/// For the loops that this thread starts from now on. Gives the one before.
HostPool use_host_pool(HostPool pool);

/// As `Context::parallel_for`.
Status parallel_for(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes);

/// The count that was set, or else `NYBBLE_THREADS`, or else the processors available.
int own_thread_count();
/// For sizing tiles: `thread_count`, with PyTorch's as a large job last found it, which costs nothing to ask.
int likely_thread_count();
/// PyTorch's count where its pool is used, which is when no count was asked for.
int thread_count();
/// 0 restores the default.
void set_thread_count(int count);

}  // namespace nybble::runtime
