// A kernel's result, as files.
#pragma once

#include <span>
#include <string>

#include "nybble/value.h"

namespace nybble::cli {

/// Throws `Error` for a path that cannot be written, so that this is known before the kernel runs.
void check_outputs(std::span<const std::string> paths);

/// Writes every file before it replaces any, and prints a line for each tensor.
void write_outputs(std::span<const std::string> paths, const Value& result);

}  // namespace nybble::cli
