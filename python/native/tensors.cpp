// `ny.Tensor`, and DLPack's capsules.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "bridge.h"

namespace nybble::python {
namespace {

using namespace nb::literals;
using Pair = std::pair<int, int>;

Pair device_of(const HostTensor& self) {
  const DLDevice device = dlpack_device(self.tensor.device());
  return {device.device_type, device.device_id};
}

/// In the protocol `None` is the legacy default stream, and -1 asks for no ordering.
void hand_over(Device device, nb::handle stream) {
  intptr_t handle = 1;
  if (!stream.is_none() && (!nb::try_cast(stream, handle) || handle == 0 || handle < -1))
    throw Error("a CUDA stream is None, -1, 1, 2 or a stream's handle");
  if (handle != -1) hand_over_to_stream(device, reinterpret_cast<void*>(handle));
}

HostTensor moved(const HostTensor& self, std::string_view device) {
  const Device target = Device::parse(device);
  nb::gil_scoped_release release;
  return {self.tensor.to(target), self.framework};
}

template <class Managed>
struct Capsule {
  static constexpr bool is_versioned = std::same_as<Managed, DLManagedTensorVersioned>;
  static constexpr const char* name = is_versioned ? "dltensor_versioned" : "dltensor";
  static constexpr const char* used_name = is_versioned ? "used_dltensor_versioned" : "used_dltensor";

  /// Null if the capsule is of the other kind, or a consumer has taken the tensor.
  static Managed* unclaimed(PyObject* capsule) {
    return PyCapsule_IsValid(capsule, name) ? static_cast<Managed*>(PyCapsule_GetPointer(capsule, name))
                                            : nullptr;
  }

  static Managed* claim(nb::handle capsule) {
    Managed* tensor = unclaimed(capsule.ptr());
    if (tensor) PyCapsule_SetName(capsule.ptr(), used_name);
    return tensor;
  }

  static nb::object wrap(Managed* tensor) {
    PyObject* capsule = PyCapsule_New(tensor, name, [](PyObject* self) {
      nb::error_scope keep_pending_error;
      if (Managed* left = unclaimed(self)) left->deleter(left);
    });
    if (capsule) return nb::steal(capsule);
    tensor->deleter(tensor);
    throw nb::python_error();
  }
};

HostTensor wrap(nb::handle object, std::optional<DType> dtype, std::optional<Framework> framework) {
  Importer importer(Role::Argument);
  Tensor tensor = importer.convert(object, true).tensor();
  if (dtype && *dtype != tensor.dtype()) {
    if (tensor.element_bits() != (tensor.is_packed() ? dtype->bits() : 8 * dtype->bytes())) {
      throw CallError("cannot view " + tensor.type() + " as " + std::string(dtype->name()) +
                      ": their elements differ in width");
    }
    tensor =
        Tensor(*dtype, tensor.data(), tensor.shape(), tensor.strides(), tensor.owner(),
               {.packed = tensor.is_packed(), .read_only = tensor.is_read_only(), .device = tensor.device()});
  }
  return {tensor, framework.value_or(importer.framework())};
}

nb::object to_capsule(const HostTensor& self, nb::handle stream, std::optional<Pair> max_version,
                      std::optional<Pair> device, std::optional<bool> copy) {
  // The protocol asks for this class of error.
  const bool is_on_cpu = self.tensor.device().is_cpu();
  if (is_on_cpu && !stream.is_none()) throw nb::buffer_error("a tensor on the CPU has no stream");
  if (device && device != device_of(self))
    throw nb::buffer_error(is_on_cpu ? "a tensor can be exported only to the CPU"
                                     : "a tensor can be exported only to its own GPU");
  // The flag for padded elements came with version 1.1.
  ExportOptions options{.packed = max_version < Pair{1, 1}, .copy = copy.value_or(false)};
  bool is_versioned = max_version && max_version->first >= 1;
  try {
    nb::object capsule;
    void* data = nullptr;
    auto give = [&]<class Managed>(Managed* tensor) {
      data = tensor->dl_tensor.data;
      capsule = Capsule<Managed>::wrap(tensor);
    };
    is_versioned ? give(to_dlpack(self.tensor, options)) : give(to_legacy_dlpack(self.tensor, options));
    if (copy == false && data && data != self.tensor.data())
      throw Error("this layout cannot be exported without a copy");
    if (!is_on_cpu) hand_over(self.tensor.device(), stream);
    return capsule;
  } catch (const Error& error) {
    throw nb::buffer_error(error.what());
  }
}

nb::object numpy_of(const HostTensor& self) {
  if (const Device device = self.tensor.device(); !device.is_cpu())
    throw CallError("the tensor is on " + device.name() + "; copy it first, with .to('cpu')");
  if (nb::object array = to_numpy(self.tensor)) return array;
  throw CallError("NumPy has no dtype for " + self.tensor.type() +
                  "; cast it, as in ny.f32(x), or view its codes with ny.Tensor(x, ny.u" +
                  std::to_string(self.tensor.element_bits()) + ")");
}

nb::tuple tuple_of(std::span<const int64_t> numbers) {
  nb::list items;
  for (int64_t number : numbers) items.append(number);
  return nb::tuple(items);
}

/// A tensor has no arithmetic, which surprises one who expected JAX's array. Another array may supply it.
nb::object explain_arithmetic(const HostTensor& self, nb::handle other) {
  const bool is_number = PyLong_CheckExact(other.ptr()) || PyFloat_CheckExact(other.ptr());
  if (!is_number || self.framework != Framework::Jax || self.tensor.dtype().bits() < 64)
    return nb::not_implemented();
  throw nb::type_error(
      "without x64 JAX has no 64-bit arrays, so this is a ny.Tensor, which has no arithmetic; cast it with "
      "ny.i32 or ny.f32, or turn on jax_enable_x64");
}

}  // namespace

nb::object capsule_of(DLManagedTensorVersioned* tensor) {
  return Capsule<DLManagedTensorVersioned>::wrap(tensor);
}

nb::object capsule_of(DLManagedTensor* tensor) { return Capsule<DLManagedTensor>::wrap(tensor); }

Tensor tensor_of_capsule(nb::handle capsule) {
  if (auto* tensor = Capsule<DLManagedTensorVersioned>::claim(capsule)) return from_dlpack(tensor);
  if (auto* tensor = Capsule<DLManagedTensor>::claim(capsule)) return from_dlpack(tensor);
  throw CallError("this is not a DLPack capsule, or its tensor has been taken already");
}

void bind_tensors(nb::module_& module) {
  nb::enum_<Framework>(module, "Framework")
      .value("OTHER", Framework::Other)
      .value("NUMPY", Framework::NumPy)
      .value("TORCH", Framework::Torch)
      .value("JAX", Framework::Jax);

  nb::class_<HostTensor>(module, "Tensor", "A view of memory, in any of nybble's dtypes.")
      .def(
          "__init__",
          [](HostTensor* self, nb::handle source, std::optional<DType> dtype) {
            new (self) HostTensor(wrap(source, dtype, std::nullopt));
          },
          "source"_a.none(), "dtype"_a = nb::none(),
          "Views any tensor without a copy. `dtype` reads the same bits as another type of the same width.")
      .def_prop_ro(
          "dtype", [](const HostTensor& self) { return self.tensor.dtype(); }, "The element type.")
      .def_prop_ro(
          "shape", [](const HostTensor& self) { return tuple_of(self.tensor.shape()); }, "In elements.")
      .def_prop_ro(
          "strides", [](const HostTensor& self) { return tuple_of(self.tensor.strides()); }, "In elements.")
      .def_prop_ro(
          "ndim", [](const HostTensor& self) { return self.tensor.rank(); }, "The number of axes.")
      .def_prop_ro(
          "size", [](const HostTensor& self) { return self.tensor.element_count(); },
          "The number of elements.")
      .def_prop_ro(
          "packed", [](const HostTensor& self) { return self.tensor.is_packed(); },
          "Whether elements of under 8 bits share bytes.")
      .def_prop_ro(
          "read_only", [](const HostTensor& self) { return self.tensor.is_read_only(); },
          "Whether `out=` refuses it.")
      .def(
          "copy",
          [](const HostTensor& self, bool packed) {
            return HostTensor{self.tensor.copy(packed), self.framework};
          },
          nb::kw_only(), "packed"_a = false,
          "A row-major copy. If `packed`, elements of under 8 bits share bytes.")
      .def_prop_ro(
          "device", [](const HostTensor& self) { return self.tensor.device().name(); },
          "'cpu', or a GPU such as 'cuda:0'.")
      .def("to", moved, "device"_a,
           "The tensor on 'cpu' or on a GPU such as 'cuda:0'. A copy waits for the GPU.")
      .def("numpy", numpy_of, "A NumPy array of the same memory, or a copy if the tensor is packed.")
      .def(
          "__array__",
          [](const HostTensor& self, nb::handle dtype, nb::handle copy) {
            if (self.tensor.is_packed() && copy.is(Py_False)) throw nb::value_error("unpacking needs a copy");
            return nb::module_::import_("numpy").attr("asarray")(numpy_of(self), dtype, "copy"_a = copy);
          },
          "dtype"_a = nb::none(), "copy"_a = nb::none())
      .def(
          "tolist", [](const HostTensor& self) { return numpy_of(self).attr("tolist")(); },
          "The elements as nested lists.")
      .def(
          "item", [](const HostTensor& self) { return numpy_of(self).attr("item")(); },
          "The one element as a Python number.")
      .def("__bool__", [](const HostTensor& self) { return nb::bool_(numpy_of(self)); })
      .def("__int__", [](const HostTensor& self) { return nb::int_(numpy_of(self)); })
      .def("__float__", [](const HostTensor& self) { return nb::float_(numpy_of(self)); })
      .def("__dlpack__", to_capsule, nb::kw_only(), "stream"_a = nb::none(), "max_version"_a = nb::none(),
           "dl_device"_a = nb::none(), "copy"_a = nb::none())
      .def("__dlpack_device__", device_of)
      .def("__repr__", [](const HostTensor& self) { return "<nybble.Tensor " + self.tensor.type() + ">"; });
  auto type = nb::borrow<nb::class_<HostTensor>>(nb::type<HostTensor>());
  for (const char* name : {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow"}) {
    for (const std::string start : {"__", "__r"})
      type.def((start + name + "__").c_str(), explain_arithmetic, nb::is_operator());
  }

  module.def("check_device", [](int type, int id) { check_device({static_cast<DLDeviceType>(type), id}); });
  module.def("synchronize", synchronize, nb::call_guard<nb::gil_scoped_release>(),
             "Waits for the GPUs in use, and raises any fault that a kernel met there.");
  module.def(
      "cuda_stream", [] { return reinterpret_cast<uintptr_t>(cuda_stream()); },
      "This thread's stream for CUDA tensors other than PyTorch's; 0 is the legacy default stream.");
  module.def(
      "set_cuda_stream", [](uintptr_t handle) { set_cuda_stream(reinterpret_cast<void*>(handle)); },
      "handle"_a, "Sets this thread's stream for CUDA tensors other than PyTorch's.");
  module.def("from_plain_torch", [](nb::handle object) -> std::optional<HostTensor> {
    if (std::optional<Tensor> tensor = from_torch(object, true)) return HostTensor{*tensor, Framework::Torch};
    return std::nullopt;
  });
  module.def("from_capsule", [](nb::handle capsule) { return HostTensor{tensor_of_capsule(capsule)}; });
  module.def("wrap", wrap, "source"_a, "dtype"_a = nb::none(), "framework"_a = nb::none());
}

}  // namespace nybble::python
