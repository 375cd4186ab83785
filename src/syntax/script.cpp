#include "syntax/script.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "syntax/lexer.h"

namespace nybble::syntax {
namespace {

/// A top-level definition, with its decorators. It is found from the tokens, since it may not parse.
struct Part {
  Range range{};
  std::string_view name;
  bool is_marked = false;
  bool is_for_python = false;
  bool looks_like_python = false;  // It raises or uses NumPy, so any fault may be of the subset's rules.
};

struct Outline {
  std::vector<Part> parts;
  std::unordered_multimap<std::string_view, size_t> mentions;  // From a name to the parts that have it.
};

Outline outline_of(const Tree& tree) {
  const std::string_view text = tree.file->text;
  const std::vector<Token> tokens = tokenize(tree, {0, static_cast<uint32_t>(text.size())});
  const auto offset = [&](size_t at) { return static_cast<uint32_t>(tokens[at].text.data() - text.data()); };
  const auto end_of_line = [&](size_t at) {
    while (tokens[at].kind != TokenKind::Newline) ++at;
    return at;
  };
  std::unordered_set<std::string_view> python_words{"raise"};
  for (const Stmt* statement : tree.body) {
    const auto* import = statement->as<Import>();
    if (import != nullptr && import->module == "numpy") python_words.insert(import->alias);
  }
  Outline outline;
  for (size_t at = 0; tokens[at].kind != TokenKind::End;) {
    const size_t first = at;
    Part part;
    for (; tokens[at].text == "@"; ++at) {
      at = end_of_line(at);
      part.is_marked |= tokens[at - 1].text == "kernel";
    }
    if (tokens[at].text == "async") ++at;
    if (tokens[at].kind == TokenKind::End) break;
    if (tokens[at].text == "def" || tokens[at].text == "class") part.name = tokens[at + 1].text;
    if (tokens[at].kind != TokenKind::Indent) at = end_of_line(at) + 1;
    for (int depth = 0; depth > 0 || tokens[at].kind == TokenKind::Indent;) {
      const TokenKind kind = tokens[at++].kind;
      depth += kind == TokenKind::Indent ? 1 : kind == TokenKind::Dedent ? -1 : 0;
    }
    if (part.name.empty()) continue;
    part.range = {offset(first), offset(at)};
    for (size_t i = first + 1; i < at; ++i) {
      part.looks_like_python |= python_words.contains(tokens[i].text);
      if (tokens[i].kind == TokenKind::Name && tokens[i - 1].text != ".")
        outline.mentions.emplace(tokens[i].text, outline.parts.size());
    }
    outline.parts.push_back(part);
  }
  return outline;
}

}  // namespace

std::optional<SourceFile> without_python_parts(const Tree& tree, std::span<const Diagnostic> faults) {
  if (faults.empty()) return std::nullopt;
  auto [parts, mentions] = outline_of(tree);
  const bool marks_kernels = std::ranges::any_of(parts, &Part::is_marked);
  const auto may_be_for_python = [&](const Part& part) {
    return marks_kernels ? !part.is_marked : part.name == "main";
  };
  std::vector<Part*> found;
  const auto add = [&](Part& part) {
    if (!std::exchange(part.is_for_python, true)) found.push_back(&part);
  };
  for (const Diagnostic& fault : faults) {
    const auto part = std::ranges::partition_point(
        parts, [&](const Part& each) { return each.range.end <= fault.offset(); });
    if (part == parts.end() || part->range.begin > fault.offset() || !may_be_for_python(*part)) continue;
    if (fault.code() == ErrorCode::Unsupported || fault.code() == ErrorCode::LostWrite ||
        part->looks_like_python)
      add(*part);
  }
  if (found.empty()) return std::nullopt;

  SourceFile source = *tree.file;
  while (!found.empty()) {
    const Part& part = *found.back();
    found.pop_back();
    if (!may_be_for_python(part)) return std::nullopt;
    // Line ends stay, so that the places in messages are still the file's.
    std::replace_if(
        source.text.begin() + part.range.begin, source.text.begin() + part.range.end,
        [](char c) { return c != '\n' && c != '\r'; }, ' ');
    for (auto [user, end] = mentions.equal_range(part.name); user != end; ++user) add(parts[user->second]);
  }
  return source;
}

}  // namespace nybble::syntax
