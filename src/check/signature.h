// Checking a function where it is defined, from its annotations alone.
#pragma once

#include <string>
#include <vector>

#include "check/check.h"
#include "check/scope.h"

namespace nybble::check {

/// Checks as much as the annotations allow, and gives the signature. Throws `CompileError`.
std::string check_definition(const Definition& definition);
/// Without checking: the parameters as they are declared.
std::string declared_signature(const Definition& definition);

}  // namespace nybble::check
