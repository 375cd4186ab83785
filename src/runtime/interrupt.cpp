#include "runtime/interrupt.h"

#include <algorithm>
#include <atomic>
#include <ctime>

#include "runtime/parallel.h"

namespace nybble::runtime {
namespace {

// Python must take the GIL to answer, for which it may wait 5 ms.
constexpr int64_t milliseconds_between_questions = 100;
// Threads wait for each other at the end of a round, so rounds are as long as a user will bear.
constexpr int64_t milliseconds_per_round = 200;
constexpr int64_t first_round_work_per_thread = int64_t{1} << 33;

std::atomic<bool (*)()> stop_question = nullptr;
constinit thread_local int64_t next_question_time = 0;

int64_t milliseconds() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_sec * 1000 + now.tv_nsec / 1'000'000;
}

/// A part of a loop, with its items counted from 0.
struct Round {
  Task task;
  const void* closure;
  int64_t first;

  static Status run(const void* self, int64_t begin, int64_t end, void* scratch) {
    const Round& round = *static_cast<const Round*>(self);
    return round.task(round.closure, round.first + begin, round.first + end, scratch);
  }
};

}  // namespace

void set_stop_question(bool (*question)()) { stop_question = question; }

bool should_stop() {
  const auto question = stop_question.load();
  if (question == nullptr) return false;
  const int64_t now = milliseconds();
  if (now < next_question_time) return false;
  next_question_time = now + milliseconds_between_questions;
  return question();
}

Status Watch::parallel_for(Task task, const void* closure, int64_t count, int64_t work,
                           int64_t scratch_bytes) {
  if (work < 0) work = INT64_MAX;  // The estimate overflowed.
  if (stops_before(work)) return interrupted;
  if (work > first_round_work_per_thread && stop_question.load() != nullptr) [[unlikely]]
    return run_in_rounds(task, closure, count, work, scratch_bytes);
  return runtime::parallel_for(task, closure, count, work, scratch_bytes);
}

Status Watch::run_in_rounds(Task task, const void* closure, int64_t count, int64_t work,
                            int64_t scratch_bytes) {
  const int64_t threads = thread_count();
  int64_t items_per_thread = std::max<int64_t>(1, count / (work / first_round_work_per_thread));
  Status worst = 0;
  for (Round round{task, closure, 0}; round.first < count;) {
    const int64_t left = count - round.first;
    const int64_t items = left / threads / 2 < items_per_thread ? left : items_per_thread * threads;
    const int64_t start = milliseconds();
    const Status status =
        runtime::parallel_for(Round::run, &round, items, work / count * items, scratch_bytes);
    if (status < 0) return status;
    worst = std::max(worst, status);
    round.first += items;
    if (stops_before(work)) return interrupted;
    if (round.first < count && milliseconds() - start < milliseconds_per_round / 2) items_per_thread *= 2;
  }
  return worst;
}

}  // namespace nybble::runtime
