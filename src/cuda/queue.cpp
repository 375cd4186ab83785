#include "cuda/queue.h"

#include <dlpack/dlpack.h>
#include <fmt/format.h>

#include <algorithm>

#include "ir/gpu.h"
#include "nybble/error.h"

namespace nybble::cuda {
namespace {

Address address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

/// The legacy default stream has two handles.
bool is_same_stream(void* a, void* b) {
  return std::max(address_of(a), 1ULL) == std::max(address_of(b), 1ULL);
}

[[noreturn]] void refuse_memory(Device device, int64_t bytes, std::string_view detail) {
  throw CallError(fmt::format("out of memory on {}: {} bytes were asked for{}{}", device.name(), bytes,
                              detail.empty() ? "" : ". ", detail));
}

struct ReturnToPool {
  Gpu* gpu;
  void* stream;
  bool is_of_a_graph;

  void operator()(void* memory) const {
    try {
      const Gpu::Scope scope(*gpu);
      // A graph may free only what a graph allocated.
      if (!is_of_a_graph && is_capturing(stream)) return gpu->release_after(stream, {memory, *this});
      driver().cuMemFreeAsync(address_of(memory), stream);
    } catch (const CallError&) {  // NOLINT(bugprone-empty-catch): the driver has shut down, and freed it.
    }
  }
};

}  // namespace

void*& own_stream() {
  thread_local void* stream = nullptr;
  return stream;
}

Queue::Queue(Device device)
    : device_(device), gpu_(Gpu::numbered(device.cuda)), scope_(gpu_), stream_(own_stream()) {
  if (device.library != nullptr && device.library->current_work_stream(kDLCUDA, device.cuda, &stream_) != 0)
    throw CallError("the tensors' library could not name its stream on " + device.name());
  gpu_.release_finished();
}

std::shared_ptr<void> Queue::allocate_from_library(int64_t bytes) const {
  DLTensor prototype{.device = {kDLCUDA, device_.cuda}, .ndim = 1, .dtype = {kDLUInt, 8, 1}, .shape = &bytes};
  DLManagedTensorVersioned* made = nullptr;
  std::string words;
  const auto note = [](void* text, const char* /*kind*/, const char* message) {
    *static_cast<std::string*>(text) = message;
  };
  if (device_.library->managed_tensor_allocator(&prototype, &made, &words, note) != 0)
    refuse_memory(device_, bytes, words);
  std::shared_ptr<void> memory(static_cast<std::byte*>(made->dl_tensor.data) + made->dl_tensor.byte_offset,
                               [made](void* /*address*/) {
                                 if (made->deleter != nullptr) made->deleter(made);
                               });
  if (address_of(memory.get()) % gpu::widest_access != 0)
    throw CallError("the tensors' library gave memory that is not aligned to 16 bytes");
  return memory;
}

std::shared_ptr<void> Queue::allocate(int64_t bytes) const {
  bytes = std::max<int64_t>(bytes, 1);
  if (device_.library != nullptr) return allocate_from_library(bytes);
  Address address = 0;
  const Result result = driver().cuMemAllocAsync(&address, bytes, stream_);
  if (result == error_out_of_memory) refuse_memory(device_, bytes, {});
  check(result, "allocate memory");
  return {reinterpret_cast<void*>(address), ReturnToPool{&gpu_, stream_, is_capturing()}};
}

void Queue::copy(void* to, const void* from, int64_t bytes) const {
  if (bytes > 0)
    check(driver().cuMemcpyDtoDAsync(address_of(to), address_of(from), bytes, stream_), "copy memory");
}

void Queue::refuse_capture(std::string_view what) const {
  if (is_capturing())
    throw CallError(
        fmt::format("{} must wait for the device, which it cannot while a CUDA graph is captured", what));
}

void Queue::send(void* to_device, const void* from, int64_t bytes) const {
  if (bytes == 0) return;
  refuse_capture("a copy from the CPU");
  check(driver().cuMemcpyHtoDAsync(address_of(to_device), from, bytes, stream_), "copy to the device");
  check(driver().cuStreamSynchronize(stream_), "finish its work");
}

void Queue::fetch(void* to, const void* from_device, int64_t bytes) const {
  if (bytes == 0) return;
  refuse_capture("a copy to the CPU, or a branch, loop or size that turns on a tensor's data,");
  check(driver().cuMemcpyDtoHAsync(to, address_of(from_device), bytes, stream_), "copy from the device");
  check(driver().cuStreamSynchronize(stream_), "finish its work");
  gpu_.raise_fault();
}

void Queue::order(void* earlier, void* later) const {
  if (is_same_stream(earlier, later)) return;
  void* event = record_event(earlier);
  const Result result = driver().cuStreamWaitEvent(later, event, 0);
  driver().cuEventDestroy(event);
  check(result, "order two streams");
}

std::shared_ptr<void> held_while_in_use(int gpu, std::shared_ptr<void> owner) {
  if (!owner) return owner;
  void* pointer = owner.get();
  return {
      pointer, [gpu, owner = std::move(owner), stream = own_stream()](void* /*pointer*/) mutable {
        const std::vector<Gpu*> used = Gpu::in_use();
        const auto found = std::ranges::find(used, gpu, &Gpu::number);
        try {
          if (found != used.end()) (*found)->release_after(stream, std::move(owner));
        } catch (const CallError&) {  // NOLINT(bugprone-empty-catch): then no work is left that could use it.
        }
      }};
}

}  // namespace nybble::cuda
