// Unification, and relations between types that wait until they know enough.
#pragma once

#include <deque>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "nybble/export.h"
#include "nybble/type.h"

namespace nybble::types {

/// How a rule acts on what it finds. Each fault is reported at the relation's place in the source.
class Reporter {
 public:
  virtual ~Reporter() = default;

  virtual void unify(const Type& a, const Type& b) = 0;
  /// Fails if the fact is false. One that cannot be decided becomes a precondition.
  virtual void require(const SizeFact& fact) = 0;
  [[noreturn]] virtual void fail(std::string message) = 0;
};

/// Gets the relation with all that is known of its arguments. Returns false for "not yet", and is then asked
/// again whenever one of them gains information.
using Rule = std::function<bool(const Relation& relation, Reporter& reporter)>;

/// "identity" and "broadcast" are built in. Throws `Error` if the name is taken.
NYBBLE_API void register_relation(const std::string& name, Rule rule);
NYBBLE_API bool is_relation(const std::string& name);

/// Whatever fails throws `TypeError`.
class NYBBLE_API Solver {
 public:
  /// Fills holes so that the two are equal, and gives the result. Variables are rigid. `?` meets any size and
  /// gives `?`.
  Type unify(const Type& a, const Type& b, const Span& span = {});
  /// The type, with every hole that has been filled replaced.
  Type resolve(const Type& type) const;
  /// Likewise, but only at the top, where it also sees through aliases.
  Type head(const Type& type) const;

  /// A `Relation` or a `Fact`.
  void add(const Type& constraint);
  /// Runs rules until none has news. Returns whether every constraint is done with.
  bool solve();
  /// The constraints that are not: relations that wait, and facts that became preconditions.
  std::vector<Type> open_constraints() const;
  /// Fails at the first relation that still waits.
  void require_solved();

  struct Instance {
    Type function;                     // With no type parameters or constraints.
    std::vector<Type> type_arguments;  // One for each type parameter, to be resolved later.
  };
  /// One use of a generic function. Holes follow the given type arguments, and its constraints are added.
  Instance instantiate(const Type& function, std::span<const Type> type_arguments = {},
                       const Span& span = {});
  /// The result of calling a function, generic or not, or a hole that then becomes one.
  Type call(const Type& function, std::vector<Type> arguments, const Span& span = {});
  /// Fills the holes of a function's type with new type parameters, and gives it the open constraints.
  Type generalise(const Type& function);

  /// Bindings can be taken back, to a number that `mark` gave.
  size_t mark() const { return trail_.size(); }
  void undo(size_t mark);

 private:
  class Unifier;
  class RuleReporter;
  struct Pending {
    Type constraint;
    bool is_done = false;
    bool is_queued = true;
  };

  void bind(const Type& hole, const Type& type);
  void watch(const Type& type, size_t constraint);
  bool run(size_t constraint);
  bool settle(const SizeFact& written, const Span& span);
  Size resolve(const Size& size) const { return sizes_.empty() ? size : size.substitute(sizes_); }

  std::unordered_map<const Node*, Type> bindings_;
  std::vector<Type> trail_;                // The holes that are filled, in order.
  std::map<VariableId, Type> size_holes_;  // Those of the kind `ShapeVar` that the solver has met.
  std::map<VariableId, Size> sizes_;       // Their values.
  std::deque<Pending> constraints_;
  std::deque<size_t> queue_;
  std::unordered_multimap<const Node*, size_t> watchers_;
};

}  // namespace nybble::types
