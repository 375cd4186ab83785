// Why two slabs of one weight differ.
#pragma once

#include <string>

#include "checkpoint/format.h"

namespace nybble::checkpoint {

struct Sample {
  std::string_view side;  // "A" or "B".
  Value slab;
  const Format* format;  // Null if it is plain.
};

/// The fault whose repair brings the two much closer. Empty if there is none.
std::string find_fault(const Sample& a, const Sample& b);

/// Which rule chose the power-of-two scales on each side that has them. Empty if that cannot be told.
std::string find_scale_rules(const Sample& a, const Sample& b);

}  // namespace nybble::checkpoint
