#pragma once

#include <string>

namespace nybble::aot {

struct Binaries {
  std::string shared;
  std::string archive;
};

/// Runs the C compiler, which is a program and its options, in a temporary folder. Throws `Error` with its
/// output.
Binaries compile_binaries(const std::string& source, const std::string& stem, const std::string& compiler);

}  // namespace nybble::aot
