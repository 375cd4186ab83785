// JSON, through nlohmann's events. JSON has no aliases, so a value that is met again is written as
// `{"$ref": "#/the/first/place"}`, with a JSON Pointer.
#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <unordered_map>

#include "serial/document.h"

namespace nybble::serial {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view reference_key = "$ref";

/// Tells the handler how far the parser has read, which its events do not.
struct Cursor {
  using iterator_category = std::input_iterator_tag;
  using value_type = char;
  using difference_type = std::ptrdiff_t;
  using pointer = const char*;
  using reference = const char&;

  reference operator*() const { return *at; }
  Cursor& operator++() {
    *reached = ++at;
    return *this;
  }
  bool operator==(const Cursor& other) const { return at == other.at; }

  const char* at;
  const char** reached;
};

class Handler {
 public:
  Handler(std::string_view text, Document& document) : text_(text), builder_(document) {}

  void run() { Json::sax_parse(Cursor{text_.begin(), &reached_}, Cursor{text_.end(), &reached_}, this); }

  bool null() { return add(Kind::Null, "null"); }
  bool boolean(bool value) { return add(Kind::Bool, value ? "true" : "false"); }
  // This is called only for a number with a minus sign, so 0 is -0.
  bool number_integer(int64_t value) { return add(Kind::Integer, value == 0 ? "-0" : std::to_string(value)); }
  bool number_unsigned(uint64_t value) { return add(Kind::Integer, std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& text) { return add(kind_of_plain(text), text); }
  bool string(std::string& text) { return add(Kind::String, std::move(text)); }
  bool binary(Json::binary_t& /*bytes*/) { return false; }
  bool start_object(size_t /*size*/) { return add(Kind::Map, {}); }
  bool start_array(size_t /*size*/) { return add(Kind::Sequence, {}); }
  bool key(std::string& text) {
    builder_.key(std::move(text), token_start());
    return true;
  }
  bool end_object() { return end_array(); }
  bool end_array() {
    token_start();
    builder_.close();
    return true;
  }
  bool parse_error(size_t /*offset*/, const std::string& /*token*/, const Json::exception& error) {
    // The library's words start with a code and a place of its own, and may quote a token of any length.
    std::string_view cause = error.what();
    const size_t dash = cause.find(" - ");
    cause.remove_prefix(dash != std::string_view::npos ? dash + 3 : cause.find("] ") + 2);
    cause = cause.substr(0, std::min<size_t>(cause.find("; last read"), 200));
    if (cause.starts_with("invalid literal"))
      cause = "this is not JSON, which has no comments, NaN or bare words";
    const bool is_at_end = reached_ == text_.data() + text_.size();
    builder_.fail(token_start(), fmt::format("{}{}", cause, is_at_end ? "; is the file truncated?" : ""));
  }

 private:
  bool add(Kind kind, std::string text) {
    builder_.add({.kind = kind, .position = token_start(), .text = std::move(text)});
    return true;
  }

  /// Of what was read since the last event.
  Position token_start() {
    Position start;
    for (; counted_ < reached_; counted_++) {
      if (start.line == 0 && std::string_view(" \t\r\n,:").find(*counted_) == std::string_view::npos)
        start = next_;
      next_ = *counted_ == '\n' ? Position{next_.line + 1, 1} : Position{next_.line, next_.column + 1};
    }
    return start.line > 0 ? start : next_;
  }

  std::string_view text_;
  DocumentBuilder builder_;
  const char* reached_ = text_.data();
  const char* counted_ = text_.data();
  Position next_{1, 1};
};

/// Turns references into aliases. They may point forward, since tools reorder keys.
class Resolver {
 public:
  explicit Resolver(Document& document) : document_(document) {}

  void resolve_within(NodeId id) {
    std::vector<Entry>& entries = document_.nodes[id].entries;
    for (uint32_t i = 0; i < entries.size(); i++) {
      path_.push_back({id, i});
      if (const Node* pointer = pointer_of(entries[i].value)) {
        links_.emplace_back(&entries[i], target_of(*pointer));
      } else {
        resolve_within(entries[i].value);
      }
      path_.pop_back();
    }
  }

  void link() const {
    for (const auto& [entry, target] : links_) {
      entry->value = target;
      document_.nodes[target].is_aliased = true;
    }
  }

 private:
  const Node* pointer_of(NodeId id) const {
    const Node& node = document_.nodes[id];
    if (node.entries.size() != 1 || node.entries[0].key != reference_key) return nullptr;
    const Node& value = document_.nodes[node.entries[0].value];
    return value.kind == Kind::String && value.text.starts_with('#') ? &value : nullptr;
  }

  NodeId target_of(const Node& pointer) {
    std::vector<std::string> tokens;
    try {
      for (Json::json_pointer rest(pointer.text.substr(1)); !rest.empty(); rest.pop_back()) {
        tokens.push_back(rest.back());
      }
    } catch (const Json::exception&) {
      refuse(pointer);
    }
    NodeId id = 0;
    for (; !tokens.empty(); tokens.pop_back()) {
      const auto& children = children_of(id);
      const auto found = children.find(tokens.back());
      if (found == children.end()) refuse(pointer);
      id = found->second;
    }
    if (pointer_of(id) != nullptr) refuse(pointer);
    return id;
  }

  const std::unordered_map<std::string, NodeId>& children_of(NodeId id) {
    const auto [found, is_new] = children_.try_emplace(id);
    const Node& node = document_.nodes[id];
    for (size_t i = 0; is_new && i < node.entries.size(); i++) {
      found->second.emplace(node.kind == Kind::Map ? node.entries[i].key : std::to_string(i),
                            node.entries[i].value);
    }
    return found->second;
  }

  [[noreturn]] void refuse(const Node& pointer) const {
    document_.fail(pointer.position, path_, fmt::format("{} leads to no value", quote(pointer.text)));
  }

  Document& document_;
  std::vector<Step> path_;
  std::vector<std::pair<Entry*, NodeId>> links_;
  std::unordered_map<NodeId, std::unordered_map<std::string, NodeId>> children_;
};

class Converter {
 public:
  explicit Converter(const Document& document) : document_(document) {}

  Json convert(NodeId id) {
    const Node& node = document_.nodes[id];
    if (node.is_scalar()) {
      // What JSON cannot spell, such as `.inf`, becomes a string.
      Json value = node.kind == Kind::String ? Json(node.text) : Json::parse(node.text, nullptr, false);
      if (node.text == "-0" && node.kind != Kind::String) return -0.0;
      return value.is_discarded() ? Json(node.text) : value;
    }
    if (node.is_aliased) {
      if (const auto first = places_.find(id); first != places_.end())
        return {{reference_key, first->second}};
      places_.emplace(id, "#" + place_.to_string());
    }
    const bool is_map = node.kind == Kind::Map;
    Json result = is_map ? Json::object() : Json::array();
    // The keys are const, so growing would copy every value.
    if (is_map) result.get_ref<Json::object_t&>().reserve(node.entries.size());
    for (const Entry& entry : node.entries) {
      place_.push_back(is_map ? entry.key : std::to_string(result.size()));
      if (is_map) {
        result.get_ref<Json::object_t&>().emplace_back(entry.key, convert(entry.value));
      } else {
        result.push_back(convert(entry.value));
      }
      place_.pop_back();
    }
    return result;
  }

 private:
  const Document& document_;
  Json::json_pointer place_;
  std::unordered_map<NodeId, std::string> places_;
};

}  // namespace

void parse_json(std::string_view text, Document& document) {
  Handler(text, document).run();
  Resolver resolver(document);
  resolver.resolve_within(0);
  resolver.link();
}

std::string emit_json(const Document& document) {
  try {
    return Converter(document).convert(0).dump(2) + "\n";
  } catch (const Json::type_error&) {
    document.fail({}, {}, "some text is not UTF-8");
  }
}

}  // namespace nybble::serial
