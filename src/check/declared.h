// Annotations: what they declare, and how values are matched against them.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "check/context.h"

namespace nybble::check {

struct DeclaredAxis {
  enum class Kind : uint8_t {
    Formula,  // `3`, `"k // 2"`.
    Any,      // `None`.
    Run,      // `...` or `"*batch"`: any number of axes.
  };
  Kind kind;
  std::string text;
};

struct Declared {
  enum class Kind : uint8_t {
    Anything,
    Number,
    Tensor,
    Tuple,
    Constant,
    Variable,
    Data,
    Ref,
    Function,
    ForAll
  };
  Kind kind = Kind::Anything;

  std::optional<DType> dtype{};  // Of a Python number: bool, i64, f64 or complex128.
  std::string dtype_variable{};  // In place of `dtype`; or the name of a `Variable`.
  std::vector<DeclaredAxis> axes{};

  /// Of a tuple; a data type's arguments; a reference's content; a function's parameters and result; or the
  /// variables of a `ForAll`, and its function.
  std::vector<Declared> items{};
  std::shared_ptr<const RecordClass> record{};

  Known constant{};  // The only value of this type, such as the format of a `Quantized`.

  std::optional<Type> data{};
  bool is_consumed = false;

  /// How many axes the run stands for in a tensor of this rank. Empty if the rank does not fit.
  std::optional<size_t> run_length(size_t rank) const;
};

/// Reads an evaluated annotation.
Declared declared(const Context& context, const Value& annotation);
/// As a record's field keeps it: `int` and its like by name, and what declares nothing as `None`.
Known known_annotation(const Value& annotation);
bool is_indexed_quantized(const Declared& type);
std::string to_string(const Declared& type);
std::string to_string(const Former& former);
/// A compile-time value that is part of a type.
std::string to_string(const Known& constant);
Size evaluate_formula(const Context& context, const std::string& text,
                      const std::function<Size(const std::string& name)>& size_named);

[[noreturn]] void refuse_undetermined(const Context& context, const std::string& size);

/// What the names in a function's annotations stand for during one call.
struct TypeBindings {
  std::map<std::string, Size> sizes;
  std::map<std::string, Shape> runs;
  std::map<std::string, DType> dtypes;
  std::map<std::string, Type> types;

  /// Also of a type variable that stands for a scalar.
  std::optional<DType> dtype_of(const Context& context, const std::string& name) const;
};

/// The names that annotations leave free, in the order that they first appear.
struct FreeNames {
  std::vector<std::string> sizes, runs, dtypes, types;

  void add(const Context& context, const Declared& type);

 private:
  std::set<std::string> seen_sizes_;
};

/// A size that is not bound, or is not one of the arguments', becomes `?`. Whatever else is open becomes a
/// hole, and a type variable is then bound to it.
Type instantiate(Context& context, const Declared& type, TypeBindings& bindings);

/// A value with an annotation.
struct Annotated {
  Value* value;
  Declared type;
  std::string subject;  // Such as "argument `x`".
};

/// Binds the annotations' new names, and fails unless each value fits. A Python number takes its declared
/// dtype.
void conform(Context& context, std::span<const Annotated> values, TypeBindings& bindings);

}  // namespace nybble::check
