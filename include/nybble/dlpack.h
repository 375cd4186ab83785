// Tensors from and to DLPack, without a copy.
#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>

#include "nybble/export.h"
#include "nybble/tensor.h"

namespace nybble {

NYBBLE_API DLDevice dlpack_device(Device device);

/// Throws `CallError` unless the device is the CPU or an NVIDIA GPU.
NYBBLE_API void check_device(DLDevice device);

/// Lanes become a last axis, except that pairs of 4-bit elements double the last axis. `flags` are DLPack's.
/// Throws `CallError` for another kind of device, or an unknown data type. A CUDA tensor follows the current
/// stream of `library`; without one, it must be ready on `cuda_stream()`.
NYBBLE_API Tensor from_dlpack(const DLTensor& tensor, uint64_t flags = 0, std::shared_ptr<void> owner = {},
                              const DLPackExchangeAPI* library = nullptr);
/// These take ownership, even when they throw. A legacy tensor has no flags, so it counts as read-only.
NYBBLE_API Tensor from_dlpack(DLManagedTensorVersioned* tensor);
NYBBLE_API Tensor from_dlpack(DLManagedTensor* tensor);

/// Whether the tensor has 4-bit elements and a last axis of even length.
NYBBLE_API bool has_pairs(const Tensor& tensor);

struct ExportOptions {
  bool packed = false;    // Pack elements of under 8 bits, rather than flag them as padded.
  bool as_pairs = false;  // Two lanes and half the last axis, as in PyTorch. Needs `has_pairs`.
  bool copy = false;      // Copy even where the layout could be shared.
};

/// The caller calls the deleter once, on any thread. Negative strides, which abort some consumers, are
/// exported as a copy. Throws `Error` for a dtype that DLPack lacks.
NYBBLE_API DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, ExportOptions options = {});
/// Lacking flags, this also copies a read-only tensor, and packs elements of under 8 bits.
NYBBLE_API DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, ExportOptions options = {});

}  // namespace nybble
