// The few functions that are written in C++. Their arguments are positional; the library wraps the intrinsics
// in functions with keywords, defaults and documentation.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>

#include "check/context.h"

namespace nybble::check {

class Evaluator;

struct BuiltinRow {
  std::string_view name;
  size_t least_arguments;
  size_t most_arguments;
  Value (*call)(Evaluator& evaluator, Values arguments);
};

/// What only the library can name, such as `_reduce`. Null if there is none.
const BuiltinRow* find_intrinsic(std::string_view name);
/// `len`, `range` and the types. The library has the others, as `_python_NAME`.
const BuiltinRow* find_python_builtin(std::string_view name);
/// Whether Python has this name, though the subset does not.
bool is_other_python_builtin(std::string_view name);

/// Of `bool`, `int`, `float` and `complex`.
std::optional<DType> dtype_of_python_type(const Value& value);
/// A scalar of a Python number's dtype as such a number. Anything else stays as it is.
Value as_python_number(Context& context, const Value& value);

}  // namespace nybble::check
