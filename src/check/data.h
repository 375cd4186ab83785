// The typing rules of data values and references.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "check/context.h"

namespace nybble::check {

/// `fields` are all of the constructor's, in order. `given` is the data type, if the user wrote its
/// arguments.
Boxed make_data(Context& context, const Former& constructor, Values fields, const std::optional<Type>& given);
/// A truth. Fails unless the value has the constructor's data type.
Value is_made_by(Context& context, const Value& value, const Former& constructor);
/// The fields of a value that the constructor is known to have made.
std::vector<Value> open_data(Context& context, const Value& value, const Former& constructor);

Boxed make_reference(Context& context, const Value& content, const std::optional<Type>& given);
void write_reference(Context& context, const Value& reference, const Value& content);

/// `reference.value`; or a field that only one constructor has, which is checked to be the value's.
std::optional<Value> object_attribute(Context& context, const Value& object, std::string_view name);

}  // namespace nybble::check
