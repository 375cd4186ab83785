#pragma once

#include <cstdint>
#include <string>

namespace nybble {

/// What the passes know of the processor. They choose by these abilities, never by its name.
struct Target {
  enum class Family : uint8_t { X86, Arm, Cuda };

  Family family = Family::X86;
  std::string cpu;       // LLVM's name.
  std::string features;  // LLVM's list, added to those of the CPU.
  int vector_bytes = 16;
  /// The narrowest element that a masked load or store handles, or 0 if there are none.
  int masked_bytes = 0;
  bool converts_f16 = false;
  bool fuses = false;        // Has a fused multiply-add.
  bool adds_quads = false;   // Has `tile::Op::AddQuads` as one instruction.
  bool adds_halves = false;  // Has `tile::Op::AddHalves` as one that is as quick as a multiply-add.
  /// Whether to prefetch into the first cache. Intel's has few buffers for misses, so requests stop at the
  /// second.
  bool prefetches_to_first = false;
  bool permutes_bytes = false;  // Looks up tables of 64 and of 128 bytes.
  bool gathers = false;         // Has `tile::Op::Gather` as one instruction that is worth using.
  int registers = 16;

  /// On a GPU, the bits of the narrowest floats that `tile::Op::Convert` takes: see `passes/formats/gpu.h`.
  int narrowest_float = 32;

  bool is_gpu() const { return family == Family::Cuda; }
  int lanes_of(int element_bytes) const { return vector_bytes / element_bytes; }
};

}  // namespace nybble
