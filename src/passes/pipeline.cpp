#include "passes/pipeline.h"

#include "passes/driver.h"

namespace nybble {
namespace {

constexpr Pass<Planning> passes[] = {
    {"specialise", specialise},                        // sizes are solved for this class of calls
    {"simplify_graph", simplify_graph},                // equal nodes are shared, and exact facts used
    {"make_plan", make_plan},                          // tensors become buffers and loop nests
    {"split_long_reductions", split_long_reductions},  // so that threads can share them
    {"copy_transposed", copy_transposed},              // so that no loop gathers what it could turn
    {"fuse_kernels", fuse_kernels},                    // stages that pass rows become one kernel
    {"fuse_siblings", fuse_siblings},                  // and so do those that read the same rows
    {"merge_stages", merge_stages},                    // stages that pass points become one loop
    {"forward_packing", forward_packing},              // packed bytes go straight to their tensor
    {"schedule_products", schedule_products},          // contractions get panels and a register tile
    {"tabulate", tabulate},                            // functions of a 4-bit code become tables
    {"tile_kernels", tile_kernels},                    // threads get rows, and temporaries scratch
    {"vectorise", vectorise},                          // inner loops get lanes and a tail
    {"add_prefetches", add_prefetches},                // memory and arithmetic overlap
    {"place_allocations", place_allocations},          // buffers live no longer than they must
};

}  // namespace

std::string plan_text(const graph::Function& function, const ExampleCall& call, const Target& target) {
  Planning planning{.target = target, .call = call, .function = function};
  run_passes(passes, planning);
  return to_string(planning.plan);
}

tile::Program lower(const graph::Function& function, const ExampleCall& call, const Target& target,
                    std::string* plan_text) {
  Planning planning{.target = target, .call = call, .function = function};
  run_passes(passes, planning);
  if (plan_text != nullptr) *plan_text = to_string(planning.plan);

  tile::Program program = emit_tiles(planning);
  lower_formats(program);
  return program;
}

}  // namespace nybble
