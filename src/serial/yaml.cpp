// YAML, through libyaml's events.
#include <fmt/core.h>
#include <yaml.h>

#include <algorithm>
#include <cctype>
#include <unordered_map>

#include "serial/document.h"

namespace nybble::serial {
namespace {

const yaml_char_t* bytes_of(const char* text) { return reinterpret_cast<const yaml_char_t*>(text); }
const char* text_of(const yaml_char_t* bytes) { return reinterpret_cast<const char*>(bytes); }

Position position_of(const yaml_mark_t& mark) {
  return {static_cast<uint32_t>(mark.line + 1), static_cast<uint32_t>(mark.column + 1)};
}

class Parser {
 public:
  Parser(std::string_view text, Document& document) : text_(text), document_(document), builder_(document) {
    yaml_parser_initialize(&parser_);
    yaml_parser_set_input_string(&parser_, bytes_of(text.empty() ? "" : text.data()), text.size());
  }
  Parser(const Parser&) = delete;
  Parser& operator=(const Parser&) = delete;
  ~Parser() {
    yaml_event_delete(&event_);
    yaml_parser_delete(&parser_);
  }

  void run() {
    do {
      yaml_event_delete(&event_);
      if (yaml_parser_parse(&parser_, &event_) == 0) refuse_syntax();
      take_event(position_of(event_.start_mark));
    } while (event_.type != YAML_STREAM_END_EVENT);
    if (document_.nodes.empty()) builder_.fail({1, 1}, "the document is empty");
  }

 private:
  void take_event(Position position) {
    switch (event_.type) {
      case YAML_DOCUMENT_START_EVENT:
        if (!document_.nodes.empty()) builder_.fail(position, "a second document starts here; expected one");
        return;
      case YAML_SCALAR_EVENT: return take_scalar(position);
      case YAML_SEQUENCE_START_EVENT:
        return add({.kind = Kind::Sequence, .position = position}, event_.data.sequence_start.anchor);
      case YAML_MAPPING_START_EVENT:
        return add({.kind = Kind::Map, .position = position}, event_.data.mapping_start.anchor);
      case YAML_SEQUENCE_END_EVENT:
      case YAML_MAPPING_END_EVENT: return builder_.close();
      case YAML_ALIAS_EVENT: {
        const char* name = text_of(event_.data.alias.anchor);
        const auto found = anchors_.find(name);
        if (found == anchors_.end())
          builder_.fail(position, fmt::format("no anchor is named {}", quote(name)));
        return builder_.alias(found->second, position);
      }
      default: return;
    }
  }

  void take_scalar(Position position) {
    const auto& scalar = event_.data.scalar;
    std::string text(text_of(scalar.value), scalar.length);
    if (builder_.wants_key()) return builder_.key(std::move(text), position);
    const std::string_view tag = scalar.tag != nullptr ? text_of(scalar.tag) : "";
    if (!tag.empty() && tag != "!" && !tag.starts_with("tag:yaml.org,2002:")) {
      builder_.fail(position, fmt::format("the YAML tag {} is unknown", quote(tag)));
    }
    const bool is_plain =
        tag.empty() ? scalar.style == YAML_PLAIN_SCALAR_STYLE : tag != YAML_STR_TAG && tag != "!";
    const Kind kind = is_plain ? kind_of_plain(text) : Kind::String;
    add({.kind = kind, .is_plain = is_plain, .position = position, .text = std::move(text)}, scalar.anchor);
  }

  void add(Node node, const yaml_char_t* anchor) {
    const NodeId id = builder_.add(std::move(node));
    if (anchor != nullptr) anchors_[text_of(anchor)] = id;
  }

  [[noreturn]] void refuse_syntax() const {
    Position position = position_of(parser_.problem_mark);
    std::string cause = parser_.problem != nullptr ? parser_.problem : "out of memory";
    if (parser_.error == YAML_READER_ERROR) {
      // The reader decodes ahead of the parser, and knows only the offset.
      const std::string_view before = text_.substr(0, parser_.problem_offset);
      position = {static_cast<uint32_t>(std::ranges::count(before, '\n') + 1),
                  static_cast<uint32_t>(before.size() - before.rfind('\n'))};
      document_.fail(position, {}, "this is not YAML text: " + cause);
    }
    if (parser_.context != nullptr) cause = fmt::format("{} {}", cause, parser_.context);
    if (parser_.stream_end_produced || (parser_.eof && parser_.unread <= 1))
      cause += "; is the file truncated?";
    builder_.fail(position, cause);
  }

  std::string_view text_;
  Document& document_;
  DocumentBuilder builder_;
  yaml_parser_t parser_{};
  yaml_event_t event_{};
  std::unordered_map<std::string, NodeId> anchors_;
};

/// Whether a reader of YAML 1.1 or 1.2 might take the text for a number, a date, a truth value or null.
bool needs_quotes(std::string_view text) {
  if (kind_of_plain(text) != Kind::String) return true;
  const size_t first = text.find_first_not_of("+-.");
  if (first != std::string_view::npos && std::isdigit(static_cast<unsigned char>(text[first])) != 0)
    return true;
  constexpr std::string_view words[] = {"yes", "Yes", "YES", "no",  "No",  "NO", "on",
                                        "On",  "ON",  "off", "Off", "OFF", "=",  "<<"};
  return std::ranges::find(words, text) != std::end(words);
}

class Emitter {
 public:
  explicit Emitter(const Document& document) : document_(document) {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_width(&emitter_, -1);
    yaml_emitter_set_unicode(&emitter_, 1);
    const auto append = [](void* text, unsigned char* bytes, size_t size) {
      static_cast<std::string*>(text)->append(text_of(bytes), size);
      return 1;
    };
    yaml_emitter_set_output(&emitter_, append, &text_);
  }
  Emitter(const Emitter&) = delete;
  Emitter& operator=(const Emitter&) = delete;
  ~Emitter() { yaml_emitter_delete(&emitter_); }

  std::string run() {
    const int is_implicit = document_.options.mark_document ? 0 : 1;
    send(yaml_stream_start_event_initialize(&event_, YAML_UTF8_ENCODING));
    // libyaml would put a flow map on the line of its `---`.
    if (document_.options.mark_document) text_ = "---\n";
    send(yaml_document_start_event_initialize(&event_, nullptr, nullptr, nullptr, 1));
    emit(0);
    send(yaml_document_end_event_initialize(&event_, is_implicit));
    send(yaml_stream_end_event_initialize(&event_));
    return std::move(text_);
  }

 private:
  void send(int is_initialised) {
    if (is_initialised == 0) document_.fail({}, path_, "the text is not UTF-8");
    if (yaml_emitter_emit(&emitter_, &event_) == 0) document_.fail({}, path_, emitter_.problem);
  }

  void emit_scalar(const std::string& text, bool is_string, const yaml_char_t* anchor) {
    yaml_scalar_style_t style = YAML_ANY_SCALAR_STYLE;
    if (is_string && text.find('\n') != std::string::npos) {
      style = YAML_LITERAL_SCALAR_STYLE;
    } else if (is_string && needs_quotes(text)) {
      style = YAML_DOUBLE_QUOTED_SCALAR_STYLE;
    }
    send(yaml_scalar_event_initialize(&event_, anchor, nullptr, bytes_of(text.c_str()),
                                      static_cast<int>(text.size()), 1, 1, style));
  }

  void emit(NodeId id) {
    const Node& node = document_.nodes[id];
    const yaml_char_t* anchor = nullptr;
    if (node.is_aliased) {
      const auto [found, is_new] = anchors_.emplace(id, fmt::format("s{}", anchors_.size() + 1));
      anchor = bytes_of(found->second.c_str());
      if (!is_new) return send(yaml_alias_event_initialize(&event_, anchor));
    }
    if (node.is_scalar()) return emit_scalar(node.text, node.kind == Kind::String && !node.is_plain, anchor);

    const bool is_map = node.kind == Kind::Map;
    if (is_map) {
      const auto style = node.is_flow ? YAML_FLOW_MAPPING_STYLE : YAML_BLOCK_MAPPING_STYLE;
      send(yaml_mapping_start_event_initialize(&event_, anchor, nullptr, 1, style));
    } else {
      const auto style = node.is_flow ? YAML_FLOW_SEQUENCE_STYLE : YAML_BLOCK_SEQUENCE_STYLE;
      send(yaml_sequence_start_event_initialize(&event_, anchor, nullptr, 1, style));
    }
    for (uint32_t i = 0; i < node.entries.size(); i++) {
      path_.push_back({id, i});
      if (is_map) emit_scalar(node.entries[i].key, true, nullptr);
      emit(node.entries[i].value);
      path_.pop_back();
    }
    send(is_map ? yaml_mapping_end_event_initialize(&event_) : yaml_sequence_end_event_initialize(&event_));
  }

  const Document& document_;
  yaml_emitter_t emitter_{};
  yaml_event_t event_{};
  std::string text_;
  std::vector<Step> path_;
  std::unordered_map<NodeId, std::string> anchors_;
};

}  // namespace

void parse_yaml(std::string_view text, Document& document) { Parser(text, document).run(); }

std::string emit_yaml(const Document& document) { return Emitter(document).run(); }

}  // namespace nybble::serial
