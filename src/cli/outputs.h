// A kernel's result, as files.
#pragma once

#include <deque>
#include <span>
#include <string>

#include "nybble/checkpoint.h"
#include "nybble/value.h"

namespace nybble::cli {

class Outputs {
 public:
  /// Throws `Error` for a path that cannot be written, so that this is known before the kernel runs.
  explicit Outputs(std::span<const std::string> paths);

  /// Writes every file before it replaces any, and prints a line for each tensor.
  void write(const Value& result);

 private:
  std::deque<OutputFile> files_;
};

}  // namespace nybble::cli
