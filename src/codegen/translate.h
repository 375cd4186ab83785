#pragma once

#include <string>

#include "ir/tile.h"

namespace llvm {
class Module;
}

namespace nybble::codegen {

/// Adds the program to the module. Only its entry function is visible outside, as `symbol`.
void translate(const tile::Program& program, const std::string& symbol, llvm::Module& module);

}  // namespace nybble::codegen
