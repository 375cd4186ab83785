// Which device a call runs on, and copies that involve one.
#pragma once

#include <optional>

#include "api/destinations.h"
#include "cuda/queue.h"
#include "passes/gpu/gpu.h"

namespace nybble {

struct CallPlace {
  Device device;
  gpu::Residences residences;
  /// Whether some tensors follow their library's stream, and others nybble's own.
  bool mixes_streams = false;
};

/// Whether a tensor of the call is on a GPU.
bool uses_gpu(const Leaves& arguments, const std::optional<Destinations>& destinations);

/// Numbers, CPU scalars and empty tensors go with any device. Throws `CallError` if the other tensors are on
/// different ones, or if one is not aligned to its elements.
CallPlace place_call(const graph::Function& function, const Leaves& arguments,
                     const std::optional<Destinations>& destinations);

/// While it lives, the queue's work follows that on nybble's own stream; afterwards, the reverse.
class JoinedStreams {
 public:
  JoinedStreams(const cuda::Queue& queue, bool is_needed);
  ~JoinedStreams();
  JoinedStreams(const JoinedStreams&) = delete;
  JoinedStreams& operator=(const JoinedStreams&) = delete;

 private:
  const cuda::Queue* queue_;
};

/// The GPU that a name such as "cuda:sm_90" stands for; with no name, that of the arguments. Empty for a CPU.
std::optional<Target> gpu_to_explain(const graph::Function& function, const Leaves& arguments,
                                     std::string_view name);

/// As if every tensor that has axes were on a GPU, for `explain`.
CallPlace imagine_on_gpu(const graph::Function& function, const Leaves& arguments);

/// As `copy_elements`, where either tensor is on a GPU.
void copy_with_gpu(const Tensor& from, const Tensor& to);

}  // namespace nybble
