#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "nybble/device.h"
#include "nybble/dtype.h"
#include "nybble/export.h"

namespace nybble {

/// How a tensor's memory may be used.
struct Storage {
  /// Whether elements of under 8 bits share bytes: the one at offset i then starts at bit i * bits, counted
  /// from the low bit of the first byte. Otherwise each has a byte of its own.
  bool packed = false;
  bool read_only = false;
  Device device{};
};

/// A dtype, a strided view of memory, and what keeps that memory alive. Copies share the memory.
class NYBBLE_API Tensor {
 public:
  static constexpr size_t max_rank = 16;

  /// `data` is element [0, ..., 0]. Strides count elements, have any sign, and are row-major if left empty.
  /// Without an owner the memory is borrowed. Throws `CallError` for a shape that no tensor can have.
  Tensor(DType dtype, void* data, std::span<const int64_t> shape, std::span<const int64_t> strides = {},
         std::shared_ptr<void> owner = {}, Storage storage = {});

  /// New row-major memory, 64-byte aligned and not initialised. Throws `CallError` if it cannot be had.
  static Tensor empty(DType dtype, std::span<const int64_t> shape, bool packed = false, Device device = {});

  DType dtype() const { return dtype_; }
  void* data() const { return data_; }
  size_t rank() const { return rank_; }
  std::span<const int64_t> shape() const { return {shape_, rank_}; }
  std::span<const int64_t> strides() const { return {strides_, rank_}; }
  const std::shared_ptr<void>& owner() const { return owner_; }
  bool is_packed() const { return storage_.packed; }
  bool is_read_only() const { return storage_.read_only; }
  Device device() const { return storage_.device; }

  int64_t element_count() const;
  /// What one element takes in memory.
  int element_bits() const { return is_packed() ? dtype_.bits() : 8 * dtype_.bytes(); }
  bool is_row_major() const;
  /// The memory from the lowest element to the highest: for a row-major tensor, its bytes.
  std::span<std::byte> bytes() const;
  /// Such as "f32[3, 4]".
  std::string type() const;

  /// A copy in new row-major memory.
  Tensor copy(bool packed = false) const;
  /// This tensor if it is on that device, or else a copy there with the same strides. It waits for the GPU.
  Tensor to(Device device) const;
  /// This tensor if it is row-major, unpacked and on the CPU, or else such a copy.
  Tensor contiguous() const { return is_row_major() && !is_packed() ? to({}) : to({}).copy(); }
  /// Writes the elements of `source`, which shares no memory with this tensor.
  /// Throws `CallError` if the types differ or this tensor is read-only.
  void assign(const Tensor& source) const;

 private:
  DType dtype_;
  void* data_;
  std::shared_ptr<void> owner_;
  Storage storage_;
  size_t rank_;
  int64_t shape_[max_rank];
  int64_t strides_[max_rank];
};

}  // namespace nybble
