#include "interpreter/contract.h"

#include <bit>

#include "formats/scalar.h"

namespace nybble::interpreter {
namespace {

/// The scaled elements, as f64 or i32.
Array decoded(const Factor& factor, DType total) {
  const Array& elements = *factor.elements;
  const int64_t depth = elements.shape().back();
  Array values(total.is_float() ? f64 : i32, elements.shape());
  for (int64_t position = 0; position < elements.count(); ++position) {
    uint64_t code = cast_code(cast_code(elements[position], elements.dtype(), total), total, values.dtype());
    if (factor.scales != nullptr) {
      const int64_t block =
          position / depth * factor.scales->shape().back() + position % depth / factor.block;
      code = from_double(to_double(code, f64) * to_double((*factor.scales)[block], total), f64);
    }
    values.set(position, code);
  }
  return values;
}

}  // namespace

void contract(const Factor& left, const Factor& right, Array& result) {
  const Array a = decoded(left, result.dtype());
  const Array b = decoded(right, result.dtype());
  const int64_t depth = a.shape().back();
  const int64_t columns = result.shape().back();
  const int64_t rows = result.shape().end()[-2];
  for (int64_t position = 0; position < result.count(); ++position) {
    const int64_t row = position / columns;
    const int64_t column = row / rows * columns + position % columns;
    stop_if_asked();
    double real = 0;
    uint32_t whole = 0;
    for (int64_t k = 0; k < depth; ++k) {
      const uint64_t x = a[row * depth + k];
      const uint64_t y = b[column * depth + k];
      if (result.dtype().is_float()) {
        real += std::bit_cast<double>(x) * std::bit_cast<double>(y);
      } else {
        whole += static_cast<uint32_t>(x * y);
      }
    }
    result.set(position, result.dtype().is_float() ? from_double(real, result.dtype()) : whole);
  }
}

}  // namespace nybble::interpreter
