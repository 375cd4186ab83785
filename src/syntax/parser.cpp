#include "syntax/parser.h"

#include <fmt/core.h>

#include <algorithm>

#include "syntax/parse.h"

namespace nybble::syntax {
namespace {

struct Refusal {
  std::string_view token;
  std::string_view what;
  std::string_view way_out;
};

constexpr Refusal refusals[] = {
    {"async", "`async`", "write an ordinary function"},
    {"await", "`await`", "call the function directly"},
    {"del", "`del`", "remove it: a tensor is freed after its last use"},
    {"global", "`global`", "return the value instead"},
    {"nonlocal", "`nonlocal`", "return the value instead, or keep it in a ny.Ref"},
    {"try", "`try`", "test the condition with `if` or `assert`"},
    {"with", "`with`", "move it out of the kernel"},
    {"yield", "`yield`", "return a tuple"},
    {"{", "a dict or set", "use a tuple or a NamedTuple"},
    {":=", "`:=`", "assign in a statement of its own"},
    {"**", "`**` unpacking", "name each argument"},
};

std::shared_ptr<const Tree> parse(SourceFile source, Block (Parser::*rule)(),
                                  std::vector<Diagnostic>* faults = nullptr) {
  if (source.text.size() > max_source_bytes) {
    throw Diagnostic(
        ErrorCode::Limit, {},
        fmt::format("{} is longer than the limit of {} MiB", source.name, max_source_bytes >> 20),
        "split it");
  }
  auto tree = std::make_shared<Tree>();
  tree->file = std::make_shared<const SourceFile>(std::move(source));
  Parser parser(*tree, faults);
  tree->body = (parser.*rule)();
  return tree;
}

}  // namespace

std::shared_ptr<const Tree> parse_module(SourceFile source) {
  return parse(std::move(source), &Parser::module);
}

std::shared_ptr<const Tree> parse_module(SourceFile source, std::vector<Diagnostic>& faults) {
  return parse(std::move(source), &Parser::module, &faults);
}

std::shared_ptr<const Tree> parse_evaluated_function(SourceFile source) {
  return parse(std::move(source), &Parser::evaluated_function);
}

Parser::Parser(Tree& tree, std::vector<Diagnostic>* faults)
    : tree_(tree),
      faults_(faults),
      tokens_(tokenize(tree, {0, static_cast<uint32_t>(tree.file->text.size())})) {}

Parser::Nested::Nested(Parser& parser) : parser_(parser) {
  if (++parser.depth_ <= max_nesting) return;
  throw Diagnostic(ErrorCode::Limit, parser.tree_.span(parser.range_of(parser.peek().text)),
                   fmt::format("this is nested more than {} deep", max_nesting),
                   "move part of it to a variable or a function");
}

void Parser::expect(std::string_view text) {
  if (!accept(text)) expected(fmt::format("`{}`", text));
}

std::string_view Parser::expect_name() {
  if (!at(TokenKind::Name)) expected("a name");
  return tokens_[at_++].text;
}

Range Parser::range_of(std::string_view text) const {
  const auto begin = static_cast<uint32_t>(text.data() - tree_.file->text.data());
  return {begin, begin + static_cast<uint32_t>(text.size())};
}

void Parser::fail(Range range, std::string_view message, std::string_view way_out) const {
  throw Diagnostic(ErrorCode::Syntax, tree_.span(range), message, way_out);
}

void Parser::expected(std::string_view what) const {
  refuse_unsupported_token();
  std::string found = fmt::format("`{}`", peek().text);
  if (at(TokenKind::String)) found = "string";
  if (at(TokenKind::Indent)) found = "indentation";
  if (at(TokenKind::Newline)) found = "end of the line";
  if (at(TokenKind::Dedent) || at(TokenKind::End)) found = "end of the block";
  fail(range_of(peek().text), "unexpected " + found, fmt::format("expected {}", what));
}

void Parser::unsupported(Range range, std::string_view what, std::string_view way_out) const {
  throw Diagnostic(ErrorCode::Unsupported, tree_.span(range),
                   fmt::format("{} is outside nybble's subset of Python", what), way_out);
}

void Parser::refuse_unsupported_token() const {
  for (const Refusal& refusal : refusals) {
    if (at(refusal.token)) unsupported(range_of(peek().text), refusal.what, refusal.way_out);
  }
}

std::string_view Parser::keep_text(std::string_view text) {
  auto* kept = static_cast<char*>(tree_.arena.allocate(text.size() + 1, 1));
  std::ranges::copy(text, kept);
  return {kept, text.size()};
}

const Expr* Parser::make(const Expr::Node& node, uint32_t begin) {
  int height = 0;
  for (; !subtrees_.empty() && subtrees_.back().begin >= begin; subtrees_.pop_back())
    height = std::max(height, subtrees_.back().height);
  if (height == max_height) {
    throw Diagnostic(ErrorCode::Limit, tree_.span(since(begin)),
                     fmt::format("operations nest more than {} deep", max_height),
                     "split this into several statements");
  }
  subtrees_.push_back({begin, height + 1});
  return keep(Expr{node, since(begin)});
}

const Expr* Parser::name() {
  const std::string_view text = expect_name();
  Expr* expr = keep(Expr{Name{text}, range_of(text)});
  uses_.push_back({&std::get<Name>(expr->node), expr});
  return expr;
}

void Parser::declare(const Expr* target, Slots& slots) {
  if (const auto* sequence = target->as<Sequence>()) {
    for (const Expr* item : sequence->items) declare(item, slots);
    return;
  }
  if (const auto* starred = target->as<Starred>()) return declare(starred->value, slots);
  // `x[i] = v` rebinds `x`.
  while (const auto* subscript = target->as<Subscript>()) target = subscript->object;
  if (const auto* attribute = target->as<Attribute>()) {
    if (attribute->name == "value") return;  // Of a reference.
    unsupported(target->range, "assigning to an attribute", "build a new record, or use `_replace`");
  }
  const auto* name = target->as<Name>();
  if (name == nullptr)
    fail(target->range, "cannot assign to this", "assign to a name, an element or a tuple");
  if (&slots == &scopes_[0].locals) return;  // A global has no slot.
  if (slots.try_emplace(name->text, scopes_.back().slots).second) ++scopes_.back().slots;
}

void Parser::resolve(const Slots& slots, size_t first_use, bool leaves_function) {
  const auto claim = [&](const Use& use) {
    const auto found = slots.find(use.name->text);
    if (found != slots.end()) {
      use.name->slot = found->second;
    } else if (leaves_function) {
      ++use.name->hops;
    }
    return found != slots.end();
  };
  uses_.erase(std::remove_if(uses_.begin() + static_cast<ptrdiff_t>(first_use), uses_.end(), claim),
              uses_.end());
}

}  // namespace nybble::syntax
