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
};

/// Checks the call, as many times as it takes to fill `assumptions`.
CheckedCall check_call(const Definition& definition, std::span<const Argument> arguments, Purpose purpose,
                       Assumptions& assumptions);

}  // namespace nybble::check
