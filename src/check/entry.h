// A call from the host: its arguments become the graph's parameters, and its result the graph's results.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "check/assumptions.h"
#include "check/check.h"
#include "check/scope.h"

namespace nybble::check {

struct Context;

enum class Purpose : uint8_t {
  Call,
  /// Any call with these dtypes and ranks, as a built library must take: `?` may be 1.
  EveryCall,
  /// The arguments are stand-ins for any that fit. `?` may be 1, and a misfit is no fault of a caller's.
  Definition,
};

struct CheckedCall {
  graph::Function function;  // Not pruned.
  Known result;
  std::string parameters;  // As in the signature, less the brackets.
  std::string result_type;
  std::string conditions;  // " where ...", or empty.
  std::vector<std::pair<size_t, Type>> data_leaves;
  std::vector<size_t> consumed_leaves;

  // Only for a definition.
  /// From the arguments that were given to the result, generalised, in the user's sizes.
  std::optional<Type> type;
  /// Whether the result is made of tensors and data alone, so that its type says all there is to know.
  bool is_result_plain = false;
};

/// Checks the call, as many times as it takes to fill `assumptions`. With `faults`, it goes on past each
/// statement that has one. A definition may throw `NeedsCall` or `Poisoned`.
CheckedCall check_call(const Definition& definition, std::span<const Argument> arguments, Purpose purpose,
                       Assumptions& assumptions, std::vector<syntax::Diagnostic>* faults = nullptr);

/// For a constant, an annotation or a default that has no value, since what computes it never returns.
[[noreturn]] void refuse_endless(const Context& context);

}  // namespace nybble::check
