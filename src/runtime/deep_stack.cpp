#include "runtime/deep_stack.h"

#include <sys/mman.h>
#include <ucontext.h>

#include <utility>

namespace nybble::runtime {
namespace {

constexpr size_t stack_bytes = size_t{1} << 30;
/// Left for the kernels and the allocator that the deepest call runs.
constexpr size_t spare_bytes = size_t{4} << 20;

struct Job {
  Status (*call)(const void*);
  const void* work;
  Status status;
};

/// `makecontext` passes only integers.
thread_local Job* starting_job = nullptr;

void start() {
  Job& job = *starting_job;
  job.status = job.call(job.work);
}

}  // namespace

DeepStack::~DeepStack() {
  if (memory_ != nullptr) munmap(memory_, stack_bytes);
}

Status DeepStack::move_and_run(Status (*call)(const void*), const void* work) {
  if (has_moved_) return too_deep;
  if (memory_ == nullptr) {
    void* mapped = mmap(nullptr, stack_bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
    if (mapped == MAP_FAILED) return out_of_memory;
    memory_ = mapped;
  }
  ucontext_t caller;
  ucontext_t callee;
  getcontext(&callee);
  callee.uc_stack = {.ss_sp = memory_, .ss_flags = 0, .ss_size = stack_bytes};
  callee.uc_link = &caller;
  makecontext(&callee, start, 0);

  Job job{call, work, 0};
  starting_job = &job;
  const uintptr_t own_limit = std::exchange(limit_, reinterpret_cast<uintptr_t>(memory_) + spare_bytes);
  has_moved_ = true;
  swapcontext(&caller, &callee);
  has_moved_ = false;
  limit_ = own_limit;
  starting_job = nullptr;
  return job.status;
}

}  // namespace nybble::runtime
