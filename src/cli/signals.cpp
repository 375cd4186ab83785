#include "cli/signals.h"

#include <cstdio>
#include <exception>

#include "nybble/error.h"
#include "nybble/process.h"

namespace nybble::cli {
namespace {

volatile std::sig_atomic_t caught = 0;

}  // namespace

CleanStop::CleanStop() {
  struct sigaction action{};
  action.sa_handler = [](int signal) { caught = signal; };
  action.sa_flags = static_cast<int>(SA_RESETHAND | SA_RESTART);
  for (size_t i = 0; i < signals.size(); ++i) {
    sigaction(signals[i], nullptr, &previous_[i]);
    if (previous_[i].sa_handler != SIG_IGN) sigaction(signals[i], &action, nullptr);  // As under `nohup`.
  }
  std::signal(SIGXFSZ, SIG_IGN);  // The write fails instead.
  set_interrupt_check([] {
    if (caught != 0) throw Error("interrupted");
  });
}

CleanStop::~CleanStop() {
  for (size_t i = 0; i < signals.size(); ++i) sigaction(signals[i], &previous_[i], nullptr);
  if (caught == 0) return;
  if (std::uncaught_exceptions() > 0) std::fputs("nybble: interrupted; nothing was written\n", stderr);
  std::raise(caught);
}

}  // namespace nybble::cli
