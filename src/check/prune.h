#pragma once

#include "ir/graph.h"

namespace nybble::check {

/// Removes the nodes, branch results and loop state that no result or check depends on. The checker makes
/// many: it carries every variable through control flow, and evaluates expressions for their types alone.
void prune(graph::Function& function);

}  // namespace nybble::check
