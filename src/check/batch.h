// Functions of scalars, applied to whole tensors. The function is checked once, on scalars, and each of its
// operations then gets the tensors' axes in front. So it fuses as if it had been written on tensors.
#pragma once

#include "check/context.h"

namespace nybble::check {

class Evaluator;

/// `_tabulate(shape, f)`: `(True, result)`; or if `f` branches, loops or has effects, `(False, zeros)`, with
/// the type of the result.
Value tabulate(Evaluator& evaluator, Values arguments);
/// `_each(f, *operands)`, on tensors of one shape or on tuples of them. `None` if `f` is not straight-line
/// code.
Value apply_to_each(Evaluator& evaluator, Values arguments);
/// `_as_primitive(f, init, x)`: `(name, g(x))` if `f(a, b)` is a primitive that can reduce, applied to `a`
/// and `g(b)`; and otherwise `None`.
Value as_primitive(Evaluator& evaluator, Values arguments);

}  // namespace nybble::check
