// The GPU's own passes. They start from the plan that the CPU's start from: the same stages, bodies and
// fusion.
//
// A kernel of one stage spreads its points over the whole grid. Any other gives each block a tile of rows,
// whose threads run the stages in turn with a barrier between them, and keep what passes in shared memory:
//
//     for each block, rows r of a tile                         quantize(x, "mxfp4")
//       amax[r]   = max over k of |x[r, k]|                    4 threads a row, 16 bytes each, then shuffles
//       scale[r]  = ...                                        a thread a row
//       out[r, k] = packed fp4(x[r, k] / scale[r])             4 threads a row
#pragma once

#include "passes/gpu/gpu.h"

namespace nybble::gpu {

struct Scheduling : Planning {
  const Residences& residences;

  bool is_on_host(plan::BufferId buffer) const;
  /// Of the buffer's address on the device.
  int alignment_of(plan::BufferId buffer) const;
};

/// Whether the order of a reduction changes its result.
bool is_ordered(const plan::Stage& stage, const plan::Store& store);

/// Cuts reductions into the chunks of `ir/order.h`, so that each team of threads sweeps at most one.
void split_sweeps(Scheduling& scheduling);

/// Moves to the device each scalar that the device computes, and gives each kernel that runs there a tiling.
/// Where the host needs such a scalar, a kernel with no tiling fetches it.
void place_scalars(Scheduling& scheduling);

/// Chooses each matrix product's method and tiles.
void tile_products(Scheduling& scheduling);

/// Deals each fused kernel's rows to blocks, or takes the kernel apart if a row is too much for one.
void tile_rows(Scheduling& scheduling);

/// Chooses how many elements each thread takes at once, and how many threads share a sweep.
void choose_lanes(Scheduling& scheduling);

}  // namespace nybble::gpu
