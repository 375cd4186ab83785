#pragma once

#include <span>

#include "runtime/abi.h"
#include "runtime/buffer.h"

namespace nybble::runtime {

struct Outcome {
  Status status;
  int64_t failure_sizes[8];
};

/// Runs generated code under the default floating-point mode. On success `owners[i]` takes the buffer of
/// `results[i]`, or stays empty where the code wrote to the destination that it was given, or left
/// the result in a consumed argument. A result that is an object holds one count, for the caller to release.
Outcome call(Entry entry, const View* arguments, std::span<View> results, std::span<Buffer> owners);

}  // namespace nybble::runtime
