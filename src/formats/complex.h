// A complex element is two real ones.
#pragma once

#include "nybble/dtype.h"

namespace nybble {

inline bool is_complex(DType dtype) { return dtype.kind() == DTypeKind::Complex; }

/// Of a complex dtype's parts; any other is its own.
inline DType part_dtype(DType dtype) { return dtype == complex64 ? f32 : dtype == complex128 ? f64 : dtype; }

}  // namespace nybble
