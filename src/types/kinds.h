#pragma once

#include <span>

#include "nybble/type.h"

namespace nybble::types {

/// Throws `TypeError` unless each is a sound definition of a data type that has none yet.
void check_definitions(std::span<const Type> definitions);

}  // namespace nybble::types
