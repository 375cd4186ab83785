#pragma once

#include <string>

#include "ir/tile.h"

namespace llvm {
class Constant;
class Function;
class Module;
}  // namespace llvm

namespace nybble::codegen {

/// Adds the program to the module. Only its entry function is visible outside, as `symbol`.
void translate(const tile::Program& program, const std::string& symbol, llvm::Module& module);
/// Gives a body to a function that calls no other.
void translate(const tile::Function& function, const Target& target,
               const std::vector<llvm::Constant*>& tables, llvm::Function& into);

}  // namespace nybble::codegen
