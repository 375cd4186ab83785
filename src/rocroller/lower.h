// Lowers an expression to a function in nybble's language, with one assignment for each step.
#pragma once

#include <span>
#include <string>

#include "nybble/rocroller.h"

namespace nybble::rocroller {

struct Lowered {
  std::string function;  // `def expression(...)`, which calls the functions of semantics.ny.
  VariableType type;
};

/// Throws `CompileError`.
Lowered lower(const Expression& expression, std::span<const Input> inputs, const Settings& settings);

}  // namespace nybble::rocroller
