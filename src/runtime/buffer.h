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

/// This thread's scratch memory, 64-byte aligned, or null. It lasts until the thread asks again.
void* thread_scratch(int64_t bytes) noexcept;

/// Freed buffers are kept for reuse up to this total; past it the oldest go back to the system.
constexpr int64_t max_cached_bytes = int64_t{512} << 20;
void release_cached_buffers() noexcept;

/// Scratch memory is not counted.
struct BufferCounts {
  int64_t allocations;
  int64_t live_bytes;
  int64_t cached_bytes;
};
BufferCounts buffer_counts() noexcept;

}  // namespace nybble::runtime
