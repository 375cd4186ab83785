#include <iterator>

#include "syntax/parser.h"

namespace nybble::syntax {
namespace {

struct OperatorRow {
  std::string_view spelling;
  int precedence = 0;  // Of the left-associative binary operators.
};

/// In the order of `Operator`.
constexpr OperatorRow operators[] = {
    {"+", 5},   {"-", 5},  {"*", 6},   {"/", 6}, {"//", 6}, {"%", 6}, {"**"},  {"@", 6}, {"&", 3}, {"|", 1},
    {"^", 2},   {"<<", 4}, {">>", 4},  {"=="},   {"!="},    {"<"},    {"<="},  {">"},    {">="},   {"is"},
    {"is not"}, {"in"},    {"not in"}, {"-"},    {"+"},     {"~"},    {"not"}, {"as"}};
static_assert(std::size(operators) == static_cast<size_t>(Operator::As) + 1);

std::optional<Operator> find_operator(std::string_view text, Operator first, Operator last) {
  if (text.empty()) return std::nullopt;
  for (auto i = static_cast<size_t>(first); i <= static_cast<size_t>(last); ++i) {
    if (operators[i].spelling[0] == text[0] && operators[i].spelling == text) return static_cast<Operator>(i);
  }
  return std::nullopt;
}

}  // namespace

std::string_view spelling_of(Operator op) { return operators[static_cast<size_t>(op)].spelling; }

std::optional<Operator> Parser::augmented_operator(std::string_view text) {
  if (!text.ends_with('=')) return std::nullopt;
  return find_operator(text.substr(0, text.size() - 1), Operator::Add, Operator::ShiftRight);
}

const Expr* Parser::expression_list() {
  const uint32_t begin = here();
  const Expr* first = item();
  if (!at(",")) return first;
  ExprList items{first};
  while (accept(",") && !at(TokenKind::Newline) && !at("=") && !at(":") && !at(";")) items.push_back(item());
  return make(Sequence{keep_all(items)}, begin);
}

/// What stands between `for` and `in`.
const Expr* Parser::target_list() {
  const uint32_t begin = here();
  ExprList items;
  do {
    const uint32_t star = here();
    items.push_back(accept("*") ? make(Starred{postfix()}, star) : postfix());
    if (items.size() == 1 && !at(",")) return items[0];
  } while (accept(",") && !at("in"));
  return make(Sequence{keep_all(items)}, begin);
}

const Expr* Parser::item() {
  const uint32_t begin = here();
  return accept("*") ? make(Starred{binary(1)}, begin) : expression();
}

const Expr* Parser::expression() {
  const Nested nested(*this);
  if (at("lambda")) return lambda();
  const uint32_t begin = here();
  const Expr* value = logical(false);
  if (!accept("if")) return value;
  const Expr* condition = logical(false);
  expect("else");
  return make(Conditional{condition, value, expression()}, begin);
}

const Expr* Parser::logical(bool is_and) {
  const uint32_t begin = here();
  const auto operand = [&] { return is_and ? negation() : logical(true); };
  const Expr* left = operand();
  while (is_and ? accept("and") : accept("or")) left = make(Logical{is_and, left, operand()}, begin);
  return left;
}

const Expr* Parser::negation() {
  const uint32_t begin = here();
  if (!accept("not")) return comparison();
  const Nested nested(*this);
  return make(Unary{Operator::Not, negation()}, begin);
}

std::optional<Operator> Parser::comparison_operator() {
  if (accept("is")) return accept("not") ? Operator::IsNot : Operator::Is;
  if (accept("not")) {
    expect("in");
    return Operator::NotIn;
  }
  const auto op = find_operator(peek().text, Operator::Equal, Operator::In);
  if (op) ++at_;
  return op;
}

const Expr* Parser::comparison() {
  const uint32_t begin = here();
  const Expr* left = binary(1);
  const Expr* chain = nullptr;
  while (const auto op = comparison_operator()) {
    const Expr* right = binary(1);
    const Expr* link = make(Binary{*op, left, right}, chain != nullptr ? left->range.begin : begin);
    chain = chain != nullptr ? make(Logical{true, chain, link}, begin) : link;
    left = right;
  }
  return chain != nullptr ? chain : left;
}

const Expr* Parser::binary(int least_precedence) {
  const uint32_t begin = here();
  const Expr* left = unary();
  while (const auto op = find_operator(peek().text, Operator::Add, Operator::ShiftRight)) {
    const int precedence = operators[static_cast<size_t>(*op)].precedence;
    if (precedence < least_precedence) break;
    ++at_;
    left = make(Binary{*op, left, binary(precedence + 1)}, begin);
  }
  return left;
}

const Expr* Parser::unary() {
  const uint32_t begin = here();
  if (const auto op = find_operator(peek().text, Operator::Negate, Operator::Invert)) {
    const Nested nested(*this);
    ++at_;
    return make(Unary{*op, unary()}, begin);
  }
  const Expr* base = postfix();
  if (!accept("**")) return base;
  const Nested nested(*this);
  return make(Binary{Operator::Pow, base, unary()}, begin);
}

const Expr* Parser::postfix() {
  const uint32_t begin = here();
  const Expr* value = atom();
  while (true) {
    if (accept(".")) {
      const bool extends_path = !uses_.empty() && uses_.back().path == value;
      value = make(Attribute{value, expect_name()}, begin);
      if (extends_path) uses_.back().path = value;
    } else if (accept("(")) {
      value = make(Call{value, arguments()}, begin);
    } else if (accept("[")) {
      value = make(Subscript{value, subscript()}, begin);
    } else {
      return value;
    }
  }
}

const Expr* Parser::atom() {
  if (at(TokenKind::Name)) return name();
  if (at(TokenKind::Number)) return number();
  if (at(TokenKind::String)) return strings();
  if (at("(")) return bracketed(")");
  if (at("[")) return bracketed("]");
  const uint32_t begin = here();
  if (accept("None")) return make(Singleton::None, begin);
  if (accept("True")) return make(Singleton::True, begin);
  if (accept("False")) return make(Singleton::False, begin);
  if (accept("...")) return make(Singleton::Ellipsis, begin);
  expected("an expression");
}

const Expr* Parser::bracketed(std::string_view closer) {
  const Nested nested(*this);
  const uint32_t begin = here();
  const size_t first_use = uses_.size();
  ++at_;
  ExprList items;
  while (!at(closer)) {
    const Expr* value = item();
    if (items.empty() && (at("for") || (closer == ")" && at(")")))) {
      if (at("for")) value = comprehension(value, first_use);
      expect(closer);
      return value;
    }
    items.push_back(value);
    if (!accept(",")) break;
  }
  expect(closer);
  return make(Sequence{keep_all(items), closer == "]"}, begin);
}

const Expr* Parser::comprehension(const Expr* element, size_t first_use) {
  std::vector<Clause> clauses;
  Slots variables;
  std::vector<Use> outer_uses;  // The first source cannot see the variables.
  while (at("for") || at("if")) {
    const Expr* target = nullptr;
    if (!accept("if")) {
      ++at_;
      target = target_list();
      declare(target, variables);
      expect("in");
    }
    const size_t source_use = uses_.size();
    clauses.push_back({target, logical(false)});
    if (clauses.size() == 1) {
      outer_uses.assign(uses_.begin() + static_cast<ptrdiff_t>(source_use), uses_.end());
      uses_.resize(source_use);
    }
  }
  resolve(variables, first_use, false);
  uses_.insert(uses_.end(), outer_uses.begin(), outer_uses.end());
  return make(Comprehension{element, keep_all(clauses)}, element->range.begin);
}

std::span<const Argument> Parser::arguments() {
  std::vector<Argument> result;
  while (!at(")")) {
    Argument argument{};
    if (at(TokenKind::Name) && peek(1).text == "=") {
      argument.keyword = expect_name();
      ++at_;
    }
    const size_t first_use = uses_.size();
    argument.value = item();
    if (at("for")) argument.value = comprehension(argument.value, first_use);
    if (argument.keyword.empty() && !result.empty() && !result.back().keyword.empty()) {
      fail(argument.value->range, "a positional argument follows a keyword argument", "move it before them");
    }
    result.push_back(argument);
    if (!accept(",")) break;
  }
  expect(")");
  return keep_all(result);
}

const Expr* Parser::subscript() {
  const uint32_t begin = here();
  const Expr* index = slice();
  if (at(",") || index->as<Starred>() != nullptr) {
    ExprList items{index};
    while (accept(",") && !at("]")) items.push_back(slice());
    index = make(Sequence{keep_all(items)}, begin);
  }
  expect("]");
  return index;
}

const Expr* Parser::slice() {
  const uint32_t begin = here();
  const auto bound = [&] { return at(":") || at(",") || at("]") ? nullptr : expression(); };
  const Expr* start = at(":") ? nullptr : item();
  if (!accept(":")) return start;
  const Expr* stop = bound();
  return make(Slice{start, stop, accept(":") ? bound() : nullptr}, begin);
}

const Expr* Parser::lambda() {
  const uint32_t begin = here();
  Function* function = keep(Function{.name = "lambda", .range = range_of(tokens_[at_++].text)});
  const size_t header_use = uses_.size();
  function->parameters = parameters(":", false);
  function_body(*function, header_use, true);
  return make(Lambda{function}, begin);
}

}  // namespace nybble::syntax
