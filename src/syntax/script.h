// Kernels in a file that is also a Python script.
#pragma once

#include <optional>
#include <span>

#include "nybble/span.h"
#include "syntax/diagnostic.h"
#include "syntax/tree.h"

namespace nybble::syntax {

/// A top-level `def` or `class` that is outside the subset, or has a fault and uses NumPy or `raise`, may be
/// meant for Python alone: `main`, or, in a file that marks its kernels with `@ny.kernel`, any that has no
/// such mark. This gives the source with blanks for those, and for those that mention them. It is empty if a
/// kernel mentions one, or there is none.
std::optional<SourceFile> without_python_parts(const Tree& tree, std::span<const Diagnostic> faults);

}  // namespace nybble::syntax
