// A sound and terminating procedure for facts about sizes, with three answers and no solver.
#pragma once

#include <span>
#include <string>

#include "nybble/size.h"

namespace nybble {

enum class Verdict : uint8_t { Proved, Refuted, Open };

/// Uses bounds, a gcd test, the known facts, and a capped split of variables by remainder.
Verdict decide(const SizeFact& fact, std::span<const SizeFact> known = {});

/// Constant bounds, from the indices' extents and the remainders in the size. Far quicker than `decide`.
Interval interval_of(const Size& size);

}  // namespace nybble
