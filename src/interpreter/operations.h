#pragma once

#include <span>

#include "interpreter/array.h"
#include "ir/graph.h"

namespace nybble::interpreter {

/// The result of a node that is not a host operation. Throws `CallError` at a fault.
Array compute(const graph::Function& function, const graph::Node& node, std::span<const Array> operands,
              const SizeValues& sizes);

}  // namespace nybble::interpreter
