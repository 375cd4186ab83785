// What every typing rule works with.
#pragma once

#include <string>
#include <string_view>

#include "check/assumptions.h"
#include "check/builder.h"
#include "check/reporter.h"
#include "check/sizes.h"
#include "check/typing.h"
#include "check/value.h"

namespace nybble::check {

constexpr size_t max_rank = 16;

class Routines;

/// One attempt at checking a function.
struct Context {
  explicit Context(Assumptions& lessons) : assumptions(lessons) {}

  Assumptions& assumptions;
  Reporter reporter;
  Builder builder{reporter};
  Sizes sizes{reporter, builder, assumptions};
  Typing typing{reporter, sizes, assumptions};
  Routines* routines = nullptr;  // The evaluator's.

  /// Whether the function is checked without a call. No code is then made of the graph.
  bool is_definition = false;
  /// Whether it comes from a saved file, which must load even if a call of it would fail.
  bool is_saved = false;
  /// Whether the function being checked is about to be applied to whole tensors.
  bool is_batching = false;
  /// The decorated functions that have been entered.
  std::vector<Closure> decorated;
  /// If set, a statement of the outermost function that has a fault adds it here, and the check goes on.
  std::vector<Diagnostic>* faults = nullptr;

  /// Closes a path that `Unreachable` has cut short.
  void end_path();

  [[noreturn]] void fail(ErrorCode code, std::string_view message, std::string_view way_out = {}) const {
    reporter.fail(code, message, way_out);
  }
  /// "expected WHAT, but got VALUE".
  [[noreturn]] void expected(std::string_view what, const Value& value, std::string_view way_out = {}) const;

  DType dtype(const Tensor& tensor) const;
  const Shape& shape(const Tensor& tensor) const { return builder.type(tensor.id).shape; }
  /// A constant as itself, and anything else as its type.
  std::string show(const Value& value) const;
  std::string show(Values values, std::string_view separator) const;

  /// Restarts the check if the value depends on numbers that the call passed and could be built in.
  void want_constant(const Value& value);
  /// Likewise, but only for bools: a flag has few values, so building it in costs little.
  void want_flag(const Value& value);
  /// The Python number that a scalar is. `what` names its role, as in "an axis".
  Value constant(const Value& value, std::string_view what);
  int64_t constant_integer(const Value& value, std::string_view what);
  /// Counts a negative axis from the end.
  size_t axis(const Value& value, size_t rank);
  /// An integer scalar, known now or not.
  Size size(const Value& value, std::string_view what);
  DType dtype_named(const Value& value) const;
  const std::string& string(const Value& value, std::string_view what) const;

  /// A `bool` if it is known now, and otherwise a bool scalar.
  Value truth(const Value& value);
  Value test(const SizeFact& fact);
  /// A truth as a graph value.
  graph::Value condition(const Value& truth);
};

std::string to_string(Integer value);
/// Of the Python numbers that have this dtype: "bool", "int", "float" or "complex".
std::string_view python_type_name(DType dtype);

}  // namespace nybble::check
