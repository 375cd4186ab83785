// The global names that a function can see. Scopes never change once built, so threads share them.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "check/check.h"
#include "check/lost_writes.h"
#include "syntax/diagnostic.h"
#include "syntax/tree.h"

namespace nybble::check {

using KnownByName = std::map<std::string, Known, std::less<>>;

/// What Python had evaluated when a decorator ran.
struct Evaluated {
  KnownByName captured;  // By dotted path.
  KnownByName annotations;
  KnownByName defaults;
};

struct Scope {
  /// Indexes the top-level statements without running them: a global is evaluated when it is first used.
  /// A statement that cannot stand at the top level is thrown as a fault, or added to `faults`.
  Scope(std::shared_ptr<const syntax::Tree> source, bool in_library,
        std::vector<syntax::Diagnostic>* faults = nullptr);

  /// The last statement that binds the name and starts before the offset, or null.
  const syntax::Stmt* find(std::string_view name, uint32_t before = UINT32_MAX) const;

  std::shared_ptr<const syntax::Tree> tree;
  bool is_library;
  std::unordered_map<std::string_view, std::vector<const syntax::Stmt*>> bindings;
  std::vector<std::string_view> star_imports;
  std::optional<Evaluated> evaluated;
  /// The signatures that can stand for their functions, and nothing for a function that has an error. Filled
  /// while the file is checked, before any other thread sees it.
  std::unordered_map<const syntax::Function*, std::optional<Type>> summaries;
  /// Whether a write that nothing reads is let be. A saved file keeps the meaning that it was saved with.
  bool is_saved = false;
  /// The augmented assignments that are faults if they meet a tensor. Filled as `summaries` is.
  std::unordered_map<const syntax::Stmt*, LostWrite> lost_writes;
  /// The names of its data types, each defined on first use, under a lock.
  mutable std::map<const syntax::Stmt*, Type> data_types;
};

/// As its callers write it: the library's `_method_reshape` is `reshape`.
std::string_view written_name(const Scope& scope, const syntax::Function& function);

struct Definition {
  std::shared_ptr<const Scope> scope;
  const syntax::Function* syntax;
  Description description{};  // Empty in the library.
};

/// The files of `stdlib/`, parsed on first use.
class Library {
 public:
  static const Library& get();

  /// The file that defines a name, public or private, or null.
  std::shared_ptr<const Scope> owner_of(std::string_view name) const;
  /// Of the public functions, or of all that start with a prefix; sorted.
  std::vector<std::string> function_names(std::string_view prefix = {}) const;

 private:
  Library();

  std::unordered_map<std::string_view, std::shared_ptr<const Scope>> owners_;
};

}  // namespace nybble::check
