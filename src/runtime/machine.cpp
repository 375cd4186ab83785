#include "runtime/machine.h"

#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace nybble::runtime {
namespace {

bool has_forked = false;

[[gnu::constructor]] void watch_for_fork() {
  pthread_atfork(nullptr, nullptr, [] { has_forked = true; });
}

/// The start of a file of the kernel's; empty if it is missing. Streams would tie built libraries to
/// libstdc++.
struct SmallFile {
  explicit SmallFile(const char* path) {
    if (FILE* file = std::fopen(path, "re")) {
      text[std::fread(text, 1, sizeof text - 1, file)] = '\0';
      std::fclose(file);
    }
  }
  int64_t number() const { return std::strtoll(text, nullptr, 10); }

  char text[4096] = "";
};

/// "max", or a missing file, reads as 0, which is no limit.
int processors_in_quota(int64_t quota, int64_t period) {
  return quota > 0 && period > 0 ? static_cast<int>((quota + period - 1) / period) : INT_MAX;
}

int control_group_limit() {
  int limit = processors_in_quota(SmallFile("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").number(),
                                  SmallFile("/sys/fs/cgroup/cpu/cpu.cfs_period_us").number());

  // In version 2, the group and each one above it may set a quota.
  const SmallFile groups("/proc/self/cgroup");
  const char* line = std::strstr(groups.text, "0::/");
  if (line == nullptr) return limit;
  const char* group = line + 3;
  const auto length = static_cast<int>(std::strcspn(group, "\n"));
  for (int end = 0; end <= length; end++) {
    if (end < length && group[end] != '/') continue;
    char path[PATH_MAX + 32];
    std::snprintf(path, sizeof path, "/sys/fs/cgroup%.*s/cpu.max", end, group);
    const SmallFile both(path);
    char* period = nullptr;
    const int64_t quota = std::strtoll(both.text, &period, 10);
    limit = std::min(limit, processors_in_quota(quota, std::strtoll(period, nullptr, 10)));
  }
  return limit;
}

/// The ninth field of /proc/self/stat. The second, in parentheses, may hold spaces.
unsigned long process_flags() {
  const SmallFile status("/proc/self/stat");
  const char* field = std::strrchr(status.text, ')');
  for (int number = 2; number < 9 && field != nullptr; number++) field = std::strchr(field + 1, ' ');
  return field != nullptr ? std::strtoul(field, nullptr, 10) : 0;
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
    int64_t kibibytes = SmallFile("/sys/devices/system/cpu/cpu0/cache/index3/size").number();
    if (kibibytes <= 0) kibibytes = SmallFile("/sys/devices/system/cpu/cpu0/cache/index2/size").number();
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
