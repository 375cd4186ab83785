// From a GPU's tile program to PTX.
#pragma once

#include <string>
#include <string_view>

#include "ir/tile.h"

namespace nybble::codegen {

/// By NVIDIA's name, such as "sm_90". Throws `Error`.
Target find_gpu(std::string_view name);
/// The best for a device whose compute capability is `10 * major + minor`. Throws `CallError`.
Target gpu_for_capability(int capability);
/// The oldest driver that reads the target's PTX, as `cuDriverGetVersion` counts.
int driver_needed_for(const Target& target);

/// Each function becomes a kernel of the same name.
std::string ptx_text(const tile::Program& program);
std::string gpu_llvm_text(const tile::Program& program);

}  // namespace nybble::codegen
