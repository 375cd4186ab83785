#include "codegen/translate.h"

#include <llvm/IR/IntrinsicsX86.h>
#include <llvm/IR/Module.h>

#include "codegen/nvptx_instructions.h"
#include "codegen/registers.h"
#include "nybble/error.h"

namespace nybble::codegen {
namespace {

using llvm::Value;
using tile::Id;
using tile::Instruction;
using tile::Op;

struct Globals {
  std::vector<llvm::Constant*> tables;
  std::vector<llvm::Function*> functions;
};

class Translator {
 public:
  Translator(const tile::Function& function, const Target& target, const Globals& globals,
             llvm::Function& into)
      : function_(function),
        globals_(globals),
        into_(into),
        ir_(llvm::BasicBlock::Create(into.getContext(), "entry", &into)),
        registers_(ir_, target),
        values_(function.instructions.size()) {}

  void run() {
    translate(function_.body);
    if (into_.getReturnType()->isVoidTy()) {
      ir_.CreateRetVoid();
    } else {
      ir_.CreateUnreachable();
    }
  }

 private:
  Parts parts(Id id, int width) const {
    if (function_[id].op == Op::Constant) return registers_.constant(function_[id], width);
    return registers_.regroup(values_[static_cast<size_t>(id)], width);
  }

  /// A mask keeps the width of the values that were compared.
  int width_of(Id id) const {
    const Parts& known = values_[static_cast<size_t>(id)];
    return known.empty() ? registers_.width_of(function_[id].type) : Registers::lanes_of(known[0]);
  }

  Parts parts(Id id) const { return parts(id, width_of(id)); }

  /// Null if there is no such operand.
  Value* scalar(const Instruction& instruction, size_t position) const {
    return position < instruction.operands.size() ? parts(instruction.operands[position], 1)[0] : nullptr;
  }

  llvm::BasicBlock* new_block(const char* name) {
    return llvm::BasicBlock::Create(into_.getContext(), name, &into_);
  }

  void translate(const tile::Block& block) {
    for (Id id : block) {
      Parts result = translate(id, function_[id]);
      if (!result.empty()) values_[static_cast<size_t>(id)] = std::move(result);
    }
  }

  /// Cuts each operand into `count` parts; by default, into registers.
  Parts each_part(const Instruction& instruction, llvm::function_ref<Value*(const Parts&)> emit,
                  int count = 0) const {
    if (count == 0) count = instruction.type.lanes / registers_.width_of(instruction.type);
    llvm::SmallVector<Parts, 3> operands;
    for (Id operand : instruction.operands)
      operands.push_back(parts(operand, function_[operand].type.lanes / count));
    Parts result;
    for (int part = 0; part < count; ++part) {
      Parts arguments;
      for (const Parts& operand : operands) arguments.push_back(operand[part]);
      result.push_back(emit(arguments));
    }
    return result;
  }

  Parts map(const Instruction& instruction) const {
    const DType dtype = function_[instruction.operands.back()].type.dtype;
    int width = registers_.width_of({dtype, instruction.type.lanes});
    if (dtype.is_bool()) {
      for (Id operand : instruction.operands) width = std::min(width, width_of(operand));
    }
    const auto emit = [&](const Parts& of) {
      return emit_primitive(registers_, instruction.primitive, dtype, of);
    };
    return each_part(instruction, emit, instruction.type.lanes / width);
  }

  Parts bitcast(const Instruction& instruction) {
    Parts result = parts(instruction.operands[0]);
    llvm::Type* type = registers_.type_of(instruction.type.dtype, registers_.width_of(instruction.type));
    for (Value*& part : result) part = ir_.CreateBitOrPointerCast(part, type);
    return result;
  }

  Parts shuffle(const Instruction& instruction) const {
    Parts sources;
    for (Id operand : instruction.operands) sources.append(parts(operand, width_of(instruction.operands[0])));
    const tile::Type type = instruction.type;
    return registers_.shuffle(sources, instruction.numbers,
                              registers_.width_of({type.dtype.is_bool() ? u32 : type.dtype, type.lanes}));
  }

  Parts lookup(const Instruction& instruction) const {
    const Parts table = instruction.operands.size() > 1 ? parts(instruction.operands[1]) : Parts{};
    Parts result = parts(instruction.operands[0], registers_.width_of(instruction.type));
    for (Value*& part : result)
      part =
          table.empty() ? emit_lookup(registers_, instruction, part) : emit_permute(registers_, table, part);
    return result;
  }

  Parts narrow(const Instruction& instruction) const {
    const auto lanes = static_cast<int>(instruction.numbers[0] / (2 * instruction.type.dtype.bytes()));
    const Parts sources = parts(instruction.operands[0], lanes);
    Parts result;
    for (size_t i = 0; i < sources.size(); i += 2)
      result.push_back(emit_narrow(registers_, sources[i], sources[i + 1]));
    return registers_.regroup(result, registers_.width_of(instruction.type));
  }

  Value* call(const Instruction& instruction) {
    llvm::SmallVector<Value*, 8> arguments;
    llvm::SmallVector<llvm::Type*, 8> types;
    for (size_t i = 1; i < instruction.operands.size(); ++i) {
      arguments.push_back(scalar(instruction, i));
      types.push_back(arguments.back()->getType());
    }
    return ir_.CreateCall(llvm::FunctionType::get(registers_.type_of(instruction.type.dtype), types, false),
                          scalar(instruction, 0), arguments);
  }

  void counted_loop(Id id, const Instruction& loop) {
    Value* begin = scalar(loop, 0);
    Value* end = scalar(loop, 1);
    llvm::BasicBlock* before = ir_.GetInsertBlock();
    llvm::BasicBlock* body = new_block("loop");
    llvm::BasicBlock* after = new_block("done");
    ir_.CreateCondBr(ir_.CreateICmpSLT(begin, end), body, after);
    ir_.SetInsertPoint(body);
    llvm::PHINode* counter = ir_.CreatePHI(ir_.getInt64Ty(), 2);
    counter->addIncoming(begin, before);
    values_[static_cast<size_t>(id)] = {counter};
    translate(loop.blocks[0]);
    Value* next = ir_.CreateNSWAdd(counter, ir_.getInt64(loop.numbers[0]));
    counter->addIncoming(next, ir_.GetInsertBlock());
    // With a test for equality, LLVM can count in bytes and drop this counter.
    ir_.CreateCondBr(loop.numbers[0] == 1 ? ir_.CreateICmpNE(next, end) : ir_.CreateICmpSLT(next, end), body,
                     after);
    ir_.SetInsertPoint(after);
  }

  void while_loop(const Instruction& loop) {
    llvm::BasicBlock* test = new_block("test");
    llvm::BasicBlock* body = new_block("while");
    llvm::BasicBlock* after = new_block("done");
    ir_.CreateBr(test);
    ir_.SetInsertPoint(test);
    translate(loop.blocks[0]);
    ir_.CreateCondBr(scalar(loop, 0), body, after);
    ir_.SetInsertPoint(body);
    translate(loop.blocks[1]);
    ir_.CreateBr(test);
    ir_.SetInsertPoint(after);
  }

  void branch(const Instruction& instruction) {
    llvm::BasicBlock* const sides[] = {new_block("then"), new_block("else")};
    llvm::BasicBlock* after = new_block("join");
    ir_.CreateCondBr(scalar(instruction, 0), sides[0], sides[1]);
    for (size_t side = 0; side < 2; ++side) {
      ir_.SetInsertPoint(sides[side]);
      translate(instruction.blocks[side]);
      ir_.CreateBr(after);
    }
    ir_.SetInsertPoint(after);
  }

  void store(const Instruction& instruction) {
    const Id value = instruction.operands[1];
    emit_store(registers_, function_[value].type, scalar(instruction, 0), parts(value),
               scalar(instruction, 2), instruction.op == Op::Stream);
    // Otherwise LLVM would merge it with the plain store in the other branch, and drop the hint.
    if (instruction.op == Op::Stream) barrier();
  }

  void prefetch(Value* address) {
    const int locality = registers_.target.prefetches_to_first ? 3 : 2;
    ir_.CreateIntrinsic(
        llvm::Intrinsic::prefetch, {ir_.getPtrTy()},
        {address, /*read*/ ir_.getInt32(0), ir_.getInt32(locality), /*data*/ ir_.getInt32(1)});
  }

  void barrier() { ir_.CreateFence(llvm::AtomicOrdering::Release, llvm::SyncScope::SingleThread); }

  Parts translate(Id id, const Instruction& instruction) {
    const auto first = [&] { return scalar(instruction, 0); };
    switch (instruction.op) {
      case Op::Constant:
      case Op::Cast: throw InternalError("a constant or a cast is in a block at code generation");
      case Op::Parameter: return {into_.getArg(instruction.numbers[0])};
      case Op::Table: return {globals_.tables[instruction.numbers[0]]};
      case Op::Task: return {globals_.functions[instruction.numbers[0]]};
      case Op::Map: return map(instruction);
      case Op::Convert:
        return emit_convert(registers_, parts(instruction.operands[0]),
                            function_[instruction.operands[0]].type.dtype, instruction);
      case Op::Bitcast: return bitcast(instruction);
      case Op::Shuffle: return shuffle(instruction);
      case Op::Lookup: return lookup(instruction);
      case Op::AddPairs:
        return each_part(instruction,
                         [&](const Parts& of) { return emit_add_pairs(registers_, of[0], of[1]); });
      case Op::AddHalves:
        return each_part(instruction,
                         [&](const Parts& of) { return emit_add_halves(registers_, of[0], of[1], of[2]); });
      case Op::AddQuads:
        return each_part(instruction,
                         [&](const Parts& of) { return emit_add_quads(registers_, of[0], of[1], of[2]); });
      case Op::Narrow: return narrow(instruction);
      case Op::Any: return {ir_.CreateOrReduce(ir_.CreateOr(parts(instruction.operands[0])))};
      case Op::Offset: return {ir_.CreatePtrAdd(first(), scalar(instruction, 1))};
      case Op::Place:
      case Op::Shared:
      case Op::Permute:
      case Op::Exchange:
      case Op::Meet:
        return each_part(instruction, [&](const Parts& of) { return emit_for_gpu(ir_, instruction, of); });
      case Op::Local: return {emit_local(registers_, instruction.numbers[0])};
      case Op::Read:
      case Op::Load: return emit_load(registers_, instruction.type, first(), scalar(instruction, 1));
      case Op::Gather: {
        const int width = registers_.width_of(instruction.type);
        Parts result = parts(instruction.operands[1], width);
        for (Value*& part : result) part = emit_gather(registers_, instruction.type.dtype, first(), part);
        return result;
      }
      case Op::Call: return {call(instruction)};
      case Op::Store:
      case Op::Stream: store(instruction); break;
      case Op::Fence:
        if (registers_.target.family == Target::Family::X86)
          ir_.CreateIntrinsic(llvm::Intrinsic::x86_sse_sfence, {});
        break;
      case Op::Barrier: barrier(); break;
      case Op::Prefetch: prefetch(first()); break;
      case Op::For: counted_loop(id, instruction); break;
      case Op::While: while_loop(instruction); break;
      case Op::If: branch(instruction); break;
      case Op::Return:
        ir_.CreateRet(first());
        ir_.SetInsertPoint(new_block("unreachable"));
        break;
    }
    return {};
  }

  const tile::Function& function_;
  const Globals& globals_;
  llvm::Function& into_;
  llvm::IRBuilder<> ir_;
  Registers registers_;
  std::vector<Parts> values_;
};

}  // namespace

void translate(const tile::Function& function, const Target& target,
               const std::vector<llvm::Constant*>& tables, llvm::Function& into) {
  Translator(function, target, {.tables = tables}, into).run();
}

void translate(const tile::Program& program, const std::string& symbol, llvm::Module& module) {
  llvm::IRBuilder<> ir(module.getContext());
  const Registers registers(ir, program.target);
  Globals globals;
  for (const auto& bytes : program.tables) {
    const llvm::ArrayRef data(reinterpret_cast<const uint8_t*>(bytes->data()), bytes->size());
    llvm::Constant* contents = llvm::ConstantDataArray::get(module.getContext(), data);
    auto* table = new llvm::GlobalVariable(module, contents->getType(), true,
                                           llvm::GlobalValue::PrivateLinkage, contents, "table");
    table->setAlignment(llvm::Align(64));
    globals.tables.push_back(table);
  }
  for (const tile::Function& function : program.functions) {
    llvm::SmallVector<llvm::Type*, 4> parameters;
    for (DType dtype : function.parameters) parameters.push_back(registers.type_of(dtype));
    const bool is_entry = &function == &program.functions.back();
    llvm::Function* into = llvm::Function::Create(
        llvm::FunctionType::get(ir.getInt64Ty(), parameters, false),
        is_entry ? llvm::GlobalValue::ExternalLinkage : llvm::GlobalValue::InternalLinkage,
        is_entry ? symbol : "kernel" + std::to_string(globals.functions.size()), module);
    into->addFnAttr(llvm::Attribute::NoUnwind);
    into->addFnAttr("probe-stack", "inline-asm");
    // LLVM would otherwise split 512-bit vectors on the processors that it tunes for 256.
    into->addFnAttr("prefer-vector-width", std::to_string(8 * program.target.vector_bytes));
    globals.functions.push_back(into);
  }
  for (size_t i = 0; i < program.functions.size(); ++i)
    Translator(program.functions[i], program.target, globals, *globals.functions[i]).run();
}

}  // namespace nybble::codegen
