// One parallel loop, as the threads that run it see it.
#pragma once

#include <atomic>
#include <cstdint>

#include "runtime/abi.h"
#include "runtime/block.h"

namespace nybble::runtime {

constexpr int max_threads = 256;

/// The items are cut into one contiguous share for each thread, so that a repeated call finds its data in the
/// same core's cache. A thread takes the pieces of its own share from the front, then those left in others'
/// from the back. So any one thread finishes the job if no other comes.
class Job {
 public:
  /// Needs 1 <= `threads` <= min(`count`, `max_threads`).
  Job(Task task, const void* closure, int64_t count, int64_t work, int64_t scratch_bytes, int threads);

  int threads() const { return threads_; }
  /// Asks at once for the lines that `work` starts with, each of which is a trip to another core. The job
  /// need not exist any more.
  void prefetch(int share) const;
  /// Returns when every piece has been taken, though others may still be running theirs.
  void work(int share);
  /// Once every thread has returned from `work`.
  Status status() const;

 private:
  struct alignas(8) Pieces {
    uint32_t front;
    uint32_t back;
  };
  /// Not `std::atomic`, whose constructor would touch the lines of all the unused shares.
  struct alignas(cache_line) Share {
    Pieces left;
  };

  void drain(int share, bool is_own, void* scratch);

  Task task_;
  const void* closure_;
  int64_t count_;
  int64_t scratch_bytes_;
  int threads_;
  uint32_t pieces_per_share_;
  std::atomic<Status> status_ = 0;
  Share shares_[max_threads];
};

}  // namespace nybble::runtime
