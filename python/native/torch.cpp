// PyTorch's tensors cross by DLPack's C exchange API, which is several times quicker than `__dlpack__` but
// makes none of its checks. Whatever fails a check here goes to `nybble._hooks`, to be mended or refused.
#include <unordered_map>

#include "bridge.h"

namespace nybble::python {
namespace {

/// What is needed of the `torch` module. Its references are kept for ever.
struct Torch {
  explicit Torch(nb::handle module)
      : tensor(keep(module.attr("Tensor"))),
        parameter(keep(module.attr("nn").attr("Parameter"))),
        int8(keep(module.attr("int8"))),
        uint8(keep(module.attr("uint8"))),
        is_grad_enabled(keep(module.attr("is_grad_enabled"))),
        forward_ad(keep(module.attr("autograd").attr("forward_ad"))) {
    nb::object capsule = nb::getattr(tensor, "__dlpack_c_exchange_api__", nb::none());
    if (!PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api")) return;
    auto* table = static_cast<DLPackExchangeAPI*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (table->header.version.major == DLPACK_MAJOR_VERSION && table->dltensor_from_py_object_no_sync)
      api = table;
  }

  static nb::handle keep(nb::object object) { return object.release(); }
  static nb::handle name(const char* text) { return PyUnicode_InternFromString(text); }

  /// Null until the program has imported it, which nybble never does.
  static const Torch* find() {
    static const Torch* torch = nullptr;
    if (!torch) {
      nb::handle module = PyDict_GetItemString(PyImport_GetModuleDict(), "torch");
      if (module && nb::hasattr(module, "nn")) torch = new Torch(module);
    }
    return torch;
  }

  bool is_exact(nb::handle object, const DLTensor& view) const {
    auto asks = [&](nb::handle method) { return object.attr(method)().is(Py_True); };
    if (object.attr(requires_grad).is(Py_True) && is_grad_enabled().is(Py_True)) return false;
    // Within a level of forward-mode differentiation, any tensor may have a tangent.
    if (nb::cast<int>(forward_ad.attr(current_level)) >= 0) return false;
    if (asks(is_neg) || (view.dtype.code == kDLComplex && asks(is_conj))) return false;
    // The integers of 1 to 7 bits are exported as if they had 8.
    bool is_byte = view.dtype.bits == 8 && (view.dtype.code == kDLInt || view.dtype.code == kDLUInt);
    return !is_byte || object.attr(dtype).is(view.dtype.code == kDLInt ? int8 : uint8);
  }

  nb::handle tensor, parameter, int8, uint8, is_grad_enabled, forward_ad;
  nb::handle requires_grad = name("requires_grad"), is_neg = name("is_neg"), is_conj = name("is_conj"),
             dtype = name("dtype"), current_level = name("_current_level");
  const DLPackExchangeAPI* api = nullptr;  // Since PyTorch 2.10.
};

bool torch_holds(DType dtype) {
  static std::unordered_map<const DTypeRow*, bool> known;
  auto found = known.find(dtype.row());
  if (found != known.end()) return found->second;
  bool holds = call_hook("torch_holds", dtype).is(Py_True);
  return known[dtype.row()] = holds;
}

}  // namespace

std::optional<Tensor> from_torch(nb::handle object, bool must_own) {
  const Torch* torch = Torch::find();
  if (!torch || !torch->api) return std::nullopt;
  if (!object.type().is(torch->tensor) && !object.type().is(torch->parameter)) return std::nullopt;
  DLTensor view;
  if (torch->api->dltensor_from_py_object_no_sync(object.ptr(), &view) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (!torch->is_exact(object, view)) return std::nullopt;
  return from_dlpack(view, 0, must_own ? owner_of(object) : nullptr, torch->api);
}

nb::object to_torch(const Tensor& tensor) {
  bool is_narrow = tensor.dtype().bits() < 8;
  if (!torch_holds(tensor.dtype()) || (is_narrow && !has_pairs(tensor))) return {};
  const Torch* torch = Torch::find();
  if (!tensor.device().is_cpu() && tensor.device().library == nullptr) return {};  // It is on another stream.
  DLManagedTensorVersioned* exported = to_dlpack(tensor, {.as_pairs = is_narrow});
  if (!torch->api) return call_hook("to_torch", capsule_of(exported));
  void* object = nullptr;
  if (torch->api->managed_tensor_to_py_object_no_sync(exported, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

}  // namespace nybble::python
