#include "passes/driver.h"
#include "passes/gpu/emit/launch.h"
#include "passes/gpu/passes.h"

namespace nybble::gpu {
namespace {

template <void (*pass)(Planning&)>
void common(Scheduling& scheduling) {
  pass(scheduling);
}

constexpr Pass<Scheduling> passes[] = {
    {"specialise", common<specialise>},
    {"simplify_graph", common<simplify_graph>},
    {"make_plan", common<make_plan>},
    {"fuse_kernels", common<fuse_kernels>},
    {"split_sweeps", split_sweeps},  // long reductions become chunks
    {"merge_stages", common<merge_stages>},
    {"place_scalars", place_scalars},  // kernels and scalars go to the host or the device
    {"tile_products", tile_products},  // contractions get a tile for each block
    {"tabulate", common<tabulate>},
    {"tile_rows", tile_rows},        // rows are dealt to blocks, and temporaries become shared memory
    {"choose_lanes", choose_lanes},  // threads get 16-byte vectors, and sweeps get teams
    {"place_allocations", common<place_allocations>},
};

const Residence* residence_of(const Scheduling& scheduling, const plan::Buffer& buffer) {
  if (buffer.storage == plan::Storage::Argument) return &scheduling.residences.arguments[buffer.position];
  return buffer.storage == plan::Storage::Given ? &scheduling.residences.destinations[buffer.position]
                                                : nullptr;
}

}  // namespace

bool Scheduling::is_on_host(plan::BufferId buffer) const {
  const Residence* residence = residence_of(*this, plan[buffer]);
  return residence != nullptr ? *residence == Residence::Host : plan[buffer].storage == plan::Storage::Slot;
}

int Scheduling::alignment_of(plan::BufferId buffer) const {
  const Residence* residence = residence_of(*this, plan[buffer]);
  return residence != nullptr && *residence == Residence::Device ? plan[buffer].dtype.bytes() : widest_access;
}

Programs lower(const graph::Function& function, const ExampleCall& call, const Residences& residences,
               const Target& host, const Target& device, std::string* plan_text) {
  Scheduling scheduling{{.target = host, .call = call, .function = function}, residences};
  run_passes(passes, scheduling);
  if (plan_text != nullptr) *plan_text = to_string(scheduling.plan);

  Programs programs{.device = {.target = device, .tables = scheduling.plan.tables}};
  scheduling.launch = [&](emit::Frame& frame, const plan::Kernel& kernel) {
    return emit_launch(scheduling, frame, kernel, programs.device);
  };
  programs.host = emit_tiles(scheduling);
  lower_formats(programs.host);
  lower_formats(programs.device);
  return programs;
}

}  // namespace nybble::gpu
