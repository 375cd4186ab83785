#pragma once

#include <string>

#include "nybble/export.h"
#include "nybble/kernel.h"

namespace nybble {

/// Its parameters in Python's syntax, with their annotations and defaults as they were written.
NYBBLE_API std::string declaration_of(const Kernel& kernel);

}  // namespace nybble
