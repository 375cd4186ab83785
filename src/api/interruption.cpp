#include "api/interruption.h"

#include <atomic>
#include <exception>
#include <utility>

#include "nybble/process.h"
#include "runtime/interrupt.h"

namespace nybble {
namespace {

std::atomic<void (*)()> interrupt_check = nullptr;
thread_local std::exception_ptr interruption;

bool check_throws() {
  try {
    if (const auto check = interrupt_check.load()) check();
    return false;
  } catch (const std::exception&) {
    interruption = std::current_exception();
    return true;
  }
}

}  // namespace

void set_interrupt_check(void (*check)()) {
  interrupt_check = check;
  runtime::set_stop_question(check != nullptr ? check_throws : nullptr);
}

void check_interrupt() {
  if (runtime::should_stop()) rethrow_interruption();
}

void rethrow_interruption() {
  if (interruption) std::rethrow_exception(std::exchange(interruption, nullptr));
}

}  // namespace nybble
