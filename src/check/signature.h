// Checking a function where it is defined, without a call.
#pragma once

#include <string>
#include <vector>

#include "check/check.h"
#include "check/declared.h"
#include "check/scope.h"

namespace nybble::check {

struct Signature {
  Description description;
  /// Whether the type says all that a caller needs to know, if only types matter to it.
  bool is_summary = false;
};

/// Checks as much as can be known without a call. Empty if the function has errors, which go to `faults`, or
/// depends on one that has.
std::optional<Signature> check_definition(const Definition& definition,
                                          std::vector<syntax::Diagnostic>& faults);
/// Without checking: the parameters as they are declared.
Description describe_declared(const Definition& definition);
/// The type of an annotation, with a new variable for each of its names.
Type type_with_free_names(Context& context, const Declared& type, std::vector<Type>& variables);

/// Runs what a header or a top-level statement holds. No attempt surrounds that, so what would start one
/// again or end a path is a fault.
void evaluate_once(Context& context, const std::function<void()>& action);

}  // namespace nybble::check
