// What kernels take, capture and return.
#pragma once

#include <complex>
#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "nybble/data.h"
#include "nybble/dtype.h"
#include "nybble/export.h"
#include "nybble/tensor.h"

namespace nybble {

namespace check {
struct Known;
struct RecordClass;
}  // namespace check

class Value;

/// The class of a record: a `typing.NamedTuple` in the language. Make it once, as kernels cache by identity.
class NYBBLE_API RecordType {
 public:
  /// `annotations` has one for each field, or is empty. `defaults` are those of the last fields.
  RecordType(std::string name, std::vector<std::string> fields, std::span<const Value> annotations = {},
             std::span<const Value> defaults = {});
  /// Null stands for a plain tuple.
  explicit RecordType(std::shared_ptr<const check::RecordClass> record = {}) : record_(std::move(record)) {}

  explicit operator bool() const { return record_ != nullptr; }
  const std::string& name() const;
  const std::vector<std::string>& fields() const;
  /// A tuple, for the last fields.
  Value defaults() const;
  const std::shared_ptr<const check::RecordClass>& get() const { return record_; }

 private:
  std::shared_ptr<const check::RecordClass> record_;
};

struct Tuple {
  std::vector<Value> items;
  RecordType record{};
};

/// A compile-time value that C++ has no plainer type for. `Kernel::constant` gives that of a function.
class NYBBLE_API Constant {
 public:
  explicit Constant(std::shared_ptr<const check::Known> known) : known_(std::move(known)) {}

  static Constant ellipsis();
  /// `ny.TypeVar(name)`.
  static Constant dtype_variable(std::string name, std::optional<types::Kind> kind = {});
  /// A data type by its `GlobalVar`, or one of its constructors.
  static Constant data_class(const Type& name, std::optional<size_t> constructor = {});
  /// "Data", "Ref", "Callable", "ForAll" or "Unique". Throws `Error` for any other.
  static Constant generic(std::string_view name);
  /// `generic[arguments]`, as in `List[f32]`. A `Callable` takes a tuple of its parameters, and its result.
  static Constant applied(const Constant& generic, std::span<const Value> arguments);
  /// The function at this place, which is being defined, as a function that it calls captures it.
  static Constant caller(std::string file, int first_line);
  /// `element[axes]`, as in `f32[3, "n"]`.
  static Constant tensor_type(const Value& element, std::span<const Value> axes);
  static Constant record_class(const RecordType& record);
  /// "nybble", "math" or "typing".
  static Constant module(std::string name);
  /// Something that kernels cannot use. Naming it is an error, with this description.
  static Constant unusable(std::string description);

  /// Of a data type's class, or of a record's.
  std::optional<Type> data_name() const;
  RecordType record() const;

  const check::Known& known() const { return *known_; }

 private:
  std::shared_ptr<const check::Known> known_;
};

/// Numbers adapt to the other operand, as Python's do; pass a tensor of rank 0 to fix a dtype.
class Value {
 public:
  /// `std::monostate` is `None`. `uint64_t` holds only what `int64_t` cannot.
  using Variant = std::variant<std::monostate, bool, int64_t, uint64_t, double, std::complex<double>,
                               std::string, DType, Tensor, Tuple, Constant, Data>;

  Value() = default;
  template <class T>
    requires std::constructible_from<Variant, T> && (!std::unsigned_integral<std::remove_cvref_t<T>>)
  Value(T&& value) : variant_(std::forward<T>(value)) {}  // NOLINT: arguments convert, as in Python.
  template <std::unsigned_integral T>
  Value(T value) {  // NOLINT: likewise.
    if constexpr (std::same_as<T, bool>) {
      variant_ = value;
    } else if (std::in_range<int64_t>(value)) {
      variant_ = static_cast<int64_t>(value);
    } else {
      variant_ = static_cast<uint64_t>(value);
    }
  }

  bool is_none() const { return variant_.index() == 0; }
  /// Null if it is something else.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&variant_);
  }
  const Variant& variant() const { return variant_; }

  /// These throw `CallError` if the value is something else.
  NYBBLE_API const Tensor& tensor() const;
  NYBBLE_API const Tuple& tuple() const;
  NYBBLE_API const Data& data() const;
  NYBBLE_API const Value& field(std::string_view name) const;

  /// Such as "f32[3, 4]", "a tuple of 2" or "a string".
  NYBBLE_API std::string description() const;

 private:
  Variant variant_;
};

/// A `ny.Data` class of a host language, which has evaluated its annotations.
struct DataClass {
  struct Constructor {
    std::string name;
    std::vector<std::string> fields;
    std::vector<Value> annotations;
  };
  Type name;  // A `GlobalVar`.
  std::vector<Value> parameters;
  std::vector<Constructor> constructors{};
};
/// Defines classes that may mention each other. Throws `CompileError`.
NYBBLE_API void define_data_classes(std::span<const DataClass> classes);
/// A class of the library's, such as "List", if there is one.
NYBBLE_API std::optional<Value> library_class(std::string_view name);
/// With a free variable for each name in it. Throws `CompileError`.
NYBBLE_API Type type_of_annotation(const Value& annotation);

struct Argument {
  Value value;
  std::string_view keyword{};  // Empty if positional.
};

}  // namespace nybble
