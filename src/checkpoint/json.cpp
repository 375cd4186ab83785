#include "checkpoint/json.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <unordered_map>

#include "checkpoint/file.h"

namespace nybble::checkpoint {
namespace {

constexpr size_t max_depth = 100;  // Copying and writing recurse.
constexpr size_t max_values = size_t{1} << 23;
constexpr auto python_constants = std::to_array<std::string_view>({"NaN", "Infinity", "-Infinity"});

/// A JSON string that stands for one of those.
std::string disguised(std::string_view constant) { return fmt::format(R"("\u0000{}")", constant); }

std::string made_strict(std::string_view text) {
  std::string strict;
  bool in_string = false;
  while (!text.empty()) {
    const char next = text.front();
    const auto starts_here = [&](std::string_view word) { return !in_string && text.starts_with(word); };
    if (const auto* constant = std::ranges::find_if(python_constants, starts_here);
        constant != python_constants.end()) {
      strict += disguised(*constant);
      text.remove_prefix(constant->size());
      continue;
    }
    in_string ^= next == '"';
    const std::string_view taken = text.substr(0, in_string && next == '\\' ? 2 : 1);
    strict += taken;
    text.remove_prefix(taken.size());
  }
  return strict;
}

/// Builds an object of the parser's events. The library's own builder has no limits, and seeks each key of an
/// ordered object among all the earlier ones.
template <class Object>
class Builder {
 public:
  Builder(const std::filesystem::path& path, std::string_view subject) : path_(path), subject_(subject) {}

  Object root;

  bool null() { return add(nullptr); }
  bool boolean(bool value) { return add(value); }
  bool number_integer(int64_t value) { return add(value); }
  bool number_unsigned(uint64_t value) { return add(value); }
  bool number_float(double value, const std::string& /*text*/) { return add(value); }
  bool string(std::string& text) { return add(std::move(text)); }
  bool binary(Object::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return open(Object::object()); }
  bool start_array(size_t /*size*/) { return open(Object::array()); }
  bool key(std::string& text) {
    open_.back().key = std::move(text);
    return true;
  }
  bool end_object() { return end_array(); }
  bool end_array() {
    Object done = std::move(open_.back().value);
    open_.pop_back();
    return add(std::move(done));
  }
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Object::exception& error) {
    constexpr size_t longest = 300;  // It quotes a token of any length.
    fail("is not JSON in UTF-8: " + printable(std::string_view(error.what()).substr(0, longest)));
  }

 private:
  struct Open {
    Object value;
    std::string key{};
    std::unordered_map<std::string, size_t> places{};
  };

  [[noreturn]] void fail(std::string_view cause) const {
    refuse(path_, fmt::format("{} {}", subject_, cause));
  }

  bool open(Object empty) {
    if (open_.size() == max_depth) fail(fmt::format("nests more than {} deep", max_depth));
    open_.push_back({std::move(empty)});
    return true;
  }

  bool add(Object value) {
    if (++count_ > max_values) fail(fmt::format("is past the limit of {} values", max_values));
    (open_.empty() ? root : next_place(open_.back())) = std::move(value);
    return true;
  }

  /// As in Python, a repeated key keeps its first place and its last value.
  static Object& next_place(Open& parent) {
    if (parent.value.is_array()) return parent.value.emplace_back();
    if constexpr (std::same_as<Object, LargeJson>) {
      return parent.value[parent.key];
    } else {
      auto& pairs = parent.value.template get_ref<typename Object::object_t&>();
      const auto [place, is_new] = parent.places.try_emplace(parent.key, pairs.size());
      if (is_new) pairs.emplace_back(parent.key, nullptr);
      return pairs.begin()[place->second].second;
    }
  }

  const std::filesystem::path& path_;
  std::string_view subject_;
  std::vector<Open> open_;
  size_t count_ = 0;
};

}  // namespace

template <class Object>
Object parse_object(std::string_view text, const std::filesystem::path& path, std::string_view subject) {
  if (text.size() > max_json_bytes)
    refuse(path, fmt::format("{} is longer than the limit of {} bytes", subject, max_json_bytes));
  Builder<Object> builder(path, subject);
  Object::sax_parse(made_strict(text), &builder);
  if (!builder.root.is_object()) refuse(path, fmt::format("{} is not a JSON object", subject));
  return std::move(builder.root);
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

template LargeJson parse_object(std::string_view, const std::filesystem::path&, std::string_view);
template Json read_object(const std::filesystem::path&);
template LargeJson read_object(const std::filesystem::path&);
template std::string file_text(const Json&);
template std::string file_text(const LargeJson&);

}  // namespace nybble::checkpoint
