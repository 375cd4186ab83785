// What all kernels in a process share.
#pragma once

#include <cstdint>

#include "nybble/export.h"

namespace nybble {

struct Statistics {
  int64_t instantiations;  // Functions checked for a new kind of arguments.
  int64_t compilations;    // Variants turned into machine code.
  int64_t allocations;     // Buffers for results and temporaries, whether new or reused.
  int64_t live_bytes;      // In those buffers now.
  int64_t cached_bytes;    // Freed, and kept for reuse.
};

NYBBLE_API Statistics statistics();

/// Returns the memory that is kept for reuse to the system.
NYBBLE_API void release_cached_memory();

/// The most threads that a call made now would use.
NYBBLE_API int thread_count();
/// Acts as `NYBBLE_THREADS` does; 0 restores the default. Throws `Error` outside 0 to 256.
NYBBLE_API void set_thread_count(int count);

}  // namespace nybble
