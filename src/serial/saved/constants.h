// What the checker keeps as records, and a saved file by their meaning.
#pragma once

#include <vector>

#include "check/check.h"
#include "nybble/value.h"

namespace nybble::saved {

bool is_block_format(const check::Tuple& tuple);
/// `ny.Quantized[format, *axes]`, as against a quantised tensor.
bool is_quantized_type(const check::Tuple& tuple);
std::vector<check::Known> axes_of_quantized_type(const check::Tuple& tuple);

/// As `Constant::generic` takes it, for a former that is not of a data type.
std::string_view generic_name(const check::Former& former);

/// As `value_of`, but a quantised type stays a `Constant`.
Value value_of_constant(const check::Known& known);

}  // namespace nybble::saved
