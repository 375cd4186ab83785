// A recursive-descent parser, private to this folder. It also gives each local variable its slot.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "syntax/diagnostic.h"
#include "syntax/lexer.h"
#include "syntax/tree.h"

namespace nybble::syntax {

class Parser {
 public:
  /// Without `faults`, the first fault is thrown.
  Parser(Tree& tree, std::vector<Diagnostic>* faults);

  Block module();
  Block evaluated_function();

 private:
  using ExprList = std::vector<const Expr*>;
  using StmtList = std::vector<const Stmt*>;
  using Slots = std::unordered_map<std::string_view, int>;

  /// A name that no scope has claimed yet.
  struct Use {
    Name* name;
    const Expr* path;  // The name with the attributes that follow it.
  };
  struct Scope {
    Slots locals;
    int slots = 0;
    Loop* loop = nullptr;
  };
  /// An expression that is not yet part of another.
  struct Subtree {
    uint32_t begin;
    int height;
  };
  /// Counts one level of nesting while it lives.
  class Nested {
   public:
    explicit Nested(Parser& parser);
    ~Nested() { --parser_.depth_; }

   private:
    Parser& parser_;
  };

  // Tokens and nodes: parser.cpp.
  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(at_ + ahead, tokens_.size() - 1)]; }
  bool at(std::string_view text) const { return tokens_[at_].text == text; }
  bool at(TokenKind kind) const { return tokens_[at_].kind == kind; }
  bool accept(auto what) {
    if (!at(what)) return false;
    ++at_;
    return true;
  }
  void expect(std::string_view text);
  std::string_view expect_name();
  Range range_of(std::string_view text) const;
  uint32_t here() const { return range_of(peek().text).begin; }
  Range since(uint32_t begin) const { return {begin, range_of(tokens_[at_ - 1].text).end}; }
  [[noreturn]] void fail(Range range, std::string_view message, std::string_view way_out) const;
  [[noreturn]] void expected(std::string_view what) const;
  [[noreturn]] void unsupported(Range range, std::string_view what, std::string_view way_out) const;
  void refuse_unsupported_token() const;

  template <class T>
  T* keep(T node) {
    return new (tree_.arena.allocate(sizeof(T), alignof(T))) T(node);
  }
  template <class T>
  std::span<const T> keep_all(const std::vector<T>& items) {
    if (items.empty()) return {};
    T* kept = std::pmr::polymorphic_allocator<T>(&tree_.arena).allocate(items.size());
    std::uninitialized_copy(items.begin(), items.end(), kept);
    return {kept, items.size()};
  }
  std::string_view keep_text(std::string_view text);
  const Expr* make(const Expr::Node& node, uint32_t begin);

  // Scopes: parser.cpp.
  const Expr* name();
  void declare(const Expr* target, Slots& slots);
  void resolve(const Slots& slots, size_t first_use, bool leaves_function);

  // literals.cpp.
  const Expr* number();
  const Expr* strings();
  size_t unescape(std::string_view body, size_t at, std::string& out) const;
  const Expr* format_field(std::string_view field);

  // expressions.cpp.
  const Expr* expression_list();
  const Expr* target_list();
  const Expr* item();
  const Expr* expression();
  const Expr* logical(bool is_and);
  const Expr* negation();
  const Expr* comparison();
  std::optional<Operator> comparison_operator();
  const Expr* binary(int least_precedence);
  const Expr* unary();
  const Expr* postfix();
  const Expr* atom();
  const Expr* bracketed(std::string_view closer);
  const Expr* comprehension(const Expr* element, size_t first_use);
  std::span<const Argument> arguments();
  const Expr* subscript();
  const Expr* slice();
  const Expr* lambda();
  static std::optional<Operator> augmented_operator(std::string_view text);

  // patterns.cpp.
  bool at_match() const;
  const Stmt* match_statement();
  const Expr* pattern_list();
  const Expr* pattern();
  const Expr* closed_pattern();
  const Expr* capture_pattern();

  // statements.cpp.
  void recover(size_t first_token);
  void statement(StmtList& out);
  void simple_statement(StmtList& out);
  Stmt::Node assignment();
  void imports(StmtList& out);
  std::string_view dotted_name();
  Block block();
  void if_statement(StmtList& out);
  Assert raised();
  const Stmt* loop();
  const Stmt* class_definition();
  const Stmt* definition(bool is_evaluated);
  std::span<const Parameter> parameters(std::string_view closer, bool is_evaluated);
  const Expr* skipped_expression();
  void function_body(Function& function, size_t header_use, bool is_lambda);
  bool skip_main_block();
  void skip_line();

  Tree& tree_;
  std::vector<Diagnostic>* faults_;
  std::vector<Token> tokens_;
  size_t at_ = 0;
  int depth_ = 0;
  std::vector<Scope> scopes_{1};  // The first is the module's.
  std::vector<Use> uses_;
  std::vector<Subtree> subtrees_;
  StmtList matches_;
  int class_depth_ = 0;
};

}  // namespace nybble::syntax
