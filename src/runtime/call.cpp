#include "runtime/call.h"

#include <algorithm>

#include "runtime/block.h"
#include "runtime/deep_stack.h"
#include "runtime/float_mode.h"
#include "runtime/holdings.h"
#include "runtime/interrupt.h"
#include "runtime/machine.h"
#include "runtime/parallel.h"

namespace nybble::runtime {
namespace {

class Frame : public Context {
 public:
  Frame()
      : Context{
            .allocate = [](Context* self, int64_t bytes) { return held_by(self).allocate(bytes); },
            .retain = [](Context* self, void* buffer) { held_by(self).retain(buffer); },
            .release = [](Context* self, void* buffer) { held_by(self).release(buffer); },
            .make_unique = unshare,
            .parallel_for =
                [](Context* self, Task task, const void* closure, int64_t count, int64_t work,
                   int64_t scratch) {
                  return watch_of(self).parallel_for(task, closure, count, work, scratch);
                },
            .threads = likely_thread_count(),
            // Most of a little more than the cache holds still stays in it.
            .cache_bytes = last_level_cache_bytes() / 4 * 5,
            .poll = [](Context*) { return should_stop() ? interrupted : 0; },
            .adopt = [](Context* self, void* data, int64_t bytes) { held_by(self).adopt(data, bytes); },
            .construct = [](Context* self, int64_t tag, int64_t objects, int64_t buffers,
                            int64_t words) { return held_by(self).construct(tag, objects, buffers, words); },
            .retain_object = [](Context* self, Object* object) { held_by(self).retain(object); },
            .release_object = [](Context* self, Object* object) { held_by(self).release(object); },
            .clear_object = [](Context* self, Object* object) { held_by(self).clear(object); },
            .invoke = call_routine} {}

  Holdings held;
  Watch watch;

 private:
  /// A routine may loop almost until a poll, and then return.
  static constexpr int64_t work_per_routine = 4096;

  static Holdings& held_by(Context* context) { return static_cast<Frame*>(context)->held; }
  static Watch& watch_of(Context* context) { return static_cast<Frame*>(context)->watch; }

  static void* unshare(Context* self, void* buffer, int64_t bytes) {
    void* own = held_by(self).make_unique(buffer, bytes);
    return own != buffer && watch_of(self).stops_before(bytes) ? nullptr : own;
  }

  static Status call_routine(Context* self, Routine routine, const View* arguments, int64_t* words) {
    if (watch_of(self).stops_before(work_per_routine)) return interrupted;
    return static_cast<Frame*>(self)->stack_.run([=] { return routine(self, arguments, words); });
  }

  DeepStack stack_;
};

/// False if memory ran out, and then no object is left with a count.
bool hand_over_objects(Holdings& held, std::span<View> results) {
  bool is_whole = true;
  for (const View& result : results) {
    if (result.is_object) is_whole &= held.hand_over(static_cast<Object*>(result.data));
  }
  for (const View& result : is_whole ? std::span<View>() : results) {
    if (result.is_object) ObjectDeleter{}(static_cast<Object*>(result.data));
  }
  return is_whole;
}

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
  if (outcome.status == 0 && !hand_over_objects(frame.held, results)) outcome.status = out_of_memory;
  if (outcome.status != 0) {
    if (frame.watch.has_stopped()) outcome.status = interrupted;
    std::ranges::copy(frame.failure_sizes, outcome.failure_sizes);
    return outcome;
  }
  for (size_t i = 0; i < results.size(); i++) {
    if (results[i].is_object) continue;
    owners[i] = frame.held.hand_over(results[i].data);
    if (!owners[i]) owners[i] = share(owners.first(i), results[i].data);
  }
  return outcome;
}

}  // namespace nybble::runtime
