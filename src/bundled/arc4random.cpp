// LLVM calls this to name temporary files. It is all that would tie the library to glibc 2.36, and so keep
// the wheel from Ubuntu 22.04 and RHEL 9.
#include <cstdint>
#include <random>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming): the linker's name for it.
extern "C" uint32_t __wrap_arc4random() { return std::random_device()(); }
