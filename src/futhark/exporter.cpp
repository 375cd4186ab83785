#include <fmt/core.h>

#include <algorithm>

#include "formats/scalar.h"
#include "futhark/crossing.h"
#include "futhark/text.h"
#include "nybble/error.h"

namespace nybble::futhark {
namespace {

Value number_of(uint64_t code, DType dtype) {
  code &= low_bits(dtype.bits());
  if (dtype.is_bool()) return code != 0;
  if (dtype.is_float()) return to_double(code, dtype);
  return dtype.is_signed_integer() ? Value(to_integer(code, dtype)) : Value(code);
}

/// Releases from before the manifest listed it export it all the same.
std::string values_raw_of(const ArrayType& form) {
  constexpr std::string_view usual = "futhark_values_";
  if (!form.values_raw.empty() || !form.values.starts_with(usual)) return form.values_raw;
  return fmt::format("{}raw_{}", usual, form.values.substr(usual.size()));
}

}  // namespace

std::vector<Datum> Exporter::fetch(const std::string& symbol, std::span<const Output> outputs,
                                   const Words& inputs) {
  std::vector<uint64_t> places(outputs.size());
  Words arguments;
  for (const uint64_t& place : places) arguments.emplace_back(&place);
  arguments.insert(arguments.end(), inputs.begin(), inputs.end());
  session_->run(symbol, arguments);

  // All get an owner before any is unpacked, which may fail.
  std::vector<HeldPtr> held(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (!primitive(outputs[i].type.key))
      held[i] = std::make_shared<Held>(session_, outputs[i].type.key, reinterpret_cast<void*>(places[i]),
                                       !outputs[i].is_unique);
  }
  std::vector<Datum> results;
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Typed& type = outputs[i].type;
    if (!held[i]) {
      results.emplace_back(number_of(places[i], type.true_dtype(primitive(type.key).value())));
    } else if (results_ == Results::Handles) {
      results.emplace_back(handle_of(held[i], type.dtype));
    } else {
      results.push_back(
          Exporter(session_, results_, is_alone_ || outputs[i].is_unique, loans_).unpack(held[i], type));
    }
  }
  return results;
}

Datum Exporter::unpack(const HeldPtr& held, const Typed& type) {
  if (const ArrayType* array = session_->manifest.array(type.key)) return tensor(held, type, *array);
  const OpaqueType& form = *session_->manifest.opaque(type.key);
  if (form.sum) return variant(held, form);
  if (form.record) return record(held, form, form.record->fields);
  if (form.array && !form.array->zip.empty()) return record(held, form, form.array->fields);
  return handle_of(held);
}

Tensor Exporter::tensor(const HeldPtr& held, const Typed& type, const ArrayType& form) {
  const DType dtype = type.true_dtype(primitive(form.elemtype).value());
  std::vector<int64_t> shape = shape_of(*held);
  if (dtype.kind() == DTypeKind::Complex) {
    if (shape.back() != 2) throw CallError("the last axis of a complex array must have size 2");
    shape.pop_back();
  }
  const std::string values_raw = values_raw_of(form);
  const bool can_share = session_->is_on_host && !values_raw.empty() && session_->find(values_raw) != nullptr;
  auto* data =
      can_share ? reinterpret_cast<std::byte*>(session_->invoke(values_raw, {held->pointer})) : nullptr;
  const auto loan = std::ranges::find_if(loans_, [&](const Importer::Loan& each) {
    const std::span<std::byte> bytes = each.tensor.bytes();
    return data >= bytes.data() && data < bytes.data() + bytes.size();
  });
  const bool is_lent = loan != loans_.end();
  if (data == nullptr || (is_lent && !loan->tensor.owner())) {
    Tensor copy = Tensor::empty(dtype, shape);
    session_->run(form.values, {held->pointer, copy.data()});
    return copy;
  }
  if (is_lent) held->memory = loan->tensor.owner();
  return {dtype, data, shape, {}, held, {.read_only = is_lent ? !loan->is_donated : !is_alone_}};
}

Datum Exporter::record(const HeldPtr& held, const OpaqueType& form, const std::vector<Field>& fields) {
  Record result{.name = form.nybble && !form.nybble->name.empty() ? form.nybble->name : held->type};
  for (const Field& field : fields) {
    const Output output{part_type(form, 0, result.items.size(), field.type)};
    result.items.push_back(fetch(field.project, {&output, 1}, {held->pointer})[0]);
    if (!is_tuple(fields)) result.fields.push_back(field.name);
  }
  const std::optional<Value> quantized =
      form.nybble && !form.nybble->format.empty() ? quantized_value(result, *form.nybble) : std::nullopt;
  return quantized ? Datum(*quantized) : Datum(std::move(result));
}

Datum Exporter::variant(const HeldPtr& held, const OpaqueType& form) {
  const auto tag = static_cast<uint32_t>(session_->invoke(form.sum->variant, {held->pointer}));
  if (tag >= form.sum->variants.size())
    throw CallError(fmt::format("the manifest gives {} no variant number {}", held->type, tag));
  const Constructor& constructor = form.sum->variants[tag];
  std::vector<Output> payload;
  for (const std::string& key : constructor.payload)
    payload.push_back({part_type(form, tag, payload.size(), key)});
  return Variant{constructor.name, fetch(constructor.destruct, payload, {held->pointer})};
}

}  // namespace nybble::futhark
