// There is no queue and no lock. A caller offers its job to each idle worker through that worker's mailbox,
// and takes back the offers that are still unopened when the job runs out. So a worker that is asleep,
// descheduled or busy with another caller delays nobody.
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "runtime/pool.h"

namespace nybble::runtime {
namespace {

using Clock = std::chrono::steady_clock;

// Waking a thread takes longer than a kernel on data in cache, so a worker stays up for the next call.
constexpr auto time_awake = std::chrono::microseconds(500);
// After this long a waiting thread lets any other have its core.
constexpr auto time_spinning = std::chrono::microseconds(30);

void pause() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#else
  asm volatile("isb");
#endif
}

/// Whether the condition came true in time.
template <class Condition>
bool spin_until(Condition condition, Clock::duration limit) {
  if (condition()) return true;
  for (auto start = Clock::now();;) {
    for (int turn = 0; turn < 32; turn++) {
      pause();
      if (condition()) return true;
    }
    auto waited = Clock::now() - start;
    if (waited > limit) return false;
    if (waited > time_spinning) sched_yield();
  }
}

class alignas(2 * cache_line) Worker {
 public:
  void offer(Job& job) {
    Job* idle = nullptr;
    if (!mailbox_.compare_exchange_strong(idle, &job)) return;
    if (state_ == State::Awake) return;
    switch (state_.exchange(State::Awake)) {
      case State::Absent: start(); break;
      case State::Asleep: futex(FUTEX_WAKE_PRIVATE, 1); break;
      case State::Awake: break;
    }
  }

  /// Afterwards this worker does not touch the job.
  void withdraw(Job& job) {
    Job* seen = mailbox_.load();
    if (seen == &job && mailbox_.compare_exchange_strong(seen, nullptr)) return;
    spin_until([&] { return mailbox_.load() != opened(&job); }, Clock::duration::max());
  }

  /// For a forked child, which has none of the threads.
  void forget() {
    mailbox_ = nullptr;
    state_ = State::Absent;
  }

 private:
  enum class State : uint32_t { Absent, Awake, Asleep };

  /// What the mailbox holds while the worker is in a job. It is compared, and never followed.
  static Job* opened(Job* job) { return reinterpret_cast<Job*>(reinterpret_cast<char*>(job) + 1); }

  void futex(int operation, uint32_t value) { syscall(SYS_futex, &state_, operation, value, nullptr); }
  void start();
  [[noreturn]] void serve();

  void wait_for_offer() {
    if (spin_until([&] { return mailbox_.load() != nullptr; }, time_awake)) return;
    state_ = State::Asleep;
    if (mailbox_.load() == nullptr) futex(FUTEX_WAIT_PRIVATE, static_cast<uint32_t>(State::Asleep));
    state_ = State::Awake;
  }

  std::atomic<Job*> mailbox_ = nullptr;
  std::atomic<State> state_ = State::Absent;
};

// Worker i takes share i; the first is never started.
constinit Worker workers[max_threads];

[[gnu::constructor]] void forget_workers_at_fork() {
  pthread_atfork(nullptr, nullptr, [] {
    for (Worker& worker : workers) worker.forget();
  });
}

void Worker::start() {
  // The thread inherits this mask, which leaves signals to the program's own threads.
  sigset_t all;
  sigset_t previous;
  sigfillset(&all);
  for (int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE}) sigdelset(&all, fault);
  pthread_sigmask(SIG_SETMASK, &all, &previous);
  pthread_t thread;
  auto body = [](void* worker) -> void* { static_cast<Worker*>(worker)->serve(); };
  if (pthread_create(&thread, nullptr, body, this) == 0) {
    pthread_detach(thread);
  } else {
    state_ = State::Absent;  // The others take its share, and the next job tries again.
  }
  pthread_sigmask(SIG_SETMASK, &previous, nullptr);
}

void Worker::serve() {
  pthread_setname_np(pthread_self(), "nybble");
  for (;;) {
    wait_for_offer();
    Job* job = mailbox_.load();
    if (!job) continue;
    const auto share = static_cast<int>(this - workers);
    job->prefetch(share);
    if (!mailbox_.compare_exchange_strong(job, opened(job))) continue;
    job->work(share);
    mailbox_.store(nullptr, std::memory_order_release);
  }
}

}  // namespace

void run_on_own_pool(Job& job) {
  for (int share = 1; share < job.threads(); share++) workers[share].offer(job);
  job.work(0);
  for (int share = 1; share < job.threads(); share++) workers[share].withdraw(job);
}

}  // namespace nybble::runtime
