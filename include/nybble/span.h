#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "nybble/export.h"

namespace nybble {

struct SourceFile {
  std::string name;
  std::string text;
  int first_line = 1;  // A decorated function's text starts in the middle of its file.
};

/// A range of bytes in a source file.
struct NYBBLE_API Span {
  std::shared_ptr<const SourceFile> file;
  uint32_t begin = 0;
  uint32_t end = 0;

  /// "norm.py:4:12", or nothing without a file.
  std::string location() const;
};

}  // namespace nybble
