#include "nybble/cast.h"

#include "nybble/kernel.h"

namespace nybble {

Tensor cast(const Tensor& x, DType dtype, const CastOptions& options) {
  static const Kernel kernel = Kernel::library("cast");
  const Value rounding = options.rounding ? Value(std::string(name_of(*options.rounding))) : Value();
  return kernel(x, dtype, rounding, options.saturate, options.seed ? Value(*options.seed) : Value()).tensor();
}

}  // namespace nybble
