// The passes from a graph to a tile program, in the order that `pipeline.cpp` runs them.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/graph.h"
#include "ir/plan.h"
#include "ir/target.h"
#include "ir/tile.h"
#include "passes/size_classes.h"

namespace nybble {

/// How one tensor of the example call lies in memory.
struct Layout {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool packed = false;
};

struct ExampleCall {
  std::vector<Layout> arguments;
  std::vector<std::optional<Layout>> destinations;  // One for each result.
};

/// What the passes on a plan share.
struct Planning {
  const Target& target;
  plan::Plan plan;
  SizeClasses classes;
  Size threads;
};

/// Gives each tensor that must exist in memory a buffer and a kernel of one stage. All else is inlined.
void make_plan(Planning& planning, const graph::Function& function, const ExampleCall& call);

/// Turns a reduction with too few rows to share among threads into one over chunks, and one of their results.
void split_long_reductions(Planning& planning);

/// Joins each kernel with those that read its results row by row, while a row still fits in cache.
void fuse_kernels(Planning& planning);

/// Joins stages of a kernel that walk the same points, so that values pass in registers.
void merge_stages(Planning& planning);

/// Tiles each kernel's rows for threads, and shrinks the buffers that stay inside it to one tile.
void tile_kernels(Planning& planning);

/// Joins each stage's inner loops where memory allows, and chooses how many lanes the last one has.
void vectorise(Planning& planning);

/// Allocates each buffer just before it is written, and releases it just after its last use.
void place_allocations(Planning& planning);

/// Spells out the host function and each kernel's loops, addresses and tails.
tile::Program emit_tiles(const Planning& planning);

/// Replaces every cast with the integer and float arithmetic that its two formats call for.
void lower_formats(tile::Program& program);

}  // namespace nybble
