// Proofs that a size is not negative, on which both simplifying and `decide` rest.
#pragma once

#include <span>

#include "nybble/size.h"

namespace nybble {

/// From the atom's other fields.
Interval interval_of(const Atom& atom);

/// Whether `size >= 0` follows if none of `assumed` is negative. Gives up after a fixed amount of work.
bool prove_not_negative(const Size& size, std::span<const Size> assumed = {});

}  // namespace nybble
