// The operations that only a GPU has.
#pragma once

#include "codegen/registers.h"

namespace nybble::codegen {

/// `Place`, `Shared`, `Permute`, `Exchange` or `Meet`, on scalars.
llvm::Value* emit_for_gpu(llvm::IRBuilder<>& ir, const tile::Instruction& instruction, const Parts& operands);

/// A `Convert` between f32 and bf16, FP8, FP6 or FP4. Null for other dtypes.
llvm::Value* emit_gpu_convert(llvm::IRBuilder<>& ir, llvm::Value* value, DType from, DType to);

}  // namespace nybble::codegen
