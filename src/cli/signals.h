#pragma once

#include <array>
#include <csignal>

namespace nybble::cli {

/// While it lives, Ctrl-C, SIGTERM and SIGHUP unwind the work, which removes its partial files. The program
/// then ends by that signal, as a shell expects. A second one ends it at once.
class CleanStop {
 public:
  CleanStop();
  CleanStop(const CleanStop&) = delete;
  CleanStop& operator=(const CleanStop&) = delete;
  ~CleanStop();

 private:
  static constexpr std::array signals{SIGINT, SIGTERM, SIGHUP};

  std::array<struct sigaction, signals.size()> previous_{};
};

}  // namespace nybble::cli
