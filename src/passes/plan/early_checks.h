// A call that fails must leave its destinations alone, so a gather would write to new memory, which is then
// copied. Checking its indices beforehand reads less than that copy does.
#pragma once

#include "ir/graph.h"

namespace nybble {

/// Adds assertions of every gather's indices, ahead of the first node that computes a result. If it gives
/// true, no `Take`, `Assert` or `CheckSize` can fail once a result is being written. Otherwise it has
/// changed nothing.
bool check_indices_early(graph::Function& function);

}  // namespace nybble
