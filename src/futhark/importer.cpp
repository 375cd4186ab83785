#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "formats/scalar.h"
#include "futhark/crossing.h"
#include "futhark/text.h"
#include "nybble/error.h"
#include "nybble/quantized.h"

namespace nybble::futhark {
namespace {

[[noreturn]] void refuse(const Datum& datum, std::string_view wanted) {
  throw CallError(fmt::format("expected {}, not {}", wanted, datum.description()));
}

uint64_t scalar_code(const Datum& datum, DType dtype, DType primitive) {
  const Value none;
  const Value& value = datum.as<Value>() != nullptr ? datum.value() : none;
  const auto* tensor = value.as<Tensor>();
  if (tensor != nullptr && tensor->rank() == 0 && tensor->device().is_cpu() &&
      (tensor->dtype() == dtype || tensor->dtype() == primitive)) {
    uint64_t code = 0;
    std::memcpy(&code, tensor->contiguous().data(), dtype.bytes());
    return dtype.is_bool() ? uint64_t{code != 0} : code;
  }
  if (const auto* truth = value.as<bool>(); truth != nullptr && dtype.is_bool()) return *truth ? 1 : 0;
  if (const auto* number = value.as<double>(); number != nullptr && dtype.is_float())
    return from_double(*number, dtype);
  const auto* small = value.as<int64_t>();
  const auto* large = value.as<uint64_t>();
  if ((small == nullptr && large == nullptr) || dtype.is_bool()) refuse(datum, dtype.name());
  const uint64_t code = small != nullptr ? static_cast<uint64_t>(*small) : *large;
  const DType source = small != nullptr ? i64 : u64;
  const uint64_t result = cast_code(code, source, dtype, {.saturate = dtype.is_integer()});
  if (dtype.is_integer() && cast_code(result, dtype, source) != code)
    throw CallError(fmt::format("{} does not fit in {}", code_to_string(code, source), dtype.name()));
  return result;
}

/// A tuple of the language's counts too.
std::optional<Record> record_of(const Datum& datum) {
  if (const auto* record = datum.as<Record>()) return *record;
  const auto* tuple = datum.as<Value>() != nullptr ? datum.value().as<Tuple>() : nullptr;
  if (tuple == nullptr) return std::nullopt;
  return Record{{tuple->items.begin(), tuple->items.end()},
                tuple->record ? tuple->record.fields() : std::vector<std::string>()};
}

bool is_quantized(const Datum& datum) {
  const auto* tuple = datum.as<Value>() != nullptr ? datum.value().as<Tuple>() : nullptr;
  return tuple != nullptr && Quantized::is(*tuple);
}

}  // namespace

DType Typed::true_dtype(DType primitive) const {
  if (dtype.empty() || dtype == primitive.name()) return primitive;
  // Parsing tries every other system's spellings, which would take longer than the rest of a call.
  const auto built_in = std::ranges::find(DType::built_in(), dtype, &DType::name);
  const DType parsed = built_in != DType::built_in().end() ? *built_in : DType::parse(dtype);
  if (storage_of(parsed) != primitive)
    throw CallError(fmt::format("the manifest says that {} holds {}", key, dtype));
  return parsed;
}

Typed part_type(const OpaqueType& whole, size_t tag, size_t position, const std::string& key) {
  const bool is_known =
      whole.nybble && tag < whole.nybble->parts.size() && position < whole.nybble->parts[tag].size();
  return {key, is_known ? whole.nybble->parts[tag][position].dtype : ""};
}

Word Importer::pass(const Datum& datum, const Typed& type, Terms terms) {
  if (const std::optional<DType> scalar = primitive(type.key))
    return {*scalar, scalar_code(datum, type.true_dtype(*scalar), *scalar)};
  return kept_.emplace_back(hold(datum, type, terms))->pointer;
}

HeldPtr Importer::hold(const Datum& datum, const Typed& type, Terms terms) {
  if (const auto* handle = datum.as<Handle>()) return from_handle(*handle, type, terms);
  const OpaqueType* form = session_->manifest.opaque(type.key);
  if (form == nullptr) {
    if (const auto* donated = datum.as<Donated>()) return array(donated->tensor, true, type, terms);
    if (datum.as<Value>() == nullptr || datum.value().as<Tensor>() == nullptr)
      refuse(datum, "a tensor for " + type.key);
    return array(datum.tensor(), false, type, terms);
  }
  if (form->sum && datum.as<Variant>() != nullptr) return variant(*datum.as<Variant>(), type, *form, terms);
  if (form->nybble && !form->nybble->format.empty() && is_quantized(datum))
    return record(quantized_fields(datum.value(), *form->nybble), type, *form, terms);
  const std::optional<Record> given = is_quantized(datum) ? std::nullopt : record_of(datum);
  if (given && (form->record || (form->array && !form->array->zip.empty())))
    return record(*given, type, *form, terms);
  if (given && form->array && !form->array->make.empty()) return elements(datum, type, *form->array);
  refuse(datum, fmt::format("{} {}",
                            form->record ? "the record"
                            : form->sum  ? "a variant of"
                                         : "a handle of",
                            type.key));
}

HeldPtr Importer::from_handle(const Handle& handle, const Typed& type, Terms terms) {
  const Handle::State& state = handle.state();
  if (state.session != session_)
    throw CallError("this handle belongs to another library, or to another load of it");
  if (state.type != type.key) refuse(handle, type.key);
  const HeldPtr& held = state.live();
  has_handles = true;
  if (!terms.consumes) {
    held->is_shared |= terms.may_alias;
    return held;
  }
  consumed_.push_back(handle);
  // Nothing in Futhark's libraries stops a call from overwriting what an alias still shows.
  if (!held->is_shared && held.use_count() == 1) return held;
  if (session_->manifest.array(type.key) == nullptr) return restore(session_, type.key, store(*held));
  return array(Exporter(session_, Results::Native, false).unpack(held, {type.key}).tensor(), false,
               {type.key}, {});
}

void Importer::mark_consumed() {
  for (const Handle& handle : consumed_) {
    handle.state().held.reset();
    handle.state().is_consumed = true;
  }
}

HeldPtr Importer::array(Tensor tensor, bool is_donated, const Typed& type, Terms terms) {
  const ArrayType& form = *session_->manifest.array(type.key);
  if (!tensor.device().is_cpu()) throw CallError("the tensor is on a GPU; move it to the CPU");
  const DType element = primitive(form.elemtype).value();
  const DType dtype = type.true_dtype(element);
  std::vector<int64_t> shape(tensor.shape().begin(), tensor.shape().end());
  const bool is_complex = dtype.kind() == DTypeKind::Complex;
  if (is_complex && tensor.dtype() == dtype) shape.push_back(2);
  // With no word on the true dtype, as in `hold`, any that is stored this way will do.
  const bool fits = tensor.dtype() == dtype || tensor.dtype() == element ||
                    (session_->is_nybbles && type.dtype.empty() && !is_complex &&
                     storage_of(tensor.dtype()) == element && tensor.dtype().bytes() == element.bytes());
  if (!fits || std::ssize(shape) != form.rank) {
    const int rank = form.rank - (is_complex ? 1 : 0);
    throw CallError(fmt::format("expected {} with {} ax{}s, not {}", dtype.name(), rank,
                                rank == 1 ? "i" : "e", tensor.type()));
  }

  const bool is_copy = !tensor.is_row_major() || tensor.is_packed() ||
                       reinterpret_cast<uintptr_t>(tensor.data()) % element.bytes() != 0 ||
                       tensor.data() == nullptr;
  if (is_copy) tensor = tensor.copy();
  const auto overlaps = [&](const Loan& loan) {
    const auto other = loan.tensor.bytes();
    return (loan.is_donated || terms.consumes) &&
           other.data() < tensor.bytes().data() + tensor.bytes().size() &&
           tensor.bytes().data() < other.data() + other.size();
  };
  const bool may_lend = terms.consumes ? terms.may_take && (is_copy || (is_donated && !tensor.is_read_only()))
                                       : terms.may_borrow;
  const bool lends =
      may_lend && session_->is_on_host && !form.new_raw.empty() && std::ranges::none_of(loans, overlaps);
  Words arguments{tensor.data()};
  add_numbers(arguments, shape);
  auto held = std::make_shared<Held>(session_, type.key,
                                     session_->make(lends ? form.new_raw : form.make, arguments), false);
  if (lends) loans.push_back({tensor, terms.consumes || is_copy});
  return held;
}

/// Futhark's borrowed arrays have no reference count, and crash what would share them.
Terms Importer::inside(Terms terms) const {
  return {.may_borrow = terms.may_borrow && session_->is_nybbles,
          .may_take = terms.may_take && session_->is_nybbles,
          .consumes = terms.consumes,
          .may_alias = true};
}

HeldPtr Importer::construct(const std::string& symbol, const Typed& type, Words parts, Terms terms) {
  void* result = nullptr;
  parts.insert(parts.begin(), static_cast<const void*>(&result));
  session_->run(symbol, parts);
  return std::make_shared<Held>(session_, type.key, result, has_handles && !terms.consumes);
}

HeldPtr Importer::record(const Record& given, const Typed& type, const OpaqueType& form, Terms terms) {
  const std::vector<Field>& fields = form.record ? form.record->fields : form.array->fields;
  if (given.items.size() != fields.size())
    throw CallError(fmt::format("{} has {} fields, not {}", type.key, fields.size(), given.items.size()));
  Words parts;
  for (const Field& field : fields) {
    const auto named = std::ranges::find(given.fields, field.name);
    const bool is_positional = given.fields.empty() || (named == given.fields.end() && is_tuple(fields));
    if (!is_positional && named == given.fields.end())
      throw CallError(fmt::format("the field `{}` of {} is missing", field.name, type.key));
    try {
      parts.push_back(pass(given.items.at(is_positional ? parts.size() : named - given.fields.begin()),
                           part_type(form, 0, parts.size(), field.type), inside(terms)));
    } catch (const CallError& error) {
      throw CallError(fmt::format("field `{}`: {}", field.name, error.what()));
    }
  }
  return construct(form.record ? form.record->make : form.array->zip, type, std::move(parts), terms);
}

HeldPtr Importer::variant(const Variant& given, const Typed& type, const OpaqueType& form, Terms terms) {
  const std::vector<Constructor>& constructors = form.sum->variants;
  const auto found = std::ranges::find(constructors, given.name, &Constructor::name);
  if (found == constructors.end()) {
    std::vector<std::string_view> names;
    for (const Constructor& each : constructors) names.push_back(each.name);
    throw CallError(
        fmt::format("{} has no variant {:?}; it has {}", type.key, given.name, fmt::join(names, ", ")));
  }
  if (given.payload.size() != found->payload.size())
    throw CallError(fmt::format("the variant {} holds {} values, not {}", given.name, found->payload.size(),
                                given.payload.size()));
  Words parts;
  for (size_t i = 0; i < given.payload.size(); ++i)
    parts.push_back(pass(given.payload[i],
                         part_type(form, found - constructors.begin(), i, found->payload[i]), inside(terms)));
  return construct(found->construct, type, std::move(parts), terms);
}

HeldPtr Importer::elements(const Datum& given, const Typed& type, const ArrayForm& form) {
  std::vector<int64_t> shape;
  std::vector<void*> handles;
  add_elements(given, form, 0, shape, handles);
  shape.resize(form.rank);
  Words parts{static_cast<const void*>(handles.data())};
  add_numbers(parts, shape);
  return construct(form.make, type, std::move(parts), {.consumes = true});
}

void Importer::add_elements(const Datum& given, const ArrayForm& form, size_t axis,
                            std::vector<int64_t>& shape, std::vector<void*>& handles) {
  if (std::cmp_equal(axis, form.rank))
    return handles.push_back(pass(given, {form.elemtype}, {.may_alias = false}).pointer());
  const std::optional<Record> row = record_of(given);
  if (!row) refuse(given, "a sequence of " + form.elemtype);
  if (shape.size() == axis) shape.push_back(std::ssize(row->items));
  if (shape[axis] != std::ssize(row->items)) throw CallError("the rows of an array must have one length");
  for (const Datum& item : row->items) add_elements(item, form, axis + 1, shape, handles);
}

}  // namespace nybble::futhark
