#include "serial/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "checkpoint/file.h"
#include "formats/text.h"

namespace nybble::serial {
namespace {

std::string nesting_limit() { return fmt::format("the nesting is past the limit of {} levels", max_nesting); }

std::string values_limit() { return fmt::format("the document is past the limit of {} values", max_values); }

std::string path_text(const Document& document, std::span<const Step> path) {
  constexpr size_t kept_at_each_end = 8;
  std::string text;
  for (size_t i = 0; i < path.size(); i++) {
    if (i == kept_at_each_end && path.size() > 3 * kept_at_each_end) {
      i = path.size() - kept_at_each_end;
      text += " ... ";
    }
    const Node& parent = document.nodes[path[i].parent];
    if (parent.kind == Kind::Sequence) {
      text += fmt::format("[{}]", path[i].entry);
      continue;
    }
    const std::string& key = parent.entries[path[i].entry].key;
    const std::string escaped = quote(key);
    if (!text.empty() && text.back() != ' ' && !key.starts_with('.')) text += '.';
    text += !key.empty() && escaped.size() == key.size() + 2 ? key : escaped;
  }
  return text;
}

/// Measures each node once, as if every alias were written out.
class Validator {
 public:
  explicit Validator(const Document& document) : document_(document), extents_(document.nodes.size()) {}

  void measure(NodeId id) {
    const Node& node = document_.nodes[id];
    if (node.kind == Kind::Map) refuse_repeated_keys(id);
    Extent extent{1 + node.text.size() / 16, node.is_scalar() ? 0 : 1};
    extents_[id].height = open;
    for (uint32_t i = 0; i < node.entries.size(); i++) {
      const Entry& entry = node.entries[i];
      path_.push_back({id, i});
      const Extent& child = extents_[entry.value];
      if (child.height == open) fail(entry, "this leads back to a value that contains it, which is a cycle");
      if (path_.size() > max_nesting) fail(entry, nesting_limit());
      expansion_ += child.values;
      if (child.values == 0) {
        measure(entry.value);
      } else if (expansion_ > max_alias_expansion) {
        fail(entry, fmt::format("the aliases expand past the limit of {} values", max_alias_expansion));
      }
      if (path_.size() + child.height > max_nesting) fail(entry, nesting_limit());
      extent = {extent.values + child.values + entry.key.size() / 16,
                std::max(extent.height, child.height + 1)};
      path_.pop_back();
    }
    extents_[id] = extent;
  }

 private:
  static constexpr int open = -1;
  struct Extent {
    uint64_t values = 0;
    int height = 0;
  };

  [[noreturn]] void fail(const Entry& entry, std::string_view cause) const {
    document_.fail(entry.position, path_, cause);
  }

  void refuse_repeated_keys(NodeId id) {
    const std::vector<Entry>& entries = document_.nodes[id].entries;
    const auto key_of = [&](uint32_t i) { return std::string_view(entries[i].key); };
    order_.resize(entries.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::sort(order_, {}, key_of);
    if (const auto twin = std::ranges::adjacent_find(order_, {}, key_of); twin != order_.end()) {
      path_.push_back({id, std::max(twin[0], twin[1])});
      fail(entries[path_.back().entry], "this key is given twice");
    }
  }

  const Document& document_;
  std::vector<Extent> extents_;
  std::vector<Step> path_;
  std::vector<uint32_t> order_;
  uint64_t expansion_ = 0;
};

bool take_digits(std::string_view& text, std::string_view digits = "0123456789") {
  const size_t count = std::min(text.find_first_not_of(digits), text.size());
  text.remove_prefix(count);
  return count > 0;
}

void take_sign(std::string_view& text) {
  if (!text::take(text, "-")) text::take(text, "+");
}

}  // namespace

std::string quote(std::string_view text) { return checkpoint::quote(text); }

std::string Document::place(Position position, std::span<const Step> path) const {
  std::string place = options.name;
  if (position.line > 0)
    place += fmt::format(":{}:{}", position.line + options.first_line - 1, position.column);
  if (!path.empty()) place += ": " + path_text(*this, path);
  return place;
}

void Document::fail(Position position, std::span<const Step> path, std::string_view cause) const {
  throw LocatedError(fmt::format("{}: {}", place(position, path), cause));
}

void Document::validate() const {
  if (nodes.size() > max_values) fail({}, {}, values_limit());
  Validator(*this).measure(0);
}

bool DocumentBuilder::wants_key() const {
  return !open_.empty() && document_.nodes[open_.back()].kind == Kind::Map && !has_key_;
}

void DocumentBuilder::key(std::string text, Position position) {
  document_.nodes[open_.back()].entries.push_back({std::move(text), 0, position});
  has_key_ = true;
}

void DocumentBuilder::attach(NodeId node, Position position) {
  if (wants_key()) fail(position, "a key must be a plain scalar");
  if (open_.empty()) return;
  if (++count_ >= max_values) fail(position, values_limit());
  std::vector<Entry>& entries = document_.nodes[open_.back()].entries;
  if (!has_key_) entries.push_back({.position = position});
  entries.back().value = node;
  has_key_ = false;
}

NodeId DocumentBuilder::add(Node node) {
  const auto id = static_cast<NodeId>(document_.nodes.size());
  attach(id, node.position);
  if (!node.is_scalar()) {
    if (open_.size() == max_nesting) fail(node.position, nesting_limit());
    open_.push_back(id);
  }
  document_.nodes.push_back(std::move(node));
  return id;
}

void DocumentBuilder::alias(NodeId node, Position position) {
  attach(node, position);
  document_.nodes[node].is_aliased = true;
}

void DocumentBuilder::close() { open_.pop_back(); }

void DocumentBuilder::fail(Position position, std::string_view cause) const {
  std::vector<Step> path;
  for (const NodeId id : open_) {
    const size_t count = document_.nodes[id].entries.size();
    if (id != open_.back() || has_key_) path.push_back({id, static_cast<uint32_t>(count - 1)});
  }
  document_.fail(position, path, cause);
}

Kind kind_of_plain(std::string_view text) {
  const auto is_any = [&](std::initializer_list<std::string_view> words) {
    return std::ranges::find(words, text) != words.end();
  };
  if (is_any({"", "~", "null", "Null", "NULL"})) return Kind::Null;
  if (is_any({"true", "True", "TRUE", "false", "False", "FALSE"})) return Kind::Bool;
  if (is_any({".nan", ".NaN", ".NAN"})) return Kind::Float;
  take_sign(text);
  if (is_any({".inf", ".Inf", ".INF"})) return Kind::Float;
  if (text::take(text, "0x")) {
    return take_digits(text, "0123456789abcdefABCDEF") && text.empty() ? Kind::Integer : Kind::String;
  }
  bool has_digits = take_digits(text);
  if (has_digits && text.empty()) return Kind::Integer;
  if (text::take(text, ".")) has_digits |= take_digits(text);
  if (text::take(text, "e") || text::take(text, "E")) {
    take_sign(text);
    has_digits &= take_digits(text);
  }
  return has_digits && text.empty() ? Kind::Float : Kind::String;
}

}  // namespace nybble::serial
