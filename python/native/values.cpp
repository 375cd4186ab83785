// Python objects to and from values.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"

namespace nybble::python {
namespace {

constexpr int max_depth = 64;

Value integer_of(nb::handle number) {
  int overflow = 0;
  int64_t value = PyLong_AsLongLongAndOverflow(number.ptr(), &overflow);
  if (overflow == 0) return value;
  uint64_t large = PyLong_AsUnsignedLongLong(number.ptr());
  if (!PyErr_Occurred()) return large;
  PyErr_Clear();
  // Python code often spells the limits of a float format as integers, such as 2**127.
  double nearest = PyLong_AsDouble(number.ptr());
  PyErr_Clear();
  if (nb::float_(nearest).equal(number)) return nearest;
  throw CallError("the integer does not fit in 64 bits; write it as a float");
}

nb::object tensor_to_python(const Tensor& tensor, Framework framework) {
  nb::object object;
  if (framework == Framework::NumPy && tensor.device().is_cpu()) object = to_numpy(tensor);
  if (framework == Framework::Torch) object = to_torch(tensor);
  if (framework == Framework::Jax) object = to_jax(tensor);
  return object ? object : nb::cast(HostTensor{tensor, framework});
}

nb::object tuple_to_python(const Tuple& tuple, Framework framework, nb::handle out) {
  if (Quantized::is(tuple))
    return out.is_none() ? nb::cast(HostQuantized{Quantized(tuple), framework}) : nb::borrow(out);
  nb::list items;
  for (size_t i = 0; i < tuple.items.size(); i++) {
    items.append(to_python(tuple.items[i], framework, out.is_none() ? nb::borrow(out) : nb::object(out[i])));
  }
  return tuple.record ? call_hook("make_record", tuple.record, items) : nb::tuple(items);
}

}  // namespace

std::vector<Value> captured(nb::handle items) {
  std::vector<Value> values;
  for (nb::handle item : items) values.push_back(Importer(Role::Capture).convert(item, true));
  return values;
}

std::string_view text_of(nb::handle string) {
  Py_ssize_t size = 0;
  const char* text = PyUnicode_AsUTF8AndSize(string.ptr(), &size);
  if (!text) throw nb::python_error();
  return {text, static_cast<size_t>(size)};
}

std::shared_ptr<void> owner_of(nb::handle object) {
  return {object.inc_ref().ptr(), [](PyObject* held) {
            if (!Py_IsInitialized()) return;
            nb::gil_scoped_acquire gil;
            Py_DECREF(held);
          }};
}

void Importer::note(Framework framework) {
  if (framework_.value_or(Framework::Other) == Framework::Other) framework_ = framework;
}

Value Importer::convert(nb::handle object, bool must_own, int depth) {
  if (std::optional<Tensor> tensor = from_numpy(object, must_own)) {
    if (tensor->rank() > 0) note(Framework::NumPy);  // Its scalars mix with every framework.
    return std::move(*tensor);
  }
  PyObject* raw = object.ptr();
  if (PyFloat_CheckExact(raw)) return PyFloat_AS_DOUBLE(raw);
  if (PyBool_Check(raw)) return raw == Py_True;
  if (PyLong_Check(raw)) return integer_of(object);
  if (object.is_none()) return {};
  if (PyUnicode_Check(raw)) return std::string(text_of(object));
  if (depth > max_depth) throw CallError("tuples nest more than " + std::to_string(max_depth) + " deep");
  if (PyTuple_Check(raw) || PyList_Check(raw)) return convert_sequence(object, must_own, depth);
  if (PyComplex_CheckExact(raw))
    return std::complex(PyComplex_RealAsDouble(raw), PyComplex_ImagAsDouble(raw));
  if (std::optional<Tensor> tensor = from_torch(object, must_own)) {
    if (role_ == Role::Out) call_hook("mark_written", object);
    note(Framework::Torch);
    return std::move(*tensor);
  }
  if (nb::isinstance<HostQuantized>(object)) {
    const auto& host = nb::cast<const HostQuantized&>(object);
    note(host.framework);
    return host.quantized.value();
  }
  if (nb::isinstance<DType>(object)) return nb::cast<DType>(object);
  if (nb::isinstance<HostTensor>(object)) {
    const auto& host = nb::cast<const HostTensor&>(object);
    note(host.framework);
    return host.tensor;
  }
  if (nb::isinstance<HostData>(object)) {
    const auto& host = nb::cast<const HostData&>(object);
    if (host.framework) note(*host.framework);
    return host.data;
  }
  if (const Kernel* kernel = kernel_of(object)) return kernel->constant();
  if (nb::isinstance<Kernel>(object)) return nb::cast<const Kernel&>(object).constant();
  if (nb::isinstance<Constant>(object)) return nb::cast<Constant>(object);
  if (std::optional<Tensor> tensor = role_ == Role::Out ? std::nullopt : from_jax(object)) {
    note(Framework::Jax);
    return std::move(*tensor);
  }
  return convert(call_hook("adapt", object, role_), true, depth + 1);
}

Value Importer::convert_sequence(nb::handle sequence, bool must_own, int depth) {
  Tuple tuple;
  if (!PyTuple_CheckExact(sequence.ptr()) && nb::hasattr(sequence, "_fields")) {
    tuple.record = nb::cast<RecordType>(call_hook("record_type", sequence.type()));
  }
  // Another thread may empty a list while the call runs.
  must_own |= PyList_Check(sequence.ptr());
  tuple.items.reserve(nb::len(sequence));
  for (nb::handle item : nb::tuple(sequence)) tuple.items.push_back(convert(item, must_own, depth + 1));
  return tuple;
}

nb::object to_python(const Value& value, Framework framework, nb::handle out) {
  return std::visit(
      [&]<class T>(const T& item) -> nb::object {
        if constexpr (std::same_as<T, Tensor>) {
          return out.is_none() ? tensor_to_python(item, framework) : nb::borrow(out);
        } else if constexpr (std::same_as<T, Tuple>) {
          return tuple_to_python(item, framework, out);
        } else if constexpr (std::same_as<T, Data>) {
          return data_to_python(item, framework);
        } else if constexpr (std::same_as<T, Constant>) {
          if (const std::optional<Type> name = item.data_name()) return call_hook("data_class", *name);
          return item.record() ? call_hook("record_class", item.record())
                               : nb::cast(item, nb::rv_policy::copy);
        } else if constexpr (std::same_as<T, std::monostate>) {
          return nb::none();
        } else if constexpr (std::same_as<T, std::complex<double>>) {
          return nb::steal(PyComplex_FromDoubles(item.real(), item.imag()));
        } else {
          return nb::cast(item, nb::rv_policy::copy);
        }
      },
      value.variant());
}

void bind_constants(nb::module_& module) {
  nb::enum_<Role>(module, "Role")
      .value("ARGUMENT", Role::Argument)
      .value("OUT", Role::Out)
      .value("CAPTURE", Role::Capture);

  auto address = [](const RecordType& record) { return reinterpret_cast<intptr_t>(record.get().get()); };
  nb::class_<RecordType>(module, "RecordType")
      .def("__init__",
           [](RecordType* self, std::string name, std::vector<std::string> fields, nb::handle annotations,
              nb::handle defaults) {
             new (self)
                 RecordType(std::move(name), std::move(fields), captured(annotations), captured(defaults));
           })
      .def_prop_ro("name", &RecordType::name)
      .def_prop_ro("fields", &RecordType::fields)
      .def_prop_ro("identity", address)
      .def_prop_ro("defaults",
                   [](const RecordType& record) { return to_python(record.defaults(), Framework::NumPy); });

  nb::class_<Constant>(module, "Constant", "A compile-time value of the language.")
      .def_static("ellipsis", &Constant::ellipsis)
      .def_static("dtype_variable", &Constant::dtype_variable, nb::arg(), nb::arg().none())
      .def_static("data_class", &Constant::data_class, nb::arg(), nb::arg().none())
      .def_static("generic", &Constant::generic)
      .def_static("applied",
                  [](const Constant& generic, nb::handle arguments) {
                    return Constant::applied(generic, captured(arguments));
                  })
      .def_static("caller", &Constant::caller)
      .def_static("tensor_type",
                  [](nb::handle element, nb::handle axes) {
                    return Constant::tensor_type(Importer(Role::Capture).convert(element), captured(axes));
                  })
      .def_static("record_class", &Constant::record_class)
      .def_static("module", &Constant::module)
      .def_static("unusable", &Constant::unusable);
}

}  // namespace nybble::python
