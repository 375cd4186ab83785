// Values of data types, such as lists and trees.
#pragma once

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/type.h"

namespace nybble {

class Value;

/// An immutable value, held as compiled code holds it, so it enters and leaves a kernel without a copy.
/// Copies share it, and any number of threads may use it.
class NYBBLE_API Data {
 public:
  /// `type` is a data type's name or definition, and its arguments then follow from the fields; or a call of
  /// one. Tensors are copied, and numbers are converted to the dtypes that they meet. Throws `CallError`.
  Data(const Type& type, std::string_view constructor, std::span<const Value> fields);
  Data(const Type& type, std::string_view constructor, std::initializer_list<Value> fields = {});
  /// Shares a `runtime::Object` that has this type. With none it only serves `Kernel::explain` and `type`.
  Data(Type type, std::shared_ptr<void> object) : type_(std::move(type)), object_(std::move(object)) {}

  /// A call of its data type. A size is `?` where the value's tensors may differ in it, and an argument is a
  /// hole where the value holds nothing of that type.
  const Type& type() const { return type_; }
  size_t tag() const;
  const types::Constructor& constructor() const;
  /// The tensors are read-only views.
  std::vector<Value> fields() const;
  const std::shared_ptr<void>& object() const { return object_; }

 private:
  Type type_;
  std::shared_ptr<void> object_;
};

}  // namespace nybble
