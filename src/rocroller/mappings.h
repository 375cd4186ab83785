// rocRoller's YAML. Reading takes an `F8Mode` as its context.
#pragma once

#include <string>
#include <string_view>

#include "nybble/mapping.h"
#include "nybble/rocroller.h"

namespace nybble::rocroller {

void mapping(serial::Io& io, Expression& expression);
void mapping(serial::Io& io, CommandArgument& argument);
void mapping(serial::Io& io, Literal& literal);

/// rocRoller writes a scale's code as one raw byte, which may be no YAML character. This escapes those.
std::string escape_raw_codes(std::string_view bytes);
/// rocRoller ignores the keys that it does not know.
serial::Options options_for(const std::string& name, int first_line = 1);

}  // namespace nybble::rocroller
