// The words of a command line, as a kernel's arguments.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "nybble/kernel.h"

namespace nybble::cli {

/// Each word is `VALUE` or `PARAMETER=VALUE`, as docs/cli.md describes. The keywords of the result refer to
/// `words` and `kernel`. Throws `Error`.
std::vector<Argument> read_arguments(const Kernel& kernel, std::span<const std::string> words);

}  // namespace nybble::cli
