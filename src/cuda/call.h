// Runs a GPU program's host function, with the services that `ir/gpu.h` describes.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "cuda/queue.h"
#include "runtime/call.h"

namespace nybble::cuda {

/// A device's program, loaded on one GPU.
struct Kernels {
  struct Kernel {
    void* handle;
    size_t parameters;
  };
  std::vector<Kernel> kernels;
  int64_t first_fault;  // As `Gpu::add_faults` gave it.
};

/// As `runtime::call`, but it returns once the work is on the stream. Throws `CallError` if the driver
/// refuses.
runtime::Outcome call(const Queue& queue, const Kernels& kernels, runtime::Entry entry,
                      const runtime::View* arguments, std::span<runtime::View> results,
                      std::span<std::shared_ptr<void>> owners);

}  // namespace nybble::cuda
