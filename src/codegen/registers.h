// A tile value as LLVM values, each no wider than a register.
//
// LLVM could cut up wide vectors itself, but it packs wide masks into bytes and back, and intrinsics take
// single registers.
#pragma once

#include <llvm/IR/IRBuilder.h>

#include <span>

#include "ir/tile.h"

namespace nybble::codegen {

/// Of equal width, lowest lanes first. A part of one lane is a scalar.
using Parts = llvm::SmallVector<llvm::Value*, 4>;

class Registers {
 public:
  Registers(llvm::IRBuilder<>& ir, const Target& target) : ir(ir), target(target) {}

  llvm::IRBuilder<>& ir;
  const Target& target;

  /// A float that is not native is an integer, and bool is i1.
  llvm::Type* type_of(DType dtype, int lanes = 1) const;
  /// The lanes of each part.
  int width_of(tile::Type type) const { return std::min(type.lanes, target.lanes_of(type.dtype.bytes())); }
  static int lanes_of(const llvm::Value* part);

  Parts constant(const tile::Instruction& instruction, int width) const;
  /// The same lanes, in parts of another width.
  Parts regroup(const Parts& parts, int width) const;
  /// `picks` count through all the sources' lanes.
  Parts shuffle(const Parts& sources, std::span<const int64_t> picks, int width) const;

 private:
  llvm::Value* pick(const Parts& sources, std::span<const int64_t> picks) const;
};

/// One primitive on one part of each operand. `dtype` is that of the last.
llvm::Value* emit_primitive(const Registers& registers, Primitive primitive, DType dtype,
                            std::span<llvm::Value* const> operands);
Parts emit_convert(const Registers& registers, const Parts& source, DType from,
                   const tile::Instruction& convert);

/// One part of each of these operations, which have a portable form and instructions on some targets.
llvm::Value* emit_lookup(const Registers& registers, const tile::Instruction& lookup, llvm::Value* index);
llvm::Value* emit_permute(const Registers& registers, const Parts& table, llvm::Value* index);
llvm::Value* emit_narrow(const Registers& registers, llvm::Value* a, llvm::Value* b);
llvm::Value* emit_add_pairs(const Registers& registers, llvm::Value* a, llvm::Value* b);
llvm::Value* emit_add_halves(const Registers& registers, llvm::Value* sums, llvm::Value* a, llvm::Value* b);
llvm::Value* emit_add_quads(const Registers& registers, llvm::Value* sums, llvm::Value* a, llvm::Value* b);

/// `count` is null for all lanes.
Parts emit_load(const Registers& registers, tile::Type type, llvm::Value* pointer, llvm::Value* count);
llvm::Value* emit_gather(const Registers& registers, DType dtype, llvm::Value* pointer, llvm::Value* offsets);
void emit_store(const Registers& registers, tile::Type type, llvm::Value* pointer, const Parts& value,
                llvm::Value* count, bool streams);
llvm::Value* emit_local(const Registers& registers, int64_t bytes);

}  // namespace nybble::codegen
