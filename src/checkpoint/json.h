// The JSON files beside a model's weights.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace nybble::checkpoint {

/// It keeps the order of a config's keys, but finds one in linear time.
using Json = nlohmann::ordered_json;
/// For an object with a key for each tensor.
using LargeJson = nlohmann::json;

/// Safetensors' own limit for its header.
constexpr size_t max_json_bytes = 100'000'000;

/// An object. Python's bare `NaN` and `Infinity` are read too, and `file_text` writes them back. `subject` is
/// what errors call the text.
template <class Object>
Object parse_object(std::string_view text, const std::filesystem::path& path,
                    std::string_view subject = "it");
template <class Object>
Object read_object(const std::filesystem::path& path);
template <class Object>
std::string file_text(const Object& object);

/// Null unless `object` is an object that has the key.
template <class Object>
const Object& member(const Object& object, const std::string& key) {
  static const Object null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

/// Empty unless that member is a string.
template <class Object>
std::string text_at(const Object& object, const std::string& key) {
  const Object& value = member(object, key);
  return value.is_string() ? value.template get<std::string>() : "";
}

}  // namespace nybble::checkpoint
