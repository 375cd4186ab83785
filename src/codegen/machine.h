#pragma once

#include <memory>

#include "ir/target.h"

namespace llvm {
class TargetMachine;
}

namespace nybble::codegen {

std::unique_ptr<llvm::TargetMachine> make_machine(const Target& target);

}  // namespace nybble::codegen
