#include "runtime/call.h"

#include <algorithm>
#include <cstring>

#include "runtime/block.h"
#include "runtime/float_mode.h"
#include "runtime/machine.h"
#include "runtime/parallel.h"

namespace nybble::runtime {
namespace {

/// A context that knows which buffers the code holds, so that a failure on any path leaks none.
class Frame : public Context {
 public:
  Frame()
      : Context{
            .allocate = [](Context* self, int64_t bytes) { return of(self).hold_new(bytes); },
            .retain = [](Context*, void* buffer) { Block::of(buffer)->references++; },
            .release = [](Context* self, void* buffer) { of(self).drop(buffer); },
            .make_unique = [](Context* self, void* buffer,
                              int64_t bytes) { return of(self).unshare(buffer, bytes); },
            .parallel_for =
                [](Context*, Task task, const void* closure, int64_t count, int64_t work, int64_t scratch) {
                  return runtime::parallel_for(task, closure, count, work, scratch);
                },
            .threads = own_thread_count(),
            .cache_bytes = last_level_cache_bytes(),
            .stop = &never} {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;

  ~Frame() {
    while (Block* block = held_.newest) {
      block->references.store(1, std::memory_order_relaxed);
      drop(block->data());
    }
  }

  /// Empty unless the code holds a buffer at this address.
  Buffer hand_over(void* data) {
    for (Block* block = held_.newest; block; block = block->peers.older) {
      if (block->data() != data) continue;
      held_.remove(block);
      block->references.store(1, std::memory_order_relaxed);
      return Buffer(data);
    }
    return {};
  }

 private:
  static constexpr int32_t never = 0;

  static Frame& of(Context* context) { return *static_cast<Frame*>(context); }

  void* hold_new(int64_t bytes) {
    void* data = allocate_buffer(bytes).release();
    if (data) held_.push(Block::of(data));
    return data;
  }

  void drop(void* buffer) {
    if (Block::of(buffer)->references == 1) held_.remove(Block::of(buffer));
    BufferDeleter{}(buffer);
  }

  void* unshare(void* buffer, int64_t bytes) {
    if (Block::of(buffer)->references == 1) return buffer;
    void* copy = hold_new(bytes);
    if (copy) std::memcpy(copy, buffer, bytes);
    drop(buffer);
    return copy;
  }

  BlockList<&Block::peers> held_;
};

/// Another count of the buffer at `data`, if one of `owners` has it.
Buffer share(std::span<const Buffer> owners, void* data) {
  if (!data || std::ranges::find(owners, data, &Buffer::get) == owners.end()) return {};
  Block::of(data)->references++;
  return Buffer(data);
}

}  // namespace

Outcome call(Entry entry, const View* arguments, std::span<View> results, std::span<Buffer> owners) {
  IeeeMode mode;
  Frame frame;
  Outcome outcome{.status = entry(&frame, arguments, results.data())};
  if (outcome.status != 0) {
    std::ranges::copy(frame.failure_sizes, outcome.failure_sizes);
    return outcome;
  }
  for (size_t i = 0; i < results.size(); i++) {
    owners[i] = frame.hand_over(results[i].data);
    if (!owners[i]) owners[i] = share(owners.first(i), results[i].data);
  }
  return outcome;
}

}  // namespace nybble::runtime
