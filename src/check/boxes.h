// Between values and their types, and between values and the fields of objects.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "check/context.h"

namespace nybble::check {

/// Thrown where a function is checked without a call, and what it does depends on more than types can say.
struct NeedsCall {};
/// Thrown where no run of the kernel goes on.
struct Unreachable {};
/// Thrown on meeting what an error that is already reported has spoiled.
struct Poisoned {};

/// What a `types::Record` was made from: a class, or the only value of the type, such as `None`.
struct RecordOrigin {
  std::shared_ptr<const RecordClass> record;
  Known constant{};
};
Type record_type(const std::shared_ptr<const RecordClass>& record, std::vector<Type> items);
Type constant_type(const Known& constant);
const RecordOrigin& origin_of(const types::Record& record);
/// Of a tuple or a record; null for any other type.
const std::vector<Type>* items_of(const Type& type);
/// Of a `Prim` or a `Tensor`.
DType dtype_of(const Type& type);

/// A closure's type is new, and has holes.
Type type_of(Context& context, const Value& value);
/// The least type that holds both what `wanted` does and the value. Empty if there is none.
std::optional<Type> cover(Context& context, const Type& wanted, const Value& value);

bool is_python_number(const Context& context, const Value& value);
/// Whether nothing is known of the value but that it has some type. Only a check without a call has such
/// values.
bool is_opaque(const Context& context, const Value& value);
/// The value as what its type has since been found to be.
Value refreshed(Context& context, const Value& value);
/// Some value of the type, for a check without a call.
Value stand_in_for(Context& context, const Type& type);

/// Words the first half of an error, such as "argument `x`".
using Subject = std::function<std::string()>;
enum class Sizing : uint8_t {
  Checked,   // A size that may differ is checked.
  Loosened,  // One that was only inferred becomes `?`.
};
/// Fails unless the value has the type. Python numbers are converted, and closures stay known.
Value coerce(Context& context, const Value& value, const Type& type, const Subject& subject,
             Sizing sizing = Sizing::Checked);

/// Adds the fields that hold a value that `coerce` gave.
void add_fields(Context& context, const Value& given, const Type& wanted, Builder::Ids& fields);
/// The first hole that stands where a field would.
std::optional<Type> find_empty_field(const Context& context, const Type& wanted);
/// With new variables for `?`. Throws `Unreachable` if no value has the type.
void add_field_types(Context& context, const Type& wanted, std::vector<graph::TensorType>& types);
/// Takes the fields from the front.
Value from_fields(Context& context, const Type& wanted, std::span<const graph::Value>& fields);

}  // namespace nybble::check
