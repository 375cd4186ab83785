#include "runtime/job.h"

#include <algorithm>

#include "runtime/buffer.h"
#include "runtime/float_mode.h"

namespace nybble::runtime {
namespace {

// A piece is long enough to hide the cost of taking it, and short enough that little waits on the last one.
constexpr int64_t work_per_piece = int64_t{64} << 10;
constexpr int64_t max_pieces_per_share = 64;

}  // namespace

Job::Job(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes, int threads)
    : task_(task),
      closure_(closure),
      count_(count),
      scratch_bytes_(scratch_bytes),
      threads_(threads),
      pieces_per_share_(std::clamp<int64_t>(work / threads / work_per_piece, 1,
                                            std::min(max_pieces_per_share, (count - 1) / threads + 1))) {
  for (int share = 0; share < threads; share++) {
    shares_[share].left = {share * pieces_per_share_, (share + 1) * pieces_per_share_};
  }
}

void Job::prefetch(int share) const {
  __builtin_prefetch(this);
  __builtin_prefetch(&shares_[share], /*for writing*/ 1);
}

void Job::work(int share) {
  for (int line = 0; line < 3; line++)
    __builtin_prefetch(static_cast<const char*>(closure_) + line * cache_line);
  void* scratch = thread_scratch(scratch_bytes_);
  if (!scratch) return;  // The pieces stay for a thread that has the memory.
  IeeeMode mode;
  for (int step = 0; step < threads_; step++) drain((share + step) % threads_, step == 0, scratch);
}

void Job::drain(int share, bool is_own, void* scratch) {
  int64_t pieces = int64_t{pieces_per_share_} * threads_;
  auto start_of = [&](int64_t piece) { return count_ / pieces * piece + count_ % pieces * piece / pieces; };

  std::atomic_ref<Pieces> left(shares_[share].left);
  Pieces seen = left.load(std::memory_order_relaxed);
  while (seen.front < seen.back) {
    // The owner takes a third of what is left, so it makes few calls and still ends on small ones.
    uint32_t size = is_own ? (seen.back - seen.front + 2) / 3 : 1;
    uint32_t first = is_own ? seen.front : seen.back - size;
    Pieces rest = is_own ? Pieces{first + size, seen.back} : Pieces{seen.front, first};
    if (!left.compare_exchange_weak(seen, rest, std::memory_order_relaxed)) continue;
    seen = rest;

    if (rest.front == rest.back) __builtin_prefetch(&shares_[(share + 1) % threads_]);
    int64_t begin = start_of(first);
    int64_t end = start_of(first + size);
    Status status = begin < end ? task_(closure_, begin, end, scratch) : 0;
    Status worst = status_.load(std::memory_order_relaxed);
    while (status != 0 && (worst == 0 || status > worst) && !status_.compare_exchange_weak(worst, status)) {
    }
  }
}

Status Job::status() const {
  if (Status status = status_.load(std::memory_order_relaxed)) return status;
  // A thread with scratch memory leaves no piece in any share.
  return shares_[0].left.front < shares_[0].left.back ? out_of_memory : 0;
}

}  // namespace nybble::runtime
