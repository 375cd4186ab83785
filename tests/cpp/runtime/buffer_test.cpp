#include "runtime/buffer.h"

#include <gtest/gtest.h>

#include <cstring>
#include <thread>
#include <vector>

namespace nybble::runtime {
namespace {

constexpr int64_t mebibyte = 1 << 20;

TEST(Buffer, IsAlignedAndWritableAtEverySize) {
  std::vector<std::pair<Buffer, int64_t>> held;
  for (int64_t power = 1; power <= 4 * mebibyte; power *= 2) {
    for (int64_t bytes : {power - 1, power, power + 1, power + power / 3}) {
      Buffer buffer = allocate_buffer(bytes);
      ASSERT_TRUE(buffer);
      EXPECT_EQ(reinterpret_cast<uintptr_t>(buffer.get()) % 64, 0U);
      std::memset(buffer.get(), static_cast<int>(held.size()), bytes);
      held.emplace_back(std::move(buffer), bytes);
    }
  }
  for (size_t i = 0; i < held.size(); i++) {
    const auto* data = static_cast<const uint8_t*>(held[i].first.get());
    EXPECT_EQ(std::count(data, data + held[i].second, i), held[i].second);
  }
}

TEST(Buffer, ReusesTheLastOneFreed) {
  for (int64_t bytes : {int64_t{100}, 3 * mebibyte}) {
    Buffer first = allocate_buffer(bytes);
    Buffer second = allocate_buffer(bytes);
    void* last = first.get();
    second.reset();
    first.reset();
    EXPECT_EQ(allocate_buffer(bytes).get(), last);
  }
}

TEST(Buffer, RefusesImpossibleSizes) {
  EXPECT_FALSE(allocate_buffer(-1));
  EXPECT_FALSE(allocate_buffer(int64_t{1} << 47));
  EXPECT_FALSE(allocate_buffer(INT64_MAX));
  EXPECT_EQ(thread_scratch(INT64_MAX), nullptr);
}

TEST(Buffer, KeepsABoundedAmount) {
  for (int64_t size = 50; size < 700; size += 50) allocate_buffer(size * mebibyte);
  EXPECT_GT(buffer_counts().cached_bytes, 0);
  EXPECT_LE(buffer_counts().cached_bytes, max_cached_bytes);
  release_cached_buffers();
  EXPECT_EQ(buffer_counts().cached_bytes, 0);
}

TEST(Buffer, IsCountedAcrossThreads) {
  BufferCounts before = buffer_counts();
  {
    std::vector<std::jthread> threads;
    for (int thread = 0; thread < 4; thread++) {
      threads.emplace_back([gift = allocate_buffer(1000)] {
        for (int64_t bytes = 0; bytes < 5000; bytes++) allocate_buffer(bytes);
        thread_scratch(1000);
      });
    }
  }
  EXPECT_EQ(buffer_counts().allocations - before.allocations, 4 * 5001);
  EXPECT_EQ(buffer_counts().live_bytes, before.live_bytes);
}

}  // namespace
}  // namespace nybble::runtime
