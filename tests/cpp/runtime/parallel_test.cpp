#include "runtime/parallel.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cfenv>
#include <thread>
#include <vector>

#include "runtime/job.h"

namespace nybble::runtime {
namespace {

constexpr int64_t much_work = int64_t{1} << 30;

template <class Body>
Status run(int64_t count, int64_t work, const Body& body, int64_t scratch_bytes = 0) {
  Task task = [](const void* closure, int64_t begin, int64_t end, void* scratch) -> Status {
    return (*static_cast<const Body*>(closure))(begin, end, scratch);
  };
  return parallel_for(task, &body, count, work, scratch_bytes);
}

bool visits_each_item_once(int64_t count, int64_t work) {
  std::vector<int> visits(count);
  Status status = run(count, work, [&](int64_t begin, int64_t end, void*) {
    for (int64_t i = begin; i < end; i++) visits[i]++;
    return 0;
  });
  return status == 0 && std::ranges::count(visits, 1) == count;
}

/// Runs one item on each of `threads` threads: none leaves until all have come.
template <class Body>
Status run_on_each(int threads, const Body& body, int64_t scratch_bytes = 0) {
  std::atomic<int> arrived = 0;
  auto together = [&](int64_t item, int64_t, void* scratch) {
    arrived++;
    while (arrived < threads) std::this_thread::yield();
    return body(item, scratch);
  };
  return run(threads, much_work, together, scratch_bytes);
}

class Parallel : public testing::Test {
  void SetUp() override { set_thread_count(4); }
  void TearDown() override { set_thread_count(0); }
};

TEST_F(Parallel, VisitsEachItemOnce) {
  for (int threads : {1, 2, 5}) {
    set_thread_count(threads);
    for (int64_t count : {0, 1, 2, 3, 7, 64, 1001, 100003}) {
      for (int64_t work : {int64_t{0}, int64_t{300000}, much_work, int64_t{-1}}) {
        EXPECT_TRUE(visits_each_item_once(count, work)) << threads << " " << count << " " << work;
      }
    }
  }
}

TEST_F(Parallel, CutsHugeCountsWithoutOverflow) {
  std::atomic<int64_t> total = 0;
  run(INT64_MAX, much_work, [&](int64_t begin, int64_t end, void*) {
    EXPECT_LT(begin, end);
    total += end - begin;
    return 0;
  });
  EXPECT_EQ(total, INT64_MAX);
}

TEST_F(Parallel, KeepsSmallWorkOnTheCaller) {
  auto caller = std::this_thread::get_id();
  auto is_whole_and_here = [&](int64_t begin, int64_t end, void*) {
    return begin == 0 && end == 1000 && std::this_thread::get_id() == caller ? 0 : 1;
  };
  EXPECT_EQ(run(1000, 4000, is_whole_and_here), 0);
}

TEST_F(Parallel, GivesEachThreadTheSameRangeAndItsOwnScratch) {
  using Place = std::pair<std::thread::id, void*>;
  auto places = [] {
    std::vector<Place> found(4);
    auto note = [&](int64_t item, void* scratch) {
      found[item] = {std::this_thread::get_id(), scratch};
      return static_cast<Status>(reinterpret_cast<uintptr_t>(scratch) % 64);
    };
    EXPECT_EQ(run_on_each(4, note, 5000), 0);
    return found;
  };
  std::vector<Place> first = places();
  std::this_thread::sleep_for(std::chrono::milliseconds(20));  // The workers fall asleep.
  EXPECT_EQ(places(), first);
  for (const Place& place : first) EXPECT_EQ(std::ranges::count(first, place.second, &Place::second), 1);
}

TEST_F(Parallel, OneThreadFinishesAJobThatNoOtherJoins) {
  int64_t done = 0;
  Task count = [](const void* closure, int64_t begin, int64_t end, void*) -> Status {
    *static_cast<int64_t*>(const_cast<void*>(closure)) += end - begin;
    return 0;
  };
  Job job(count, &done, 1000, much_work, 0, 7);
  job.work(3);
  EXPECT_EQ(done, 1000);
}

TEST_F(Parallel, GivesTheLargestStatus) {
  EXPECT_EQ(run_on_each(4, [](int64_t item, void*) { return item * 5 % 7; }), 5);
  EXPECT_EQ(run_on_each(4, [](int64_t item, void*) { return item == 2 ? interrupted : 0; }), interrupted);
  for (int64_t work : {int64_t{0}, much_work}) {
    EXPECT_EQ(run(100, work, [](int64_t, int64_t, void*) { return 0; }, INT64_MAX), out_of_memory);
  }
}

TEST_F(Parallel, RunsTasksInTheDefaultFloatMode) {
  set_thread_count(9);  // New workers inherit the caller's mode.
  std::fesetround(FE_UPWARD);
  volatile float tiny = 1e-30F;
  EXPECT_EQ(run_on_each(9, [&](int64_t, void*) { return 1.0F + tiny == 1.0F ? 0 : 1; }), 0);
  EXPECT_GT(1.0F + tiny, 1.0F);
  std::fesetround(FE_TONEAREST);
}

TEST_F(Parallel, ServesManyCallersAtOnce) {
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 6; caller++) {
    callers.emplace_back([] {
      for (int count = 1; count < 500; count++) EXPECT_TRUE(visits_each_item_once(count, much_work));
    });
  }
}

TEST_F(Parallel, StartsNewThreadsInAForkedChild) {
  auto nothing = [](int64_t, void*) { return 0; };
  ASSERT_EQ(run_on_each(4, nothing), 0);
  pid_t child = fork();
  if (child == 0) {
    alarm(20);
    _exit(static_cast<int>(run_on_each(4, nothing)));
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace nybble::runtime
