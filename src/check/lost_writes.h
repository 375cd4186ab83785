// Everything is a value, so `x[i] = v` changes only the variable `x`. In NumPy it also changes every view of
// `x` and the caller's array, so a write that nothing reads afterwards was meant for one of those, if
// there are any.
#pragma once

#include <vector>

#include "syntax/diagnostic.h"
#include "syntax/tree.h"

namespace nybble::check {

struct LostWrite {
  /// Where the variable's value came from.
  enum class Origin : uint8_t { Other, Caller, Loop };
  const syntax::Stmt* statement;
  const syntax::Name* variable;
  /// `x += 1` is a fault only if `x` has an axis, since Python's numbers are values too.
  bool needs_tensor;
  Origin origin = Origin::Other;

  syntax::Diagnostic fault(const syntax::Tree& tree) const;
};

/// Of the function, and of those inside it. Every path counts, whatever its conditions.
std::vector<LostWrite> find_lost_writes(const syntax::Function& function);

/// The writes, read or not, that in NumPy would change the caller's value.
std::vector<LostWrite> writes_to_parameters(const syntax::Function& function);

/// The list in `list.append(item)`, which rebinds it as `x[i] = v` does. Null for any other expression.
const syntax::Expr* appended_list(const syntax::Expr& expr);

}  // namespace nybble::check
