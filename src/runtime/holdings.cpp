#include "runtime/holdings.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

namespace nybble::runtime {
namespace {

/// Only the call's own thread touches the counts of what it holds, so they need no locked instruction.
int64_t add_count(std::atomic<int64_t>& references, int64_t change) {
  const int64_t count = references.load(std::memory_order_relaxed) + change;
  references.store(count, std::memory_order_relaxed);
  return count;
}

}  // namespace

Holdings::~Holdings() {
  while (Object* object = newest_) {
    newest_ = object->older;
    std::free(object);
  }
  while (Block* block = blocks_.newest) hand_over(block->data());
}

Holdings::Adopted* Holdings::find_adopted(void* data) {
  const auto found = std::ranges::find(adopted_, data, &Adopted::data);
  return found != adopted_.end() ? &*found : nullptr;
}

void* Holdings::allocate(int64_t bytes) {
  void* data = allocate_buffer(bytes).release();
  if (data == nullptr) return nullptr;
  Block::of(data)->holder = this;
  blocks_.push(Block::of(data));
  return data;
}

void Holdings::retain(void* buffer) {
  if (Adopted* adopted = find_adopted(buffer)) {
    ++adopted->references;
  } else if (Block::of(buffer)->holder == this) {
    add_count(Block::of(buffer)->references, 1);
  }
}

void Holdings::release(void* buffer) {
  if (Adopted* adopted = find_adopted(buffer)) {
    --adopted->references;
  } else if (Block* block = Block::of(buffer);
             block->holder == this && add_count(block->references, -1) == 0) {
    blocks_.remove(block);
    block->holder = nullptr;
    block->references.store(1, std::memory_order_relaxed);
    BufferDeleter{}(buffer);
  }
}

void* Holdings::make_unique(void* buffer, int64_t bytes) {
  const Adopted* adopted = find_adopted(buffer);
  if (adopted != nullptr ? adopted->references == 1
                         : Block::of(buffer)->holder == this && Block::of(buffer)->references == 1) {
    return buffer;
  }
  void* copy = allocate(bytes);
  if (copy != nullptr) std::memcpy(copy, buffer, bytes);
  release(buffer);
  return copy;
}

Object* Holdings::construct(int64_t tag, int64_t objects, int64_t buffers, int64_t words) {
  Object* object = allocate_object(tag, objects, buffers, words).release();
  if (object == nullptr || is_immediate(object)) return object;
  object->holder = this;
  object->older = std::exchange(newest_, object);
  if (object->older != nullptr) object->older->newer = object;
  return object;
}

void Holdings::retain(Object* object) {
  if (is_own(object)) add_count(object->references, 1);
}

void Holdings::unlink(Object* object) {
  (object->newer != nullptr ? object->newer->older : newest_) = object->older;
  if (object->older != nullptr) object->older->newer = object->newer;
}

void Holdings::drop(Object* object, Object*& dead) {
  if (!is_own(object) || add_count(object->references, -1) != 0) return;
  unlink(object);
  object->older = std::exchange(dead, object);
}

void Holdings::drop_contents(Object* object, Object*& dead) {
  for (size_t word = 0; word < object->objects; ++word) drop(object->object(word), dead);
  for (size_t word = object->objects; word < object->objects + object->buffers; ++word)
    release(object->buffer(word));
}

void Holdings::bury(Object* dead) {
  while (Object* object = dead) {
    dead = object->older;
    drop_contents(object, dead);
    std::free(object);
  }
}

void Holdings::release(Object* object) {
  Object* dead = nullptr;
  drop(object, dead);
  bury(dead);
}

void Holdings::clear(Object* object) {
  if (is_immediate(object)) return;
  Object* dead = nullptr;
  drop_contents(object, dead);
  bury(dead);
}

Buffer Holdings::hand_over(void* data) {
  for (Block* block = blocks_.newest; block != nullptr; block = block->peers.older) {
    if (block->data() != data) continue;
    blocks_.remove(block);
    block->holder = nullptr;
    block->references.store(1, std::memory_order_relaxed);
    return Buffer(data);
  }
  return {};
}

void* Holdings::share_outside(void* buffer) {
  if (const Adopted* adopted = find_adopted(buffer)) {
    void* copy = allocate_buffer(adopted->bytes).release();
    return copy != nullptr ? std::memcpy(copy, buffer, adopted->bytes) : nullptr;
  }
  Block* block = Block::of(buffer);
  if (block->holder == this) {
    blocks_.remove(block);
    block->holder = nullptr;
    block->references.store(0, std::memory_order_relaxed);
  }
  block->references.fetch_add(1, std::memory_order_relaxed);
  return buffer;
}

// Counts start again from nothing, since those from what stays behind are about to mean nothing.
bool Holdings::hand_over(Object* root) {
  Object* pending = nullptr;
  const auto reach = [&](Object* object) {
    if (!is_own(object)) return void(share_object(object).release());
    unlink(object);
    object->holder = nullptr;
    object->references.store(1, std::memory_order_relaxed);
    object->older = std::exchange(pending, object);
  };
  reach(root);
  bool is_whole = true;
  while (Object* object = pending) {
    pending = object->older;
    for (size_t word = 0; word < object->objects; ++word) reach(object->object(word));
    for (size_t word = object->objects; word < object->objects + object->buffers; ++word) {
      object->buffer(word) = share_outside(object->buffer(word));
      is_whole &= object->buffer(word) != nullptr;
    }
  }
  return is_whole;
}

}  // namespace nybble::runtime
