#pragma once

#include <string>

#include "passes/passes.h"

namespace nybble {

/// A program for the example call's size class. The call must pass the function's entry checks. If
/// `plan_text` is not null, it takes the final plan.
tile::Program lower(const graph::Function& function, const ExampleCall& call, const Target& target,
                    std::string* plan_text = nullptr);

/// The plan alone. Calls that have the same one get the same program.
std::string plan_text(const graph::Function& function, const ExampleCall& call, const Target& target);

}  // namespace nybble
