#pragma once

#include <string>

#include "aot/interface.h"
#include "nybble/build.h"

namespace nybble::aot {

/// The whole library as one C99 file: its functions, their tables, and the machine code of the kernels and
/// the runtime. `options.target` is an architecture.
std::string c_source(const Interface& interface, const std::string& stem, const BuildOptions& options);

}  // namespace nybble::aot
