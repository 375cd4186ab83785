// Saving and loading. `nybble._saving` turns what is loaded into Python's own objects.
#include "nybble/saving.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"
#include "nybble/quantized.h"

namespace nybble::python {
namespace {

/// A module comes as the list of its kernels.
Saved to_saved(nb::handle object, bool is_module) {
  if (is_module) {
    std::vector<Kernel> kernels;
    for (nb::handle each : object) kernels.push_back(*kernel_of(each));
    return Module(std::move(kernels));
  }
  if (const Kernel* kernel = kernel_of(object)) return *kernel;
  if (nb::isinstance<DataType>(object)) return nb::cast<DataType>(object);
  if (nb::isinstance<Type>(object)) return nb::cast<Type>(object);
  return Importer(Role::Argument).convert(object, true);
}

nb::object rebuild(const Value& value) {
  const auto* constant = value.as<Constant>();
  const auto* tuple = value.as<Tuple>();
  if (constant == nullptr && (tuple == nullptr || tuple->record.get() == Quantized::record().get())) {
    return to_python(value, Framework::NumPy);
  }
  const nb::object hooks = nb::module_::import_("nybble._saving");
  nb::list items;
  if (tuple != nullptr) {
    for (const Value& item : tuple->items) items.append(rebuild(item));
    return tuple->record ? call_hook("make_record", tuple->record, items) : nb::tuple(items);
  }
  if (const std::optional<Kernel> kernel = nybble::kernel_of(*constant))
    return hooks.attr("_rebuilt")("function", *kernel);
  const Tuple parts = parts_of(*constant);
  for (const Value& part : parts.items) {
    if (items.size() == 1 && *parts.items[0].as<std::string>() == "data") {
      items.append(to_python(part, Framework::NumPy));
      continue;
    }
    const auto* of_class = part.as<Tuple>();
    items.append(of_class != nullptr && of_class->record && of_class->items.empty()
                     ? nb::cast(of_class->record)
                     : rebuild(part));
  }
  return hooks.attr("_rebuilt")(*items);
}

nb::object from_saved(const Saved& object) {
  if (const auto* value = std::get_if<Value>(&object)) return rebuild(*value);
  if (const auto* kernel = std::get_if<Kernel>(&object)) return rebuild(kernel->constant());
  if (const auto* type = std::get_if<DataType>(&object)) return nb::cast(*type, nb::rv_policy::copy);
  if (const auto* type = std::get_if<Type>(&object)) return nb::cast(*type, nb::rv_policy::copy);
  return nb::module_::import_("nybble._saving")
      .attr("_rebuilt")("module", nb::cast(std::get<Module>(object), nb::rv_policy::copy));
}

}  // namespace

void bind_saving(nb::module_& module) {
  module.def(
      "dumps",
      [](nb::handle object, bool is_module, int form) {
        const Saved saved = to_saved(object, is_module);
        return without_gil([&] { return dumps(saved, static_cast<SavedAs>(form)); });
      },
      nb::arg().none(), nb::arg(), nb::arg());
  module.def(
      "save",
      [](nb::handle object, bool is_module, const nb::bytes& path) {
        const Saved saved = to_saved(object, is_module);
        without_gil([&] { save(saved, path.c_str()); });
      },
      nb::arg().none(), nb::arg(), nb::arg());
  module.def("loads", [](const nb::bytes& text) {
    return from_saved(without_gil([&] { return loads({text.c_str(), text.size()}); }));
  });
  module.def("load", [](const nb::bytes& path) {
    return from_saved(without_gil([&] { return load(path.c_str()); }));
  });
}

}  // namespace nybble::python
