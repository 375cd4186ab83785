// What checking a body teaches about its arguments: that a number is needed at compile time, that two sizes
// are equal, that a size is a multiple of 32. Each lesson is recorded here and the check starts again, so the
// final graph is built knowing all of them, and equal sizes are the same expression everywhere in it.
//
// A function of a thousand tensors has a thousand lessons on sizes. So after the first few an attempt goes
// on, *stale*, to gather the rest of them. It is good for nothing else.
#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "nybble/size.h"
#include "nybble/span.h"
#include "nybble/type.h"
#include "syntax/diagnostic.h"
#include "types/compare.h"

namespace nybble::syntax {
struct Function;
}

namespace nybble::check {

/// Thrown to start again, after `Assumptions` has changed.
struct Restart {};

enum class SizeKind : uint8_t {
  Named,     // In an annotation. It equals another size only if the user says so.
  Inferred,  // An axis of a bare parameter, other than a unit axis. It becomes whatever the body needs.
  Hidden,    // `?`, and every size that is made while the kernel runs.
};

/// Something that a signature shows after `where`.
struct Condition {
  std::string text;
  SizeFact fact;
};

class Assumptions {
 public:
  /// Leaves of the call that are numbers; those that are bools; and those that are taken at compile time.
  std::set<size_t> number_leaves, flag_leaves, fixed_leaves;
  /// Whether the call, not the source, made some axis 1. A named size may then turn out to be 1 too.
  bool has_unit_axis = false;

  /// What each place that makes a type has learned: see `typing.h`.
  std::map<uint64_t, Type> types;
  int type_lessons = 0;
  /// Whether a variable is read that holds different functions on different paths.
  bool boxes_functions = false;

  /// Of the last attempt, where a function was checked without a call: whether it guessed at the type of a
  /// bare parameter; whether it took one for a bool; and whether no other guess could avoid an infinite type.
  bool has_guessed = false;
  bool has_guessed_truth = false;
  bool is_surely_infinite = false;

  bool is_stale = false;
  /// Before a lesson of any other kind.
  void restart_if_stale() const {
    if (is_stale) throw Restart{};
  }

  /// Whether calls of the function are made as the kernel runs.
  bool is_routine(const syntax::Function& function) const { return routines_.contains(&function); }
  /// The function has called itself: under a branch, or else until a limit was met. Restarts the check,
  /// unless it has failed as a routine; past the limit, that fault is thrown.
  void note_recursion(const syntax::Function& function, bool is_at_limit);
  /// Restarts the check with the function inlined, unless that is known to have no end.
  void inline_again(const syntax::Function& function, const syntax::Diagnostic& fault);
  /// Makes a routine again of each function that failed as one.
  void forgive_routines();

  /// The same variable in every attempt.
  const Type& type_variable(const std::string& name);
  Size variable(const std::string& key, std::string name, SizeKind kind);
  SizeKind kind_of(const Size& variable) const;
  bool mentions(const Size& size, SizeKind kind) const;
  /// Whether this is a whole axis of a bare parameter.
  bool is_never_one(const Size& variable) const {
    return kind_of(variable) == SizeKind::Inferred && !quotients_.contains(variable.id());
  }

  Size resolve(const Size& size) const { return size.substitute(solved_); }
  /// Of a size that this attempt made.
  Size current(const Size& size) const { return is_stale ? resolve(size) : size; }
  /// These restart the check, or leave it stale.
  void solve(const Size& variable, const Size& value, const Span& reason);
  void solve_as_multiple(const Size& variable, int64_t factor, const Span& reason);
  /// The operation that solved a variable in this size.
  std::optional<Span> reason_for(const Size& size) const;
  /// What was solved, apart from equalities that the types themselves show.
  const std::vector<Condition>& conditions() const { return conditions_; }

  /// In the user's variables: `k` for `32 * q`.
  Size as_written(const Size& size) const;
  /// A value that fits what was solved, if every free size is `free_size`, or the next multiple that it must
  /// be.
  Size example(const Size& size, int64_t free_size) const;

 private:
  struct Quotient {
    Size whole;
    int64_t factor;
  };

  std::map<std::string, Size> variables_;
  std::map<VariableId, SizeKind> kinds_;
  Substitution solved_;
  std::set<VariableId> in_solutions_;
  std::map<VariableId, Span> reasons_;
  std::map<VariableId, Quotient> quotients_;
  std::vector<Condition> conditions_;
  std::map<std::string, Type> type_variables_;
  std::map<const syntax::Function*, bool> routines_;  // Whether inlining has met a limit.
  std::map<const syntax::Function*, syntax::Diagnostic> failed_routines_;
};

/// Whether it has no division, minimum or maximum.
bool is_polynomial(const Size& size);

}  // namespace nybble::check
