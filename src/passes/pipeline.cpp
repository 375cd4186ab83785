#include "passes/pipeline.h"

namespace nybble {
namespace {

constexpr void (*passes[])(Planning&) = {
    specialise,             // sizes are solved for this class of calls
    simplify_graph,         // equal nodes are shared, and exact facts used
    make_plan,              // tensors become buffers and loop nests
    split_long_reductions,  // so that threads can share them
    copy_transposed,        // so that no loop gathers what it could transpose
    fuse_kernels,           // stages that pass rows become one kernel
    fuse_siblings,          // and so do those that read the same rows
    merge_stages,           // stages that pass points become one loop nest
    forward_packing,        // packed bytes go straight to their reshaped tensor
    schedule_products,      // contractions get panels and a register tile
    tabulate,               // functions of a 4-bit code become tables
    tile_kernels,           // rows are dealt to threads, and temporaries become scratch
    vectorise,              // inner loops get lanes and a tail
    add_prefetches,         // the next tile is read while this one is computed
    place_allocations,      // buffers live no longer than they must
};

void run_passes(Planning& planning) {
  for (const auto pass : passes) pass(planning);
  planning.plan.guards = planning.classes.guards();
}

}  // namespace

std::string plan_text(const graph::Function& function, const ExampleCall& call, const Target& target) {
  Planning planning{.target = target, .call = call, .function = function};
  run_passes(planning);
  return to_string(planning.plan);
}

tile::Program lower(const graph::Function& function, const ExampleCall& call, const Target& target,
                    std::string* plan_text) {
  Planning planning{.target = target, .call = call, .function = function};
  run_passes(planning);
  if (plan_text != nullptr) *plan_text = to_string(planning.plan);

  tile::Program program = emit_tiles(planning);
  lower_formats(program);
  return program;
}

}  // namespace nybble
