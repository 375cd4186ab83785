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
#include "nybble/span.h"
#include "nybble/type.h"

namespace nybble::check {

/// A function of the user's or of the library's, with the names that it can see.
struct Definition;
using Callable = std::shared_ptr<const Definition>;

struct Known;

/// Wide enough for i64 and u64 alike.
using Integer = __int128;

struct None {};
struct Ellipsis {};
/// `ny.TypeVar("T")`. Without a kind it is a dtype where a signature indexes it, and otherwise any type.
struct DTypeVariable {
  std::string name;
  std::optional<types::Kind> kind{};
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

struct Former;
using FormerPtr = std::shared_ptr<const Former>;
/// A data value that a call passes or gets. An argument's sizes are numbers, or `?` where they differ.
struct DataArgument {
  Type type;
};
/// Any argument that fits its annotation, with this choice for dtype variables.
struct StandIn {
  DType dtype;
};
/// A decorated function that is still being defined, captured by one that it calls.
struct Caller {
  std::string file;
  int first_line;
};

/// What the caller knows of a captured name or an argument.
struct Known {
  std::variant<None, Ellipsis, bool, Integer, double, std::complex<double>, std::string, DType, DTypeVariable,
               Annotation, Tuple, std::shared_ptr<const RecordClass>, ConstantArray, Callable, Import,
               Unusable, TensorArgument, FormerPtr, DataArgument, StandIn, Caller>
      value;
};

/// What builds types or their values: `List`, `List[f32]`, `List.Cons`, `ny.Ref`, `Callable[[A], B]`.
struct Former {
  enum class Kind : uint8_t { Data, Constructor, Ref, Callable, ForAll, Unique, DataBase };
  Kind kind;
  std::optional<Type> name{};  // Of a data type.
  size_t tag = 0;
  std::optional<std::vector<Known>> arguments{};  // The annotations that it is indexed with.

  const types::Data& data() const { return *types::definition_of(name.value())->as<types::Data>(); }
  const types::Constructor& constructor() const { return data().constructors[tag]; }
};

struct Module {
  std::vector<std::pair<std::string, Callable>> functions;  // In the order of the source.
  std::vector<std::pair<std::string, Known>> classes;       // Records and data types.
  std::vector<std::pair<std::string, Type>> types;          // Of those, and of aliases.
  std::vector<std::string> warnings;
};

/// Parses a whole file, and checks each function as far as its parameters allow. Throws `CompileError`, with
/// every error that does not follow from another.
Module check_module(SourceFile source, bool is_saved = false);

/// Looks up a free name of a decorated function, or a dotted path from one such as "config.eps".
using Resolver = std::function<std::optional<Known>(std::string_view path)>;

/// One decorated `def`, at any indentation, whose decorators are ignored. `annotations` (with "return") and
/// `defaults` are the evaluated ones, by parameter. `resolve` is not kept. Throws `CompileError`.
Callable define_function(SourceFile source, const std::map<std::string, Known>& annotations,
                         const std::map<std::string, Known>& defaults, const Resolver& resolve,
                         bool is_saved = false);

/// The functions that `ny.` offers, from the standard library and the built-ins alike.
std::vector<std::string> library_names(std::string_view prefix = {});
/// Null if there is none.
Callable library_function(std::string_view name);

/// A data type of the library's, such as `List`.
std::optional<Known> library_class(std::string_view name);

/// A `ny.Data` class of the host's, with its annotations evaluated.
struct DataClass {
  struct Constructor {
    std::string name;
    std::vector<std::string> fields;
    std::vector<Known> annotations;
  };
  Type name;
  std::vector<Known> parameters;
  std::vector<Constructor> constructors;
  Span span{};
};
/// Defines classes that may mention each other. Throws `CompileError`.
void define_data_classes(std::span<const DataClass> classes);
/// The type that an annotation stands for, with a free variable for each name. Throws `CompileError`.
Type type_of_annotation(const Known& annotation);

/// `ny.ops.NAME`: its type comes from a relation, and its value from a function.
struct CustomOperator {
  size_t inputs;
  std::string relation;
  Callable implementation;  // May be null.
};
/// Throws `Error` if the name is taken.
void register_operator(const std::string& name, CustomOperator definition);

struct Description {
  std::string name;
  std::string docstring;
  std::vector<std::string> parameters;
  /// Such as `(x: f32[m, n], eps: f32) -> f32[m, n] where n % 32 == 0`. A template shows what is declared.
  std::string signature;
  /// A function type. It has a hole for whatever only a call can say.
  std::optional<Type> type{};
  std::vector<std::string> warnings{};
  std::vector<std::string> consumed{};  // The parameters that are `ny.Unique`.
};
Description describe(const Callable& function);
/// As in its description, but at no cost.
const std::vector<std::string>& consumed_parameters(const Callable& function);

struct Argument {
  std::string keyword;  // Empty if positional.
  Known value;
};

/// A function checked for one kind of call.
///
/// The leaves of a call are its tensors and numbers (bools included), in order, depth first through tuples.
/// A number is a run-time value, unless the function needs it at compile time, as an axis does.
/// A data value is a leaf too, and is followed by one without data for each tensor with axes in its type.
struct Instance {
  /// Leaf i is parameter i, used or not. A number is a scalar: bool, i64, u64 (past i64's range) or f64.
  /// A complex tensor or number is a real one with a last axis of 2.
  std::shared_ptr<const graph::Function> function;
  /// The leaves whose values were built in. The instance serves only calls that repeat them.
  std::vector<size_t> fixed_leaves;
  /// The result, with a `TensorArgument` of empty shape or a `DataArgument` for each of the function's
  /// results, in order. It may also hold compile-time values. A complex result is again a real one with a
  /// last axis of 2.
  Known result;
  std::string signature;
  /// For each data value passed, its leaf and the type that the function takes it at, in which Python numbers
  /// may have become dtypes.
  std::vector<std::pair<size_t, Type>> data_leaves{};
  /// The leaves whose memory the function may overwrite.
  std::vector<size_t> consumed_leaves{};
};

/// Throws `CallError`, naming the argument, where the arguments do not fit the declared parameters; and
/// `CompileError` for a fault in the body.
Instance instantiate(const Callable& function, std::span<const Argument> arguments);

/// Arguments that fit a function whose parameters are all annotated, with `size` for every free size.
/// Throws `CompileError`, naming a parameter that is not.
std::vector<Argument> example_arguments(const Callable& function, int64_t size);

}  // namespace nybble::check
