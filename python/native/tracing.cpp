// What `nybble._tracing` needs to put kernels in the graphs of torch.compile and jax.jit.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"

namespace nybble::python {
namespace {

ternaryfunc direct_call = nullptr;
PyObject* call_error = nullptr;

/// A traced array has no data, so a call on one fails. Looking for tracers only then costs other calls
/// nothing.
PyObject* call_or_trace(PyObject* self, PyObject* positional, PyObject* keywords) {
  PyObject* result = direct_call(self, positional, keywords);
  if (result || !PyErr_ExceptionMatches(call_error)) return result;
  nb::python_error refusal;
  try {
    nb::object traced = hooks().attr("call_on_tracers")(
        nb::handle(self), nb::handle(positional), keywords ? nb::borrow<nb::dict>(keywords) : nb::dict());
    if (!traced.is(Py_NotImplemented)) return traced.release().ptr();
    refusal.restore();
  } catch (const std::exception&) {
    raise_in_python();
  }
  return nullptr;
}

/// torch.compile reads the class's `__call__`, which is Python. Everyone else goes by this slot.
void keep_calls_native(nb::handle kernel_class) {
  auto* type = reinterpret_cast<PyTypeObject*>(kernel_class.ptr());
  direct_call = type->tp_base->tp_call;
  type->tp_call = call_or_trace;
}

/// A getter of this kind, unlike a property, is one that torch.compile can read and guard.
template <bool as_torch>
PyObject* quantized_fields(PyObject* self, void* /*closure*/) {
  try {
    const auto& host = nb::cast<const HostQuantized&>(nb::handle(self));
    const Tuple fields{host.quantized.value().tuple().items};
    nb::object parts = to_python(fields, as_torch ? Framework::Torch : host.framework);
    return call_hook("with_shared_format", parts).release().ptr();
  } catch (const std::exception&) {
    raise_in_python();
    return nullptr;
  }
}

HostQuantized quantized_of(const nb::args& fields) {
  Importer importer(Role::Argument);
  Quantized quantized(Tuple{importer.convert(fields, true).tuple().items, Quantized::record()});
  return {std::move(quantized), importer.framework()};
}

nb::tuple outline(nb::handle kernel, const nb::args& objects) {
  std::vector<Argument> arguments;
  for (const nb::handle object : objects) arguments.push_back({Importer(Role::Argument).convert(object)});
  const Kernel::Outline found = kernel_of(kernel)->outline(arguments);
  return nb::make_tuple(to_python(found.result, Framework::Other), found.shapes);
}

}  // namespace

void bind_tracing(nb::module_& module) {
  call_error = nb::object(module.attr("CallError")).release().ptr();
  static PyGetSetDef getters[] = {{"_parts", quantized_fields<false>},
                                  {"_torch_parts", quantized_fields<true>}};
  const nb::handle type = nb::type<HostQuantized>();
  for (PyGetSetDef& getter : getters)
    type.attr(getter.name) =
        nb::steal(PyDescr_NewGetSet(reinterpret_cast<PyTypeObject*>(type.ptr()), &getter));
  module.def("keep_calls_native", keep_calls_native);
  module.def("quantized_of", quantized_of);
  module.def("outline", outline);
  module.def("to_torch", [](nb::handle tensor) {
    return to_python(Importer(Role::Argument).convert(tensor, true), Framework::Torch);
  });
}

}  // namespace nybble::python
