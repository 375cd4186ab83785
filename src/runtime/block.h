// The allocator's own view of a buffer.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace nybble::runtime {

constexpr size_t cache_line = 64;

struct Block;

struct Links {
  Block* newer;
  Block* older;
};

/// The header in front of a buffer's data.
struct alignas(cache_line) Block {
  std::atomic<int64_t> references;
  int64_t capacity;
  size_t size_class;
  Links peers;         // Among the free blocks of its size, or the blocks that a running call holds.
  Links age;           // Among all free blocks.
  const void* holder;  // The running call that made it, or null.

  static Block* of(void* data) { return static_cast<Block*>(data) - 1; }
  void* data() { return this + 1; }
};

template <Links Block::* links>
struct BlockList {
  Block* newest = nullptr;
  Block* oldest = nullptr;

  void push(Block* block) {
    block->*links = {nullptr, newest};
    (newest ? (newest->*links).newer : oldest) = block;
    newest = block;
  }

  void remove(Block* block) {
    auto [newer, older] = block->*links;
    (newer ? (newer->*links).older : newest) = older;
    (older ? (older->*links).newer : oldest) = newer;
  }
};

}  // namespace nybble::runtime
