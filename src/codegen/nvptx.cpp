#include "codegen/nvptx.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <llvm/Analysis/ScalarEvolution.h>
#include <llvm/Analysis/ScalarEvolutionExpressions.h>
#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/InstIterator.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/InitializePasses.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/NVPTXAddrSpace.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Scalar/Scalarizer.h>

#include "codegen/module.h"
#include "codegen/registers.h"
#include "codegen/translate.h"
#include "ir/gpu.h"
#include "nybble/error.h"

namespace nybble::codegen {
namespace {

struct Architecture {
  std::string_view name;
  int capability;
  int narrowest_float;
  int ptx;     // The version of the language.
  int driver;  // The first that reads it.

  /// Code for a name that ends in "a" runs on that capability alone.
  bool serves(int device) const { return name.ends_with('a') ? device == capability : device >= capability; }
};

constexpr Architecture architectures[] = {
    {"sm_80", 80, 16, 78, 11080},   {"sm_86", 86, 16, 78, 11080},  {"sm_89", 89, 8, 81, 12010},
    {"sm_90", 90, 8, 78, 11080},    {"sm_100", 100, 8, 86, 12080}, {"sm_100a", 100, 4, 86, 12080},
    {"sm_103a", 103, 4, 88, 12090}, {"sm_120", 120, 8, 87, 12080}, {"sm_120a", 120, 4, 87, 12080},
    {"sm_121a", 121, 4, 88, 12090},
};

const Architecture& architecture_named(std::string_view name) {
  std::vector<std::string_view> names;
  for (const Architecture& each : architectures) {
    if (each.name == name) return each;
    names.push_back(each.name);
  }
  throw Error(fmt::format("unknown GPU '{}'; after 'cuda:' put one of {}", name, fmt::join(names, ", ")));
}

std::unique_ptr<llvm::TargetMachine> make_gpu_machine(const Target& target) {
  const llvm::Triple triple("nvptx64-nvidia-cuda");
  static const llvm::Target* back_end = [&] {
    LLVMInitializeNVPTXTargetInfo();
    LLVMInitializeNVPTXTarget();
    LLVMInitializeNVPTXTargetMC();
    LLVMInitializeNVPTXAsmPrinter();
    llvm::initializeScalarEvolutionWrapperPassPass(*llvm::PassRegistry::getPassRegistry());
    // Accesses are already as wide as they may be. It would round some up, to read past the end of a tensor.
    llvm::cl::getRegisteredOptions()
        .lookup("disable-nvptx-load-store-vectorizer")
        ->addOccurrence(0, "", "true");
    std::string error;
    return llvm::TargetRegistry::lookupTarget(triple, error);
  }();
  llvm::TargetOptions options;
  // Every sum and product is then marked `.rn`, which keeps NVIDIA's assembler from fusing them too.
  options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
  return std::unique_ptr<llvm::TargetMachine>(
      back_end->createTargetMachine(triple, target.cpu, target.features, options, std::nullopt));
}

/// A GPU faults on an access that is not aligned to its size. So each gets the alignment that the arithmetic
/// of its address proves, and the back end cuts up those that are wider.
class ProveAlignment final : public llvm::FunctionPass {
 public:
  ProveAlignment() : FunctionPass(id) {}

  void getAnalysisUsage(llvm::AnalysisUsage& usage) const override {
    usage.addRequired<llvm::ScalarEvolutionWrapperPass>();
  }

  bool runOnFunction(llvm::Function& function) override {
    llvm::ScalarEvolution& evolution = getAnalysis<llvm::ScalarEvolutionWrapperPass>().getSE();
    for (llvm::Instruction& instruction : instructions(function)) {
      llvm::Value* pointer = getLoadStorePointerOperand(&instruction);
      if (pointer == nullptr) continue;
      const llvm::SCEV* address = evolution.getSCEV(pointer);
      const uint32_t zeros = evolution.getMinTrailingZeros(evolution.removePointerBase(address));
      // The analysis stops at a change of address space, which may hide a constant offset into a global.
      llvm::APInt hidden(64, 0);
      const llvm::DataLayout& layout = function.getDataLayout();
      const llvm::Value* base =
          llvm::cast<llvm::SCEVUnknown>(evolution.getPointerBase(address))
              ->getValue()
              ->stripAndAccumulateConstantOffsets(layout, hidden, /*AllowNonInbounds=*/true);
      const llvm::Align known = commonAlignment(base->getPointerAlignment(layout),
                                                (uint64_t{1} << std::min(zeros, 4U)) | hidden.getZExtValue());
      setLoadStoreAlignment(&instruction, std::max(known, getLoadStoreAlignment(&instruction)));
    }
    return true;
  }

 private:
  static inline char id = 0;
};

void add_kernel(const tile::Function& function, const Target& target,
                const std::vector<llvm::Constant*>& tables, llvm::Module& module) {
  llvm::IRBuilder<> ir(module.getContext());
  llvm::SmallVector<llvm::Type*, 16> parameters;
  for (DType dtype : function.parameters) parameters.push_back(Registers(ir, target).type_of(dtype));
  llvm::Function* kernel = llvm::Function::Create(llvm::FunctionType::get(ir.getVoidTy(), parameters, false),
                                                  llvm::GlobalValue::ExternalLinkage, function.name, module);
  kernel->setCallingConv(llvm::CallingConv::PTX_Kernel);
  kernel->addFnAttr(llvm::Attribute::NoUnwind);
  kernel->addFnAttr(llvm::Attribute::Convergent);
  kernel->addFnAttr("nvvm.maxntid", std::to_string(gpu::block_threads));
  for (const tile::Instruction& instruction : function.instructions) {
    if (instruction.op != tile::Op::Parameter || instruction.type.dtype != handle) continue;
    llvm::Argument* pointer = kernel->getArg(instruction.numbers[0]);
    pointer->addAttr(llvm::Attribute::getWithAlignment(
        ir.getContext(), llvm::Align(instruction.numbers[gpu::parameter_alignment])));
    // Only of these: it would let LLVM move an access that another thread needs across a barrier.
    if (instruction.numbers[gpu::parameter_is_constant] == 0) continue;
    pointer->addAttr(llvm::Attribute::NoAlias);
    pointer->addAttr(llvm::Attribute::ReadOnly);
  }
  translate(function, target, tables, *kernel);
}

llvm::Constant* add_table(const std::vector<std::byte>& bytes, size_t number, llvm::Module& module) {
  llvm::Constant* contents = llvm::ConstantDataArray::get(
      module.getContext(), llvm::ArrayRef(reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size()));
  auto* table =
      new llvm::GlobalVariable(module, contents->getType(), true, llvm::GlobalValue::InternalLinkage,
                               contents, fmt::format("table{}", number), nullptr,
                               llvm::GlobalValue::NotThreadLocal, llvm::NVPTXAS::ADDRESS_SPACE_GLOBAL);
  table->setAlignment(llvm::Align(gpu::widest_access));
  return llvm::ConstantExpr::getAddrSpaceCast(table, llvm::PointerType::get(module.getContext(), 0));
}

std::string compile(const tile::Program& program, bool stops_at_llvm) {
  const auto fill = [&](llvm::Module& module) {
    std::vector<llvm::Constant*> tables;
    for (const auto& bytes : program.tables) tables.push_back(add_table(*bytes, tables.size(), module));
    for (const tile::Function& function : program.functions)
      add_kernel(function, program.target, tables, module);
  };
  const auto add_passes = [](llvm::legacy::PassManager& passes) {
    passes.add(llvm::createScalarizeMaskedMemIntrinLegacyPass());
    passes.add(llvm::createSROAPass());
    passes.add(new ProveAlignment);
    // A thread's arithmetic is scalar, and only its loads and stores are vectors.
    passes.add(llvm::createScalarizerPass());
  };
  return compile_module(*make_gpu_machine(program.target),
                        stops_at_llvm ? std::nullopt : std::optional(llvm::CodeGenFileType::AssemblyFile),
                        fill, add_passes);
}

}  // namespace

Target find_gpu(std::string_view name) {
  const Architecture& architecture = architecture_named(name);
  return {.family = Target::Family::Cuda,
          .cpu = std::string(name),
          .features = fmt::format("+ptx{}", architecture.ptx),
          .vector_bytes = gpu::widest_access,
          .masked_bytes = 1,
          .converts_f16 = true,
          .fuses = true,
          .narrowest_float = architecture.narrowest_float};
}

Target gpu_for_capability(int capability) {
  for (size_t i = std::size(architectures); i-- > 0;) {
    if (architectures[i].serves(capability)) return find_gpu(architectures[i].name);
  }
  throw CallError(fmt::format("the GPU has compute capability {}.{}, and nybble needs 8.0 or later",
                              capability / 10, capability % 10));
}

int driver_needed_for(const Target& target) { return architecture_named(target.cpu).driver; }

std::string ptx_text(const tile::Program& program) { return compile(program, false); }
std::string gpu_llvm_text(const tile::Program& program) { return compile(program, true); }

}  // namespace nybble::codegen
