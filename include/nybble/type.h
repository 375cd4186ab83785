// The types of the language, as immutable trees. docs/types.md describes each.
#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "nybble/dtype.h"
#include "nybble/error.h"
#include "nybble/export.h"
#include "nybble/size.h"
#include "nybble/span.h"

namespace nybble {

namespace types {
struct Node;
}

/// A handle on one of the structs in `nybble::types`. Copies share it.
class NYBBLE_API Type {
 public:
  /// Throws `CompileError` for a type of more than `types::max_weight` parts.
  template <class Form>
    requires requires { typename Form::IsTypeForm; }
  Type(Form form, Span span = {});  // NOLINT(google-explicit-constructor): a form is a type.

  /// Null if it has another form.
  template <class Form>
  const Form* as() const;
  const types::Node& node() const { return *node_; }
  const Span& span() const;
  /// Whether the two are one object. Variables, global variables and holes are told apart by this alone.
  bool is(const Type& other) const { return node_ == other.node_; }

  /// As signatures show it, such as `(f32[n], (A) -> B) -> List[B]`.
  std::string to_string() const;
  /// Equal types hash alike, with or without their free variables mapped.
  size_t hash() const;
  /// Structural, up to spans and the names of bound variables.
  bool operator==(const Type& other) const;
  /// How many copies share this type, which tells when a data type's definition can go.
  friend long handle_count(const Type& type) { return type.node_.use_count(); }

 private:
  static std::shared_ptr<const types::Node> seal(types::Node node);

  std::shared_ptr<const types::Node> node_;
};

namespace types {

constexpr size_t max_weight = size_t{1} << 16;
constexpr size_t max_depth = 200;

/// The numbers are TVM's.
enum class Kind : uint8_t {
  Type = 0,
  ShapeVar = 1,  // A size.
  BaseType = 2,  // A dtype.
  Shape = 3,     // A run of axes.
  Constraint = 4,
  AdtHandle = 5,  // The name of a data type.
  TypeData = 6,   // Its definition.
};

/// One element with no axes: a tensor's dtype, or a number. Python's are those of i64, f64 and complex128.
struct Prim {
  using IsTypeForm = void;
  DType dtype;
};

/// For the low-level IR and for foreign arguments. No kernel takes one.
struct Pointer {
  using IsTypeForm = void;
  Type element;
  std::string scope{};  // Such as "global" or "shared".
};

/// `?`: a size that is known only as the kernel runs. No two are related.
struct AnySize {};
/// The `Type` is a variable or a hole of the kind `Shape`, which stands for any number of axes.
using Axis = std::variant<Size, AnySize, Type>;

struct Tensor {
  using IsTypeForm = void;
  Type element;  // A `Prim`, or a variable or a hole of the kind `BaseType`.
  std::vector<Axis> axes{};
};

struct Tuple {
  using IsTypeForm = void;
  std::vector<Type> items{};
};

/// `None` is the record of that name with no fields.
struct Record {
  using IsTypeForm = void;
  std::string name;
  std::vector<std::string> fields{};
  std::vector<Type> items{};
  std::shared_ptr<const void> origin{};  // The class that declared it, if any. Not compared.
};

struct Function {
  using IsTypeForm = void;
  std::vector<Type> parameters;
  Type result;
  std::vector<Type> type_parameters{};  // Variables, of any kind.
  std::vector<Type> constraints{};      // Relations and facts.
};

struct Ref {
  using IsTypeForm = void;
  Type content;
};

/// Make one with `variable`.
struct Var {
  using IsTypeForm = void;
  std::string name;
  Kind kind = Kind::Type;
  Size size{};  // For a `ShapeVar`, what stands for it in sizes.
};

/// The name of a data type. Every use of it is a `Call`.
struct GlobalVar {
  using IsTypeForm = void;
  std::string name;
  /// Set once, by `define`.
  std::shared_ptr<std::atomic<const Type*>> definition = std::make_shared<std::atomic<const Type*>>();
};

/// An incomplete type, for a `Solver` to fill. Make one with `hole`.
struct Hole {
  using IsTypeForm = void;
  Kind kind = Kind::Type;
  Size size{};
};

/// A data type or an alias, applied to its arguments.
struct Call {
  using IsTypeForm = void;
  Type callee;
  std::vector<Type> arguments{};
};

using Attribute = std::variant<bool, int64_t, double, std::string, DType, std::vector<int64_t>>;
using Attributes = std::map<std::string, Attribute>;

/// A constraint that the rule registered under `name` decides: see `nybble/solver.h`.
struct Relation {
  using IsTypeForm = void;
  std::string name;
  std::vector<Type> arguments;
  size_t inputs;  // How many of the arguments are inputs. The rest are results.
  Attributes attributes{};
};

/// A constraint on sizes, such as `k % 32 == 0`.
struct Fact {
  using IsTypeForm = void;
  SizeFact fact;
};

/// Another name for `body`, to which it is equal. One with parameters is used through a `Call`.
struct Alias {
  using IsTypeForm = void;
  std::string name;
  std::vector<Type> parameters;
  Type body;
};

struct Constructor {
  std::string name;
  std::vector<std::string> fields;
  std::vector<Type> items;
  Type owner;  // The `GlobalVar` of its data type.
};

/// The definition of a data type. A constructor's tag is its position.
struct Data {
  using IsTypeForm = void;
  Type name;  // A `GlobalVar`.
  std::vector<Type> parameters;
  std::vector<Constructor> constructors;
};

struct Node {
  std::variant<Prim, Pointer, Tensor, Tuple, Record, Function, Ref, Var, GlobalVar, Hole, Call, Relation,
               Fact, Alias, Data>
      form;
  Span span;
  // Worked out when the type is made.
  size_t weight = 1;
  size_t depth = 1;
  bool has_holes = false;
};

/// A fault in a type, or between two.
class NYBBLE_API TypeError : public CompileError {
 public:
  enum class Code : uint8_t { Mismatch, DTypeMismatch, ShapeMismatch, Infinite, WrongKind, Arity, Unsolved };

  TypeError(Code fault, std::string text, Span where = {});

  Code code;
  std::string message;  // Without the place.
  Span span;
};

NYBBLE_API Type variable(std::string name, Kind kind = Kind::Type, Span span = {});
NYBBLE_API Type hole(Kind kind = Kind::Type, Span span = {});
NYBBLE_API Type tensor(DType dtype, std::vector<Axis> axes = {}, Span span = {});
NYBBLE_API Type none();

NYBBLE_API std::string_view name_of(Kind kind);
/// Checks every part. Throws `TypeError`, naming the position of the first that has the wrong kind.
NYBBLE_API Kind kind_of(const Type& type);

/// Checks the kinds of data types that may mention each other, and gives each name its definition, which then
/// lasts as long as that name. Throws `TypeError`, and defines none, if one is wrong or already defined.
NYBBLE_API void define(std::span<const Type> definitions);
/// The definitions of every data type of this name, from the latest back.
NYBBLE_API std::vector<Type> definitions_named(std::string_view name);
/// Of a `GlobalVar`, or of a `Call` of one. Null for anything else, and before `define`.
NYBBLE_API const Type* definition_of(const Type& type);
/// The types of one constructor's fields, in a `Call` of a data type.
NYBBLE_API std::vector<Type> fields_of(const Type& data, size_t tag);

/// As `==`, but free variables and holes may be paired one to one, and global variables and free sizes go by
/// their names. So a type that was saved and loaded is equivalent to the original.
NYBBLE_API bool equivalent(const Type& a, const Type& b);

/// Variables or holes, and what replaces them. A size's or a run's replacement is a `Tensor`, whose axes
/// count.
using Replacements = std::vector<std::pair<Type, Type>>;
NYBBLE_API Type substitute(const Type& type, const Replacements& replacements);
/// The type behind any aliases at the top.
NYBBLE_API Type expand(const Type& type);

/// Visits the types that this one is directly made of. A data type's definition is no part of its name.
NYBBLE_API void for_each_part(const Type& type, const std::function<void(const Type&)>& visit);
/// The same form, made of other parts and sizes. Bound variables are left as they are.
NYBBLE_API Type map_parts(const Type& type, const std::function<Type(const Type&)>& of_type,
                          const std::function<Axis(const Size&)>& of_size = {});

}  // namespace types

template <class Form>
  requires requires { typename Form::IsTypeForm; }
Type::Type(Form form, Span span) : node_(seal({std::move(form), std::move(span)})) {}

template <class Form>
const Form* Type::as() const {
  return std::get_if<Form>(&node_->form);
}

inline const Span& Type::span() const { return node_->span; }

}  // namespace nybble

template <>
struct std::hash<nybble::Type> {
  size_t operator()(const nybble::Type& type) const { return type.hash(); }
};
