#include "nybble/process.h"

#include <fmt/format.h>

#include "api/instance_cache.h"
#include "api/native_function.h"
#include "nybble/error.h"
#include "runtime/buffer.h"
#include "runtime/job.h"
#include "runtime/parallel.h"

namespace nybble {

Statistics statistics() {
  auto [allocations, live_bytes, cached_bytes] = runtime::buffer_counts();
  return {InstanceCache::instantiations(), NativeFunction::compilations(), allocations, live_bytes,
          cached_bytes};
}

void release_cached_memory() { runtime::release_cached_buffers(); }

int thread_count() { return runtime::thread_count(); }

void set_thread_count(int count) {
  if (count < 0 || count > runtime::max_threads) {
    throw Error(fmt::format("the thread count must be from 1 to {}, or 0 for the default, not {}",
                            runtime::max_threads, count));
  }
  runtime::set_thread_count(count);
}

}  // namespace nybble
