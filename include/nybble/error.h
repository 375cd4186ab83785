#pragma once

#include <stdexcept>
#include <string>

#include "nybble/export.h"

namespace nybble {

/// Everything that bad input can raise.
class NYBBLE_API Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// The source of a kernel is wrong. The message holds the place, the line and a way out.
class NYBBLE_API CompileError : public Error {
 public:
  using Error::Error;
};

/// The arguments of a call are wrong, or the kernel met a fault in its data.
class NYBBLE_API CallError : public Error {
 public:
  using Error::Error;
};

/// A file is missing or malformed.
class NYBBLE_API FileError : public Error {
 public:
  using Error::Error;
};

/// A fault of nybble's own, which no input should be able to cause.
class NYBBLE_API InternalError : public std::logic_error {
 public:
  explicit InternalError(const std::string& what) : std::logic_error("internal error in nybble: " + what) {}
};

}  // namespace nybble
