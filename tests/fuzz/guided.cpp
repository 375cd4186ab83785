// libFuzzer's entry. NYBBLE_FUZZ_TARGET names the target, since the arguments are libFuzzer's own.
#include <cstdint>
#include <cstdlib>

#include "targets.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  static const char* const name = std::getenv("NYBBLE_FUZZ_TARGET");
  static const nybble::fuzz::Target target = nybble::fuzz::target_named(name != nullptr ? name : "");
  nybble::fuzz::run(target, {reinterpret_cast<const char*>(data), size});
  return 0;
}
