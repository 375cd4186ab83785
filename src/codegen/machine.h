#pragma once

#include "ir/target.h"

namespace llvm {
class TargetMachine;
}

namespace nybble::codegen {

/// Each thread keeps its own, since making one takes as long as compiling a small kernel.
llvm::TargetMachine& machine_for(const Target& target);

}  // namespace nybble::codegen
