// What to tell the user about a name that does not exist.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace nybble::check {

/// "did you mean `x`?" if one of the candidates is a likely correction, and otherwise the fallback.
std::string suggestion(std::string_view name, std::span<const std::string> candidates,
                       std::string_view fallback);

}  // namespace nybble::check
