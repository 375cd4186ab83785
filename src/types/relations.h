#pragma once

#include <string>

#include "nybble/solver.h"

namespace nybble::types {

/// Empty if none is registered under the name.
Rule find_rule(const std::string& name);

}  // namespace nybble::types
