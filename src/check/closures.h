// Functions as values. One that is known at a call is inlined there, and reads its variables as Python would.
// To travel through a branch, a loop or a recursion it is packed with the values that they have then. Only
// where different functions meet, or one is stored, does it become an object with a routine for its code.
#pragma once

#include <deque>
#include <optional>

#include "check/context.h"

namespace nybble::check {

/// Whether it can be called, and is known at compile time.
bool is_function(const Value& value);
/// Whether the function accepts this many positional arguments.
bool takes(const Value& function, size_t count);
/// Null unless it is a closure, packed or not.
const Closure* closure_in(const Value& value);
/// The closure, held to an annotation.
Value with_type(const Value& closure, const Type* type);
/// Its annotation; or else holes, for the arguments that it needs and for its result.
Type function_type(Context& context, const Value& function);

/// With every local closure in it packed.
Value pack_closures(const Value& value);
/// Gives it frames of its own.
Closure unpack(const Packed& packed, std::deque<Frame>& frames);

/// A closure object. Its routine is built once its parameters' types are known.
graph::Value box_function(Context& context, const Value& function, const Type& type);

}  // namespace nybble::check
