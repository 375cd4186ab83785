// `ny.Quantized`. It holds the value that kernels take, and makes the caller's tensors only when asked.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"

namespace nybble::python {
namespace {

void from_parts(HostQuantized* self, nb::handle qdata, nb::handle scale, nb::handle format,
                nb::handle per_tensor_scale, std::optional<std::vector<int64_t>> shape, int64_t axis) {
  Importer importer(Role::Argument);
  const auto convert = [&](nb::handle object) { return importer.convert(object, true); };
  const auto tensor = [&](const char* name, nb::handle object) {
    const Value value = convert(object);
    if (const auto* found = value.as<Tensor>()) return *found;
    throw CallError(std::string("Quantized(): `") + name + "` must be a tensor, not " + value.description());
  };
  const Tensor elements = tensor("qdata", qdata);
  Quantized quantized(elements, tensor("scale", scale), convert(format),
                      {convert(per_tensor_scale), std::move(shape).value_or(std::vector<int64_t>{}), axis});
  new (self) HostQuantized{std::move(quantized), importer.framework()};
}

/// A method that `nybble._hooks` has under this name.
auto hook(const char* name) {
  return [name](nb::handle self, const nb::args& arguments) { return call_hook(name, self, *arguments); };
}

}  // namespace

void bind_quantized(nb::module_& module) {
  using Self = const HostQuantized&;
  using namespace nb::literals;
  nb::class_<HostQuantized> type(
      module, "Quantized",
      "Narrow elements with block scales: what `ny.quantize` gives, and what `ny.linear` multiplies.\n\n"
      "The constructor views raw tensors without a copy, and checks them against the format. In a kernel's "
      "annotations, `ny.Quantized['mxfp4', 'm', 'k']` is a type.");
  type.def("__init__", from_parts, "qdata"_a.none(), "scale"_a.none(), "format"_a.none(),
           "per_tensor_scale"_a = nb::none(), "shape"_a = nb::none(), "axis"_a = -1)
      .def_prop_ro(
          "qdata", [](Self self) { return to_python(self.quantized.qdata(), self.framework); },
          "The elements' codes: as u8 if they have 8 bits or fewer, and packed low bits first.")
      .def_prop_ro(
          "scale", [](Self self) { return to_python(self.quantized.scale(), self.framework); },
          "One for each block.")
      .def_prop_ro(
          "per_tensor_scale",
          [](Self self) {
            const Tensor* scale = self.quantized.per_tensor_scale();
            return to_python(scale ? Value(*scale) : Value(), self.framework);
          },
          "A multiplier of all the scales, or None if the format has none.")
      .def_prop_ro(
          "format", [](Self self) { return to_python(self.quantized.format(), self.framework); },
          "Its name, or the `block_format` of a format that has none.")
      .def_prop_ro(
          "shape",
          [](Self self) {
            const std::span<const int64_t> shape = self.quantized.shape();
            return nb::tuple(nb::cast(std::vector(shape.begin(), shape.end())));
          },
          "The logical shape, in elements.")
      .def_prop_ro(
          "ndim", [](Self self) { return self.quantized.shape().size(); }, "The number of axes.")
      .def_prop_ro(
          "axis", [](Self self) { return self.quantized.axis(); },
          "What the blocks run along, counted from the end: -1 is the last.")
      .def_prop_ro(
          "is_repacked", [](Self self) { return self.quantized.is_repacked(); },
          "Whether `ny.repack` made it, so that `qdata` and `scale` are opaque.")
      .def_prop_ro(
          "mT", [](Self self) { return HostQuantized{self.quantized.transposed(), self.framework}; },
          "A view with the last two axes exchanged.")
      .def_prop_ro(
          "T", [](nb::handle self) { return call_hook("quantized_transpose", self); },
          "A view of a matrix's transpose.")
      .def_prop_ro(
          "nbytes",
          [](Self self) {
            const auto bytes = [](const Tensor* part) {
              return part ? part->element_count() * part->dtype().bytes() : 0;
            };
            const Quantized& q = self.quantized;
            return bytes(&q.qdata()) + bytes(&q.scale()) + bytes(q.per_tensor_scale());
          },
          "The size of the elements and all the scales.")
      .def(
          "dequantize",
          [](nb::handle self, nb::handle dtype) { return call_hook("quantized_values", self, dtype); },
          "dtype"_a = f32, "The values, as `ny.dequantize` gives them.")
      .def("__len__", [](Self self) { return self.quantized.shape().front(); })
      .def("__getitem__", hook("quantized_item"))
      .def("__array__",  // NumPy would wrap it in an array of objects.
           [](Self, const nb::args&, const nb::kwargs&) {
             throw nb::type_error("a Quantized is no array; ny.dequantize gives its values");
           })
      .def("__matmul__", hook("quantized_matmul"))
      .def("__rmatmul__", hook("quantized_rmatmul"))
      .def("__reduce__", hook("quantized_reduce"))
      .def("__repr__", hook("quantized_repr"))
      .def_static("__class_getitem__", [](nb::handle items) { return call_hook("quantized_type", items); })
      .def_static("_record", [] { return Quantized::record(); })
      .def_static("_type", [](nb::handle format, nb::handle axes) {
        Importer importer(Role::Capture);
        return Quantized::type(importer.convert(format), importer.convert(axes).tuple().items);
      });
  type.attr("__array_ufunc__") = nb::none();  // So that NumPy leaves `array @ q` to this class.
  type.attr("__module__") = "nybble";
}

}  // namespace nybble::python
