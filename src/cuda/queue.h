// Where a call's work goes, and where its memory comes from.
#pragma once

#include <cstdint>
#include <memory>

#include "cuda/gpu.h"
#include "nybble/device.h"

namespace nybble::cuda {

/// This thread's stream for tensors whose library names none. Null is the legacy default stream.
void*& own_stream();

/// The current stream and the allocator of the device's library, or else nybble's own. While it lives, the
/// GPU's context is this thread's. All of it throws `CallError`.
class Queue {
 public:
  explicit Queue(Device device);

  Gpu& gpu() const { return gpu_; }
  void* stream() const { return stream_; }
  bool is_capturing() const { return cuda::is_capturing(stream_); }

  /// Its address is the pointer, aligned to 16 and never null. It may be dropped while work that uses it is
  /// still on this stream.
  std::shared_ptr<void> allocate(int64_t bytes) const;

  void copy(void* to, const void* from, int64_t bytes) const;
  /// These wait for the stream. Fetching also raises any fault, so that wrong data does not reach the host.
  void send(void* to_device, const void* from, int64_t bytes) const;
  void fetch(void* to, const void* from_device, int64_t bytes) const;

  /// Makes later work on one stream wait for what is now on the other. The host does not wait.
  void order(void* earlier, void* later) const;

 private:
  std::shared_ptr<void> allocate_from_library(int64_t bytes) const;
  void refuse_capture(std::string_view what) const;

  const Device device_;
  Gpu& gpu_;
  const Gpu::Scope scope_;
  void* stream_;
};

/// Another library's memory, which it may reuse on a stream of its own as soon as `owner` is dropped. The
/// result puts that off until nybble's stream is done with it.
std::shared_ptr<void> held_while_in_use(int gpu, std::shared_ptr<void> owner);

}  // namespace nybble::cuda
