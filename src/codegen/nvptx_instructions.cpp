#include "codegen/nvptx_instructions.h"

#include <llvm/IR/IntrinsicsNVPTX.h>
#include <llvm/IR/Module.h>
#include <llvm/Support/NVPTXAddrSpace.h>

#include "nybble/error.h"

namespace nybble::codegen {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

/// Each takes two elements at once, the first in the high half.
struct PairInstructions {
  std::string_view dtype;
  int spacing;  // In bits.
  intrinsic::ID from_f32;
  intrinsic::ID to_f16 = intrinsic::not_intrinsic;
};

constexpr PairInstructions pair_instructions[] = {
    {"bf16", 16, intrinsic::nvvm_ff2bf16x2_rn},
    {"float8_e4m3fn", 8, intrinsic::nvvm_ff_to_e4m3x2_rn, intrinsic::nvvm_e4m3x2_to_f16x2_rn},
    {"float8_e5m2", 8, intrinsic::nvvm_ff_to_e5m2x2_rn, intrinsic::nvvm_e5m2x2_to_f16x2_rn},
    {"float6_e2m3fn", 8, intrinsic::nvvm_ff_to_e2m3x2_rn_satfinite, intrinsic::nvvm_e2m3x2_to_f16x2_rn},
    {"float6_e3m2fn", 8, intrinsic::nvvm_ff_to_e3m2x2_rn_satfinite, intrinsic::nvvm_e3m2x2_to_f16x2_rn},
    {"float4_e2m1fn", 4, intrinsic::nvvm_ff_to_e2m1x2_rn_satfinite, intrinsic::nvvm_e2m1x2_to_f16x2_rn},
};

using Pair = std::array<Value*, 2>;

Pair encode_pair(llvm::IRBuilder<>& ir, const PairInstructions& row, DType to, Pair values) {
  Value* both = ir.CreateIntrinsic(row.from_f32, {values[1], values[0]});
  both = ir.CreateBitCast(both, ir.getIntNTy(16 * to.bytes()));
  Value* low = ir.CreateAnd(both, (uint64_t{1} << row.spacing) - 1);
  llvm::Type* code = ir.getIntNTy(8 * to.bytes());
  return {ir.CreateTrunc(low, code), ir.CreateTrunc(ir.CreateLShr(both, row.spacing), code)};
}

Pair decode_pair(llvm::IRBuilder<>& ir, const PairInstructions& row, Pair codes) {
  Value* high = ir.CreateShl(ir.CreateZExt(codes[1], ir.getInt16Ty()), row.spacing);
  Value* halves =
      ir.CreateIntrinsic(row.to_f16, {ir.CreateOr(high, ir.CreateZExt(codes[0], ir.getInt16Ty()))});
  const auto widened = [&](uint64_t lane) {
    return ir.CreateFPExt(ir.CreateExtractElement(halves, lane), ir.getFloatTy());
  };
  return {widened(0), widened(1)};
}

/// Its size is given at each launch.
Value* shared_memory(llvm::IRBuilder<>& ir) {
  llvm::Module& module = *ir.GetInsertBlock()->getModule();
  llvm::GlobalVariable* memory = module.getGlobalVariable("scratch");
  if (memory == nullptr) {
    memory = new llvm::GlobalVariable(module, llvm::ArrayType::get(ir.getInt8Ty(), 0), false,
                                      llvm::GlobalValue::ExternalLinkage, nullptr, "scratch", nullptr,
                                      llvm::GlobalValue::NotThreadLocal, llvm::NVPTXAS::ADDRESS_SPACE_SHARED);
    memory->setAlignment(llvm::Align(16));
  }
  return ir.CreateAddrSpaceCast(memory, ir.getPtrTy());
}

}  // namespace

Value* emit_for_gpu(llvm::IRBuilder<>& ir, const tile::Instruction& instruction, const Parts& operands) {
  using tile::Op;
  if (instruction.op == Op::Shared) return shared_memory(ir);
  if (instruction.op == Op::Permute) return ir.CreateIntrinsic(intrinsic::nvvm_prmt, operands);
  if (instruction.op == Op::Meet)
    return ir.CreateIntrinsic(intrinsic::nvvm_barrier_cta_sync_aligned_all, {ir.getInt32(0)});
  if (instruction.op == Op::Place) {
    const intrinsic::ID number = instruction.numbers[0] == 0 ? intrinsic::nvvm_read_ptx_sreg_tid_x
                                                             : intrinsic::nvvm_read_ptx_sreg_ctaid_x;
    return ir.CreateZExt(ir.CreateIntrinsic(number, {}), ir.getInt64Ty());
  }
  if (instruction.op != Op::Exchange) throw InternalError("not an operation of a GPU");
  return ir.CreateIntrinsic(
      intrinsic::nvvm_shfl_sync_bfly_i32,
      {/*threads*/ ir.getInt32(UINT32_MAX), operands[0], ir.getInt32(instruction.numbers[0]),
       /*last lane*/ ir.getInt32(31)});
}

Value* emit_gpu_convert(llvm::IRBuilder<>& ir, Value* value, DType from, DType to) {
  const DType narrow = from == f32 ? to : from;
  if (narrow.is_native()) return nullptr;
  const auto* row = std::ranges::find(pair_instructions, narrow.name(), &PairInstructions::dtype);
  if (row == std::end(pair_instructions)) return nullptr;

  const auto convert = [&](Pair pair) {
    return from == f32 ? encode_pair(ir, *row, to, pair) : decode_pair(ir, *row, pair);
  };
  const int lanes = Registers::lanes_of(value);
  if (lanes == 1) return convert({value, value})[0];
  llvm::Type* element = from == f32 ? ir.getIntNTy(8 * to.bytes()) : ir.getFloatTy();
  Value* result = llvm::PoisonValue::get(llvm::FixedVectorType::get(element, lanes));
  for (int lane = 0; lane < lanes; lane += 2) {
    const Pair pair =
        convert({ir.CreateExtractElement(value, lane), ir.CreateExtractElement(value, lane + 1)});
    result = ir.CreateInsertElement(ir.CreateInsertElement(result, pair[0], lane), pair[1], lane + 1);
  }
  return result;
}

}  // namespace nybble::codegen
