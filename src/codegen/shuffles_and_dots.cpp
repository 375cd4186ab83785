// Operations that LLVM does not reliably find by itself. Each has an intrinsic and a portable equivalent.
#include <llvm/IR/IntrinsicsAArch64.h>
#include <llvm/IR/IntrinsicsX86.h>

#include "codegen/registers.h"

namespace nybble::codegen {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

int bytes_of(const Value* part) { return static_cast<int>(part->getType()->getPrimitiveSizeInBits() / 8); }

/// Baseline x86-64 has none of these instructions.
bool is_modern_x86(const Target& target) {
  return target.family == Target::Family::X86 && target.vector_bytes >= 32;
}

/// The first lanes, with more of anything if there are too few.
Value* resized(llvm::IRBuilder<>& ir, Value* vector, int lanes) {
  if (Registers::lanes_of(vector) == lanes) return vector;
  llvm::SmallVector<int, 64> picks(lanes);
  for (int lane = 0; lane < lanes; ++lane) picks[lane] = lane < Registers::lanes_of(vector) ? lane : -1;
  return ir.CreateShuffleVector(vector, picks);
}

/// A lookup, one lane at a time.
Value* each_lane(llvm::IRBuilder<>& ir, Value* table, Value* index) {
  Value* wrapped = ir.CreateAnd(index, Registers::lanes_of(table) - 1);
  if (Registers::lanes_of(index) == 1) return ir.CreateExtractElement(table, wrapped);
  Value* result = llvm::PoisonValue::get(index->getType());
  for (int lane = 0; lane < Registers::lanes_of(index); ++lane)
    result = ir.CreateInsertElement(
        result, ir.CreateExtractElement(table, ir.CreateExtractElement(wrapped, lane)), lane);
  return result;
}

/// Sums the products of each `group` neighbouring lanes.
Value* add_products(llvm::IRBuilder<>& ir, Value* a, Value* b, int group) {
  const unsigned bits = a->getType()->getScalarSizeInBits();
  llvm::Type* wide = a->getType()->getWithNewBitWidth(bits * group);
  Value* products = ir.CreateMul(ir.CreateIntCast(a, wide, /*isSigned=*/bits > 8), ir.CreateSExt(b, wide));
  Value* total = nullptr;
  for (int member = 0; member < group; ++member) {
    llvm::SmallVector<int, 64> picks;
    for (int lane = member; lane < Registers::lanes_of(a); lane += group) picks.push_back(lane);
    Value* term = picks.size() == 1 ? ir.CreateExtractElement(products, member)
                                    : ir.CreateShuffleVector(products, picks);
    total = total == nullptr ? term : ir.CreateAdd(total, term);
  }
  return total;
}

}  // namespace

Value* emit_lookup(const Registers& registers, const tile::Instruction& lookup, Value* index) {
  llvm::IRBuilder<>& ir = registers.ir;
  const Target& target = registers.target;
  const int lanes = Registers::lanes_of(index);
  const int size = static_cast<int>(lookup.numbers.size());
  const auto table = [&](int width, int first = 0) {
    tile::Instruction repeated{.type = {lookup.type.dtype, width}};
    for (int lane = 0; lane < width; ++lane)
      repeated.numbers.push_back(lookup.numbers[(first + lane) % size]);
    return registers.constant(repeated, width)[0];
  };
  const bool is_bytes = lookup.type.dtype.bytes() == 1;
  if (size >= 64 && lanes == 64 && target.permutes_bytes) {
    return size == 64 ? ir.CreateIntrinsic(intrinsic::x86_avx512_permvar_qi_512, {table(64), index})
                      : ir.CreateIntrinsic(intrinsic::x86_avx512_vpermi2var_qi_512,
                                           {table(64), index, table(64, 64)});
  }
  if (lanes > 1 && is_bytes && size == 16 && target.family == Target::Family::Arm) {
    Value* result = ir.CreateIntrinsic(intrinsic::aarch64_neon_tbl1, {registers.type_of(u8, 16)},
                                       {table(16), resized(ir, index, 16)});
    return resized(ir, result, lanes);
  }
  if (lanes > 1 && is_bytes && size == 16 && is_modern_x86(target)) {
    constexpr intrinsic::ID shuffles[] = {intrinsic::x86_ssse3_pshuf_b_128, intrinsic::x86_avx2_pshuf_b,
                                          intrinsic::x86_avx512_pshuf_b_512};
    const int width = std::max(lanes, 16);
    return resized(ir, ir.CreateIntrinsic(shuffles[width / 32], {table(width), resized(ir, index, width)}),
                   lanes);
  }
  if (lanes > 1 && !is_bytes && is_modern_x86(target) && size == target.lanes_of(4)) {
    const intrinsic::ID permute =
        size == 8 ? intrinsic::x86_avx2_permd : intrinsic::x86_avx512_permvar_si_512;
    return resized(ir, ir.CreateIntrinsic(permute, {table(size), resized(ir, index, size)}), lanes);
  }
  return each_lane(ir, table(size), index);
}

Value* emit_permute(const Registers& registers, const Parts& table, Value* index) {
  llvm::IRBuilder<>& ir = registers.ir;
  const int bytes = registers.target.vector_bytes;
  if (is_modern_x86(registers.target) && bytes_of(index) == bytes && bytes_of(table[0]) == bytes &&
      std::ssize(table) <= bytes / 32) {
    if (table.size() == 2)
      return ir.CreateIntrinsic(intrinsic::x86_avx512_vpermi2var_d_512, {table[0], index, table[1]});
    return ir.CreateIntrinsic(bytes == 32 ? intrinsic::x86_avx2_permd : intrinsic::x86_avx512_permvar_si_512,
                              {table[0], index});
  }
  return each_lane(
      ir, registers.regroup(table, static_cast<int>(table.size()) * Registers::lanes_of(table[0]))[0], index);
}

Value* emit_add_pairs(const Registers& registers, Value* a, Value* b) {
  constexpr intrinsic::ID instructions[2][3] = {
      {intrinsic::x86_ssse3_pmadd_ub_sw_128, intrinsic::x86_avx2_pmadd_ub_sw,
       intrinsic::x86_avx512_pmaddubs_w_512},
      {intrinsic::x86_sse2_pmadd_wd, intrinsic::x86_avx2_pmadd_wd, intrinsic::x86_avx512_pmaddw_d_512}};
  if (!is_modern_x86(registers.target) || bytes_of(a) < 16) return add_products(registers.ir, a, b, 2);
  return registers.ir.CreateIntrinsic(
      instructions[a->getType()->getScalarSizeInBits() / 16][bytes_of(a) / 32], {a, b});
}

Value* emit_add_halves(const Registers& registers, Value* sums, Value* a, Value* b) {
  llvm::IRBuilder<>& ir = registers.ir;
  if (registers.target.adds_halves && bytes_of(a) == 64) {
    llvm::Type* halves = llvm::FixedVectorType::get(ir.getBFloatTy(), 32);
    return ir.CreateIntrinsic(intrinsic::x86_avx512bf16_dpbf16ps_512,
                              {sums, ir.CreateBitCast(a, halves), ir.CreateBitCast(b, halves)});
  }
  for (const int shift : {0, 16}) {
    const auto half = [&](Value* words) {
      return ir.CreateBitCast(ir.CreateAnd(ir.CreateShl(words, shift), 0xffff0000), sums->getType());
    };
    sums = ir.CreateFMA(half(a), half(b), sums);
  }
  return sums;
}

Value* emit_add_quads(const Registers& registers, Value* sums, Value* a, Value* b) {
  llvm::IRBuilder<>& ir = registers.ir;
  if (!registers.target.adds_quads || bytes_of(a) < 32) return ir.CreateAdd(sums, add_products(ir, a, b, 4));
  return ir.CreateIntrinsic(
      bytes_of(a) == 32 ? intrinsic::x86_avx512_vpdpbusd_256 : intrinsic::x86_avx512_vpdpbusd_512,
      {sums, a, b});
}

}  // namespace nybble::codegen
