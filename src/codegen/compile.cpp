#include <llvm/Analysis/TargetTransformInfo.h>
#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/IR/Verifier.h>
#include <llvm/Pass.h>
#include <llvm/Support/raw_ostream.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/Transforms/Scalar.h>
#include <llvm/Transforms/Utils/SimplifyCFGOptions.h>

#include "codegen/codegen.h"
#include "codegen/machine.h"
#include "codegen/module.h"
#include "codegen/translate.h"
#include "nybble/error.h"

namespace nybble::codegen {
namespace {

std::string compile(const tile::Program& program, const std::string& symbol,
                    std::optional<llvm::CodeGenFileType> file_type) {
  return compile_module(
      machine_for(program.target), file_type,
      [&](llvm::Module& module) { translate(program, symbol, module); },
      [](llvm::legacy::PassManager& passes) { passes.add(llvm::createSROAPass()); });
}

}  // namespace

std::string compile_module(llvm::TargetMachine& machine, std::optional<llvm::CodeGenFileType> file_type,
                           llvm::function_ref<void(llvm::Module&)> fill,
                           llvm::function_ref<void(llvm::legacy::PassManager&)> add_passes) {
  llvm::LLVMContext context;
  context.setDiscardValueNames(file_type.has_value());
  llvm::Module module("nybble", context);
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  fill(module);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  // The back end would abort the process on what this finds.
  if (llvm::verifyModule(module, &stream)) throw InternalError(output.str().str());

  // The tile builder has already folded, shared and lifted, so the list is short.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  add_passes(passes);
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  if (file_type && machine.addPassesToEmitFile(passes, stream, nullptr, *file_type)) {
    throw InternalError("LLVM cannot write code for " + machine.getTargetCPU().str());
  }
  passes.run(module);
  if (!file_type) module.print(stream, nullptr);
  return output.str().str();
}

std::string llvm_text(const tile::Program& program) { return compile(program, "entry", std::nullopt); }

std::string assembly_text(const tile::Program& program) {
  return compile(program, "entry", llvm::CodeGenFileType::AssemblyFile);
}

std::string object_code(const tile::Program& program, const std::string& symbol) {
  return compile(program, symbol, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace nybble::codegen
