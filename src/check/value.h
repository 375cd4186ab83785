// What an expression is while a function is checked.
//
// The checker is a partial evaluator: it runs the function on whatever is known at compile time, and adds a
// node to the graph for whatever is not. So a `Value` is a Python object, or a tensor that names a graph
// value.
#pragma once

#include <complex>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "check/check.h"
#include "ir/graph.h"
#include "types/overloaded.h"

namespace nybble::syntax {
struct Function;
}

namespace nybble::check {

struct BuiltinRow;
struct Frame;
struct Scope;
struct Value;

struct Tensor {
  graph::Value id;
  std::optional<graph::Value> imaginary{};  // If set, `id` is the real part.
  /// Made of Python numbers alone, so it adapts to the dtype of whatever it meets.
  bool is_weak = false;

  bool operator==(const Tensor&) const = default;
};

struct TupleData {
  std::vector<Value> items;
  std::shared_ptr<const RecordClass> record;
  size_t weight;  // How many values it holds, at any depth. A long string counts as several.
  size_t depth;
  bool holds_closure;
  bool may_be_list = true;
};
using TuplePtr = std::shared_ptr<const TupleData>;

/// `start:stop:step` or `range(start, stop, step)`.
struct Stride {
  bool is_range;
  TuplePtr bounds;
};

struct Closure {
  const Scope* scope;
  const syntax::Function* function;
  Frame* outer = nullptr;      // Null at the top level.
  TuplePtr defaults{};         // Of a local function, by parameter.
  const Type* type = nullptr;  // The annotation that it is held to.
};

/// A local closure with the values of its variables, so that it needs its frames no more.
struct Packed {
  Closure closure;
  TuplePtr captures;  // Then its defaults.
};
using PackedPtr = std::shared_ptr<const Packed>;
/// Among captures: the closure that is so many levels further out, or a variable that had no value.
struct Recur {
  static constexpr int unbound = -1;
  int levels;

  bool operator==(const Recur&) const = default;
};

/// A data value, a reference or a closure object. Without a call, also a value whose type is a variable.
struct Boxed {
  graph::Value id;
  Type type;
};

/// A function written in C++.
struct Builtin {
  const BuiltinRow* row;
};

/// `x.sum`: a function, and its first argument.
struct Method {
  TuplePtr function_and_receiver;
};

/// A Python object that kernels cannot use, though they may use its attributes.
struct Foreign {
  std::string path;
  std::string description;
};

/// Why a variable has no one value after paths join.
struct Conflict {
  std::string description;
  std::optional<graph::Value> condition;  // What chose between the paths.
  bool is_of_functions = false;
  bool is_poison = false;  // The statement that would have set it has an error.
};
/// A variable that may not be read.
struct Unbound {
  std::shared_ptr<const Conflict> conflict{};
};
/// A variable on a path that never reads it, such as one that has returned.
struct Absent {};

template <class T, class Variant>
constexpr bool is_alternative = false;
template <class T, class... Alternatives>
constexpr bool is_alternative<T, std::variant<Alternatives...>> = (std::is_same_v<T, Alternatives> || ...);

struct Value {
  /// A `Size` is never a constant: that is an `Integer`.
  using Variant = std::variant<Unbound, Absent, None, Ellipsis, bool, Integer, double, std::complex<double>,
                               Size, std::string, Tensor, TuplePtr, Stride, DType, DTypeVariable, Annotation,
                               std::shared_ptr<const RecordClass>, Closure, Builtin, Method, Import,
                               std::shared_ptr<const Foreign>, PackedPtr, Recur, Boxed, FormerPtr>;
  Variant variant;

  Value() = default;
  template <class T>
    requires(!std::is_same_v<T, Size> && is_alternative<T, Variant>)
  Value(T value) : variant(std::in_place_type<T>, std::move(value)) {}  // NOLINT(google-explicit-constructor)
  Value(const Size& size);                                              // NOLINT(google-explicit-constructor)

  template <class T>
  const T* as() const {
    return std::get_if<T>(&variant);
  }
  template <class T>
  bool is() const {
    return std::holds_alternative<T>(variant);
  }
  const TupleData* as_tuple() const { return is<TuplePtr>() ? as<TuplePtr>()->get() : nullptr; }
  const Former* as_former(Former::Kind kind) const {
    return is<FormerPtr>() && (*as<FormerPtr>())->kind == kind ? as<FormerPtr>()->get() : nullptr;
  }
  /// Whether it is, or has inside it, a local closure that is not packed.
  bool holds_closure() const {
    return is<Closure>() ? as<Closure>()->outer != nullptr : is<TuplePtr>() && as_tuple()->holds_closure;
  }
  /// A bool, integer, float or complex number that is known now.
  bool is_constant_number() const {
    return is<bool>() || is<Integer>() || is<double>() || is<std::complex<double>>();
  }
  /// A number, a size or a tensor.
  bool is_numeric() const { return is_constant_number() || is<Size>() || is<Tensor>(); }
};

using Values = std::span<const Value>;

constexpr size_t max_tuple_weight = size_t{1} << 20;
constexpr size_t max_tuple_depth = 64;

/// These throw `CompileError` past the limits above.
void check_tuple_size(size_t weight, size_t depth = 1);
TuplePtr tuple_of(std::vector<Value> items, std::shared_ptr<const RecordClass> record = nullptr);
TuplePtr tuple_of(const Shape& shape);
/// One that the source shows to be no list.
TuplePtr written_tuple(std::vector<Value> items);
/// Copies the items only if something else holds the tuple.
TuplePtr appended(TuplePtr tuple, Value item);

Value foreign_object(std::string path, std::string description = "a Python object");

FormerPtr former(Former value);

/// Records are nominal, but one class may have been read more than once.
bool same_record(const RecordClass* a, const RecordClass* b);
/// Whether the two are certainly one value of one type.
bool same(const Value& a, const Value& b);

}  // namespace nybble::check
