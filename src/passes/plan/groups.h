// Factors that are read in groups whose size is known only at run time, as `repeat(scales, k // groups)` is.
#pragma once

#include "passes/passes.h"

namespace nybble {

/// Dividing a position by such a size would cost a division for each lane. This makes a size class of each
/// that is a common one. False if vectors still cannot read the elements, so that a copy would be quicker to
/// multiply.
bool fix_group_sizes(Planning& planning, plan::Factor& factor);

}  // namespace nybble
