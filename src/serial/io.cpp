// Moving through a document: keys, items, shared objects and contexts.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <ranges>
#include <system_error>

#include "checkpoint/file.h"
#include "runtime/float_mode.h"
#include "serial/io_state.h"

namespace nybble::serial {
namespace {

std::string_view name_of(Kind kind) {
  constexpr std::string_view names[] = {"null",     "true or false", "an integer", "a number",
                                        "a string", "a sequence",    "a map"};
  return names[static_cast<size_t>(kind)];
}

void check_length(const std::string& name, size_t bytes) {
  if (bytes > max_text_bytes)
    checkpoint::refuse(name, fmt::format("it is longer than the limit of {} GiB", max_text_bytes >> 30));
}

}  // namespace

void Io::State::fail(std::string_view cause) { document.fail(node().position, path, cause); }

void Io::State::refuse_kind(std::string_view expected) {
  const Node& found = node();
  const std::string text = found.kind == Kind::String                      ? "the string " + quote(found.text)
                           : found.is_scalar() && found.kind != Kind::Null ? found.text.substr(0, 40)
                                                                           : std::string(name_of(found.kind));
  fail(fmt::format("expected {}, but found {}", expected, text));
}

Node& Io::State::expect(Kind kind) {
  if (node().kind != kind) refuse_kind(name_of(kind));
  return node();
}

void Io::State::write_scalar(Kind kind, std::string text) {
  node().kind = kind;
  node().text = std::move(text);
}

void Io::read(std::string_view text, const Options& options, Callback<Io&> root) {
  check_length(options.name, text.size());
  State state{.document = {options}};
  (options.syntax == Syntax::Json ? parse_json : parse_yaml)(text, state.document);
  state.document.validate();
  Io(state, false).run(root);
}

std::string Io::write(const Options& options, Callback<Io&> root) {
  State state{.document = {options}};
  state.document.nodes.emplace_back();
  Io(state, true).run(root);
  state.document.validate();  // What is written can be read.
  std::string text = (options.syntax == Syntax::Json ? emit_json : emit_yaml)(state.document);
  check_length(options.name, text.size());
  return text;
}

void Io::run(Callback<Io&> root) {
  const runtime::IeeeMode mode;
  try {
    visit(0, [&] { root(*this); });
  } catch (const LocatedError&) {
    throw;
  } catch (const Error& error) {
    fail(error.what());
  }
}

void Io::visit(uint32_t id, Callback<> body) {
  state_.frames.push_back({id, state_.asked.size(), state_.document.options.ignore_unknown_keys});
  if (state_.path.size() > max_nesting) {
    fail(fmt::format("the value is a cycle, or is nested past the limit of {} levels", max_nesting));
  }
  body();
  const State::Frame frame = state_.frames.back();
  const Node& node = state_.node();
  if (is_reading() && node.kind == Kind::Map && !frame.ignores_unknown_keys) {
    const auto asked = std::span(state_.asked).subspan(frame.first_asked);
    for (uint32_t i = 0; i < node.entries.size(); i++) {
      if (std::ranges::find(asked, i) != asked.end()) continue;
      state_.path.push_back({id, i});
      state_.document.fail(node.entries[i].position, state_.path, "this key is unknown");
    }
  }
  state_.asked.resize(frame.first_asked);
  state_.frames.pop_back();
}

Syntax Io::syntax() const { return state_.document.options.syntax; }
std::string Io::place() const { return state_.document.place(state_.node().position, state_.path); }
void Io::fail(std::string_view cause) const { state_.fail(cause); }
Kind Io::kind() const { return state_.node().kind; }
void Io::flow() { state_.node().is_flow = true; }
void Io::ignore_unknown_keys() { state_.frames.back().ignores_unknown_keys = true; }

void Io::at(std::string_view key, Callback<> body) {
  std::vector<Entry>& entries = state_.expect(Kind::Map).entries;
  size_t index = entries.size();
  if (is_writing()) {
    entries.push_back({std::string(key), static_cast<NodeId>(state_.document.nodes.size())});
    state_.document.nodes.emplace_back();
  } else {
    index = std::ranges::find(entries, key, &Entry::key) - entries.begin();
    if (index == entries.size()) fail(fmt::format("the key {} is missing", quote(key)));
    state_.asked.push_back(index);
  }
  state_.path.push_back({state_.frames.back().node, static_cast<uint32_t>(index)});
  visit(entries[index].value, body);
  state_.path.pop_back();
}

bool Io::has(std::string_view key) const {
  if (is_writing()) return false;
  const std::vector<Entry>& entries = state_.expect(Kind::Map).entries;
  return std::ranges::find(entries, key, &Entry::key) != entries.end();
}

void Io::each_key(Callback<std::string_view> body) {
  if (is_writing()) return;
  const std::vector<Entry>& entries = state_.expect(Kind::Map).entries;
  ignore_unknown_keys();
  for (uint32_t i = 0; i < entries.size(); i++) {
    state_.path.push_back({state_.frames.back().node, i});
    visit(entries[i].value, [&] { body(entries[i].key); });
    state_.path.pop_back();
  }
}

void Io::each_item(size_t count, Callback<size_t> body) {
  if (is_writing()) state_.node().kind = Kind::Sequence;
  std::vector<Entry>& entries = state_.expect(Kind::Sequence).entries;
  for (uint32_t i = 0; i < (is_writing() ? count : entries.size()); i++) {
    if (is_writing()) {
      entries.push_back({.value = static_cast<NodeId>(state_.document.nodes.size())});
      state_.document.nodes.emplace_back();
    }
    state_.path.push_back({state_.frames.back().node, i});
    visit(entries[i].value, [&] { body(i); });
    state_.path.pop_back();
  }
}

void Io::expect_items(size_t count) const {
  if (is_writing()) return;
  const size_t found = state_.expect(Kind::Sequence).entries.size();
  if (found != count)
    fail(fmt::format("expected {} item{}, but found {}", count, count == 1 ? "" : "s", found));
}

bool Io::is_aliased() const { return state_.node().is_aliased; }

const void* Io::recall(const void* identity, const std::type_info& type) {
  if (is_reading() && !is_aliased()) return nullptr;
  const auto found = state_.shared.find({is_writing() ? identity : &state_.node(), type});
  if (found == state_.shared.end()) return nullptr;
  if (is_reading()) {
    ignore_unknown_keys();  // They were looked at the first time.
  } else {
    const Step step = state_.path.back();
    state_.document.nodes[step.parent].entries[step.entry].value = found->second.node;
    state_.document.nodes[found->second.node].is_aliased = true;
  }
  return found->second.handle.get();
}

void Io::remember(const void* identity, const std::type_info& type, std::shared_ptr<void> handle) {
  state_.shared.emplace(std::pair(is_writing() ? identity : &state_.node(), std::type_index(type)),
                        State::Shared{state_.frames.back().node, std::move(handle)});
}

void Io::forget_shared() { state_.shared.clear(); }

void Io::provide(const std::type_info& type, void* context, Callback<> body) {
  state_.contexts.emplace_back(type, context);
  body();
  state_.contexts.pop_back();
}

void* Io::find_context(const std::type_info& type) const {
  for (auto& context : std::views::reverse(state_.contexts)) {
    if (context.first == type) return context.second;
  }
  fail("the mapping asks for a context that was not given");
}

Options options_for(const std::string& path) {
  std::string suffix = path.substr(path.size() - std::min<size_t>(path.size(), 5));
  for (char& letter : suffix) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return {.syntax = suffix == ".json" ? Syntax::Json : Syntax::Yaml, .name = path};
}

std::string read_text(const std::string& path) {
  std::ifstream stream(path, std::ios::binary);
  if (stream.peek(); stream.fail())
    checkpoint::refuse(path, "cannot read it: " + std::generic_category().message(errno));
  std::error_code has_no_size;  // As with a pipe.
  if (const uintmax_t size = std::filesystem::file_size(path, has_no_size); !has_no_size)
    check_length(path, size);
  std::string text;
  for (std::array<char, 1 << 14> piece{}; stream.read(piece.data(), piece.size()).gcount() > 0;) {
    check_length(path, text.size() + stream.gcount());
    text.append(piece.data(), stream.gcount());
  }
  return text;
}

void write_text(const std::string& path, std::string_view text) { checkpoint::write_text(path, text); }

}  // namespace nybble::serial
