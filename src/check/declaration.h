#pragma once

#include <string>

#include "check/check.h"

namespace nybble::check {

/// The parameters and the result as the source has them: `(x: (f32["n"]), *, axis=(-1)) -> (f32)`.
std::string declaration(const Callable& function);

}  // namespace nybble::check
