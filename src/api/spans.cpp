#include "nybble/spans.h"

#include <fmt/core.h>

#include <utility>

#include "nybble/error.h"

namespace nybble::detail {

Tensor view_bytes(std::span<const std::byte> bytes, size_t item_bytes, bool read_only, DType dtype,
                  std::span<const int64_t> shape) {
  if (std::cmp_not_equal(item_bytes, dtype.bytes()))
    throw CallError(fmt::format("an element of {} takes {} bytes, but these items take {}", dtype.name(),
                                dtype.bytes(), item_bytes));
  Tensor tensor(dtype, const_cast<std::byte*>(bytes.data()), shape, {}, {}, {.read_only = read_only});
  if (std::cmp_not_equal(tensor.element_count(), bytes.size() / item_bytes))
    throw CallError(fmt::format("{} items cannot be viewed as {}", bytes.size() / item_bytes, tensor.type()));
  return tensor;
}

void check_elements(const Tensor& tensor, DType wanted) {
  if (!tensor.device().is_cpu()) throw CallError("cannot read a tensor that is on a GPU; move it to the CPU");
  if (tensor.dtype() != wanted &&
      (wanted.kind() != DTypeKind::UInt || wanted.bytes() != tensor.dtype().bytes()))
    throw CallError(fmt::format("cannot read {} as {}; cast it first", tensor.type(), wanted.name()));
}

}  // namespace nybble::detail
