#include "codegen/registers.h"

#include <algorithm>
#include <numeric>

namespace nybble::codegen {

llvm::Type* Registers::type_of(DType dtype, int lanes) const {
  llvm::Type* element = ir.getIntNTy(dtype.is_bool() ? 1 : 8 * dtype.bytes());
  if (dtype == f32) element = ir.getFloatTy();
  if (dtype == f64) element = ir.getDoubleTy();
  if (dtype == handle) element = ir.getPtrTy();
  return lanes == 1 ? element : llvm::FixedVectorType::get(element, lanes);
}

int Registers::lanes_of(const llvm::Value* part) {
  const auto* vector = llvm::dyn_cast<llvm::FixedVectorType>(part->getType());
  return vector == nullptr ? 1 : static_cast<int>(vector->getNumElements());
}

Parts Registers::constant(const tile::Instruction& instruction, int width) const {
  llvm::Type* element = type_of(instruction.type.dtype);
  if (element->isPointerTy())
    return {llvm::ConstantExpr::getIntToPtr(ir.getInt64(instruction.numbers[0]), element)};
  llvm::Type* bits = ir.getIntNTy(element->getScalarSizeInBits());
  llvm::SmallVector<llvm::Constant*, 64> lanes;
  for (int64_t code : instruction.numbers) {
    lanes.push_back(llvm::ConstantExpr::getBitCast(llvm::ConstantInt::get(bits, code), element));
  }
  lanes.resize(instruction.type.lanes, lanes[0]);
  Parts parts;
  for (int first = 0; first < instruction.type.lanes; first += width) {
    parts.push_back(width == 1 ? lanes[first]
                               : llvm::ConstantVector::get(llvm::ArrayRef(lanes).slice(first, width)));
  }
  return parts;
}

Parts Registers::regroup(const Parts& parts, int width) const {
  int have = lanes_of(parts[0]);
  if (have == width) return parts;
  std::vector<int64_t> picks(parts.size() * have);
  std::iota(picks.begin(), picks.end(), 0);
  if (have > width || have == 1) return shuffle(parts, picks, width);
  // Joining in pairs is what LLVM recognises as concatenation.
  Parts joined = parts;
  for (; have < width; have *= 2) joined = shuffle(joined, picks, 2 * have);
  return joined;
}

Parts Registers::shuffle(const Parts& sources, std::span<const int64_t> picks, int width) const {
  Parts parts;
  for (size_t first = 0; first < picks.size(); first += width) {
    const auto part = picks.subspan(first, width);
    const bool repeats = first > 0 && std::ranges::equal(part, picks.subspan(first - width, width));
    parts.push_back(repeats ? parts.back() : pick(sources, part));
  }
  return parts;
}

llvm::Value* Registers::pick(const Parts& sources, std::span<const int64_t> picks) const {
  const int have = lanes_of(sources[0]);
  const int width = static_cast<int>(picks.size());
  if (width == 1)
    return have == 1 ? sources[picks[0]] : ir.CreateExtractElement(sources[picks[0] / have], picks[0] % have);
  if (have == 1) {
    if (std::ranges::count(picks, picks[0]) == width) return ir.CreateVectorSplat(width, sources[picks[0]]);
    llvm::Value* vector = llvm::PoisonValue::get(llvm::FixedVectorType::get(sources[0]->getType(), width));
    for (int lane = 0; lane < width; ++lane)
      vector = ir.CreateInsertElement(vector, sources[picks[lane]], lane);
    return vector;
  }

  std::vector<int64_t> used;
  for (int64_t lane : picks) {
    if (std::ranges::find(used, lane / have) == used.end()) used.push_back(lane / have);
  }
  // An instruction takes two sources, so further pairs are shuffled by themselves and blended in.
  llvm::Value* result = nullptr;
  for (size_t i = 0; i < used.size(); i += 2) {
    const int64_t second = used[std::min(i + 1, used.size() - 1)];
    llvm::SmallVector<int, 64> mask(width, -1);
    llvm::SmallVector<int, 64> blend(width);
    for (int lane = 0; lane < width; ++lane) {
      const int within = static_cast<int>(picks[lane] % have);
      if (picks[lane] / have == second) mask[lane] = have + within;
      if (picks[lane] / have == used[i]) mask[lane] = within;
      blend[lane] = mask[lane] < 0 ? lane : width + lane;
    }
    llvm::Value* pair = ir.CreateShuffleVector(sources[used[i]], sources[second], mask);
    result = result == nullptr ? pair : ir.CreateShuffleVector(result, pair, blend);
  }
  return result;
}

}  // namespace nybble::codegen
