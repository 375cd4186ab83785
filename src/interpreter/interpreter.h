// The oracle: runs a graph one node and one element at a time, with none of the passes.
#pragma once

#include <span>

#include "ir/graph.h"
#include "runtime/abi.h"
#include "runtime/buffer.h"

namespace nybble {

/// Each result is unpacked and row-major, in a new buffer that goes to `owners`. Throws `CallError`.
void interpret(const graph::Function& function, std::span<const runtime::View> arguments,
               std::span<runtime::View> results, std::span<runtime::Buffer> owners);

}  // namespace nybble
