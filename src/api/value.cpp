#include "nybble/value.h"

#include <fmt/format.h>

#include <algorithm>

#include "api/known.h"
#include "nybble/error.h"

namespace nybble {
namespace {

std::vector<check::Known> known_constants(std::span<const Value> values) {
  std::vector<check::Known> known;
  for (const Value& value : values) known.push_back(known_constant(value));
  return known;
}

template <class T>
Constant constant(T value) {
  return Constant(std::make_shared<const check::Known>(check::Known{std::move(value)}));
}

}  // namespace

RecordType::RecordType(std::string name, std::vector<std::string> fields, std::span<const Value> annotations,
                       std::span<const Value> defaults) {
  if ((!annotations.empty() && annotations.size() != fields.size()) || defaults.size() > fields.size()) {
    throw Error(fmt::format("the record {} has {} fields, but {} annotations and {} defaults", name,
                            fields.size(), annotations.size(), defaults.size()));
  }
  check::RecordClass record{std::move(name), std::move(fields), known_constants(annotations),
                            known_constants(defaults)};
  record.annotations.resize(record.fields.size());
  record_ = std::make_shared<const check::RecordClass>(std::move(record));
}

const std::string& RecordType::name() const { return record_->name; }
const std::vector<std::string>& RecordType::fields() const { return record_->fields; }

Constant Constant::ellipsis() { return constant(check::Ellipsis{}); }
Constant Constant::dtype_variable(std::string name) {
  return constant(check::DTypeVariable{std::move(name)});
}
Constant Constant::tensor_type(const Value& element, std::span<const Value> axes) {
  return constant(check::Annotation{std::make_shared<const check::Known>(known_constant(element)),
                                    known_constants(axes)});
}
Constant Constant::record_class(const RecordType& record) { return constant(record.get()); }
Constant Constant::module(std::string name) { return constant(check::Import{std::move(name)}); }
Constant Constant::unusable(std::string description) {
  return constant(check::Unusable{std::move(description)});
}

const Tensor& Value::tensor() const {
  if (const auto* tensor = as<Tensor>()) return *tensor;
  throw CallError("expected a tensor, not " + description());
}

const Tuple& Value::tuple() const {
  if (const auto* tuple = as<Tuple>()) return *tuple;
  throw CallError("expected a tuple, not " + description());
}

const Value& Value::field(std::string_view name) const {
  if (const auto* tuple = as<Tuple>(); tuple && tuple->record) {
    const auto& fields = tuple->record.fields();
    auto found = std::ranges::find(fields, name);
    if (found != fields.end()) return tuple->items.at(found - fields.begin());
  }
  throw CallError(fmt::format("{} has no field '{}'", description(), name));
}

std::string Value::description() const {
  if (is_none()) return "None";
  if (const auto* tensor = as<Tensor>()) return tensor->type();
  if (const auto* tuple = as<Tuple>()) {
    return tuple->record ? "the record " + tuple->record.name()
                         : fmt::format("a tuple of {}", tuple->items.size());
  }
  if (const auto* dtype = as<DType>()) return fmt::format("the dtype {}", dtype->name());
  if (as<std::string>()) return "a string";
  return as<Constant>() ? "a compile-time value" : "a number";
}

}  // namespace nybble
