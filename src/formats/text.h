// Reading and writing short words: numbers, names, and the names of types.
#pragma once

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <string>
#include <string_view>

namespace nybble::text {

/// Drops the prefix, if the text has it.
inline bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

inline std::optional<int> take_number(std::string_view& text) {
  int number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc()) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

/// Empty unless all of the text is a number that the type holds.
template <class Number, class... Base>
std::optional<Number> number(std::string_view text, Base... base) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base...);
  return error == std::errc() && end == text.end() ? std::optional(value) : std::nullopt;
}

/// Letters of any script, digits and underscores.
inline bool is_word(std::string_view text) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c >= 0x80; };
  return !text.empty() && std::ranges::all_of(text, is_letter);
}

/// A printed float, made to read as one: "2" becomes "2.0", and "1e+20", "inf" and "nan" stay.
inline std::string as_float(const std::string& printed) {
  return printed.find_first_of(".en") == std::string::npos ? printed + ".0" : printed;
}

}  // namespace nybble::text
