#pragma once

#include "passes/emit/frame.h"
#include "passes/gpu/passes.h"

namespace nybble::gpu {

/// Adds a kernel to the device's program, and has the host launch it; or has the host fetch a scalar. Gives
/// the status of that, and is unset for work that the host does itself.
tile::Value emit_launch(const Scheduling& scheduling, emit::Frame& host, const plan::Kernel& kernel,
                        tile::Program& device);

}  // namespace nybble::gpu
