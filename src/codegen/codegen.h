// From a tile program to machine code. No LLVM header leaves this folder.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "ir/tile.h"

namespace nybble::codegen {

/// By LLVM's name for an x86-64 or AArch64 processor; empty or "native" for this machine's. Throws `Error`.
/// `features` are added to a named processor's, in LLVM's form.
Target find_target(std::string_view cpu, std::string_view features = {});
/// Whether this machine has every instruction that code for the target may use.
bool runs_here(const Target& target);

std::string llvm_text(const tile::Program& program);
std::string assembly_text(const tile::Program& program);
/// A relocatable object that exports the entry function under `symbol`.
std::string object_code(const tile::Program& program, const std::string& symbol);

/// A program loaded into this process, until this is destroyed.
class LoadedCode {
 public:
  explicit LoadedCode(const tile::Program& program);
  ~LoadedCode();
  LoadedCode(const LoadedCode&) = delete;
  LoadedCode& operator=(const LoadedCode&) = delete;

  void* entry() const { return entry_; }

 private:
  struct Resources;
  std::unique_ptr<Resources> resources_;
  void* entry_ = nullptr;
};

}  // namespace nybble::codegen
