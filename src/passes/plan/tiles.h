// What the CPU's and the GPU's passes share in cutting a kernel into tiles.
#pragma once

#include <map>

#include "passes/passes.h"

namespace nybble {

/// Puts the rows in the order of the loops of the deepest stage, and gives that stage.
const plan::Stage& order_rows(plan::Kernel& kernel);

/// For each row variable, the dimension of a buffer that it indexes.
using RowDimensions = std::map<VariableId, size_t>;

/// The buffers that only this kernel uses, and only a row at a time, so that scratch can hold them.
std::map<plan::BufferId, RowDimensions> row_buffers(const plan::Plan& plan, plan::Kernel& kernel,
                                                    const std::map<plan::BufferId, int>& users);

/// Whether its lines, not its depth, move fastest in memory.
bool is_across(const plan::Plan& plan, const SizeClasses& classes, const plan::Factor& factor);

/// For a product whose tiling and `held_tile` are chosen: gives the kernel its rows, makes the epilogue cover
/// one tile, and shrinks the sums to that. They are left to be laid out.
void enter_product_tile(plan::Plan& plan, plan::Kernel& kernel);

}  // namespace nybble
