// Casts of whole tensors. docs/numerics.md has the rules.
#pragma once

#include <cstdint>
#include <optional>

#include "nybble/export.h"
#include "nybble/tensor.h"

namespace nybble {

/// The arguments of `ny.cast`.
struct CastOptions {
  /// The default is to nearest even for a float, and toward zero for an integer.
  std::optional<Rounding> rounding{};
  bool saturate = false;
  std::optional<uint64_t> seed{};
};

/// Throws `CallError`.
NYBBLE_API Tensor cast(const Tensor& x, DType dtype, const CastOptions& options = {});

}  // namespace nybble
