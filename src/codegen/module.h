// One LLVM module, from its making to its text or machine code.
#pragma once

#include <llvm/IR/LegacyPassManager.h>
#include <llvm/IR/Module.h>
#include <llvm/Target/TargetMachine.h>

#include <optional>
#include <string>

namespace nybble::codegen {

/// Gives LLVM's text if there is no file type.
std::string compile_module(llvm::TargetMachine& machine, std::optional<llvm::CodeGenFileType> file_type,
                           llvm::function_ref<void(llvm::Module&)> fill,
                           llvm::function_ref<void(llvm::legacy::PassManager&)> add_passes);

}  // namespace nybble::codegen
