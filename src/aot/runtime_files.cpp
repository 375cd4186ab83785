#include "aot/runtime_files.h"

#include <fmt/core.h>

#include "futhark/text.h"
#include "nybble/error.h"

NYBBLE_EMBED(tables_text, NYBBLE_TABLES)
#ifdef NYBBLE_RUNTIME_x86_64
NYBBLE_EMBED(x86_64_object, NYBBLE_RUNTIME_x86_64)
#endif
#ifdef NYBBLE_RUNTIME_aarch64
NYBBLE_EMBED(aarch64_object, NYBBLE_RUNTIME_aarch64)
#endif

namespace nybble::aot {

std::string_view runtime_object(std::string_view architecture) {
#ifdef NYBBLE_RUNTIME_x86_64
  if (architecture == "x86_64") return x86_64_object();
#endif
#ifdef NYBBLE_RUNTIME_aarch64
  if (architecture == "aarch64") return aarch64_object();
#endif
  throw Error(fmt::format(
      "this nybble has no runtime for {0}; install {0}-linux-gnu-g++, and build nybble again", architecture));
}

std::string_view tables_header() { return tables_text(); }

}  // namespace nybble::aot
