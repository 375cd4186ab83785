// `ny.DType` and `ny.DataType`.
#include <nanobind/operators.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"
#include "nybble/data_type.h"

namespace nybble::python {
namespace {

using namespace nb::literals;

std::string_view kind_name(DType dtype) {
  switch (dtype.kind()) {
    case DTypeKind::Bool: return "bool";
    case DTypeKind::Int: return "int";
    case DTypeKind::UInt: return "uint";
    case DTypeKind::Float: return "float";
    case DTypeKind::Complex: return "complex";
    case DTypeKind::Handle: return "handle";
  }
  return {};
}

nb::object package_attribute(const char* name) { return nb::module_::import_("nybble").attr(name); }

void bind_dtype(nb::module_& module) {
  nb::class_<DType> type(module, "DType",
                         "An element type. Calling one casts; indexing one makes a tensor type.");
  type.def_prop_ro("name", &DType::name, "As in `ny.NAME`.")
      .def_prop_ro("kind", kind_name, "'bool', 'int', 'uint', 'float', 'complex' or 'handle'.")
      .def_prop_ro("bits", &DType::bits, "The width of one element.")
      .def_prop_ro("itemsize", &DType::bytes, "The bytes that one unpacked element takes.")
      .def_prop_ro(
          "dtype",
          [](DType self) {
            nb::object found = call_hook("numpy_dtype", self);
            if (found.is_none()) throw nb::attribute_error("NumPy has no such dtype");
            return found;
          },
          "NumPy's dtype. It lets NumPy take this one in its place.")
      .def_prop_ro("_numpy_name", [](DType self) { return self.row()->spellings.numpy; })
      .def(
          "__call__",
          [](nb::handle self, nb::handle x, const nb::kwargs& options) {
            static nb::handle cast;
            if (!cast) cast = package_attribute("cast").release();
            nb::object result =
                nb::steal(PyObject_Call(cast.ptr(), nb::make_tuple(x, self).ptr(), options.ptr()));
            if (!result) throw nb::python_error();
            return result;
          },
          "x"_a.none(), "options"_a)
      .def(
          "__getitem__",
          [](nb::handle self, nb::handle axes) { return call_hook("tensor_type", self, axes); },
          "axes"_a.none())
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](DType self) { return reinterpret_cast<intptr_t>(self.row()); })
      .def("__reduce__",
           [](DType self) { return nb::make_tuple(package_attribute("dtype"), nb::make_tuple(self.name())); })
      .def("__repr__", &DType::name);
  for (const char* name : {"__or__", "__ror__"}) {
    type.def(
        name,
        [](nb::handle self, nb::handle other) { return call_hook("tensor_type", self, nb::tuple()) | other; },
        "other"_a.none());
  }
  type.attr("__iter__") = nb::none();  // Or Python would iterate for ever by indexing.

  module.def("parse_dtype", DType::parse);
  module.def("built_in_dtypes",
             [] { return std::vector(DType::built_in().begin(), DType::built_in().end()); });
}

void bind_data_type(nb::module_& module) {
  nb::class_<DataType>(module, "DataType", "DLPack's data type: a code, bits and lanes.")
      .def(nb::init<int64_t, int64_t, int64_t>(), "code"_a, "bits"_a, "lanes"_a = 1)
      .def(
          "__init__",
          [](DataType* self, std::string_view text) { new (self) DataType(DataType::parse(text)); },
          "spelling"_a)
      .def(
          "__init__",
          [](DataType* self, DType element, int64_t lanes) {
            new (self) DataType(DataType::of(element, lanes));
          },
          "element"_a, "lanes"_a = 1)
      .def_static("parse", DataType::parse, "spelling"_a, "From text such as 'float32x4'.")
      .def_static("int", DataType::integer, "bits"_a, "lanes"_a = 1, "A signed integer.")
      .def_static("uint", DataType::unsigned_integer, "bits"_a, "lanes"_a = 1, "An unsigned integer.")
      .def_static("float", DataType::floating, "bits"_a, "lanes"_a = 1, "An IEEE float.")
      .def_static("bfloat", DataType::bfloat, "bits"_a = 16, "lanes"_a = 1, "A brain float.")
      .def_static("complex", DataType::complex, "bits"_a, "lanes"_a = 1,
                  "A complex number, with both parts in `bits`.")
      .def_static("opaque_handle", DataType::opaque_handle, "bits"_a = 64, "lanes"_a = 1, "A pointer.")
      .def_prop_ro(
          "code", [](DataType self) { return static_cast<int>(self.code); },
          "DLPack's number for the kind of element.")
      .def_ro("bits", &DataType::bits, "The width of one lane.")
      .def_ro("lanes", &DataType::lanes, "How many elements a vector has.")
      .def_prop_ro("element", &DataType::element, "The dtype of one lane.")
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](DataType self) { return std::hash<DataType>()(self); })
      .def("__reduce__",
           [](DataType self) {
             return nb::make_tuple(package_attribute("DataType"), nb::make_tuple(self.to_string()));
           })
      .def("__str__", &DataType::to_string)
      .def("__repr__", [](DataType self) { return "DataType('" + self.to_string() + "')"; });
}

}  // namespace

void bind_dtypes(nb::module_& module) {
  bind_dtype(module);
  bind_data_type(module);
}

}  // namespace nybble::python
