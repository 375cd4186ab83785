#include <dlfcn.h>
#include <link.h>

#include "runtime/machine.h"
#include "runtime/pool.h"

namespace nybble::runtime {
namespace {

/// Grows with each library that the process loads. It is far cheaper than a `dlopen` that fails.
uint64_t libraries_loaded() {
  uint64_t count = 0;
  dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void* result) {
        *static_cast<uint64_t*>(result) = info->dlpi_adds;
        return 1;
      },
      &count);
  return count;
}

}  // namespace

const TorchPool* TorchPool::load() {
  void* library = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return nullptr;
  static const TorchPool pool = [&] {
    TorchPool found;
    found.parallel_for_ = reinterpret_cast<decltype(parallel_for_)>(dlsym(library, "torch_parallel_for"));
    found.get_num_threads_ =
        reinterpret_cast<decltype(get_num_threads_)>(dlsym(library, "torch_get_num_threads"));
    return found;
  }();
  return pool.parallel_for_ && pool.get_num_threads_ ? &pool : nullptr;  // Both came with PyTorch 2.10.
}

const TorchPool* TorchPool::find() {
  static std::atomic<const TorchPool*> pool = nullptr;
  static std::atomic<uint64_t> libraries_searched = 0;
  if (is_forked_child()) return nullptr;
  if (!pool) {
    uint64_t libraries = libraries_loaded();
    if (libraries_searched != libraries) {
      if (const TorchPool* found = load()) pool = found;
      libraries_searched = libraries;
    }
  }
  return pool;
}

int TorchPool::threads() const {
  uint32_t count = 1;
  get_num_threads_(&count);
  return static_cast<int>(count);
}

void TorchPool::run(Job& job) const {
  // A thread that is handed several shares reaches the later ones by stealing.
  Body body = [](int64_t share, int64_t, void* context) {
    static_cast<Job*>(context)->work(static_cast<int>(share));
  };
  if (parallel_for_(0, job.threads(), 1, body, &job) != 0) job.work(0);
}

}  // namespace nybble::runtime
