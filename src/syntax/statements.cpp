#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "syntax/parser.h"

namespace nybble::syntax {

Block Parser::module() {
  StmtList body;
  while (!at(TokenKind::End)) {
    const size_t first_token = at_;
    try {
      if (!skip_main_block()) statement(body);
    } catch (const Diagnostic& fault) {
      if (faults_ == nullptr || fault.code() == ErrorCode::Limit) throw;
      faults_->push_back(fault);
      if (ends_the_search(*faults_)) break;
      recover(first_token);
    }
    matches_.clear();
    uses_.clear();
    subtrees_.clear();
    tree_.slots = std::max(tree_.slots, std::exchange(scopes_[0].slots, 0));
  }
  return keep_all(body);
}

/// Skips the top-level statement that starts at the token, with its blocks.
void Parser::recover(size_t first_token) {
  at_ = first_token;
  scopes_.assign(1, {});
  depth_ = class_depth_ = 0;
  while (at("@")) skip_line();
  if (const Token& name = peek(at("def") || at("class") ? 1 : 0); name.kind == TokenKind::Name)
    tree_.broken_names.push_back(name.text);
  const auto continues = [&] {
    return at(TokenKind::Indent) || at("elif") || at("else") || at("except") || at("finally");
  };
  for (int open = 0; !at(TokenKind::End);) {
    const TokenKind kind = tokens_[at_++].kind;
    open += kind == TokenKind::Indent ? 1 : kind == TokenKind::Dedent ? -1 : 0;
    if (open <= 0 && (kind == TokenKind::Newline || kind == TokenKind::Dedent) && !continues()) return;
  }
}

Block Parser::evaluated_function() {
  while (at("@")) skip_line();
  if (!at("def")) expected("a function written with `def`");
  return keep_all(StmtList{definition(true)});
}

void Parser::skip_line() {
  while (!accept(TokenKind::Newline)) ++at_;
}

bool Parser::skip_main_block() {
  if (!at("if") || (peek(1).text != "__name__" && peek(3).text != "__name__") || peek(2).text != "==")
    return false;
  skip_line();
  if (!accept(TokenKind::Indent)) return true;
  for (int open = 1; open > 0; ++at_) open += at(TokenKind::Indent) ? 1 : at(TokenKind::Dedent) ? -1 : 0;
  return true;
}

void Parser::statement(StmtList& out) {
  if (at("if")) return if_statement(out);
  if (at("for") || at("while")) return out.push_back(loop());
  if (at("def") || at("@")) return out.push_back(definition(false));
  if (at("class")) return out.push_back(class_definition());
  if (at_match()) return out.push_back(match_statement());
  do {
    simple_statement(out);
  } while (accept(";") && !at(TokenKind::Newline));
  if (!accept(TokenKind::Newline)) expected("the end of the line");
}

void Parser::simple_statement(StmtList& out) {
  const uint32_t begin = here();
  const auto add = [&](Stmt::Node node) { out.push_back(keep(Stmt{node, since(begin)})); };
  if (accept("pass")) return;
  if (at("import") || at("from")) return imports(out);
  if (accept("return")) {
    if (scopes_.size() == 1)
      fail(since(begin), "`return` is outside any function", "indent it under a `def`");
    return add(Return{at(TokenKind::Newline) || at(";") ? nullptr : expression_list()});
  }
  if (accept("assert")) return add(Assert{expression(), accept(",") ? expression() : nullptr});
  if (accept("raise")) return add(raised());
  if (const bool is_break = accept("break"); is_break || accept("continue")) {
    Loop* loop = scopes_.back().loop;
    if (loop == nullptr) fail(since(begin), "this is outside any loop", "use `return` to leave a function");
    (is_break ? loop->has_break : loop->has_continue) = true;
    return add(is_break ? Jump::Break : Jump::Continue);
  }
  add(assignment());
}

Stmt::Node Parser::assignment() {
  const uint32_t begin = here();
  const Expr* value = expression_list();
  const Expr* annotation = nullptr;
  ExprList targets;
  if (const auto op = augmented_operator(peek().text)) {
    ++at_;
    targets.push_back(value);
    value = make(Binary{*op, value, expression_list()}, begin);
  } else if (accept(":")) {
    targets.push_back(value);
    annotation = expression();
    value = accept("=") ? expression_list() : nullptr;
  } else {
    while (accept("=")) targets.push_back(std::exchange(value, expression_list()));
  }
  if (targets.empty()) return Evaluate{value};
  for (const Expr* target : targets) declare(target, scopes_.back().locals);
  return Assign{keep_all(targets), annotation, value};
}

std::string_view Parser::dotted_name() {
  const uint32_t begin = here();
  expect_name();
  while (accept(".")) expect_name();
  return tree_.text(since(begin));
}

void Parser::imports(StmtList& out) {
  const uint32_t begin = here();
  std::string_view from;
  if (accept("from")) {
    if (at(".") || at("...")) unsupported(since(begin), "a relative import", "put the kernels in one file");
    from = dotted_name();
  }
  expect("import");
  const bool is_bracketed = !from.empty() && accept("(");
  do {
    if (is_bracketed && at(")")) break;
    Import import{.module = from};
    if (from.empty()) {
      import.module = dotted_name();
      import.alias = import.module.substr(0, import.module.find('.'));
    } else {
      import.member = import.alias = accept("*") ? "*" : expect_name();
    }
    if (accept("as")) import.alias = expect_name();
    out.push_back(keep(Stmt{import, since(begin)}));
  } while (accept(","));
  if (is_bracketed) expect(")");
  if (depth_ > 0) unsupported(since(begin), "an import inside a block", "move it to the top of the file");
}

Block Parser::block() {
  const Nested nested(*this);
  expect(":");
  StmtList body;
  if (!accept(TokenKind::Newline)) {
    statement(body);
    return keep_all(body);
  }
  if (!accept(TokenKind::Indent)) expected("an indented block");
  while (!accept(TokenKind::Dedent)) statement(body);
  return keep_all(body);
}

/// `raise ValueError(message)` is `assert False, message`. Whatever the class, the error is nybble's own.
Assert Parser::raised() {
  const Range keyword = range_of(tokens_[at_ - 1].text);
  const std::string_view kind = at(TokenKind::Name) ? dotted_name() : "";
  const std::span<const Argument> given = accept("(") ? arguments() : std::span<const Argument>();
  if (kind.empty() || given.size() > 1 || at("from"))
    unsupported(keyword, "this form of `raise`", R"(write `raise ValueError("message")`)");
  return {keep(Expr{Singleton::False, keyword}),
          given.empty() ? keep(Expr{StringLiteral{kind}, range_of(kind)}) : given[0].value};
}

void Parser::if_statement(StmtList& out) {
  const uint32_t begin = here();
  ++at_;
  If node{.condition = expression()};
  const Range header = since(begin);
  node.then_block = block();
  if (at("elif")) {
    const Nested nested(*this);
    StmtList rest;
    if_statement(rest);
    node.else_block = keep_all(rest);
  } else if (accept("else")) {
    node.else_block = block();
  }
  const Assert* guard = node.then_block.size() == 1 ? node.then_block[0]->as<Assert>() : nullptr;
  if (guard == nullptr || tree_.text(guard->condition->range) != "raise")
    return out.push_back(keep(Stmt{node, header}));
  // As an `assert`, a guard on sizes is a precondition, and what follows it is under no branch.
  const Expr* holds = keep(Expr{Unary{Operator::Not, node.condition}, node.condition->range});
  out.push_back(keep(Stmt{Assert{holds, guard->message}, header}));
  out.insert(out.end(), node.else_block.begin(), node.else_block.end());
}

const Stmt* Parser::loop() {
  const uint32_t begin = here();
  Loop node{};
  if (accept("while")) {
    node.source = expression();
  } else {
    ++at_;
    node.target = target_list();
    declare(node.target, scopes_.back().locals);
    expect("in");
    node.source = expression_list();
  }
  const Range header = since(begin);
  Loop* outer = std::exchange(scopes_.back().loop, &node);
  node.body = block();
  scopes_.back().loop = outer;
  if (at("else")) unsupported(range_of(peek().text), "`else` after a loop", "set a flag before `break`");
  return keep(Stmt{node, header});
}

const Stmt* Parser::class_definition() {
  const uint32_t begin = here();
  ++at_;
  Class node{.name = expect_name()};
  if (depth_ > class_depth_ || depth_ > 1)
    unsupported(since(begin), "a class inside a block", "move it to the top level");
  ExprList bases;
  if (accept("(")) {
    for (const Argument& argument : arguments()) bases.push_back(argument.value);
  }
  node.bases = keep_all(bases);
  const Range header = since(begin);
  ++class_depth_;
  node.body = block();
  --class_depth_;
  return keep(Stmt{node, header});
}

const Stmt* Parser::definition(bool is_evaluated) {
  ExprList decorators;
  while (accept("@")) {
    decorators.push_back(expression());
    if (!accept(TokenKind::Newline)) expected("the end of the line");
  }
  if (at("class"))
    unsupported(decorators[0]->range, "a decorated class", "derive it from `typing.NamedTuple`");
  expect("def");
  const Expr* target = name();
  declare(target, scopes_.back().locals);
  Function* function = keep(
      Function{.name = target->as<Name>()->text, .range = target->range, .decorators = keep_all(decorators)});
  expect("(");
  const size_t header_use = uses_.size();
  function->parameters = parameters(")", is_evaluated);
  if (accept("->")) function->returns = is_evaluated ? skipped_expression() : expression();
  function_body(*function, header_use, false);
  return keep(Stmt{Define{target, function}, target->range});
}

std::span<const Parameter> Parser::parameters(std::string_view closer, bool is_evaluated) {
  using enum Parameter::Kind;
  const auto value = [&] { return is_evaluated ? skipped_expression() : expression(); };
  std::vector<Parameter> result;
  Parameter::Kind kind = Ordinary;
  while (!at(closer)) {
    const bool is_starred = accept("*");
    if (is_starred) kind = KeywordOnly;
    if (accept("/")) {
      for (Parameter& parameter : result) parameter.kind = PositionalOnly;
    } else if (!is_starred || !at(",")) {
      Parameter parameter{.name = expect_name(), .kind = is_starred ? Variadic : kind};
      parameter.range = range_of(parameter.name);
      if (closer == ")" && accept(":")) parameter.annotation = value();
      if (accept("=")) parameter.default_value = value();
      result.push_back(parameter);
    }
    if (!accept(",")) break;
  }
  expect(closer);
  return keep_all(result);
}

const Expr* Parser::skipped_expression() {
  const uint32_t begin = here();
  int open = 0;  // Brackets, and the parameters of a lambda outside them.
  for (int lambdas = 0; !at(TokenKind::Newline); ++at_) {
    if (open == 0 && lambdas == 0 && (at(",") || at(")") || at("=") || at(":"))) break;
    if (open == 0) lambdas += at("lambda") ? 1 : at(":") ? -1 : 0;
    open += at("(") || at("[") || at("{") ? 1 : at(")") || at("]") || at("}") ? -1 : 0;
  }
  return make(StringLiteral{tree_.text(since(begin))}, begin);
}

void Parser::function_body(Function& function, size_t header_use, bool is_lambda) {
  const size_t first_use = uses_.size();
  Scope& scope = scopes_.emplace_back();
  for (const Parameter& parameter : function.parameters) {
    if (!scope.locals.try_emplace(parameter.name, scope.slots++).second) {
      fail(parameter.range, fmt::format("two parameters are named `{}`", parameter.name), "rename one");
    }
  }
  if (is_lambda) {
    const Expr* value = expression();
    function.body = keep_all(StmtList{keep(Stmt{Return{value}, value->range})});
  } else {
    function.body = block();
  }
  if (const auto* first = function.body.empty() ? nullptr : function.body[0]->as<Evaluate>()) {
    if (const auto* text = first->value->as<StringLiteral>()) {
      function.docstring = text->value;
      function.body = function.body.subspan(1);
    }
  }
  resolve(scopes_.back().locals, first_use, true);
  function.slots = scopes_.back().slots;
  scopes_.pop_back();
  if (scopes_.size() == 1) {
    ExprList globals;
    for (const Use& use : std::span(uses_).subspan(first_use)) globals.push_back(use.path);
    function.globals = keep_all(globals);
    function.matches = keep_all(matches_);
    if (!is_lambda) return;
  }
  std::vector<Capture> captures;
  for (const Use& use : std::span(uses_).subspan(header_use)) captures.push_back({use.name, use.name->hops});
  function.captures = keep_all(captures);
}

}  // namespace nybble::syntax
