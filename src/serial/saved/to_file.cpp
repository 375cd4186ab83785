// From what the checker holds to the model of a file. What is met twice is written once, under one name.
#include <fmt/core.h>

#include <cmath>
#include <unordered_map>

#include "api/known.h"
#include "check/quantized.h"
#include "check/scope.h"
#include "formats/text.h"
#include "serial/saved/constants.h"
#include "serial/saved/model.h"

namespace nybble::saved {
namespace {

using check::Known;

/// The file's folder is left out, as is all that would make one text differ between machines.
Text text_of(const SourceFile& file) {
  std::string_view rest = file.text;
  text::take(rest, "\xEF\xBB\xBF");
  std::string source;
  for (size_t i = 0; i < rest.size(); i++) {
    if (rest.substr(i, 2) != "\r\n") source += rest[i] == '\r' ? '\n' : rest[i];
  }
  if (!source.ends_with('\n')) source += '\n';
  return {file.name.substr(file.name.rfind('/') + 1), file.first_line, std::move(source)};
}

class Saver {
 public:
  File finish(Item object) {
    file_.object = std::move(object);
    return std::move(file_);
  }

  /// `name` is what the value was captured as.
  Item item(const Known& known, const std::string& name) {
    if (++depth_ > max_depth)
      refuse(name, fmt::format("it is nested past the limit of {} levels", max_depth));
    Item made = std::visit([&](const auto& value) { return of(value, name); }, known.value);
    depth_--;
    return made;
  }

  std::string module(const SourceFile& file) {
    if (const auto found = names_.find(&file); found != names_.end()) return found->second;
    SourceModule module{text_of(file), {}};
    const std::string stem = module.text.file.substr(0, module.text.file.find('.'));
    const std::string name =
        unique_name(stem.empty() || stem.starts_with('<') ? "source" : stem, module_counts_);
    file_.modules.emplace_back(name, std::move(module));
    return names_[&file] = name;
  }

  void describe(const Module& module) {
    for (const Kernel& kernel : module.kernels())
      file_.modules.back().second.signatures.emplace_back(kernel.name(), kernel.type());
  }

 private:
  [[noreturn]] static void refuse(const std::string& name, std::string_view cause) {
    throw FileError(fmt::format("cannot save `{}`: {}", name, cause));
  }

  Items items(std::span<const Known> all, const std::string& name) {
    Items made;
    for (const Known& each : all) made.push_back(item(each, name));
    return made;
  }
  ItemPtr boxed(const Known& known, const std::string& name) {
    return std::holds_alternative<check::None>(known.value) ? nullptr
                                                            : std::make_unique<Item>(item(known, name));
  }
  NamedItems named(const check::KnownByName& all) {
    NamedItems made;
    for (const auto& [name, known] : all) made.emplace(name, item(known, name));
    return made;
  }

  static Item of(const auto& /*other*/, const std::string& name) {
    refuse(name, "a value of its kind has no saved form");
  }
  static Item of(check::None /*none*/, const std::string& /*name*/) { return {}; }
  static Item of(check::Ellipsis /*dots*/, const std::string& /*name*/) { return {Ellipsis()}; }
  static Item of(bool truth, const std::string& /*name*/) { return {truth}; }
  static Item of(const std::string& text, const std::string& /*name*/) { return {text}; }
  static Item of(DType dtype, const std::string& /*name*/) { return {DTypeItem{{dtype}}}; }
  static Item of(const check::DTypeVariable& variable, const std::string& /*name*/) {
    return {TypeVariable{variable.name, variable.kind}};
  }
  static Item of(const check::Import& import, const std::string& /*name*/) { return {Import{import.module}}; }
  static Item of(const check::Unusable& object, const std::string& /*name*/) {
    return {Opaque{object.description}};
  }
  static Item of(std::complex<double> z, const std::string& /*name*/) {
    return {Complex{{z.real(), z.imag()}}};
  }
  static Item of(double number, const std::string& /*name*/) {
    return std::isfinite(number) ? Item{number} : Item{NotFinite{number}};
  }
  static Item of(check::Integer number, const std::string& name) {
    if (number < INT64_MIN || number > UINT64_MAX) refuse(name, "the integer does not fit in 64 bits");
    return number < 0 ? Item{static_cast<int64_t>(number)} : Item{static_cast<uint64_t>(number)};
  }

  Item of(const check::Annotation& type, const std::string& name) {
    return {TensorType{std::make_unique<Item>(item(*type.element, name)), items(type.axes, name)}};
  }

  Item of(const check::ConstantArray& constant, const std::string& name) {
    Array array{{constant.dtype}, constant.shape, constant.bytes};
    if (array.shape.empty()) return {Scalar{std::move(array)}};
    // Each function that captures an array has a copy of its own.
    const std::string_view bytes(reinterpret_cast<const char*>(array.bytes->data()), array.bytes->size());
    for (auto [same, end] = arrays_.equal_range(bytes); same != end; ++same) {
      const auto& [key, other] = file_.arrays[same->second];
      if (other.element.dtype == constant.dtype && other.shape == array.shape) return {ArrayName{key}};
    }
    arrays_.emplace(bytes, file_.arrays.size());
    return {ArrayName{file_.arrays.emplace_back(unique_name(name, array_counts_), std::move(array)).first}};
  }

  Item of(const check::Tuple& tuple, const std::string& name) {
    if (!tuple.record) return {items(tuple.items, name)};
    if (check::is_quantized(&tuple)) return quantized(tuple, name);
    if (!is_block_format(tuple)) return {Record{class_name(*tuple.record), items(tuple.items, name)}};
    // `_replace` can put anything in the record, and the library's function checks it.
    const Known checked = known_constant(Kernel::library("block_format")(value_of_constant({tuple})));
    const std::vector<Known>& fields = std::get<check::Tuple>(checked.value).items;
    return {BlockFormat{{std::get<DType>(fields[0].value)},
                        {std::get<DType>(fields[1].value)},
                        boxed(fields[2], name),
                        std::get<bool>(fields[3].value),
                        static_cast<int>(std::get<check::Integer>(fields[4].value))}};
  }

  Item quantized(const check::Tuple& tuple, const std::string& name) {
    namespace field = check::quantized_field;
    const std::vector<Known>& fields = tuple.items;
    ItemPtr format = boxed(fields[field::format], name);
    if (is_quantized_type(tuple))
      return {QuantizedType{std::move(format), items(axes_of_quantized_type(tuple), name)}};
    if (std::holds_alternative<std::string>(fields[field::layout].value)) {
      refuse(name, "a repacked layout may change between releases; use the weights that it was made from");
    }
    std::vector<int64_t> shape = std::get<check::ConstantArray>(fields[field::extent].value).shape;
    shape.pop_back();
    const auto* axis = std::get_if<check::Integer>(&fields[field::layout].value);
    return {QuantizedTensor{
        std::move(format), std::move(shape), axis != nullptr ? static_cast<int64_t>(*axis) : -1,
        boxed(fields[field::qdata], name + ".qdata"), boxed(fields[field::scale], name + ".scale"),
        boxed(fields[field::per_tensor_scale], name)}};
  }

  Item of(const std::shared_ptr<const check::RecordClass>& record, const std::string& /*name*/) {
    return record == check::quantized_class() ? Item{LibraryName{record->name}}
                                              : Item{ClassName{class_name(*record)}};
  }

  std::string class_name(const check::RecordClass& record) {
    if (const auto found = names_.find(&record); found != names_.end()) return found->second;
    Class made{record.name, {}};
    const size_t first_default = record.fields.size() - record.defaults.size();
    for (size_t i = 0; i < record.fields.size(); i++) {
      const std::string& name = record.fields[i];
      made.fields.push_back({name, boxed(record.annotations[i], name), {}});
      if (i >= first_default)
        made.fields.back().default_value = item(record.defaults[i - first_default], name);
    }
    return names_[&record] =
               file_.classes.emplace_back(unique_name(record.name, class_counts_), std::move(made)).first;
  }

  Item of(const check::Callable& function, const std::string& /*name*/) {
    const check::Scope& scope = *function->scope;
    const std::string name(function->syntax->name);
    if (scope.is_library) return {LibraryName{name}};
    if (!scope.evaluated) return {ModuleName{module(*scope.tree->file), name}};
    if (const auto found = names_.find(&scope); found != names_.end()) return {FunctionName{found->second}};
    const std::string key = names_[&scope] = unique_name(name, function_counts_);
    callers_.emplace_back(scope.tree->file.get(), key);
    Function made{text_of(*scope.tree->file), check::describe(function).signature,
                  named(scope.evaluated->annotations), named(scope.evaluated->defaults),
                  named(scope.evaluated->captured)};
    callers_.pop_back();
    file_.functions.emplace_back(key, std::move(made));
    return {FunctionName{key}};
  }

  Item of(const check::Caller& caller, const std::string& name) const {
    for (const auto& [file, key] : callers_) {
      if (file->name == caller.file && file->first_line == caller.first_line) return {CallerName{key}};
    }
    refuse(name, "it is still being defined");
  }

  Item of(const check::FormerPtr& former, const std::string& name) {
    Items arguments;
    if (former->arguments) arguments = items(*former->arguments, name);
    if (!former->name) return {Generic{std::string(generic_name(*former)), std::move(arguments)}};
    DataName data{.arguments = std::move(arguments)};
    if (former->kind == check::Former::Kind::Constructor) data.constructor = former->constructor().name;
    if (const auto& source = former->name->span().file; source && !is_library_data(*former->name)) {
      data.module = module(*source);
      data.member = former->name->as<types::GlobalVar>()->name;
    } else {
      data.name = file_.data_names.emplace_back(*former->name);
    }
    return {std::move(data)};
  }

  File file_;
  std::unordered_map<const void*, std::string> names_;  // Of scopes, files and classes.
  std::unordered_multimap<std::string_view, size_t> arrays_;
  std::map<std::string, int> function_counts_, module_counts_, class_counts_, array_counts_;
  std::vector<std::pair<const SourceFile*, std::string>> callers_;
  int depth_ = 0;
};

}  // namespace

File to_file(const Saved& object) {
  if (const auto* type = std::get_if<Type>(&object)) return {.type = *type};
  if (const auto* type = std::get_if<DataType>(&object)) return {.data_type = *type};
  Saver saver;
  if (const auto* value = std::get_if<Value>(&object))
    return saver.finish(saver.item(known_constant(*value), "value"));
  if (const auto* kernel = std::get_if<Kernel>(&object))
    return saver.finish(saver.item(kernel->constant().known(), kernel->name()));

  const auto& module = std::get<Module>(object);
  if (module.kernels().empty()) throw FileError("cannot save a module that defines no function");
  const check::Callable first = std::get<check::Callable>(module.kernels()[0].constant().known().value);
  if (first->scope->evaluated || first->scope->is_library) return to_file(module.kernels()[0]);
  Item whole{ModuleName{saver.module(*first->scope->tree->file)}};
  saver.describe(module);
  return saver.finish(std::move(whole));
}

}  // namespace nybble::saved
