// The call path. A call on NumPy arrays allocates its results and nothing else.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <array>
#include <memory_resource>

#include "bridge.h"
#include "nybble/declaration.h"

namespace nybble::python {
namespace {

/// Empty until a decorated function is first used, since it may name kernels that come later in its file.
struct HostKernel {
  std::optional<Kernel> kernel;
};

const Kernel& defined(nb::handle self) {
  if (!nb::isinstance<HostKernel>(self) || !nb::inst_ready(self)) throw CallError("this is not a kernel");
  std::optional<Kernel>& kernel = nb::inst_ptr<HostKernel>(self)->kernel;
  if (!kernel) {
    auto made = nb::cast<Kernel>(self.attr("_define")());
    if (!kernel) kernel = std::move(made);  // Another thread may have been quicker.
  }
  return *kernel;
}

/// The arguments of one call. A keyword such as `out` is an option, unless the kernel has a parameter so
/// named.
class Call {
 public:
  Call(nb::handle self, nb::handle positional, nb::handle keywords,
       std::span<const std::string_view> option_names)
      : kernel(defined(self)) {
    Importer importer(Role::Argument);
    auto add = [&](nb::handle object, std::string_view keyword) {
      arguments.emplace_back(convert(importer, object, keyword), keyword);
    };
    arguments.reserve(PyTuple_GET_SIZE(positional.ptr()) + (keywords ? PyDict_GET_SIZE(keywords.ptr()) : 0));
    for (nb::handle object : nb::borrow<nb::tuple>(positional)) add(object, {});
    if (keywords) {
      for (auto [key, object] : nb::borrow<nb::dict>(keywords)) {
        std::string_view keyword = text_of(key);
        auto option = std::ranges::find(option_names, keyword);
        if (option != option_names.end() && std::ranges::count(kernel.parameters(), keyword) == 0) {
          options[option - option_names.begin()] = object;
        } else {
          add(object, keyword);
        }
      }
    }
    framework = importer.framework();
  }

  Value convert(Importer& importer, nb::handle object, std::string_view keyword) const {
    try {
      return importer.convert(object, !kernel.consumed_parameters().empty());
    } catch (const CallError& error) {
      throw CallError(kernel.name() + "(): argument " + name_of_next(keyword) + ": " + error.what());
    }
  }

  std::string_view text_option(size_t index) const {
    return options[index].is_none() ? "" : text_of(options[index]);
  }

 private:
  std::string name_of_next(std::string_view keyword) const {
    if (keyword.empty() && arguments.size() >= kernel.parameters().size())
      return std::to_string(arguments.size() + 1);
    return "`" + (keyword.empty() ? kernel.parameters()[arguments.size()] : std::string(keyword)) + "`";
  }

  alignas(Argument) std::byte stack_[12 * sizeof(Argument)];
  std::pmr::monotonic_buffer_resource arena_{stack_, sizeof stack_};

 public:
  const Kernel& kernel;
  std::pmr::vector<Argument> arguments{&arena_};
  std::array<nb::handle, 2> options{Py_None, Py_None};
  Framework framework;
};

using Engine = Value (Kernel::*)(std::span<const Argument>, const Value&) const;

template <Engine usual, Engine for_torch = usual>
nb::object run(nb::handle self, nb::handle positional, nb::handle keywords) {
  static constexpr std::string_view option_names[] = {"out"};
  Call call(self, positional, keywords, option_names);
  nb::handle out = call.options[0];
  Importer importer(Role::Out);
  Value destinations = out.is_none() ? Value() : call.convert(importer, out, "out");
  const Engine engine = call.framework == Framework::Torch ? for_torch : usual;
  Value result = without_gil([&] { return (call.kernel.*engine)(call.arguments, destinations); });
  return to_python(result, call.framework, out);
}

/// The type's own slot, which spares a call the look-up of `__call__` and nanobind's dispatch.
PyObject* call_slot(PyObject* self, PyObject* positional, PyObject* keywords) {
  try {
    return run<&Kernel::call, &Kernel::call_packing>(self, positional, keywords).release().ptr();
  } catch (const std::exception&) {
    raise_in_python();
    return nullptr;
  }
}

std::string explain(nb::handle self, const nb::args& positional, const nb::kwargs& keywords) {
  static constexpr std::string_view option_names[] = {"stage", "cpu"};
  Call call(self, positional, keywords, option_names);
  std::string_view stage = call.text_option(0);
  std::string_view cpu = call.text_option(1);
  return without_gil([&] { return call.kernel.explain(call.arguments, stage, cpu); });
}

std::string type_for(nb::handle self, const nb::args& positional, const nb::kwargs& keywords) {
  Call call(self, positional, keywords, {});
  return without_gil([&] { return call.kernel.type(call.arguments); });
}

/// What cannot be converted is an error only if the kernel uses it.
Value capture(nb::handle object) {
  try {
    return Importer(Role::Capture).convert(object, true);
  } catch (const CallError& error) {
    return Constant::unusable(std::string("a value that cannot be captured (") + error.what() + ")");
  }
}

Kernel::Bindings bindings_of(const nb::dict& objects) {
  Kernel::Bindings bindings;
  for (auto [name, object] : objects) bindings.emplace(text_of(name), capture(object));
  return bindings;
}

/// `resolve` gives a tuple of the one object that a name stands for, or an empty one.
Kernel define(std::string text, std::string file, int first_line, const nb::dict& annotations,
              const nb::dict& defaults, const nb::callable& resolve) {
  return Kernel::define({std::move(text), std::move(file), first_line}, bindings_of(annotations),
                        bindings_of(defaults), [&](std::string_view path) -> std::optional<Value> {
                          for (nb::handle found : resolve(path)) return capture(found);
                          return std::nullopt;
                        });
}

}  // namespace

const Kernel* kernel_of(nb::handle object) {
  return nb::isinstance<HostKernel>(object) ? &defined(object) : nullptr;
}

void bind_kernels(nb::module_& module) {
  using Unlocked = nb::call_guard<nb::gil_scoped_release>;

  nb::class_<Kernel>(module, "Definition")
      .def_prop_ro("name", &Kernel::name)
      .def_prop_ro("docstring", &Kernel::docstring)
      .def_prop_ro("declaration", declaration_of)
      .def_prop_ro("warnings", &Kernel::warnings);
  nb::class_<Module>(module, "CheckedModule")
      .def_prop_ro("kernels", &Module::kernels, nb::rv_policy::copy)
      .def_prop_ro("types", &Module::types, nb::rv_policy::copy)
      .def_prop_ro("classes", [](const Module& self) {
        nb::dict classes;
        for (const auto& [name, value] : self.classes())
          classes[name.c_str()] = to_python(value, Framework::NumPy);
        return classes;
      });
  module.def("define", define);
  module.def("library_names", &Kernel::library_names, nb::arg("prefix") = "", Unlocked());
  module.def("library_function", &Kernel::library, Unlocked());
  module.def(
      "compile",
      [](std::string text, std::string file) { return Module::compile({std::move(text), std::move(file)}); },
      Unlocked());

  static PyType_Slot slots[] = {{Py_tp_call, reinterpret_cast<void*>(call_slot)}, {}};
  nb::class_<HostKernel>(module, "KernelBase", nb::type_slots(slots))
      .def(nb::init<>())
      .def_prop_ro(
          "type", [](nb::handle self) { return defined(self).type(); },
          "The inferred signature. A template shows what is declared.")
      .def_prop_ro(
          "signature", [](nb::handle self) { return defined(self).signature(); }, "The same as a `Type`.")
      .def_prop_ro(
          "parameters", [](nb::handle self) { return defined(self).parameters(); }, "Their names, in order.")
      .def("type_for", type_for, "The signature that these arguments give the kernel.")
      .def(
          "interpret",
          [](nb::handle self, const nb::args& positional, const nb::kwargs& keywords) {
            return run<&Kernel::interpret>(self, positional, keywords);
          },
          "Runs on the reference interpreter, which uses none of the compiler's passes.")
      .def("explain", explain,
           "The loops, temporaries and assembly for these arguments. `stage=` picks one of 'graph', 'plan', "
           "'tile', 'llvm' and 'asm'; `cpu=` is an LLVM name such as 'x86-64-v3'.");
}

}  // namespace nybble::python
