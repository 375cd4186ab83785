// Decides which values of a graph exist in memory. The rest are computed where they are used.
#pragma once

#include <vector>

#include "ir/graph.h"
#include "passes/passes.h"

namespace nybble {

struct Placement {
  const graph::Node* node = nullptr;  // Null for a parameter.
  bool is_used = false;
  bool in_memory = false;
  bool is_carried = false;  // Through a branch or a loop, or into an update: counted, and row-major.
};

/// One for each value.
std::vector<Placement> place_values(const graph::Function& function, SizeClasses& classes);

/// Whether one stage can write all the pieces of a concatenation, sharing the work behind them.
bool has_equal_pieces(const graph::Function& function, const graph::Node& concatenation);

}  // namespace nybble
