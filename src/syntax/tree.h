// The syntax tree. Nodes are plain data in their tree's arena, and their text points into its source.
#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <variant>
#include <vector>

#include "nybble/span.h"

namespace nybble::syntax {

/// Bytes of the tree's source.
struct Range {
  uint32_t begin = 0;
  uint32_t end = 0;
};

struct Expr;
struct Stmt;
struct Function;
using Exprs = std::span<const Expr* const>;
using Block = std::span<const Stmt* const>;

enum class Operator : uint8_t {
  Add,
  Sub,
  Mul,
  Div,
  FloorDiv,
  Mod,
  Pow,
  MatMul,
  And,
  Or,
  Xor,
  ShiftLeft,
  ShiftRight,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  Is,
  IsNot,
  In,
  NotIn,
  Negate,
  Plus,
  Invert,
  Not,
  As,  // In patterns only.
};

std::string_view spelling_of(Operator op);

/// The parser resolves locals: the variable is in `slot` of the function `hops` levels out.
struct Name {
  static constexpr int global = -1;
  std::string_view text;
  int slot = global;
  int hops = 0;
};
enum class Singleton : uint8_t { None, True, False, Ellipsis };
struct IntegerLiteral {
  __int128 value;
};
struct FloatLiteral {
  double value;
  bool is_imaginary;
};
struct StringLiteral {
  std::string_view value;
};
/// An f-string: the parts' texts, joined.
struct FormatString {
  Exprs parts;
};
/// A tuple or a list, which differ only as a subscript.
struct Sequence {
  Exprs items;
  bool is_list = false;
};
struct Starred {
  const Expr* value;
};
struct Unary {
  Operator op;
  const Expr* operand;
};
struct Binary {
  Operator op;
  const Expr* left;
  const Expr* right;
};
/// `and` or `or`. `a < b < c` is parsed as `a < b and b < c`, since evaluating `b` has no effect.
struct Logical {
  bool is_and;
  const Expr* left;
  const Expr* right;
};
struct Conditional {
  const Expr* condition;
  const Expr* if_true;
  const Expr* if_false;
};
struct Lambda {
  const Function* function;
};
struct Argument {
  std::string_view keyword;  // Empty if positional.
  const Expr* value;
};
struct Call {
  const Expr* callee;
  std::span<const Argument> arguments;
};
struct Attribute {
  const Expr* object;
  std::string_view name;
};
struct Subscript {
  const Expr* object;
  const Expr* index;
};
/// A missing bound is null.
struct Slice {
  const Expr* start;
  const Expr* stop;
  const Expr* step;
};
/// `for target in source`, or with no target `if source`.
struct Clause {
  const Expr* target;
  const Expr* source;
};
/// Its variables have slots of their own in the function around it.
struct Comprehension {
  const Expr* element;
  std::span<const Clause> clauses;
};

struct Expr {
  using Node = std::variant<Name, Singleton, IntegerLiteral, FloatLiteral, StringLiteral, FormatString,
                            Sequence, Starred, Unary, Binary, Logical, Conditional, Lambda, Call, Attribute,
                            Subscript, Slice, Comprehension>;
  Node node;
  Range range;

  template <class T>
  const T* as() const {
    return std::get_if<T>(&node);
  }
};

struct Parameter {
  enum class Kind : uint8_t { Ordinary, PositionalOnly, KeywordOnly, Variadic };
  std::string_view name;
  Range range;
  Kind kind = Kind::Ordinary;
  const Expr* annotation = nullptr;
  const Expr* default_value = nullptr;
};

/// A name that a local function takes from outside. It is `name->hops - depth` levels out from the function
/// in which that one is defined.
struct Capture {
  const Name* name;
  int depth;
};

/// A `def` or a lambda. Parameter i is in slot i.
struct Function {
  std::string_view name;
  Range range;  // Of the name.
  Exprs decorators;
  std::span<const Parameter> parameters;
  const Expr* returns = nullptr;
  std::string_view docstring;
  Block body;
  int slots = 0;
  /// In a top-level function, each use of a global with the attributes that follow it: `K`, `config.eps`.
  Exprs globals;
  /// In a top-level function, every `match` statement at any depth.
  Block matches;
  /// In a local function, each use of a name that is not its own, in its header too.
  std::span<const Capture> captures;
};

struct Evaluate {
  const Expr* value;
};
/// `a = b = value`, or `a: annotation = value`. `a += b` is parsed as `a = a + b`.
struct Assign {
  Exprs targets;
  const Expr* annotation;
  const Expr* value;  // Null in a bare declaration.
};
struct Return {
  const Expr* value;  // May be null.
};
struct Assert {
  const Expr* condition;
  const Expr* message;  // May be null.
};
struct If {
  const Expr* condition;
  Block then_block;
  Block else_block;
};
/// `for target in source`, or with no target `while source`.
struct Loop {
  const Expr* target;
  const Expr* source;
  Block body;
  bool has_break;
  bool has_continue;
};
/// A pattern is kept as the expression that it looks like: a `Name` captures (or is `_`), a `Call` takes a
/// constructor or a record apart, a `Sequence` a tuple, and a literal or an `Attribute` is compared. `|` and
/// `as` are `Binary`.
struct Case {
  const Expr* pattern;
  const Expr* guard;  // May be null.
  Block body;
};
struct Match {
  const Expr* subject;
  std::span<const Case> cases;
};
enum class Jump : uint8_t { Break, Continue };
struct Define {
  const Expr* target;
  const Function* function;
};
/// A record; or a data type, whose body holds a class for each constructor.
struct Class {
  std::string_view name;
  Exprs bases;
  Block body;
};
/// One name of an `import` or `from` statement. `member` is empty for the module itself, and may be `*`.
struct Import {
  std::string_view module;
  std::string_view member;
  std::string_view alias;
};

struct Stmt {
  using Node = std::variant<Evaluate, Assign, Return, Assert, If, Loop, Jump, Define, Class, Import, Match>;
  Node node;
  Range range;  // Of a compound statement, its header.

  template <class T>
  const T* as() const {
    return std::get_if<T>(&node);
  }
};

struct Tree {
  std::shared_ptr<const SourceFile> file;
  std::pmr::monotonic_buffer_resource arena;
  Block body;
  int slots = 0;  // For comprehensions outside any function.
  /// What top-level statements with faults would have defined. See `parse_module`.
  std::vector<std::string_view> broken_names;

  Span span(Range range) const { return {file, range.begin, range.end}; }
  std::string_view text(Range range) const {
    return std::string_view(file->text).substr(range.begin, range.end - range.begin);
  }
};

}  // namespace nybble::syntax
