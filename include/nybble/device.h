// Where tensors live. A kernel runs where its arguments do.
#pragma once

#include <string>
#include <string_view>

#include "nybble/export.h"

struct DLPackExchangeAPI;

namespace nybble {

struct NYBBLE_API Device {
  int cuda = -1;  // The GPU's number, or negative for the CPU.
  /// If set, calls on the tensor use this library's current stream and its allocator, and so do calls on
  /// their results. Otherwise they use `cuda_stream()` and the driver's pool.
  const DLPackExchangeAPI* library = nullptr;

  /// "cpu", "cuda" or "cuda:N". Throws `CallError`.
  static Device parse(std::string_view name);

  bool is_cpu() const { return cuda < 0; }
  std::string name() const { return is_cpu() ? "cpu" : "cuda:" + std::to_string(cuda); }
};

/// Waits for the GPUs that nybble has used. Throws the `CallError` of a fault that a kernel met there: an
/// index out of range, a division by zero or a failed `assert`.
NYBBLE_API void synchronize();

/// This thread's `CUstream` for tensors that have no library; at first null, the legacy default stream. A
/// stream must outlive the tensors that were made or imported on it.
NYBBLE_API void* cuda_stream();
NYBBLE_API void set_cuda_stream(void* stream);

/// Makes later work on `stream` wait for what nybble has put on the device's stream. The host does not wait.
NYBBLE_API void hand_over_to_stream(Device device, void* stream);

}  // namespace nybble
