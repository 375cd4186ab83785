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

namespace emit {
class Frame;
}
namespace tile {
struct Value;
}

/// How one tensor of the example call lies in memory.
struct Layout {
  std::vector<int64_t> shape;
  std::vector<int64_t> strides;
  bool packed = false;
};

struct ExampleCall {
  std::vector<Layout> arguments;
  std::vector<std::optional<Layout>> destinations;  // One for each result.
  Guarding guarding = Guarding::EveryAnswer;
};

/// What the passes share.
struct Planning {
  const Target& target;
  const ExampleCall& call;
  graph::Function function;
  plan::Plan plan;
  SizeClasses classes{call.guarding};
  Size threads = Size::variable("threads");
  /// If set, it is offered each kernel. Where it emits the host's part, it gives the status of that.
  std::function<tile::Value(emit::Frame& host, const plan::Kernel&)> launch{};
};

/// Moves the entry checks into the plan, and solves them for as few sizes as it can, so that equal extents
/// are equal polynomials. The only `LetSize` nodes that it leaves are those of `Plan::derived_sizes`.
void specialise(Planning& planning);

void simplify_graph(Planning& planning);

/// Gives each tensor that must exist in memory a buffer and a kernel of one stage. All else is inlined.
void make_plan(Planning& planning);

/// Turns a reduction with too few rows to share among threads into one over chunks, and one of their results.
void split_long_reductions(Planning& planning);
/// Makes `stage` reduce each chunk, and gives the stage that combines the chunks.
plan::Stage split_into_chunks(plan::Plan& plan, plan::Stage& stage);

/// Where a stage reads one tensor across its rows, has it read a copy, which fusion then keeps to a few rows.
void copy_transposed(Planning& planning);

/// Joins each kernel with those that read its results row by row, while a row still fits in cache.
void fuse_kernels(Planning& planning);

/// Joins kernels that need nothing of each other, but start by walking the same memory.
void fuse_siblings(Planning& planning);

/// Joins stages of a kernel that walk the same points, so that values pass in registers.
void merge_stages(Planning& planning);

/// Packs straight into the tensor that a reshape would copy the bytes to.
void forward_packing(Planning& planning);

/// Chooses each matrix product's method, arithmetic and tiles.
void schedule_products(Planning& planning);

/// Replaces whatever is computed from a code of four bits alone with a table of its sixteen values.
void tabulate(Planning& planning);

/// Tiles each other kernel's rows for threads, and shrinks the buffers that stay inside it to one tile.
void tile_kernels(Planning& planning);

/// Joins each stage's inner loops where memory allows, and chooses how many lanes the last one has.
void vectorise(Planning& planning);

/// Makes each kernel's longest stage ask for the next tile's inputs, so that memory and arithmetic overlap.
/// Rows that the data chooses, and those of a reduction of columns, are asked for a few ahead.
void add_prefetches(Planning& planning);

/// Allocates each buffer just before it is written, and releases it just after its last use.
void place_allocations(Planning& planning);

/// Spells out the host function and each kernel's loops, addresses and tails.
tile::Program emit_tiles(const Planning& planning);

/// Replaces every cast with the integer and float arithmetic that its two formats call for, and `fmod` with a
/// loop.
void lower_formats(tile::Program& program);

}  // namespace nybble
