#include "runtime/machine.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <fstream>
#include <sstream>
#include <string>

namespace nybble::runtime {
namespace {

bool has_forked = false;

[[gnu::constructor]] void watch_for_fork() {
  pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
}

/// Reads "max", or a missing file, as no limit.
int processors_in_quota(std::istream& quota_text, std::istream& period_text) {
  int64_t quota = 0;
  int64_t period = 0;
  quota_text >> quota;
  period_text >> period;
  return quota > 0 && period > 0 ? static_cast<int>((quota + period - 1) / period) : INT_MAX;
}

int control_group_limit() {
  std::ifstream v1_quota("/sys/fs/cgroup/cpu/cpu.cfs_quota_us");
  std::ifstream v1_period("/sys/fs/cgroup/cpu/cpu.cfs_period_us");
  int limit = processors_in_quota(v1_quota, v1_period);

  // In version 2, the group and each one above it may set a quota.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (!line.starts_with("0::")) continue;
    std::string path = line.substr(3) + "/";
    for (size_t end = path.find('/'); end != std::string::npos; end = path.find('/', end + 1)) {
      std::ifstream both("/sys/fs/cgroup" + path.substr(0, end) + "/cpu.max");
      limit = std::min(limit, processors_in_quota(both, both));
    }
  }
  return limit;
}

/// The ninth field of /proc/self/stat. The second, in parentheses, may hold spaces.
unsigned process_flags() {
  std::string line;
  std::getline(std::ifstream("/proc/self/stat"), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string skipped;
  for (int field = 3; field < 9; field++) fields >> skipped;
  unsigned flags = 0;
  fields >> flags;
  return flags;
}

}  // namespace

int available_processors() {
  cpu_set_t mask;
  // The main thread's mask, since the calling thread may have been pinned to one processor.
  int allowed = sched_getaffinity(getpid(), sizeof mask, &mask) == 0
                    ? CPU_COUNT(&mask)
                    : static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  return std::max(1, std::min(allowed, control_group_limit()));
}

int64_t last_level_cache_bytes() {
  static const int64_t bytes = [] {
    // glibc reports the sum of an AMD socket's caches, of which a core sees only one.
    int64_t kibibytes = 0;
    for (const char* level : {"2", "3"}) {
      std::ifstream(std::string("/sys/devices/system/cpu/cpu0/cache/index") + level + "/size") >> kibibytes;
    }
    return kibibytes > 0 ? kibibytes << 10 : int64_t{16} << 20;
  }();
  return bytes;
}

bool is_forked_child() {
  constexpr unsigned forked_without_exec = 0x40;  // Linux's PF_FORKNOEXEC.
  static const bool was_forked = (process_flags() & forked_without_exec) != 0;
  return has_forked || was_forked;
}

}  // namespace nybble::runtime
