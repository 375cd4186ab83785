// What the fuzzers feed. docs/testing.md lists the targets.
#pragma once

#include <string_view>

namespace nybble::fuzz {

/// Reads the bytes, and uses what it read. Bad input may throw `Error`; anything else is a fault.
using Target = void (*)(std::string_view bytes);

/// Exits, listing the names, if there is none.
Target target_named(std::string_view name);

/// Whether the target accepted the input. A fault ends the process.
bool run(Target target, std::string_view bytes);

}  // namespace nybble::fuzz
