#pragma once

#include "runtime/abi.h"

namespace nybble::runtime {

bool is_row_major(const View& view);

/// Between any two layouts of one shape that share no memory. An element has `bits` bits, in `bytes` bytes
/// unless it is packed. Threads share the writing of a large row-major target; any other is written in order.
void copy_elements(const View& from, const View& to, int bytes, int bits);

}  // namespace nybble::runtime
