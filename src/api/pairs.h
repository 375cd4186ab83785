// FP4 results in pairs, as PyTorch holds them. The kernel packs them as it goes, which spares a second pass.
#pragma once

#include <memory>
#include <span>

#include "ir/graph.h"
#include "nybble/tensor.h"

namespace nybble {

/// The function with each FP4 tensor among its results packed into bytes. One more result for each, after the
/// others, gives the length of its rows. Null if it has no such result.
std::shared_ptr<const graph::Function> with_packed_results(const graph::Function& function);

/// Turns the leading results of that function back into FP4 tensors. One with odd rows is unpacked.
void view_as_pairs(const graph::Function& original, std::span<Tensor> results);

}  // namespace nybble
