// From a graph to the two programs that `ir/gpu.h` describes.
#pragma once

#include <string>

#include "ir/gpu.h"
#include "passes/passes.h"

namespace nybble::gpu {

/// The code serves only calls that agree with the example in these.
struct Residences {
  std::vector<Residence> arguments;
  std::vector<Residence> destinations;  // One for each result; of no meaning where none is given.

  bool operator==(const Residences&) const = default;
};

struct Programs {
  tile::Program host;
  tile::Program device;
};

/// As `nybble::lower`.
Programs lower(const graph::Function& function, const ExampleCall& call, const Residences& residences,
               const Target& host, const Target& device, std::string* plan_text = nullptr);

}  // namespace nybble::gpu
