// The order of reductions and scans, which float results depend on. It follows from the length alone.
//
// Pairwise: n > 1 items split after the largest power of two below n, and the two sides' results combine.
//
// A reduction cuts its axis into chunks. In a chunk, element i joins lane i mod `reduction_lanes`; every
// lane starts from the identity and takes its elements in order. The lanes fold by halving: lane l with
// l + 16, then with l + 8, down to one. The chunks combine pairwise. Several axes reduce one at a time,
// from the last to the first.
//
// A scan cuts its axis into runs, each scanned in order from its first element. In run r > 0 every result is
// then combined with the run's offset. For that, the r earlier runs are cut into blocks by the binary digits
// of r, largest first; a block's run totals combine pairwise, and the blocks combine in order.
#pragma once

#include <cstdint>

namespace nybble {

constexpr int64_t reduction_lanes = 32;
constexpr int64_t reduction_chunk = 4096;
constexpr int64_t scan_run = 32;

}  // namespace nybble
