#include "passes/pipeline.h"

namespace nybble {
namespace {

constexpr void (*plan_passes[])(Planning&) = {
    split_long_reductions,  // so that threads can share them
    fuse_kernels,           // stages that pass rows become one kernel
    merge_stages,           // stages that pass points become one loop nest
    tile_kernels,           // rows are dealt to threads, and temporaries become scratch
    vectorise,              // inner loops get lanes and a tail
    place_allocations,
};

}  // namespace

tile::Program lower(const graph::Function& function, const ExampleCall& call, const Target& target,
                    std::string* plan_text) {
  Planning planning{.target = target};
  make_plan(planning, function, call);
  for (const auto pass : plan_passes) pass(planning);
  planning.plan.guards = planning.classes.guards();
  if (plan_text != nullptr) *plan_text = to_string(planning.plan);

  tile::Program program = emit_tiles(planning);
  lower_formats(program);
  return program;
}

}  // namespace nybble
