#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/PatternMatch.h>

#include "codegen/nvptx_instructions.h"
#include "codegen/registers.h"
#include "nybble/error.h"

namespace nybble::codegen {
namespace {

using llvm::Value;
namespace intrinsic = llvm::Intrinsic;

Value* like(Value* value, int64_t number) { return llvm::ConstantInt::getSigned(value->getType(), number); }

/// Processors divide no vectors of integers, but floats twice as wide give the same whole part.
Value* truncated_quotient(const Registers& registers, bool is_signed, Value* a, Value* b) {
  llvm::IRBuilder<>& ir = registers.ir;
  const unsigned bits = a->getType()->getScalarSizeInBits();
  if (bits > 32 || Registers::lanes_of(a) == 1 || llvm::isa<llvm::Constant>(b) || registers.target.is_gpu())
    return is_signed ? ir.CreateSDiv(a, b) : ir.CreateUDiv(a, b);
  llvm::Type* real = a->getType()->getWithNewType(bits == 32 ? ir.getDoubleTy() : ir.getFloatTy());
  if (is_signed)
    return ir.CreateFPToSI(ir.CreateFDiv(ir.CreateSIToFP(a, real), ir.CreateSIToFP(b, real)), a->getType());
  return ir.CreateFPToUI(ir.CreateFDiv(ir.CreateUIToFP(a, real), ir.CreateUIToFP(b, real)), a->getType());
}

/// Python's. Neither a zero divisor nor the least integer over -1 may reach the instruction, which traps.
Value* divide(const Registers& registers, bool wants_remainder, bool is_signed, Value* a, Value* b) {
  llvm::IRBuilder<>& ir = registers.ir;
  Value* zero = like(a, 0);
  Value* is_zero = ir.CreateICmpEQ(b, zero);
  Value* negates = is_signed ? ir.CreateICmpEQ(b, like(b, -1)) : is_zero;
  Value* divisor = ir.CreateSelect(ir.CreateOr(is_zero, negates), like(b, 1), b);
  Value* quotient = truncated_quotient(registers, is_signed, a, divisor);
  Value* remainder = ir.CreateSub(a, ir.CreateMul(quotient, divisor));
  if (is_signed) {
    Value* overshot =
        ir.CreateAnd(ir.CreateICmpNE(remainder, zero), ir.CreateICmpSLT(ir.CreateXor(remainder, b), zero));
    quotient = ir.CreateSelect(negates, ir.CreateNeg(a),
                               ir.CreateAdd(quotient, ir.CreateSExt(overshot, a->getType())));
    remainder = ir.CreateAdd(remainder, ir.CreateSelect(overshot, b, zero));
  }
  return wants_remainder ? remainder : ir.CreateSelect(is_zero, zero, quotient);
}

Value* shift(llvm::IRBuilder<>& ir, bool is_left, bool is_signed, Value* a, Value* count) {
  Value* most = like(a, a->getType()->getScalarSizeInBits() - 1);
  Value* is_in_range = ir.CreateICmpULE(count, most);
  if (is_signed && !is_left) return ir.CreateAShr(a, ir.CreateSelect(is_in_range, count, most));
  return ir.CreateSelect(is_in_range, is_left ? ir.CreateShl(a, count) : ir.CreateLShr(a, count), like(a, 0));
}

/// A choice by constants is a shuffle. LLVM's optimiser, which is not run, would have made it one, and its
/// back end can fail on the other form.
Value* select(llvm::IRBuilder<>& ir, Value* mask, Value* a, Value* b) {
  const auto* known = llvm::dyn_cast<llvm::Constant>(mask);
  const auto* type = llvm::dyn_cast<llvm::FixedVectorType>(mask->getType());
  if (known == nullptr || type == nullptr || llvm::isa<llvm::ConstantExpr>(known))
    return ir.CreateSelect(mask, a, b);
  const auto lanes = static_cast<int>(type->getNumElements());
  llvm::SmallVector<int, 64> picks;
  for (int lane = 0; lane < lanes; ++lane)
    picks.push_back(known->getAggregateElement(lane)->isNullValue() ? lanes + lane : lane);
  return ir.CreateShuffleVector(a, b, picks);
}

Value* float_extreme(const Registers& registers, bool is_max, Value* a, Value* b) {
  llvm::IRBuilder<>& ir = registers.ir;
  const llvm::APFloat* limit = nullptr;
  const bool has_limit =
      llvm::PatternMatch::match(b, llvm::PatternMatch::m_APFloat(limit)) && !limit->isNaN();
  if (registers.target.family != Target::Family::X86 || !has_limit || limit->isNegZero()) {
    return ir.CreateBinaryIntrinsic(is_max ? intrinsic::maximum : intrinsic::minimum, a, b);
  }
  // x86 gives its second operand unless the first wins outright, so NaN gets through. Adding +0 clears a -0.
  Value* extreme = ir.CreateSelect(is_max ? ir.CreateFCmpOGT(b, a) : ir.CreateFCmpOLT(b, a), b, a);
  return is_max && limit->isZero() ? ir.CreateFAdd(extreme, b) : extreme;
}

Value* convert_part(const Registers& registers, Value* value, DType from, DType to, bool saturate) {
  llvm::IRBuilder<>& ir = registers.ir;
  llvm::Type* type = registers.type_of(to, Registers::lanes_of(value));
  llvm::Type* halves = type->getWithNewType(ir.getHalfTy());
  if (Value* converted = emit_gpu_convert(ir, value, from, to)) return converted;
  if (from == f16) return ir.CreateFPExt(ir.CreateBitCast(value, halves), type);
  if (to == f16) return ir.CreateBitCast(ir.CreateFPTrunc(value, halves), type);
  if (from.is_float() && to.is_float()) return ir.CreateFPCast(value, type);
  if (from.is_float())
    return to.is_signed_integer() ? ir.CreateFPToSI(value, type) : ir.CreateFPToUI(value, type);
  if (to.is_float())
    return from.is_signed_integer() ? ir.CreateSIToFP(value, type) : ir.CreateUIToFP(value, type);
  if (saturate && to.bits() < from.bits()) {
    const int64_t greatest = (int64_t{1} << (to.bits() - 1)) - 1;
    value = ir.CreateBinaryIntrinsic(intrinsic::smax, value, like(value, -greatest - 1));
    value = ir.CreateBinaryIntrinsic(intrinsic::smin, value, like(value, greatest));
  }
  return ir.CreateIntCast(value, type, from.is_signed_integer());
}

}  // namespace

Parts emit_convert(const Registers& registers, const Parts& source, DType from,
                   const tile::Instruction& convert) {
  const tile::Type to = convert.type;
  const int width = registers.width_of(to);
  // Narrowing several registers as one vector lets LLVM pack them together.
  const bool keeps_parts = from.is_bool() || (from.is_float() && from.bytes() > to.dtype.bytes());
  Parts parts =
      registers.regroup(source, keeps_parts ? std::min(width, Registers::lanes_of(source[0])) : width);
  for (Value*& part : parts) part = convert_part(registers, part, from, to.dtype, convert.mode.saturate);
  return registers.regroup(parts, width);
}

Value* emit_narrow(const Registers& registers, Value* a, Value* b) {
  constexpr intrinsic::ID packs[2][3] = {
      {intrinsic::x86_sse2_packsswb_128, intrinsic::x86_avx2_packsswb, intrinsic::x86_avx512_packsswb_512},
      {intrinsic::x86_sse2_packssdw_128, intrinsic::x86_avx2_packssdw, intrinsic::x86_avx512_packssdw_512}};
  const int bits = static_cast<int>(a->getType()->getScalarSizeInBits());
  const int lanes = Registers::lanes_of(a);
  if (registers.target.family == Target::Family::X86 && lanes * bits <= 8 * registers.target.vector_bytes) {
    return registers.ir.CreateIntrinsic(packs[bits / 32][lanes * bits / 256], {a, b});
  }
  const int run = 128 / bits;
  llvm::SmallVector<int, 64> picks;
  for (int lane = 0; lane < 2 * lanes; ++lane)
    picks.push_back(lane / run % 2 * lanes + lane / (2 * run) * run + lane % run);
  return convert_part(registers, registers.ir.CreateShuffleVector(a, b, picks), DType::integer(bits, true),
                      DType::integer(bits / 2, true), true);
}

Value* emit_primitive(const Registers& registers, Primitive primitive, DType dtype,
                      std::span<Value* const> operands) {
  llvm::IRBuilder<>& ir = registers.ir;
  const bool is_float = dtype.is_float();
  const bool is_signed = dtype.is_signed_integer();
  Value* a = operands[0];
  Value* b = operands.size() > 1 ? operands[1] : nullptr;
  const auto unary = [&](intrinsic::ID id) { return ir.CreateUnaryIntrinsic(id, a); };
  const auto binary = [&](intrinsic::ID id, Value* second) {
    return ir.CreateBinaryIntrinsic(id, a, second);
  };
  using enum Primitive;
  switch (primitive) {
    case Add: return is_float ? ir.CreateFAdd(a, b) : ir.CreateAdd(a, b);
    case Sub: return is_float ? ir.CreateFSub(a, b) : ir.CreateSub(a, b);
    case Mul: return is_float ? ir.CreateFMul(a, b) : ir.CreateMul(a, b);
    case Div: return ir.CreateFDiv(a, b);
    case FloorDiv:
    case Mod: return divide(registers, primitive == Mod, is_signed, a, b);
    case Fmod: throw InternalError("a remainder of floats reached code generation");
    case Neg: return is_float ? ir.CreateFNeg(a) : ir.CreateNeg(a);
    case Abs:
      return is_float ? unary(intrinsic::fabs) : is_signed ? binary(intrinsic::abs, ir.getFalse()) : a;
    case Min:
      return is_float ? float_extreme(registers, false, a, b)
                      : binary(is_signed ? intrinsic::smin : intrinsic::umin, b);
    case Max:
      return is_float ? float_extreme(registers, true, a, b)
                      : binary(is_signed ? intrinsic::smax : intrinsic::umax, b);
    case Sqrt: return unary(intrinsic::sqrt);
    case Fma: return ir.CreateFMA(a, b, operands[2]);
    case RoundEven: return unary(intrinsic::nearbyint);
    case Floor: return unary(intrinsic::floor);
    case Ceil: return unary(intrinsic::ceil);
    case Trunc: return unary(intrinsic::trunc);
    case Equal: return is_float ? ir.CreateFCmpOEQ(a, b) : ir.CreateICmpEQ(a, b);
    case NotEqual: return is_float ? ir.CreateFCmpUNE(a, b) : ir.CreateICmpNE(a, b);
    case Less:
      return is_float ? ir.CreateFCmpOLT(a, b) : is_signed ? ir.CreateICmpSLT(a, b) : ir.CreateICmpULT(a, b);
    case LessEqual:
      return is_float ? ir.CreateFCmpOLE(a, b) : is_signed ? ir.CreateICmpSLE(a, b) : ir.CreateICmpULE(a, b);
    case And: return ir.CreateAnd(a, b);
    case Or: return ir.CreateOr(a, b);
    case Xor: return ir.CreateXor(a, b);
    case Not: return ir.CreateNot(a);
    case ShiftLeft:
    case ShiftRight: return shift(ir, primitive == ShiftLeft, is_signed, a, b);
    case CountLeadingZeros: return binary(intrinsic::ctlz, ir.getFalse());
    case CountOnes: return unary(intrinsic::ctpop);
    case Select: return select(ir, a, b, operands[2]);
  }
  throw InternalError("unknown primitive");
}

}  // namespace nybble::codegen
