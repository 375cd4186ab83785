#include "passes/gpu/emit/launch.h"
#include "passes/gpu/passes.h"

namespace nybble::gpu {
namespace {

template <void (*pass)(Planning&)>
void common(Scheduling& scheduling) {
  pass(scheduling);
}

constexpr void (*passes[])(Scheduling&) = {
    common<specialise>,
    common<simplify_graph>,
    common<make_plan>,
    common<fuse_kernels>,
    split_sweeps,  // long reductions become chunks
    common<merge_stages>,
    place_scalars,  // kernels and scalars go to the host or the device
    tile_products,  // contractions get a tile for each block
    common<tabulate>,
    tile_rows,     // rows are dealt to blocks, and temporaries become shared memory
    choose_lanes,  // threads get 16-byte vectors, and sweeps get teams
    common<place_allocations>,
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
  for (const auto pass : passes) pass(scheduling);
  scheduling.plan.guards = scheduling.classes.guards();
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
