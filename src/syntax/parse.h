// Text to tree. Both functions throw `Diagnostic`, and name any Python that is outside the subset.
#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "syntax/diagnostic.h"
#include "syntax/tree.h"

namespace nybble::syntax {

constexpr size_t max_source_bytes = size_t{64} << 20;
/// Of brackets, operators and blocks together.
constexpr int max_nesting = 200;
/// Of an expression's tree, in which `a + b + c` and `a.b.c` have two levels. Every walk may recurse so deep.
constexpr int max_height = 1000;

/// An `if __name__ == "__main__":` block may hold any Python, and is left out.
std::shared_ptr<const Tree> parse_module(SourceFile source);
/// Likewise, but a top-level statement with a fault is left out, and the fault goes to `faults`.
std::shared_ptr<const Tree> parse_module(SourceFile source, std::vector<Diagnostic>& faults);

/// One `def` that Python has already run, so its decorators may be any Python and are left out. So may its
/// annotations and defaults: each becomes a `StringLiteral` of its own text.
std::shared_ptr<const Tree> parse_evaluated_function(SourceFile source);

}  // namespace nybble::syntax
