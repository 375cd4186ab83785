#include "nybble/dlpack.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>

#include "cuda/queue.h"
#include "nybble/data_type.h"
#include "nybble/error.h"

namespace nybble {
namespace {

static_assert(DLPACK_MAJOR_VERSION == 1 && DLPACK_MINOR_VERSION >= 3);
static_assert(sizeof(DataType) == sizeof(DLDataType));

constexpr DLPackVersion exported_version{1, 3};

bool is_cuda(DLDevice device) {
  return (device.device_type == kDLCUDA || device.device_type == kDLCUDAManaged) && device.device_id >= 0;
}

std::string device_name(DLDevice device) {
  if (device.device_type == kDLROCM) return fmt::format("rocm:{}", device.device_id);
  return fmt::format("DLPack type {}, number {}", static_cast<int>(device.device_type), device.device_id);
}

DType element_of(DLDataType type) {
  try {
    return DataType(type.code, type.bits, type.lanes).element();
  } catch (const Error& error) {
    throw CallError(error.what());
  }
}

/// A shape and strides under construction.
struct Layout {
  size_t rank = 0;
  std::array<int64_t, Tensor::max_rank + 1> shape;
  std::array<int64_t, Tensor::max_rank + 1> strides;

  void add_axis(int64_t size, int64_t stride) {
    shape[rank] = size;
    strides[rank++] = stride;
  }
};

/// Pairs of 4-bit elements lengthen the last axis, and other lanes become one.
Tensor with_lanes(const Tensor& whole, int64_t lanes, Storage storage) {
  Layout layout;
  for (size_t axis = 0; axis < whole.rank(); axis++)
    layout.add_axis(whole.shape()[axis], whole.strides()[axis] * lanes);
  if (whole.dtype().bits() == 4 && lanes == 2 && whole.rank() > 0) {
    if (whole.shape().back() > 1 && whole.strides().back() != 1 && whole.element_count() > 0) {
      throw CallError(
          "its pairs of 4-bit elements are not adjacent on the last axis; pass the tensor as it was stored, "
          "and transpose or slice it inside the kernel");
    }
    layout.rank--;
    layout.add_axis(2 * whole.shape().back(), 1);
  } else {
    layout.add_axis(lanes, 1);
  }
  return {
      whole.dtype(), whole.data(), {layout.shape.data(), layout.rank}, {layout.strides.data(), layout.rank},
      whole.owner(), storage};
}

template <class Managed>
std::shared_ptr<Managed> own(Managed* tensor) {
  return {tensor, [](Managed* held) {
            if (held->deleter) held->deleter(held);
          }};
}

bool can_share_pairs(const Tensor& tensor) {
  return tensor.is_packed() && tensor.strides().back() == 1 &&
         std::ranges::all_of(tensor.strides().first(tensor.rank() - 1),
                             [](int64_t step) { return step % 2 == 0; });
}

/// The managed tensor and all that it points to.
template <class Managed>
struct Export {
  Managed managed;
  std::shared_ptr<void> owner;
  Layout layout;

  static Managed* make(const Tensor& source, ExportOptions options) {
    DataType type = DataType::of(source.dtype(), options.as_pairs ? 2 : 1);
    if (options.as_pairs && !has_pairs(source))
      throw Error(source.type() + " has no pairs of 4-bit elements");
    bool packed = source.is_packed() || (source.dtype().bits() < 8 && (options.packed || options.as_pairs));
    bool copy = options.copy || packed != source.is_packed() ||
                (options.as_pairs && !can_share_pairs(source)) ||
                std::ranges::any_of(source.strides(), [](int64_t step) { return step < 0; });
    std::optional<Tensor> copied;
    const Tensor& tensor = copy ? copied.emplace(source.copy(packed)) : source;

    auto self = std::make_unique<Export>();
    self->owner = tensor.owner();
    for (size_t axis = 0; axis < tensor.rank(); axis++) {
      bool is_last = axis + 1 == tensor.rank();
      self->layout.add_axis(tensor.shape()[axis] / (is_last ? type.lanes : 1),
                            tensor.strides()[axis] / (is_last ? 1 : type.lanes));
    }
    Managed& managed = self->managed;
    managed.dl_tensor = {.data = tensor.element_count() == 0 ? nullptr : tensor.data(),
                         .device = dlpack_device(tensor.device()),
                         .ndim = static_cast<int32_t>(tensor.rank()),
                         .dtype = {type.code, type.bits, type.lanes},
                         .shape = self->layout.shape.data(),
                         .strides = self->layout.strides.data()};
    if constexpr (std::same_as<Managed, DLManagedTensorVersioned>) {
      managed.version = exported_version;
      managed.flags = (tensor.is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                      (copy ? DLPACK_FLAG_BITMASK_IS_COPIED : 0) |
                      (type.bits < 8 && !packed ? DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED : 0);
    }
    managed.deleter = [](Managed* given) { delete static_cast<Export*>(given->manager_ctx); };
    managed.manager_ctx = self.release();
    return &managed;
  }
};

}  // namespace

DLDevice dlpack_device(Device device) {
  return device.is_cpu() ? DLDevice{kDLCPU, 0} : DLDevice{kDLCUDA, device.cuda};
}

void check_device(DLDevice device) {
  if (is_cuda(device)) return;
  if (device.device_type == kDLCPU || device.device_type == kDLCUDAHost || device.device_type == kDLROCMHost)
    return;
  throw CallError(fmt::format("the tensor is on the device '{}', and nybble runs on the CPU and on CUDA",
                              device_name(device)));
}

Tensor from_dlpack(const DLTensor& tensor, uint64_t flags, std::shared_ptr<void> owner,
                   const DLPackExchangeAPI* library) {
  check_device(tensor.device);
  DType dtype = element_of(tensor.dtype);
  if (tensor.ndim < 0 || (tensor.ndim > 0 && !tensor.shape))
    throw CallError("the DLPack tensor has no shape");
  auto rank = static_cast<size_t>(tensor.ndim);
  Storage storage{.packed = (flags & DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED) == 0,
                  .read_only = (flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0};
  if (is_cuda(tensor.device)) {
    storage.device = {tensor.device.device_id, library};
    if (library == nullptr) owner = cuda::held_while_in_use(storage.device.cuda, std::move(owner));
  }
  void* data = tensor.data ? static_cast<std::byte*>(tensor.data) + tensor.byte_offset : nullptr;
  // This counts whole DLPack elements, and supplies the strides if there are none.
  Tensor whole(dtype, data, {tensor.shape, rank}, {tensor.strides, tensor.strides ? rank : 0},
               std::move(owner), storage);
  if (!data && whole.element_count() > 0) throw CallError("the DLPack tensor has no data");
  if (tensor.dtype.lanes > 1) whole = with_lanes(whole, tensor.dtype.lanes, storage);
  return whole;
}

Tensor from_dlpack(DLManagedTensorVersioned* tensor) {
  auto owner = own(tensor);
  if (tensor->version.major != DLPACK_MAJOR_VERSION) {
    throw CallError(fmt::format("the tensor is of DLPack {}.{}, and nybble reads version {}",
                                tensor->version.major, tensor->version.minor, DLPACK_MAJOR_VERSION));
  }
  return from_dlpack(tensor->dl_tensor, tensor->flags, std::move(owner));
}

Tensor from_dlpack(DLManagedTensor* tensor) {
  return from_dlpack(tensor->dl_tensor, DLPACK_FLAG_BITMASK_READ_ONLY, own(tensor));
}

bool has_pairs(const Tensor& tensor) {
  return tensor.dtype().bits() == 4 && tensor.rank() > 0 && tensor.shape().back() % 2 == 0;
}

DLManagedTensorVersioned* to_dlpack(const Tensor& tensor, ExportOptions options) {
  return Export<DLManagedTensorVersioned>::make(tensor, options);
}

DLManagedTensor* to_legacy_dlpack(const Tensor& tensor, ExportOptions options) {
  options.packed = true;
  options.copy |= tensor.is_read_only();
  return Export<DLManagedTensor>::make(tensor, options);
}

}  // namespace nybble
