// What the operating system says of the machine and the process.
#pragma once

#include <cstdint>

namespace nybble::runtime {

/// How many processors the affinity mask and the control group's quota let this process keep busy.
int available_processors();

int64_t last_level_cache_bytes();

/// Whether this process came from `fork` with no `exec`, even before this code was loaded.
bool is_forked_child();

}  // namespace nybble::runtime
