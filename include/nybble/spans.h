// Tensors over C++'s own arrays, and back.
#pragma once

#include <complex>
#include <cstdint>
#include <ranges>
#include <span>
#include <type_traits>
#include <vector>

#include "nybble/export.h"
#include "nybble/tensor.h"

namespace nybble {

/// For `bool`, the integers, `float`, `double` and `std::complex`.
template <class T>
DType dtype_of() {
  if constexpr (std::is_same_v<T, bool>) {
    return boolean;
  } else if constexpr (std::is_integral_v<T>) {
    return DType::integer(8 * sizeof(T), std::is_signed_v<T>);
  } else if constexpr (std::is_same_v<T, float> || std::is_same_v<T, double>) {
    return sizeof(T) == 4 ? f32 : f64;
  } else {
    static_assert(std::is_same_v<T, std::complex<float>> || std::is_same_v<T, std::complex<double>>,
                  "this C++ type has no dtype; name one");
    return sizeof(T) == 8 ? complex64 : complex128;
  }
}

namespace detail {
NYBBLE_API Tensor view_bytes(std::span<const std::byte> bytes, size_t item_bytes, bool read_only, DType dtype,
                             std::span<const int64_t> shape);
NYBBLE_API void check_elements(const Tensor& tensor, DType wanted);
}  // namespace detail

/// Borrows a vector, an array or a span as a row-major tensor of `dtype`, one element in each item: bf16 in
/// `uint16_t`, or FP4 in `uint8_t`. With no shape it has one axis. Throws `CallError` if the sizes differ.
template <std::ranges::contiguous_range Range>
  requires std::ranges::borrowed_range<Range>
Tensor view(Range&& items, DType dtype, const std::vector<int64_t>& shape = {}) {
  const std::span all(items);
  using Item = typename decltype(all)::element_type;
  const std::vector<int64_t> flat{static_cast<int64_t>(all.size())};
  return detail::view_bytes(std::as_bytes(all), sizeof(Item), std::is_const_v<Item>, dtype,
                            shape.empty() ? flat : shape);
}

/// The same, with the dtype of the items.
template <std::ranges::contiguous_range Range>
  requires std::ranges::borrowed_range<Range>
Tensor view(Range&& items, const std::vector<int64_t>& shape = {}) {
  return nybble::view(items, dtype_of<std::ranges::range_value_t<Range>>(), shape);
}

/// A copy of the elements, in row-major order. An unsigned `T` reads the codes of any dtype of its width.
/// Throws `CallError` for another dtype.
template <class T>
std::vector<T> to_vector(const Tensor& tensor) {
  detail::check_elements(tensor, dtype_of<T>());
  const Tensor dense = tensor.contiguous();
  const T* first = static_cast<const T*>(dense.data());
  return std::vector<T>(first, first + dense.element_count());
}

}  // namespace nybble
