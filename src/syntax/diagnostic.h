// How a fault in source text reaches the user. docs/errors.md lists the codes.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "nybble/error.h"
#include "nybble/span.h"

namespace nybble::syntax {

enum class ErrorCode : uint8_t {
  Syntax,
  Unsupported,
  Limit,
  UnknownName,
  Annotation,
  Arguments,
  WrongType,
  InvalidValue,
  DTypeMismatch,
  ShapeMismatch,
  OutOfRange,
  NotConstant,
  PathMismatch,
  Assertion,
  LostWrite,
  WrongKind,
  InfiniteType,
  MissingCase,
  Pattern,
  Instantiation,
  Relation,
  DeadCase,  // A warning.
};

std::string_view name_of(ErrorCode code);

/// Reads as:
///
///     norm.py:4:12: error[shape-mismatch]: cannot add f32[n, 64] and f32[32]
///         return x + bias
///                ^~~~~~~~ the sizes 64 and 32 must match, or one must be 1
class Diagnostic : public CompileError {
 public:
  Diagnostic(ErrorCode code, const Span& span, std::string_view message, std::string_view way_out = {});

  ErrorCode code() const { return code_; }
  /// In its file, to sort by.
  uint32_t offset() const { return offset_; }

 private:
  ErrorCode code_;
  uint32_t offset_;
};

constexpr size_t max_faults = 100;

/// Whether to look for no more: there are enough to read, or the last was a limit, which is slow to meet.
bool ends_the_search(std::span<const Diagnostic> faults);

}  // namespace nybble::syntax
