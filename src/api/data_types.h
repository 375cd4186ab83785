// The types of values that the host holds. Their sizes are numbers or `?`, and a hole stands for no value.
#pragma once

#include <optional>

#include "nybble/value.h"

namespace nybble {

/// Throws `CallError` for what no data value can hold.
Type type_of(const Value& value);
/// The least type that holds both, once Python numbers are converted. Empty if there is none.
std::optional<Type> common_type(const Type& first, const Type& second);
/// Whether a value of the first type has Python numbers that the second holds in another dtype.
bool needs_conversion(const Type& from, const Type& to);
/// The value, or a copy in which such numbers are converted.
Data converted(const Data& data, const Type& type);

}  // namespace nybble
