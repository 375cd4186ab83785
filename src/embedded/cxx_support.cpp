// The little of libstdc++ that the runtime's code calls, in terms of the C library. In a built library these
// names are local, so they never meet those of a program that does use libstdc++.
#include <pthread.h>

#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <ctime>
#include <new>

// NOLINTBEGIN(bugprone-reserved-identifier, bugprone-std-namespace-modification): the C++ ABI names them.

namespace {
pthread_mutex_t statics = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

extern "C" {

int __cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* library);
int __cxa_thread_atexit(void (*destroy)(void*), void* object, void* library) noexcept {
  return __cxa_thread_atexit_impl(destroy, object, library);
}

int __cxa_guard_acquire(uint8_t* is_done) {
  pthread_mutex_lock(&statics);
  if (*is_done == 0) return 1;
  pthread_mutex_unlock(&statics);
  return 0;
}

void __cxa_guard_release(uint8_t* is_done) {
  __atomic_store_n(is_done, 1, __ATOMIC_RELEASE);
  pthread_mutex_unlock(&statics);
}
}

std::chrono::steady_clock::time_point std::chrono::steady_clock::now() noexcept {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time_point(seconds(time.tv_sec) + nanoseconds(time.tv_nsec));
}

// Only a call's short lists grow this way. Memory whose size the user chooses is asked for in ways that can
// fail.
void* operator new(std::size_t bytes) {
  void* memory = std::malloc(bytes);
  if (memory == nullptr) std::abort();
  return memory;
}
void operator delete(void* memory) noexcept { std::free(memory); }
void operator delete(void* memory, std::size_t /*bytes*/) noexcept { std::free(memory); }
void std::__throw_bad_alloc() { std::abort(); }
void std::__throw_bad_array_new_length() { std::abort(); }
void std::__throw_length_error(const char* /*what*/) { std::abort(); }

// Locking a plain mutex cannot fail.
void std::__throw_system_error(int /*code*/) { std::abort(); }

// NOLINTEND(bugprone-reserved-identifier, bugprone-std-namespace-modification)
