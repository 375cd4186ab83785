#include "nybble/span.h"

#include <fmt/core.h>

#include <algorithm>
#include <string_view>

namespace nybble {

std::string Span::location() const {
  if (!file) return {};
  const std::string_view before = std::string_view(file->text).substr(0, begin);
  const std::string_view line = before.substr(before.rfind('\n') + 1);
  const auto starts_character = [](unsigned char byte) { return (byte & 0xC0) != 0x80; };
  return fmt::format("{}:{}:{}", file->name, file->first_line + std::ranges::count(before, '\n'),
                     1 + std::ranges::count_if(line, starts_character));
}

}  // namespace nybble
