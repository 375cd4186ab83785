// Chooses the pool and the number of threads for each parallel loop.
#pragma once

#include <cstdint>

#include "runtime/abi.h"

namespace nybble::runtime {

/// As `Context::parallel_for`.
Status parallel_for(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes);

/// The count that was set, or else `NYBBLE_THREADS`, or else the processors available.
int own_thread_count();
/// PyTorch's count where its pool is used, which is when no count was asked for.
int thread_count();
/// 0 restores the default.
void set_thread_count(int count);

}  // namespace nybble::runtime
