#include "checkpoint/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "checkpoint/file.h"

namespace nybble::checkpoint {
namespace {

constexpr int max_depth = 100;
constexpr auto python_constants = std::to_array<std::string_view>({"NaN", "Infinity", "-Infinity"});

/// A JSON string that stands for one of those.
std::string disguised(std::string_view constant) { return fmt::format(R"("\u0000{}")", constant); }

/// Strict JSON, and not so deep that copying or writing it would overflow the stack.
std::string made_safe(std::string_view text, const std::filesystem::path& path) {
  std::string safe;
  bool in_string = false;
  int depth = 0;
  while (!text.empty()) {
    const char next = text.front();
    const auto starts_here = [&](std::string_view word) { return !in_string && text.starts_with(word); };
    if (const auto* constant = std::ranges::find_if(python_constants, starts_here);
        constant != python_constants.end()) {
      safe += disguised(*constant);
      text.remove_prefix(constant->size());
      continue;
    }
    if (!in_string) depth += int{next == '[' || next == '{'} - int{next == ']' || next == '}'};
    if (depth > max_depth) refuse(path, fmt::format("its JSON nests more than {} deep", max_depth));
    in_string ^= next == '"';
    const std::string_view taken = text.substr(0, in_string && next == '\\' ? 2 : 1);
    safe += taken;
    text.remove_prefix(taken.size());
  }
  return safe;
}

}  // namespace

template <class Object>
Object parse_object(std::string_view text, const std::filesystem::path& path) {
  Object object;
  try {
    object = Object::parse(made_safe(text, path));
  } catch (const Json::exception& error) {
    refuse(path, "it is not JSON in UTF-8: " + printable(error.what()));
  }
  if (!object.is_object()) refuse(path, "it is not a JSON object");
  return object;
}

template <class Object>
Object read_object(const std::filesystem::path& path) {
  const InputFile file(path);
  return parse_object<Object>(file.text(0, file.size(), "the text"), path);
}

template <class Object>
std::string file_text(const Object& object) {
  std::string text = object.dump(2, ' ', true, Object::error_handler_t::replace) + "\n";
  for (const std::string_view constant : python_constants) {
    const std::string disguise = disguised(constant);
    for (size_t at = 0; (at = text.find(disguise, at)) != std::string::npos;)
      text.replace(at, disguise.size(), constant);
  }
  return text;
}

template LargeJson parse_object(std::string_view, const std::filesystem::path&);
template Json read_object(const std::filesystem::path&);
template LargeJson read_object(const std::filesystem::path&);
template std::string file_text(const Json&);
template std::string file_text(const LargeJson&);

}  // namespace nybble::checkpoint
