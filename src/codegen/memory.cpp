// Loads and stores. Tensors may lie at any address, so none assumes alignment, except those that stream.
#include <bit>
#include <numeric>

#include "codegen/registers.h"

namespace nybble::codegen {
namespace {

using llvm::Value;

constexpr llvm::Align unaligned;

class Memory {
 public:
  /// In memory a bool is a byte.
  Memory(const Registers& registers, tile::Type type, Value* pointer)
      : registers_(registers),
        ir_(registers.ir),
        type_{type.dtype.is_bool() ? u8 : type.dtype, type.lanes},
        width_(registers.width_of(type_)),
        part_type_(registers.type_of(type_.dtype, width_)),
        pointer_(pointer) {}

  Parts load(Value* count) const {
    const llvm::ConstantInt* known = as_whole_pieces(count);
    if (count != nullptr && known == nullptr && !has_masks()) {
      Value* copy = emit_local(registers_, type_.bytes());
      ir_.CreateMemCpy(copy, unaligned, pointer_, unaligned, bytes_in(count));
      Parts parts = Memory(registers_, type_, copy).load(nullptr);
      for (Value*& part : parts) part = ir_.CreateFreeze(part);
      return parts;
    }
    Parts parts;
    for (int first = 0; first < type_.lanes; first += width_) {
      const int present = lanes_present(known, first);
      if (count != nullptr && known == nullptr) {
        parts.push_back(
            kept_apart(ir_.CreateMaskedLoad(part_type_, address(first), unaligned, mask(count, first),
                                            llvm::Constant::getNullValue(part_type_))));
      } else if (present == width_) {
        parts.push_back(ir_.CreateAlignedLoad(part_type_, address(first), unaligned));
      } else if (present == 0) {
        parts.push_back(llvm::Constant::getNullValue(part_type_));
      } else {
        auto* shorter = llvm::FixedVectorType::get(part_type_->getScalarType(), present);
        llvm::SmallVector<int, 64> lanes(width_, present);
        std::iota(lanes.begin(), lanes.begin() + present, 0);
        parts.push_back(ir_.CreateShuffleVector(ir_.CreateAlignedLoad(shorter, address(first), unaligned),
                                                llvm::Constant::getNullValue(shorter), lanes));
      }
    }
    return parts;
  }

  void store(const Parts& parts, Value* count, bool streams) const {
    const llvm::ConstantInt* known = as_whole_pieces(count);
    if (count != nullptr && known == nullptr && !has_masks()) {
      Value* copy = emit_local(registers_, type_.bytes());
      Memory(registers_, type_, copy).store(parts, nullptr, false);
      ir_.CreateMemCpy(pointer_, unaligned, copy, unaligned, bytes_in(count));
      return;
    }
    for (int first = 0; first < type_.lanes; first += width_) {
      Value* part = parts[first / width_];
      const int present = lanes_present(known, first);
      if (count != nullptr && known == nullptr) {
        ir_.CreateMaskedStore(part, address(first), unaligned, mask(count, first));
      } else if (streams) {
        ir_.CreateAlignedStore(part, address(first),
                               llvm::Align(static_cast<uint64_t>(width_) * type_.dtype.bytes()))
            ->setMetadata(
                llvm::LLVMContext::MD_nontemporal,
                llvm::MDNode::get(ir_.getContext(), llvm::ConstantAsMetadata::get(ir_.getInt32(1))));
      } else if (present > 0) {
        llvm::SmallVector<int, 64> lanes(present);
        std::iota(lanes.begin(), lanes.end(), 0);
        ir_.CreateAlignedStore(present == width_ ? part : ir_.CreateShuffleVector(part, lanes),
                               address(first), unaligned);
      }
    }
  }

 private:
  bool has_masks() const {
    const int narrowest = registers_.target.masked_bytes;
    return narrowest != 0 && type_.dtype.bytes() >= narrowest && width_ > 1;
  }

  /// The count, if it is a constant and shorter vectors serve it better than a mask.
  const llvm::ConstantInt* as_whole_pieces(Value* count) const {
    const auto* known = llvm::dyn_cast_or_null<llvm::ConstantInt>(count);
    const bool is_ragged = known != nullptr && std::popcount(known->getZExtValue() % width_) > 1;
    return is_ragged && has_masks() && !registers_.target.is_gpu() ? nullptr : known;
  }

  /// LLVM folds a masked load into any AVX-512 instruction that has the same mask, but shuffles and dot
  /// products then read the whole vector, and fault past the end of a tensor. The fence emits no code.
  Value* kept_apart(Value* loaded) const {
    const int floats = width_ * type_.dtype.bytes() / 4;
    if (floats == 0 || registers_.target.is_gpu()) return loaded;
    llvm::Type* fenced = registers_.type_of(f32, floats);
    return ir_.CreateBitCast(ir_.CreateArithmeticFence(ir_.CreateBitCast(loaded, fenced), fenced),
                             part_type_);
  }

  int lanes_present(const llvm::ConstantInt* count, int first) const {
    return count == nullptr ? width_ : std::clamp(static_cast<int>(count->getSExtValue()) - first, 0, width_);
  }

  Value* address(int lane) const {
    if (lane == 0) return pointer_;
    return ir_.CreatePtrAdd(pointer_, ir_.getInt64(static_cast<uint64_t>(lane) * type_.dtype.bytes()));
  }

  Value* bytes_in(Value* count) const { return ir_.CreateMul(count, ir_.getInt64(type_.dtype.bytes())); }

  Value* mask(Value* count, int first) const {
    llvm::Type* counter = ir_.getIntNTy(8 * type_.dtype.bytes());
    llvm::SmallVector<llvm::Constant*, 64> lanes;
    for (int lane = first; lane < first + width_; ++lane)
      lanes.push_back(llvm::ConstantInt::get(counter, lane));
    return ir_.CreateICmpSLT(llvm::ConstantVector::get(lanes),
                             ir_.CreateVectorSplat(width_, ir_.CreateTrunc(count, counter)));
  }

  const Registers& registers_;
  llvm::IRBuilder<>& ir_;
  tile::Type type_;
  int width_;
  llvm::Type* part_type_;
  Value* pointer_;
};

}  // namespace

Value* emit_local(const Registers& registers, int64_t bytes) {
  llvm::BasicBlock& entry = registers.ir.GetInsertBlock()->getParent()->getEntryBlock();
  llvm::IRBuilder<> at_entry(&entry, entry.begin());
  llvm::AllocaInst* local = at_entry.CreateAlloca(llvm::ArrayType::get(at_entry.getInt8Ty(), bytes));
  local->setAlignment(
      llvm::Align(bytes >= registers.target.vector_bytes ? registers.target.vector_bytes : 8));
  return local;
}

Parts emit_load(const Registers& registers, tile::Type type, Value* pointer, Value* count) {
  Parts parts = Memory(registers, type, pointer).load(count);
  if (type.dtype.is_bool()) {
    for (Value*& part : parts) part = registers.ir.CreateIsNotNull(part);
  }
  return parts;
}

Value* emit_gather(const Registers& registers, DType dtype, Value* pointer, Value* offsets) {
  llvm::IRBuilder<>& ir = registers.ir;
  return ir.CreateMaskedGather(registers.type_of(dtype, Registers::lanes_of(offsets)),
                               ir.CreateGEP(registers.type_of(dtype), pointer, offsets), unaligned);
}

void emit_store(const Registers& registers, tile::Type type, Value* pointer, const Parts& value, Value* count,
                bool streams) {
  const int width = registers.width_of(type);
  Parts parts = registers.regroup(value, width);
  if (type.dtype.is_bool()) {
    for (Value*& part : parts) part = registers.ir.CreateZExt(part, registers.type_of(u8, width));
  }
  Memory(registers, type, pointer).store(parts, count, streams);
}

}  // namespace nybble::codegen
