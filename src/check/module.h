#pragma once

#include <memory>
#include <vector>

#include "check/scope.h"

namespace nybble::check {

/// Checks a function of the scope, which then knows its summary. Null if it has errors.
Callable define(const std::shared_ptr<Scope>& scope, const syntax::Function* function,
                std::vector<syntax::Diagnostic>& faults);
/// Throws them all as one `CompileError`, in order and each once, unless there are none.
void throw_faults(const std::vector<syntax::Diagnostic>& faults);

}  // namespace nybble::check
