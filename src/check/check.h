// The checker's interface: source and what is known of the arguments go in, a graph comes out.
#pragma once

#include <complex>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "ir/graph.h"
#include "nybble/dtype.h"
#include "types/span.h"

namespace nybble::check {

/// A function of the user's or of the library's, with the names that it can see.
struct Definition;
using Callable = std::shared_ptr<const Definition>;

struct Known;

/// Wide enough for i64 and u64 alike.
using Integer = __int128;

struct None {};
struct Ellipsis {};
/// `ny.TypeVar("T")`.
struct DTypeVariable {
  std::string name;
};
/// `f32[3, "n", None, ...]`. The element is a dtype or a dtype variable.
struct Annotation {
  std::shared_ptr<const Known> element;
  std::vector<Known> axes;
};
/// A `typing.NamedTuple` class.
struct RecordClass {
  std::string name;
  std::vector<std::string> fields;
  std::vector<Known> annotations;  // `None` where a field has none.
  std::vector<Known> defaults;     // Of the last fields.
  std::shared_ptr<void> host{};    // The caller's own class, for building results.
};
struct Tuple {
  std::vector<Known> items;
  std::shared_ptr<const RecordClass> record{};
};
/// A captured array.
struct ConstantArray {
  DType dtype;
  std::vector<int64_t> shape;
  std::shared_ptr<const std::vector<std::byte>> bytes;  // Unpacked and row-major.
};
/// A Python module that kernels may use: "nybble", "math" or "typing".
struct Import {
  std::string module;
};
/// A captured object that kernels cannot use. Naming it is an error, with this description.
struct Unusable {
  std::string description;
};
/// A tensor that a call passes. Only which axes are 1 may shape the graph; the sizes word errors.
struct TensorArgument {
  DType dtype;
  std::vector<int64_t> shape;
};

/// What the caller knows of a captured name or an argument.
struct Known {
  std::variant<None, Ellipsis, bool, Integer, double, std::complex<double>, std::string, DType, DTypeVariable,
               Annotation, Tuple, std::shared_ptr<const RecordClass>, ConstantArray, Callable, Import,
               Unusable, TensorArgument>
      value;
};

struct Module {
  std::vector<std::pair<std::string, Callable>> functions;  // In the order of the source.
};

/// Parses a whole file, and checks each function whose parameters say enough. Throws `CompileError`.
Module check_module(SourceFile source);

/// Looks up a free name of a decorated function, or a dotted path from one such as "config.eps".
using Resolver = std::function<std::optional<Known>(std::string_view path)>;

/// One decorated `def`, at any indentation, whose decorators are ignored. `annotations` (with "return") and
/// `defaults` are the evaluated ones, by parameter. `resolve` is not kept. Throws `CompileError`.
Callable define_function(SourceFile source, const std::map<std::string, Known>& annotations,
                         const std::map<std::string, Known>& defaults, const Resolver& resolve);

/// The functions that `ny.` offers, from the standard library and the built-ins alike.
std::vector<std::string> library_names();
/// Null if there is none.
Callable library_function(std::string_view name);

struct Description {
  std::string name;
  std::string docstring;
  std::vector<std::string> parameters;
  /// Such as `(x: f32[m, n], eps: f32) -> f32[m, n] where n % 32 == 0`. A template shows what is declared.
  std::string signature;
};
Description describe(const Callable& function);

struct Argument {
  std::string keyword;  // Empty if positional.
  Known value;
};

/// A function checked for one kind of call.
///
/// The leaves of a call are its tensors and numbers (bools included), in order, depth first through tuples.
/// A number is a run-time value, unless the function needs it at compile time, as an axis does.
struct Instance {
  /// Leaf i is parameter i, used or not. A number is a scalar: bool, i64, u64 (past i64's range) or f64.
  /// A complex tensor or number is a real one with a last axis of 2.
  std::shared_ptr<const graph::Function> function;
  /// The leaves whose values were built in. The instance serves only calls that repeat them.
  std::vector<size_t> fixed_leaves;
  /// The result, with a `TensorArgument` of empty shape for each of the function's results, in order. It may
  /// also hold compile-time values. A complex result is again a real one with a last axis of 2.
  Known result;
  std::string signature;
};

/// Throws `CallError`, naming the argument, where the arguments do not fit the declared parameters; and
/// `CompileError` for a fault in the body.
Instance instantiate(const Callable& function, std::span<const Argument> arguments);

/// Arguments that fit a function whose parameters are all annotated, with `size` for every free size.
/// Throws `CompileError`, naming a parameter that is not.
std::vector<Argument> example_arguments(const Callable& function, int64_t size);

}  // namespace nybble::check
