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

Constant former(check::Former value) {
  return constant(std::make_shared<const check::Former>(std::move(value)));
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
Value RecordType::defaults() const { return value_of({check::Tuple{record_->defaults}}, {}); }

Constant Constant::ellipsis() { return constant(check::Ellipsis{}); }
Constant Constant::dtype_variable(std::string name, std::optional<types::Kind> kind) {
  return constant(check::DTypeVariable{std::move(name), kind});
}
Constant Constant::data_class(const Type& name, std::optional<size_t> constructor) {
  using enum check::Former::Kind;
  const Type* definition = types::definition_of(name);
  if (name.as<types::GlobalVar>() == nullptr ||
      (constructor &&
       (definition == nullptr || *constructor >= definition->as<types::Data>()->constructors.size()))) {
    throw Error(name.to_string() + " is not the name of a data type with this constructor");
  }
  return former({constructor ? Constructor : Data, name, constructor.value_or(0)});
}
Constant Constant::generic(std::string_view name) {
  using enum check::Former::Kind;
  constexpr std::pair<std::string_view, check::Former::Kind> kinds[] = {
      {"Data", DataBase}, {"Ref", Ref}, {"Callable", Callable}, {"ForAll", ForAll}, {"Unique", Unique}};
  for (const auto& [own, kind] : kinds) {
    if (own == name) return former({kind});
  }
  throw Error(fmt::format("there is no generic type '{}'", name));
}
Constant Constant::applied(const Constant& generic, std::span<const Value> arguments) {
  const auto* plain = std::get_if<check::FormerPtr>(&generic.known().value);
  if (plain == nullptr) throw Error("only a generic type takes type arguments");
  return former({(*plain)->kind, (*plain)->name, (*plain)->tag, known_constants(arguments)});
}
Constant Constant::caller(std::string file, int first_line) {
  return constant(check::Caller{std::move(file), first_line});
}
std::optional<Type> Constant::data_name() const {
  const auto* own = std::get_if<check::FormerPtr>(&known_->value);
  return own != nullptr && (*own)->kind == check::Former::Kind::Data ? (*own)->name : std::nullopt;
}
RecordType Constant::record() const {
  const auto* own = std::get_if<std::shared_ptr<const check::RecordClass>>(&known_->value);
  return RecordType(own != nullptr ? *own : nullptr);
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

const Data& Value::data() const {
  if (const auto* data = as<Data>()) return *data;
  throw CallError("expected a data value, not " + description());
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
  if (const auto* data = as<Data>()) return data->type().to_string();
  return as<Constant>() ? "a compile-time value" : "a number";
}

void define_data_classes(std::span<const DataClass> classes) {
  std::vector<check::DataClass> known;
  for (const auto& [name, parameters, constructors] : classes) {
    check::DataClass& added = known.emplace_back(check::DataClass{name, known_constants(parameters)});
    for (const auto& [own_name, fields, annotations] : constructors)
      added.constructors.push_back({own_name, fields, known_constants(annotations)});
  }
  check::define_data_classes(known);
}

std::optional<Value> library_class(std::string_view name) {
  const std::optional<check::Known> found = check::library_class(name);
  return found ? std::optional(value_of(*found, {})) : std::nullopt;
}

Type type_of_annotation(const Value& annotation) {
  return check::type_of_annotation(known_constant(annotation));
}

}  // namespace nybble
