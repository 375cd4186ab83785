// The `match` statement.
#include "syntax/parser.h"

namespace nybble::syntax {

/// `match` is a keyword only at the start of a line that ends in a colon.
bool Parser::at_match() const {
  if (!at("match")) return false;
  size_t length = 0;
  while (peek(length).kind != TokenKind::Newline) ++length;
  return length > 2 && peek(length - 1).text == ":";
}

const Stmt* Parser::match_statement() {
  const Nested nested(*this);
  const uint32_t begin = here();
  ++at_;
  Match node{.subject = expression_list()};
  const Range header = since(begin);
  expect(":");
  if (!accept(TokenKind::Newline) || !accept(TokenKind::Indent)) expected("an indented block of cases");
  std::vector<Case> cases;
  while (!accept(TokenKind::Dedent)) {
    if (accept("pass") && accept(TokenKind::Newline)) continue;  // The checker then lists what is missing.
    expect("case");
    cases.push_back({pattern_list(), accept("if") ? expression() : nullptr, block()});
  }
  node.cases = keep_all(cases);
  return matches_.emplace_back(keep(Stmt{node, header}));
}

const Expr* Parser::pattern_list() {
  const uint32_t begin = here();
  ExprList items{pattern()};
  if (!at(",") && items[0]->as<Starred>() == nullptr) return items[0];
  while (accept(",") && !at(":") && !at("if")) items.push_back(pattern());
  return make(Sequence{keep_all(items)}, begin);
}

const Expr* Parser::capture_pattern() {
  const Expr* target = name();
  declare(target, scopes_.back().locals);
  return target;
}

const Expr* Parser::pattern() {
  const Nested nested(*this);
  const uint32_t begin = here();
  if (accept("*")) return make(Starred{capture_pattern()}, begin);
  const Expr* first = closed_pattern();
  if (accept("|")) {
    const Expr* rest = pattern();
    const auto* named = rest->as<Binary>();
    if (named == nullptr || named->op != Operator::As) return make(Binary{Operator::Or, first, rest}, begin);
    return make(Binary{Operator::As, make(Binary{Operator::Or, first, named->left}, begin), named->right},
                begin);
  }
  return accept("as") ? make(Binary{Operator::As, first, capture_pattern()}, begin) : first;
}

const Expr* Parser::closed_pattern() {
  const uint32_t begin = here();
  if (const bool is_round = accept("("); is_round || accept("[")) {
    const std::string_view closer = is_round ? ")" : "]";
    ExprList items;
    while (!at(closer)) {
      items.push_back(pattern());
      if (is_round && items.size() == 1 && items[0]->as<Starred>() == nullptr && accept(")")) return items[0];
      if (!accept(",")) break;
    }
    expect(closer);
    return make(Sequence{keep_all(items)}, begin);
  }
  if (accept("-")) {
    if (!at(TokenKind::Number)) expected("a number");
    return make(Unary{Operator::Negate, number()}, begin);
  }
  if (!at(TokenKind::Name)) return atom();
  if (peek(1).text != "." && peek(1).text != "(") return capture_pattern();

  const Expr* path = name();
  while (accept(".")) uses_.back().path = path = make(Attribute{path, expect_name()}, begin);
  if (!accept("(")) return path;
  std::vector<Argument> parts;
  while (!at(")")) {
    std::string_view keyword;
    if (at(TokenKind::Name) && peek(1).text == "=") {
      keyword = expect_name();
      ++at_;
    }
    const Expr* part = pattern();
    if (keyword.empty() && !parts.empty() && !parts.back().keyword.empty())
      fail(part->range, "a positional pattern follows a keyword pattern", "move it before them");
    parts.push_back({keyword, part});
    if (!accept(",")) break;
  }
  expect(")");
  return make(Call{path, keep_all(parts)}, begin);
}

}  // namespace nybble::syntax
