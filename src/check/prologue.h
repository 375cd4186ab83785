// The nodes that open a graph: they take the arguments' extents to the sizes that the body speaks of.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "check/context.h"

namespace nybble::check {

/// An axis of an argument, and the size that it must have.
struct ArgumentAxis {
  size_t leaf;
  size_t position;
  Size written;  // Before anything was solved.
  Span span;
};

/// Defines every size variable, checks every axis, and moves the body's preconditions up behind those checks,
/// so that a call fails before it does any work. Returns the conditions that the signature shows.
std::vector<Condition> add_prologue(Context& context, std::span<const ArgumentAxis> axes,
                                    graph::Function& function);

}  // namespace nybble::check
