// From the model of a file to checked functions and values. Each entry of a table is made once, when first
// named.
#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "api/known.h"
#include "check/quantized.h"
#include "nybble/quantized.h"
#include "serial/document.h"
#include "serial/saved/constants.h"
#include "serial/saved/model.h"

namespace nybble::saved {
namespace {

using check::Known;
using RecordClassPtr = std::shared_ptr<const check::RecordClass>;

template <class Entry, class Made>
class Index {
 public:
  Index(const Table<Entry>& table, std::string_view title) : title_(title) {
    for (const auto& [name, entry] : table) slots_.emplace(name, Slot{&entry});
  }

  const Entry& entry(const std::string& name) { return *slot_of(name).entry; }

  const Made& get(const std::string& name, const auto& make) {
    Slot& slot = slot_of(name);
    if (slot.made) return *slot.made;
    if (std::exchange(slot.is_begun, true))
      throw Error(fmt::format("{} needs itself, which is a cycle", serial::quote(name)));
    return slot.made.emplace(make(*slot.entry));
  }

 private:
  struct Slot {
    const Entry* entry;
    bool is_begun = false;
    std::optional<Made> made{};
  };

  Slot& slot_of(const std::string& name) {
    const auto found = slots_.find(name);
    if (found == slots_.end())
      throw Error(fmt::format("{} is not among the file's {}", serial::quote(name), title_));
    return found->second;
  }

  std::string_view title_;
  std::unordered_map<std::string_view, Slot> slots_;
};

/// A fault in saved source, which already says where that is.
class SourceError : public CompileError {
 public:
  using CompileError::CompileError;
};

auto checked(const Text& text, const auto& check) {
  try {
    return check(Source{text.source, text.file, text.first_line, true});
  } catch (const CompileError& error) {
    throw SourceError(fmt::format("{}\n{}: that source was loaded from here", error.what(), text.place));
  }
}

class Loader {
 public:
  explicit Loader(const File& file)
      : functions_(file.functions, "functions"),
        modules_(file.modules, "modules"),
        classes_(file.classes, "classes"),
        arrays_(file.arrays, "arrays") {}

  Saved object(const Item& item) {
    if (const auto* name = std::get_if<ModuleName>(&item.form); name != nullptr && name->member.empty()) {
      return located(item, [&] { return module(name->name); });
    }
    const Known made = known(item);
    if (const auto* function = std::get_if<check::Callable>(&made.value)) return Kernel(*function);
    return value_of_constant(made);
  }

 private:
  static auto located(const Item& item, const auto& make) -> decltype(make()) {
    try {
      return make();
    } catch (const serial::LocatedError&) {
      throw;
    } catch (const SourceError&) {
      throw;
    } catch (const Error& error) {
      if (item.place.empty()) throw;
      throw serial::LocatedError(fmt::format("{}: {}", item.place, error.what()));
    }
  }

  Known known(const Item& item) {
    return located(item, [&] {
      if (++depth_ > max_depth)
        throw FileError(fmt::format("values are nested past the limit of {} levels", max_depth));
      Known made = std::visit([&](const auto& form) { return of(form); }, item.form);
      depth_--;
      return made;
    });
  }
  Known known(const ItemPtr& item) { return item ? known(*item) : Known(); }
  std::vector<Known> known(const Items& items) {
    std::vector<Known> made;
    for (const Item& item : items) made.push_back(known(item));
    return made;
  }
  std::map<std::string, Known> known(const NamedItems& items) {
    std::map<std::string, Known> made;
    for (const auto& [name, item] : items) made.emplace(name, known(item));
    return made;
  }
  Value value(const ItemPtr& item) { return value_of_constant(known(item)); }

  static Known of(std::monostate /*none*/) { return {}; }
  static Known of(bool truth) { return {truth}; }
  static Known of(int64_t number) { return {check::Integer{number}}; }
  static Known of(uint64_t number) { return {check::Integer{number}}; }
  static Known of(double number) { return {number}; }
  static Known of(const std::string& text) { return {text}; }
  static Known of(NotFinite number) { return {number.value}; }
  static Known of(const Complex& z) { return {std::complex(z.parts[0], z.parts[1])}; }
  static Known of(const Array& array) {
    return {check::ConstantArray{array.element.dtype, array.shape, array.bytes}};
  }
  static Known of(const Scalar& scalar) { return of(scalar.array); }
  static Known of(DTypeItem item) { return {item.element.dtype}; }
  static Known of(Ellipsis /*dots*/) { return {check::Ellipsis()}; }
  static Known of(const TypeVariable& variable) {
    return {check::DTypeVariable{variable.name, variable.kind}};
  }
  static Known of(const Opaque& object) { return {check::Unusable{object.description}}; }
  Known of(const Items& items) { return {check::Tuple{known(items)}}; }
  Known of(const ClassName& name) { return {record_class(name.name)}; }
  Known of(const ArrayName& name) {
    return arrays_.get(name.name, [](const Array& array) { return of(array); });
  }
  Known of(const TensorType& type) {
    return {check::Annotation{std::make_shared<const Known>(known(type.element)), known(type.axes)}};
  }

  static Known of(const Import& import) {
    if (import.module == "nybble" || import.module == "math" || import.module == "typing")
      return {check::Import{import.module}};
    throw Error(fmt::format("kernels cannot import {}", serial::quote(import.module)));
  }

  static Known of(const LibraryName& library) {
    if (library.name == check::quantized_class()->name) return {check::quantized_class()};
    const bool is_private = library.name.starts_with('_') && !owner_and_member(library.name);
    check::Callable function = is_private ? nullptr : check::library_function(library.name);
    if (!function) throw Error(fmt::format("this release has no function {}", serial::quote(library.name)));
    return {std::move(function)};
  }

  Known of(const BlockFormat& format) {
    return known_constant(Kernel::library("block_format")(format.element.dtype, format.scale.dtype,
                                                          value(format.block), format.has_tensor_scale,
                                                          int64_t{format.fraction_bits}));
  }

  Known of(const QuantizedType& type) {
    return Quantized::type(value(type.format), value_of_constant(of(type.axes)).tuple().items).known();
  }

  Known of(const QuantizedTensor& tensor) {
    return known_constant(Quantized(value(tensor.qdata).tensor(), value(tensor.scale).tensor(),
                                    value(tensor.format),
                                    {value(tensor.per_tensor_scale), tensor.shape, tensor.axis}));
  }

  Known of(const Record& record) {
    const RecordClassPtr type = record_class(record.class_name);
    if (type->fields.size() != record.fields.size()) {
      throw Error(fmt::format("the class has {} fields, not {}", type->fields.size(), record.fields.size()));
    }
    return {check::Tuple{known(record.fields), type}};
  }

  Known applied(const Constant& generic, const Items& arguments) {
    return (!arguments.empty() ? Constant::applied(generic, value_of_constant(of(arguments)).tuple().items)
                               : generic)
        .known();
  }

  Known of(const Generic& generic) { return applied(Constant::generic(generic.name), generic.arguments); }

  Known of(const DataName& data) {
    const Type name = data.name ? *data.name : declared_data(module(data.module), data.member);
    const Type* definition = types::definition_of(name);
    if (definition == nullptr) throw Error("this data type has no constructors");
    const auto& all = definition->as<types::Data>()->constructors;
    const size_t tag = std::ranges::find(all, data.constructor, &types::Constructor::name) - all.begin();
    return applied(Constant::data_class(name, data.constructor.empty() ? std::nullopt : std::optional(tag)),
                   data.arguments);
  }

  static Type declared_data(const Module& module, const std::string& member) {
    const auto* data = module.type(member).as<types::Data>();
    if (data == nullptr) throw Error(fmt::format("{} is not a data type", serial::quote(member)));
    return data->name;
  }

  Known of(const CallerName& name) {
    const Text& text = functions_.entry(name.name).text;
    return {check::Caller{text.file, text.first_line}};
  }

  Known of(const ModuleName& name) {
    if (name.member.empty()) throw Error(R"(the key "member" is missing)");
    return module(name.name).kernel(name.member).constant().known();
  }

  Known of(const FunctionName& name) {
    return {functions_.get(name.name, [&](const Function& function) {
      const auto annotations = known(function.annotations), defaults = known(function.defaults);
      const auto captures = known(function.captures);
      const check::Resolver resolve = [&](std::string_view path) {
        const auto found = captures.find(std::string(path));
        return found != captures.end() ? std::optional(found->second) : std::nullopt;
      };
      return checked(function.text, [&](Source source) {
        return check::define_function({std::move(source.name), std::move(source.text), source.first_line},
                                      annotations, defaults, resolve, source.is_saved);
      });
    })};
  }

  Module module(const std::string& name) {
    return modules_.get(name,
                        [](const SourceModule& module) { return checked(module.text, Module::compile); });
  }

  RecordClassPtr record_class(const std::string& name) {
    return classes_.get(name, [&](const Class& saved) {
      check::RecordClass record{.name = saved.name};
      for (const Field& field : saved.fields) {
        record.fields.push_back(field.name);
        record.annotations.push_back(known(field.type));
        if (field.default_value) record.defaults.push_back(known(*field.default_value));
      }
      return std::make_shared<const check::RecordClass>(std::move(record));
    });
  }

  Index<Function, check::Callable> functions_;
  Index<SourceModule, Module> modules_;
  Index<Class, RecordClassPtr> classes_;
  Index<Array, Known> arrays_;
  int depth_ = 0;
};

}  // namespace

Saved from_file(const File& file) {
  if (file.type) return *file.type;
  return file.data_type ? Saved(*file.data_type) : Loader(file).object(file.object);
}

}  // namespace nybble::saved
