// What becomes of an obligation on sizes: a proof, a type error, a precondition or a check in place.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "check/assumptions.h"
#include "check/builder.h"
#include "check/reporter.h"

namespace nybble::check {

/// What to say if an obligation fails, now or when the kernel runs.
struct Complaint {
  ErrorCode code;
  std::string what;
  graph::Message detail;  // With the sizes, by name or by value.
};
/// Keeps a user's braces from being read as a `graph::Message`'s.
std::string without_placeholders(std::string text);
using Complain = std::function<Complaint()>;

class Sizes {
 public:
  Sizes(const Reporter& reporter, Builder& builder, Assumptions& assumptions)
      : reporter_(reporter), builder_(builder), assumptions_(assumptions) {}

  Verdict decide(const SizeFact& written) const;
  bool proves(const SizeFact& fact) const { return decide(fact) == Verdict::Proved; }
  bool proves_equal(const Size& a, const Size& b) const { return a == b || proves(SizeFact::equal(a, b)); }
  /// Simplified by what is known here.
  Size least(const Size& a, const Size& b) const;
  Size greatest(const Size& a, const Size& b) const;

  /// Makes the fact true from here on. This is also how a user declares one.
  void require(const SizeFact& fact, const Complain& complain);
  /// Likewise, but an open equality between named sizes is a type error.
  void require_equal(const Size& first, const Size& second, const Complain& complain);
  /// `size` as the extent of an axis: not negative.
  Size extent(const Size& size);
  /// A new `?` with this value.
  Size forget(const Size& size);

  /// In the user's names. Whatever depends on a `?` is one too.
  std::string show(const Size& size) const;

 private:
  [[noreturn]] void fail(const Complaint& complaint, std::string_view advice = {}) const;
  bool learn(const Size& zero) const;

  const Reporter& reporter_;
  Builder& builder_;
  Assumptions& assumptions_;
};

/// `pattern` has unknowns, and must equal `actual`.
struct Equation {
  Size pattern;
  Size actual;
};
struct Solution {
  size_t equation;
  Size variable;
  Size value;  // Rounded down, so the equation is still to be checked.
};
/// Solves each equation that is, or becomes, linear in its only unknown. `is_known` says which variables are
/// not unknowns, and `accept` must make the solved one known.
void solve_equations(std::span<const Equation> equations, const std::function<bool(const Size&)>& is_known,
                     const std::function<void(const Solution&)>& accept);

}  // namespace nybble::check
