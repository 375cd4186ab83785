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

/// A long call, build or conversion runs `check` on its own thread, every few tenths of a second. If that
/// throws a `std::exception`, the work frees what it holds, removes its partial files and throws the same. It
/// may have written part of `out`. Null, as at first, stands for no check.
NYBBLE_API void set_interrupt_check(void (*check)());
/// Runs that check, unless this thread did so in the last tenth of a second.
NYBBLE_API void check_interrupt();

}  // namespace nybble
