#pragma once

#include <cstdint>
#include <memory>

namespace nybble::runtime {

struct BufferDeleter {
  void operator()(void* data) const noexcept;
};

/// 64-byte aligned memory from the reusing allocator. Any thread may free it, at any time.
using Buffer = std::unique_ptr<void, BufferDeleter>;

/// Empty if the memory cannot be had. A size of zero still gives an address.
Buffer allocate_buffer(int64_t bytes) noexcept;

}  // namespace nybble::runtime
