// JAX's arrays on the CPU cross by two private functions of jaxlib, since the public ones spend up to 100
// microseconds around them. Whatever these do not serve, or a JAX that lacks them, goes to `nybble._hooks`.
#include <unordered_map>

#include "bridge.h"

namespace nybble::python {
namespace {

nb::handle name(const char* text) { return PyUnicode_InternFromString(text); }

/// None unless the program has imported a jaxlib that has it.
nb::object in_jaxlib(nb::handle attribute) {
  static const nb::handle module_name = name("jaxlib._jax");
  const nb::handle module = PyDict_GetItem(PyImport_GetModuleDict(), module_name.ptr());
  return module ? nb::getattr(module, attribute, nb::none()) : nb::none();
}

/// None if JAX's default is another device, whose arrays must be asked for with a stream.
nb::handle default_cpu() {
  static nb::handle device;
  if (!device) device = call_hook("default_jax_cpu").release();
  return device;
}

bool jax_holds(DType dtype) {
  static std::unordered_map<const DTypeRow*, bool> known;
  if (const auto found = known.find(dtype.row()); found != known.end()) return found->second;
  const bool holds = call_hook("jax_holds", dtype).is(Py_True);
  if (dtype.bits() < 64) known[dtype.row()] = holds;  // The others turn on x64, which can be switched.
  return holds;
}

/// Null if the function is None, or fails.
template <class... Arguments>
nb::object attempt(nb::handle function, const Arguments&... arguments) {
  PyObject* pointers[] = {arguments.ptr()...};
  PyObject* result = PyObject_Vectorcall(function.ptr(), pointers, std::size(pointers), nullptr);
  if (!result && !PyErr_ExceptionMatches(PyExc_Exception)) throw nb::python_error();
  PyErr_Clear();
  return nb::steal(result);
}

}  // namespace

std::optional<Tensor> from_jax(nb::handle object) {
  static const nb::handle array_class = name("ArrayImpl");
  static const nb::handle to_capsule = name("buffer_to_dlpack_managed_tensor");
  if (!object.type().is(in_jaxlib(array_class)) || default_cpu().is_none()) return std::nullopt;
  const nb::object capsule = attempt(in_jaxlib(to_capsule), object);
  return capsule ? std::optional(tensor_of_capsule(capsule)) : std::nullopt;
}

nb::object to_jax(const Tensor& tensor) {
  static const nb::handle from_capsule = name("dlpack_managed_tensor_to_buffer");
  const DType dtype = tensor.dtype();
  if (!jax_holds(dtype)) return {};
  nb::object array;
  if (tensor.device().is_cpu() && dtype.bits() >= 8 && !default_cpu().is_none())
    array = attempt(in_jaxlib(from_capsule), capsule_of(to_legacy_dlpack(tensor)), default_cpu(), nb::none());
  return array ? array : call_hook("to_jax", HostTensor{tensor, Framework::Jax});
}

}  // namespace nybble::python
