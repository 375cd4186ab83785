// Which values no case of a `match` takes, and which cases take nothing, by Maranget's usefulness algorithm
// ("Warnings for pattern matching", 2007). It needs only the patterns, since a constructor names its type.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "nybble/type.h"

namespace nybble::check {

struct Pattern {
  enum class Kind : uint8_t {
    Any,
    Or,           // Of the parts.
    Constructor,  // Number `tag` of `data`.
    Product,      // A tuple, or the record `name`.
    Truth,        // `tag` is 0 or 1.
    Other,        // One of endless values, told apart by `name`.
  };
  Kind kind = Kind::Any;
  std::vector<Pattern> parts{};
  const types::Data* data = nullptr;
  size_t tag = 0;
  std::string name{};
};

struct Arm {
  Pattern pattern;
  bool is_guarded;
};

struct Coverage {
  bool has_data = false;             // Without a constructor, what is complete depends on the subject.
  std::vector<std::string> missing;  // The first few, as patterns.
  std::vector<size_t> dead;
};

/// Throws `CompileError` if the patterns are too intricate to check in bounded time.
Coverage find_coverage(std::span<const Arm> arms);

}  // namespace nybble::check
