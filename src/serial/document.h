// What lies between a mapping and the text: the values of one YAML or JSON document.
#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/error.h"
#include "nybble/mapping.h"

namespace nybble::serial {

using NodeId = uint32_t;

constexpr size_t max_text_bytes = size_t{1} << 30;
constexpr size_t max_values = size_t{1} << 23;

/// Counted from 1. A node that is being written has none.
struct Position {
  uint32_t line = 0;
  uint32_t column = 0;
};

struct Entry {
  std::string key;  // Empty in a sequence.
  NodeId value;
  Position position{};
};

struct Node {
  Kind kind = Kind::Map;
  bool is_plain = false;  // A YAML scalar without quotes, which is a string wherever one is wanted.
  bool is_flow = false;
  bool is_aliased = false;  // More than one entry leads here.
  Position position{};
  std::string text{};
  std::vector<Entry> entries{};

  bool is_scalar() const { return kind < Kind::Sequence; }
};

/// A step of a path: an entry of a sequence or a map.
struct Step {
  NodeId parent;
  uint32_t entry;
};

/// An error that already says where it is.
class LocatedError : public FileError {
 public:
  using FileError::FileError;
};

struct Document {
  const Options& options;
  std::deque<Node> nodes{};  // The root is first.

  /// "file:line:column: path".
  std::string place(Position position, std::span<const Step> path) const;
  [[noreturn]] void fail(Position position, std::span<const Step> path, std::string_view cause) const;
  /// Refuses a repeated key, a cycle, and nesting or aliases past the limits.
  void validate() const;
};

/// Makes a document of a parser's events.
class DocumentBuilder {
 public:
  explicit DocumentBuilder(Document& document) : document_(document) {}

  bool wants_key() const;
  void key(std::string text, Position position);
  /// A sequence or a map stays open until `close`.
  NodeId add(Node node);
  void alias(NodeId node, Position position);
  void close();
  [[noreturn]] void fail(Position position, std::string_view cause) const;

 private:
  void attach(NodeId node, Position position);

  Document& document_;
  std::vector<NodeId> open_;
  bool has_key_ = false;
  size_t count_ = 0;  // Of values and aliases.
};

/// What YAML's core schema makes of a scalar without quotes.
Kind kind_of_plain(std::string_view text);

void parse_yaml(std::string_view text, Document& document);
void parse_json(std::string_view text, Document& document);
std::string emit_yaml(const Document& document);
std::string emit_json(const Document& document);

/// Text from a file, made fit for a message.
std::string quote(std::string_view text);

}  // namespace nybble::serial
