#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>

#include "futhark/crossing.h"
#include "futhark/text.h"
#include "nybble/error.h"

namespace nybble::futhark {
namespace {

std::string library_beside(const std::filesystem::path& manifest) {
  const std::string bare = std::filesystem::path(manifest).replace_extension(".so");
  std::error_code ignored;
  return std::filesystem::exists(bare, ignored)
             ? bare
             : (manifest.parent_path() / ("lib" + manifest.stem().string() + ".so")).string();
}

const EntryPoint& entry_of(const Manifest& manifest, const std::string& name) {
  const auto found = manifest.entry_points.find(name);
  if (found != manifest.entry_points.end()) return found->second;
  std::vector<std::string_view> names;
  for (const auto& entry : manifest.entry_points) names.push_back(entry.first);
  throw CallError(fmt::format("the library has no entry {:?}; it has {}", name, fmt::join(names, ", ")));
}

/// A borrowed array has no reference count in Futhark's libraries, so it must never end up in an opaque
/// value.
Terms terms_of(const Session& session, const EntryPoint& entry, Results results) {
  const auto has_output = [&](auto is_such) { return std::ranges::any_of(entry.outputs, is_such); };
  const auto is_kept = [&](const Port& port) {
    return results == Results::Handles ? !primitive(port.type)
                                       : session.manifest.opaque(port.type) != nullptr;
  };
  const bool keeps_alias = has_output([&](const Port& port) { return is_kept(port) && !port.unique; });
  return {.may_borrow = session.is_nybbles || !keeps_alias,
          .may_take = session.is_nybbles ? results == Results::Native : !has_output(is_kept),
          .may_alias = has_output([](const Port& port) { return !primitive(port.type) && !port.unique; })};
}

const ArrayForm& array_form(const Handle::State& state, std::span<const int64_t> index) {
  const OpaqueType* type = state.session->manifest.opaque(state.type);
  if (type == nullptr || !type->array)
    throw CallError(fmt::format("{} is not an array of opaque values", state.type));
  const std::vector<int64_t> shape = shape_of(*state.live());
  if (!std::ranges::equal(index, shape,
                          [](int64_t place, int64_t size) { return place >= 0 && place < size; }))
    throw CallError(fmt::format("the index [{}] is not in an array of shape [{}]", fmt::join(index, ", "),
                                fmt::join(shape, ", ")));
  return *type->array;
}

}  // namespace

Library Library::load(const std::string& manifest_path, const std::string& library_path,
                      const LoadOptions& options) {
  return Library(std::make_shared<Session>(
      Manifest::read(manifest_path), library_path.empty() ? library_beside(manifest_path) : library_path,
      options));
}

const Manifest& Library::manifest() const { return session_->manifest; }

Datum Library::call(const std::string& entry, std::span<const Datum> arguments, Results results) const {
  const EntryPoint& point = entry_of(manifest(), entry);
  if (arguments.size() != point.inputs.size())
    throw CallError(fmt::format("{} takes {} argument{}, not {}", entry, point.inputs.size(),
                                point.inputs.size() == 1 ? "" : "s", arguments.size()));
  const std::scoped_lock lock(session_->mutex);
  Importer importer(session_);
  Terms terms = terms_of(*session_, point, results);
  Words inputs(arguments.size(), nullptr);
  // Consumed ones go last, so that it is known whether another argument is the same value.
  for (const bool consumes : {false, true}) {
    terms.consumes = consumes;
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Port& port = point.inputs[i];
      try {
        if (port.unique == consumes)
          inputs[i] = importer.pass(arguments[i],
                                    {port.type, point.nybble ? point.nybble->inputs[i].dtype : ""}, terms);
      } catch (const CallError& error) {
        throw CallError(fmt::format("{}: argument {} (`{}`): {}", entry, i + 1, port.name, error.what()));
      }
    }
  }
  importer.mark_consumed();
  std::vector<Exporter::Output> outputs;
  for (const Port& port : point.outputs)
    outputs.push_back(
        {{port.type, point.nybble ? point.nybble->outputs[outputs.size()].dtype : ""}, port.unique});
  std::vector<Datum> values =
      Exporter(session_, results, !importer.has_handles, importer.loans).fetch(point.cfun, outputs, inputs);
  return values.size() == 1 ? std::move(values[0]) : Datum(Record{std::move(values)});
}

Handle Library::hold(const std::string& type, const Datum& value) const {
  if (!manifest().types.contains(type))
    throw CallError(fmt::format("the library has no array or opaque type {:?}", type));
  const std::scoped_lock lock(session_->mutex);
  return handle_of(Importer(session_).hold(value, {type}, {}));
}

Handle Library::restore(const std::string& type, std::string_view bytes) const {
  const std::scoped_lock lock(session_->mutex);
  return handle_of(futhark::restore(session_, type, bytes));
}

const std::string& Handle::type() const { return state_->type; }

Datum Handle::value() const {
  const std::scoped_lock lock(state_->session->mutex);
  state_->live()->is_shared = true;
  return Exporter(state_->session, Results::Native, false)
      .unpack(state_->held, {state_->type, state_->dtype});
}

std::string Handle::store() const {
  const std::scoped_lock lock(state_->session->mutex);
  return futhark::store(*state_->live());
}

void Handle::free() const {
  const std::scoped_lock lock(state_->session->mutex);
  state_->held.reset();
}

std::vector<int64_t> Handle::shape() const {
  const std::scoped_lock lock(state_->session->mutex);
  return shape_of(*state_->live());
}

Datum Handle::at(std::span<const int64_t> index) const {
  const std::scoped_lock lock(state_->session->mutex);
  const ArrayForm& form = array_form(*state_, index);
  Words inputs{state_->held->pointer};
  add_numbers(inputs, index);
  const Exporter::Output element{{form.elemtype}, true};
  return Exporter(state_->session, Results::Native, true).fetch(form.index, {&element, 1}, inputs)[0];
}

void Handle::set(std::span<const int64_t> index, const Datum& element) const {
  const std::scoped_lock lock(state_->session->mutex);
  const ArrayForm& form = array_form(*state_, index);
  if (form.set.empty()) throw CallError("this library is from before Futhark could set an element");
  HeldPtr& held = state_->held;
  if (held->is_shared || held.use_count() > 1)
    held = futhark::restore(state_->session, type(), futhark::store(*held));
  Importer importer(state_->session);
  Words inputs{held->pointer, importer.pass(element, {form.elemtype}, {.may_alias = false})};
  add_numbers(inputs, index);
  state_->session->run(form.set, inputs);
}

const Value& Datum::value() const {
  if (const auto* value = as<Value>()) return *value;
  throw CallError("expected a number or a tensor, not " + description());
}

const Datum& Datum::field(std::string_view name) const {
  if (const auto* record = as<Record>()) {
    const auto found = std::ranges::find(record->fields, name);
    if (found != record->fields.end()) return record->items.at(found - record->fields.begin());
  }
  throw CallError(fmt::format("{} has no field '{}'", description(), name));
}

const Datum& Datum::operator[](size_t position) const {
  const auto* items = as<Record>() != nullptr    ? &as<Record>()->items
                      : as<Variant>() != nullptr ? &as<Variant>()->payload
                                                 : nullptr;
  if (items == nullptr || position >= items->size())
    throw CallError(fmt::format("{} has no item {}", description(), position));
  return (*items)[position];
}

std::string Datum::description() const {
  if (const auto* record = as<Record>())
    return fmt::format("a {} of {}", record->fields.empty() ? "tuple" : "record", record->items.size());
  if (const auto* variant = as<Variant>()) return "the variant " + variant->name;
  if (const auto* donated = as<Donated>()) return donated->tensor.type();
  if (const auto* handle = as<Handle>()) return "a handle of " + handle->type();
  return as<Value>()->as<double>() != nullptr ? "a float" : as<Value>()->description();
}

}  // namespace nybble::futhark
