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
#include "codegen/translate.h"
#include "nybble/error.h"

namespace nybble::codegen {
namespace {

/// Gives LLVM's text if there is no file type.
std::string compile(const tile::Program& program, const std::string& symbol,
                    std::optional<llvm::CodeGenFileType> file_type) {
  llvm::TargetMachine& machine = machine_for(program.target);
  llvm::LLVMContext context;
  context.setDiscardValueNames(file_type.has_value());
  llvm::Module module("nybble", context);
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
  translate(program, symbol, module);

  llvm::SmallString<0> output;
  llvm::raw_svector_ostream stream(output);
  // The back end would abort the process on what this finds.
  if (llvm::verifyModule(module, &stream)) throw InternalError(output.str().str());

  // The tile builder has already folded, shared and lifted, so the list is short.
  llvm::legacy::PassManager passes;
  passes.add(llvm::createTargetTransformInfoWrapperPass(machine.getTargetIRAnalysis()));
  passes.add(llvm::createSROAPass());
  passes.add(llvm::createEarlyCSEPass());
  passes.add(llvm::createCFGSimplificationPass());
  if (file_type && machine.addPassesToEmitFile(passes, stream, nullptr, *file_type)) {
    throw InternalError("LLVM cannot write code for " + program.target.cpu);
  }
  passes.run(module);
  if (!file_type) module.print(stream, nullptr);
  return output.str().str();
}

}  // namespace

std::string llvm_text(const tile::Program& program) { return compile(program, "entry", std::nullopt); }

std::string assembly_text(const tile::Program& program) {
  return compile(program, "entry", llvm::CodeGenFileType::AssemblyFile);
}

std::string object_code(const tile::Program& program, const std::string& symbol) {
  return compile(program, symbol, llvm::CodeGenFileType::ObjectFile);
}

}  // namespace nybble::codegen
