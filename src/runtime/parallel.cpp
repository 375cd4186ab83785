#include "runtime/parallel.h"

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "runtime/buffer.h"
#include "runtime/float_mode.h"
#include "runtime/machine.h"
#include "runtime/pool.h"

namespace nybble::runtime {
namespace {

// A microsecond or more, which is what it costs to bring in a thread that is awake on another die.
constexpr int64_t min_work_per_thread = int64_t{256} << 10;

std::atomic<int> chosen_count = 0;
std::atomic<int> last_torch_count = 0;
constinit thread_local HostPool host;

/// 0 if none was.
int requested_count() {
  static const int from_environment = [] {
    const char* text = std::getenv("NYBBLE_THREADS");
    return text ? static_cast<int>(std::clamp<long>(std::strtol(text, nullptr, 10), 0, max_threads)) : 0;
  }();
  if (host.threads > 0) return std::min(host.threads, max_threads);
  int chosen = chosen_count.load(std::memory_order_relaxed);
  return chosen != 0 ? chosen : from_environment;
}

const TorchPool* torch_pool() { return requested_count() == 0 ? TorchPool::find() : nullptr; }

int count_of(const TorchPool* torch) {
  if (!torch) return own_thread_count();
  const int count = std::min(torch->threads(), max_threads);
  if (last_torch_count.load(std::memory_order_relaxed) != count) last_torch_count = count;
  return count;
}

}  // namespace

HostPool use_host_pool(HostPool pool) { return std::exchange(host, pool); }

int own_thread_count() {
  static const int processors = std::min(available_processors(), max_threads);
  int requested = requested_count();
  return requested != 0 ? requested : processors;
}

int thread_count() { return count_of(torch_pool()); }

int likely_thread_count() {
  const int torch = last_torch_count.load(std::memory_order_relaxed);
  return torch != 0 && requested_count() == 0 ? torch : own_thread_count();
}

void set_thread_count(int count) { chosen_count = std::clamp(count, 0, max_threads); }

Status parallel_for(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes) {
  if (count <= 0) return 0;
  if (work < 0) work = INT64_MAX;  // The estimate overflowed.
  const int64_t useful = work / min_work_per_thread;
  const TorchPool* torch = useful > 1 ? torch_pool() : nullptr;
  int threads = useful > 1 ? static_cast<int>(std::min<int64_t>({useful, count, count_of(torch)})) : 1;

  if (threads <= 1) {
    void* scratch = thread_scratch(scratch_bytes);
    IeeeMode mode;
    return scratch ? task(closure, 0, count, scratch) : out_of_memory;
  }
  Job job(task, closure, count, work, scratch_bytes, threads);
  if (torch) {
    torch->run(job);
  } else if (host.run) {
    host.run(host.pool, threads, [](void* any, int share) { static_cast<Job*>(any)->work(share); }, &job);
  } else {
    run_on_own_pool(job);
  }
  return job.status();
}

}  // namespace nybble::runtime
