#include "serial/saved/constants.h"

#include "api/known.h"
#include "check/quantized.h"
#include "nybble/saving.h"
#include "types/overloaded.h"

namespace nybble {
namespace {

using check::Known;

Tuple values_of(std::span<const Known> items) {
  Tuple tuple;
  for (const Known& item : items) tuple.items.push_back(saved::value_of_constant(item));
  return tuple;
}

Tuple tagged(const char* tag, auto&&... parts) { return {{std::string(tag), Value(parts)...}}; }

}  // namespace

bool saved::is_block_format(const check::Tuple& tuple) {
  if (!tuple.record || tuple.record->name != "BlockFormat") return false;
  static const RecordType own = Kernel::library("block_format")(std::string("mxfp4")).tuple().record;
  return tuple.record == own.get();
}

bool saved::is_quantized_type(const check::Tuple& tuple) {
  return check::is_quantized(&tuple) &&
         std::holds_alternative<check::Annotation>(tuple.items[check::quantized_field::extent].value);
}

std::vector<Known> saved::axes_of_quantized_type(const check::Tuple& tuple) {
  std::vector<Known> axes =
      std::get<check::Annotation>(tuple.items[check::quantized_field::extent].value).axes;
  axes.pop_back();
  return axes;
}

std::string_view saved::generic_name(const check::Former& former) {
  using enum check::Former::Kind;
  return former.kind == Ref        ? "Ref"
         : former.kind == Callable ? "Callable"
         : former.kind == ForAll   ? "ForAll"
         : former.kind == Unique   ? "Unique"
                                   : "Data";
}

Value saved::value_of_constant(const Known& known) {
  const auto* tuple = std::get_if<check::Tuple>(&known.value);
  if (tuple == nullptr) return value_of(known, {});
  if (is_quantized_type(*tuple)) return Constant(std::make_shared<const Known>(known));
  return Tuple{values_of(tuple->items).items, RecordType(tuple->record)};
}

Tuple parts_of(const Constant& constant) {
  return std::visit(
      Overloaded{[](const check::Ellipsis&) { return tagged("ellipsis"); },
                 [](const check::DTypeVariable& variable) {
                   return tagged("type_var", variable.name,
                                 variable.kind ? Value(static_cast<int64_t>(*variable.kind)) : Value());
                 },
                 [](const check::FormerPtr& former) {
                   const Value arguments = former->arguments ? values_of(*former->arguments) : Value();
                   if (!former->name)
                     return tagged("generic", std::string(saved::generic_name(*former)), arguments);
                   const bool is_constructor = former->kind == check::Former::Kind::Constructor;
                   return tagged("data", Constant::data_class(*former->name),
                                 is_constructor ? Value(former->constructor().name) : Value(), arguments);
                 },
                 [](const check::Annotation& type) {
                   return tagged("tensor", saved::value_of_constant(*type.element), values_of(type.axes));
                 },
                 [](const check::Tuple& type) {
                   if (!saved::is_quantized_type(type)) return tagged("opaque");
                   return tagged("quantized",
                                 saved::value_of_constant(type.items[check::quantized_field::format]),
                                 values_of(saved::axes_of_quantized_type(type)));
                 },
                 [](const check::Import& import) { return tagged("import", import.module); },
                 [](const std::shared_ptr<const check::RecordClass>& record) {
                   return tagged("class", Tuple{{}, RecordType(record)}, values_of(record->annotations));
                 },
                 [](const check::Callable&) { return tagged("function"); },
                 [](const auto&) { return tagged("opaque"); }},
      constant.known().value);
}

std::optional<Kernel> kernel_of(const Constant& constant) {
  const auto* function = std::get_if<check::Callable>(&constant.known().value);
  return function != nullptr ? std::optional(Kernel(*function)) : std::nullopt;
}

}  // namespace nybble
