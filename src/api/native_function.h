#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "ir/graph.h"
#include "runtime/abi.h"
#include "runtime/buffer.h"

namespace nybble {

struct Target;
namespace cuda {
class Queue;
}
namespace gpu {
struct Residences;
}

/// A graph and the machine code made from it so far: one variant for each layout and size class met.
/// Safe to use from many threads.
class NativeFunction {
 public:
  /// `cpu` is an LLVM name, such as "x86-64-v3". Empty means `NYBBLE_CPU`, or else this machine's.
  explicit NativeFunction(std::shared_ptr<const graph::Function> function, std::string cpu = {});
  ~NativeFunction();

  const graph::Function& function() const;

  /// A result whose `data` is not null is a destination: unpacked, of the right shape, and sharing memory
  /// with nothing else nor with itself. It is written only by a call that succeeds. Where it was not used,
  /// `owners[i]` holds a new buffer, which `results[i]` then describes: unpacked and dense, with its axes in
  /// the order that the arguments have in memory. Throws `CallError`.
  void run(std::span<const runtime::View> arguments, std::span<runtime::View> results,
           std::span<runtime::Buffer> owners);

  /// One stage of compiling for these arguments, whose data is not read: "graph", "plan", "tile", "llvm" or
  /// "asm". An empty stage gives the plan and the assembly. The CPU need not be one that this machine runs.
  std::string explain(std::span<const runtime::View> arguments, std::string_view stage) const;

  /// The same two on a GPU. A call returns once its work is on the queue.
  void run(const cuda::Queue& queue, const gpu::Residences& residences,
           std::span<const runtime::View> arguments, std::span<runtime::View> results,
           std::span<std::shared_ptr<void>> owners);
  std::string explain(const Target& gpu, const gpu::Residences& residences,
                      std::span<const runtime::View> arguments, std::string_view stage) const;

  /// How many variants the process has compiled.
  static int64_t compilations();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace nybble
