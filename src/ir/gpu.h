// What the GPU's schedule, its code generator and its run time agree on.
//
// A program for a GPU is two. The host's is an ordinary one whose `Context` has other services:
//
// - A counted buffer is a small piece of host memory whose first word is the address on the device.
// - `parallel_for` launches a kernel. Its task is the kernel's number, the closure holds the parameters, the
//   items are blocks, and the scratch is each block's shared memory.
//
// The device's program has a function for each kernel, which every thread runs.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::gpu {

constexpr int warp_threads = 32;
constexpr int block_threads = 256;
/// In bytes. Memory that nybble allocates is aligned to it.
constexpr int widest_access = 16;

/// In place of a kernel's number: waits for the device, and copies as many bytes as there are items from the
/// device's address in the closure's second word to the host's in its first.
constexpr int64_t fetch_task = -1;

/// A kernel's parameters are words. The first two are the address of the device's fault flag, and what to add
/// to a status before storing it there.
constexpr size_t fault_parameters = 2;

/// The places, among a `Parameter`'s numbers, of what is known of a pointer.
constexpr size_t parameter_alignment = 1;
constexpr size_t parameter_is_constant = 2;

/// Where an argument or a destination lies.
enum class Residence : uint8_t {
  Host,     // A scalar, which kernels take by value.
  Device,   // Aligned to its elements.
  Aligned,  // To `widest_access`.
};

}  // namespace nybble::gpu
