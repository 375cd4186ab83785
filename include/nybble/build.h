// Kernels as a C library with Futhark's API, which needs neither nybble nor LLVM. See docs/libraries.md.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "nybble/export.h"
#include "nybble/futhark_manifest.h"
#include "nybble/kernel.h"

namespace nybble {

struct BuildOptions {
  /// The functions to export. If empty: each that can be, and whose name does not start with an underscore.
  std::vector<std::string> entries{};
  /// "x86_64" or "aarch64", alone or at the start of a triple. Empty means this machine's.
  std::string target{};
  /// Takes the place of "futhark" in every C name.
  std::string prefix = "futhark";
  futhark::Generation generation = futhark::Generation::Compatible;
  /// Calls to specialise for before any other, as values of named sizes. The rest are taken to be large.
  std::vector<std::map<std::string, int64_t>> sizes{};
  /// A C compiler and its options. Empty means `CC` or `cc`, or `TARGET-linux-gnu-gcc` for another machine.
  std::string compiler{};
  /// Leaves out the shared and the static library, and so runs no compiler.
  bool sources_only = false;
};

struct BuildReport {
  std::vector<std::string> files;
  std::vector<std::string> entries;
  /// Why each public function that was left out was.
  std::vector<std::string> skipped;
};

/// For a path `DIR/STEM`, writes `STEM.h`, `STEM_dlpack.h`, `STEM.hpp`, `STEM.json`, `STEM.c`, `libSTEM.so`
/// and `libSTEM.a` in `DIR`. No file is replaced until all are ready. Throws `Error`.
NYBBLE_API BuildReport build_library(std::span<const Kernel> kernels, const std::string& path,
                                     const BuildOptions& options = {});

}  // namespace nybble
