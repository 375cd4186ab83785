// NumPy arrays cross by NumPy's C API: DLPack cannot carry ml_dtypes' types, and costs more than a small
// call.
#include "bridge.h"

#define NPY_NO_DEPRECATED_API NPY_2_0_API_VERSION
#include <numpy/arrayobject.h>

#include <array>
#include <unordered_map>

namespace nybble::python {
namespace {

/// The base object of a result, which keeps its memory.
struct Memory {
  PyObject head;
  std::shared_ptr<void> owner;

  static inline PyTypeObject* type = nullptr;

  static PyObject* make(std::shared_ptr<void> owner) {
    Memory* self = PyObject_New(Memory, type);
    if (!self) throw nb::python_error();
    new (&self->owner) std::shared_ptr<void>(std::move(owner));
    return &self->head;
  }

  static void destroy(Memory* self) {
    std::destroy_at(&self->owner);
    PyObject_Free(self);
    Py_DECREF(type);
  }
};

DType dtype_of(PyArray_Descr* descriptor) {
  static std::array<const DTypeRow*, 2 * NPY_USERDEF> by_number{};
  auto number = static_cast<size_t>(descriptor->type_num);
  if (number < by_number.size() && by_number[number]) return DType(*by_number[number]);
  auto dtype =
      nb::cast<DType>(call_hook("element_dtype", nb::handle(reinterpret_cast<PyObject*>(descriptor))));
  if (number < by_number.size()) by_number[number] = dtype.row();
  return dtype;
}

/// A descriptor, or None. It is kept for ever.
nb::handle descriptor_of(DType dtype) {
  static std::unordered_map<const DTypeRow*, nb::handle> descriptors;
  auto found = descriptors.find(dtype.row());
  if (found != descriptors.end()) return found->second;
  nb::handle descriptor = call_hook("numpy_dtype", dtype).release();
  return descriptors[dtype.row()] = descriptor;
}

}  // namespace

void import_numpy() {
  if (PyArray_ImportNumPyAPI() < 0) throw nb::python_error();
  PyType_Slot slots[] = {{Py_tp_dealloc, reinterpret_cast<void*>(Memory::destroy)}, {}};
  PyType_Spec spec{"nybble.Memory", sizeof(Memory), 0, Py_TPFLAGS_DISALLOW_INSTANTIATION, slots};
  Memory::type = reinterpret_cast<PyTypeObject*>(PyType_FromSpec(&spec));
  if (!Memory::type) throw nb::python_error();
}

std::optional<Tensor> from_numpy(nb::handle object, bool must_own) {
  if (!PyArray_CheckExact(object.ptr())) {
    if (!PyArray_IsScalar(object.ptr(), Generic) || PyUnicode_Check(object.ptr())) return std::nullopt;
    nb::object boxed = nb::steal(PyArray_FromScalar(object.ptr(), nullptr));
    if (!boxed) throw nb::python_error();
    PyArray_CLEARFLAGS(reinterpret_cast<PyArrayObject*>(boxed.ptr()), NPY_ARRAY_WRITEABLE);
    return from_numpy(boxed, true);
  }
  auto* array = reinterpret_cast<PyArrayObject*>(object.ptr());
  if (PyArray_ISBYTESWAPPED(array)) return std::nullopt;
  DType dtype = dtype_of(PyArray_DESCR(array));

  auto rank = static_cast<size_t>(PyArray_NDIM(array));
  std::span<const int64_t> shape(PyArray_DIMS(array), rank);
  int64_t strides[NPY_MAXDIMS];
  int shift = std::countr_zero(static_cast<unsigned>(dtype.bytes()));
  for (size_t axis = 0; axis < rank; axis++) {
    int64_t bytes = PyArray_STRIDES(array)[axis];
    strides[axis] = bytes >> shift;
    if (strides[axis] << shift != bytes && shape[axis] > 1) return std::nullopt;
  }
  return std::optional<Tensor>(std::in_place, dtype, PyArray_DATA(array), shape, std::span(strides, rank),
                               must_own ? owner_of(object) : nullptr,
                               Storage{.read_only = !PyArray_ISWRITEABLE(array)});
}

nb::object to_numpy(const Tensor& tensor) {
  nb::handle descriptor = descriptor_of(tensor.dtype());
  if (descriptor.is_none()) return {};
  if (tensor.is_packed()) return to_numpy(tensor.copy());

  npy_intp strides[Tensor::max_rank];
  int64_t bytes = tensor.dtype().bytes();
  for (size_t axis = 0; axis < tensor.rank(); axis++) strides[axis] = tensor.strides()[axis] * bytes;
  nb::object array = nb::steal(
      PyArray_NewFromDescr(&PyArray_Type, reinterpret_cast<PyArray_Descr*>(descriptor.inc_ref().ptr()),
                           static_cast<int>(tensor.rank()), tensor.shape().data(), strides, tensor.data(),
                           tensor.is_read_only() ? 0 : NPY_ARRAY_WRITEABLE, nullptr));
  if (!array ||
      PyArray_SetBaseObject(reinterpret_cast<PyArrayObject*>(array.ptr()), Memory::make(tensor.owner()))) {
    throw nb::python_error();
  }
  return array;
}

}  // namespace nybble::python
