// What `ny.checkpoint` calls, and its reports.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"
#include "nybble/checkpoint_tools.h"

namespace nybble::python {
namespace {

using namespace checkpoint;
using Path = std::filesystem::path;
using Strings = std::vector<std::string>;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

/// PyTorch writes through a read-only tensor, which in a mapped file would end the process.
Value writable(const Value& value) {
  if (const auto* tensor = value.as<Tensor>())
    return tensor->is_read_only() ? tensor->copy(tensor->is_packed()) : *tensor;
  if (!value.as<Tuple>()) return value;
  Tuple tuple = value.tuple();
  for (Value& item : tuple.items) item = writable(item);
  return tuple;
}

nb::dict load_values(const Path& path, Framework framework) {
  const std::vector<NamedValue> values = [&] {
    const nb::gil_scoped_release release;
    return load(path);
  }();
  nb::dict named;
  for (const auto& [name, value] : values)
    named[nb::cast(name)] = to_python(framework == Framework::NumPy ? value : writable(value), framework);
  return named;
}

void save_values(const nb::dict& named, const Path& path, std::string layout, int64_t shard_bytes,
                 bool force) {
  std::vector<NamedValue> values;
  for (const auto [name, object] : named)
    values.push_back({std::string(text_of(name)), Importer(Role::Argument).convert(object, true)});
  const nb::gil_scoped_release release;
  save(values, path, {std::move(layout), shard_bytes, force});
}

template <class Report>
nb::class_<Report> bind_report(nb::module_& module, const char* name, const char* doc) {
  nb::class_<Report> type(module, name, doc);
  type.def("__str__", &Report::text).def("json", &Report::json, "The report as JSON text.");
  return type;
}

void bind_reports(nb::module_& module) {
  nb::class_<Deviation>(module, "Deviation")
      .def_ro("signal", &Deviation::signal)
      .def_ro("noise", &Deviation::noise)
      .def_ro("worst", &Deviation::worst)
      .def_prop_ro("snr", &Deviation::snr);
  nb::class_<InspectedTensor>(module, "InspectedTensor")
      .def_ro("name", &InspectedTensor::name)
      .def_ro("format", &InspectedTensor::format)
      .def_prop_ro("shape", [](const InspectedTensor& self) { return nb::tuple(nb::cast(self.shape)); })
      .def_ro("bytes", &InspectedTensor::bytes)
      .def_ro("bits_per_weight", &InspectedTensor::bits_per_weight)
      .def_ro("findings", &InspectedTensor::findings);
  bind_report<Inspection>(module, "Inspection",
                          "What a checkpoint holds, and what looks wrong. Print it to read it.")
      .def_ro("path", &Inspection::path)
      .def_ro("layout", &Inspection::layout)
      .def_ro("files", &Inspection::files)
      .def_ro("tensors", &Inspection::tensors)
      .def_ro("weights", &Inspection::weights)
      .def_ro("bytes", &Inspection::bytes)
      .def_ro("bits_per_weight", &Inspection::bits_per_weight);
  nb::class_<ConvertedTensor>(module, "ConvertedTensor")
      .def_ro("name", &ConvertedTensor::name)
      .def_ro("deviation", &ConvertedTensor::deviation);
  nb::class_<LeftTensor>(module, "LeftTensor")
      .def_ro("name", &LeftTensor::name)
      .def_ro("reason", &LeftTensor::reason);
  bind_report<Conversion>(module, "Conversion",
                          "What was converted, with its error, and what was left. Print it to read it.")
      .def_ro("path", &Conversion::path)
      .def_ro("format", &Conversion::format)
      .def_ro("layout", &Conversion::layout)
      .def_ro("converted", &Conversion::converted)
      .def_ro("left", &Conversion::left)
      .def_ro("notes", &Conversion::notes)
      .def_ro("source_bytes", &Conversion::source_bytes)
      .def_ro("bytes", &Conversion::bytes)
      .def_ro("deviation", &Conversion::deviation);
  nb::class_<ComparedTensor>(module, "ComparedTensor")
      .def_ro("name", &ComparedTensor::name)
      .def_ro("format_a", &ComparedTensor::format_a)
      .def_ro("format_b", &ComparedTensor::format_b)
      .def_ro("deviation", &ComparedTensor::deviation)
      .def_ro("cause", &ComparedTensor::cause)
      .def_ro("scale_rule", &ComparedTensor::scale_rule)
      .def_ro("passed", &ComparedTensor::passed);
  nb::class_<CodeUse>(module, "CodeUse")
      .def_ro("side", &CodeUse::side)
      .def_ro("format", &CodeUse::format)
      .def_ro("values", &CodeUse::values)
      .def_ro("counts", &CodeUse::counts);
  bind_report<Comparison>(module, "Comparison", "How two checkpoints differ, and why. Print it to read it.")
      .def("html", &Comparison::html, "The report as one page, with plots.")
      .def_ro("path_a", &Comparison::path_a)
      .def_ro("path_b", &Comparison::path_b)
      .def_ro("layout_a", &Comparison::layout_a)
      .def_ro("layout_b", &Comparison::layout_b)
      .def_ro("threshold", &Comparison::threshold)
      .def_ro("tensors", &Comparison::tensors)
      .def_ro("code_use", &Comparison::code_use)
      .def_ro("deviation", &Comparison::deviation)
      .def_ro("passed", &Comparison::passed);
}

}  // namespace

void bind_checkpoint(nb::module_& parent) {
  nb::module_ module = parent.def_submodule("checkpoint");
  const auto any = nb::arg();
  const auto optional = nb::arg().none();
  bind_reports(module);
  module.def("load", load_values);
  module.def("save", save_values);
  module.def("format_spelling",
             [](nb::handle format) { return format_spelling(Importer(Role::Argument).convert(format)); });
  module.def("run_job", run_job, Unlocked());
  module.def(
      "inspect",
      [](const Path& path, const std::optional<Progress>& progress) {
        return inspect(path, progress.value_or(nullptr));
      },
      any, optional, Unlocked());
  module.def(
      "convert",
      [](const Path& source, const Path& destination, const std::string& format, const std::string& layout,
         const Strings& include, const Strings& exclude, const std::string& scaling_mode, bool force,
         const std::optional<Progress>& progress, const std::optional<Executor>& executor) {
        return convert(source, destination,
                       {format, layout, include, exclude, scaling_mode, force, progress.value_or(nullptr),
                        executor.value_or(nullptr)});
      },
      any, any, any, any, any, any, any, any, optional, optional, Unlocked());
  module.def(
      "compare",
      [](const Path& a, const Path& b, std::optional<double> threshold,
         const std::optional<Progress>& progress) {
        return compare(a, b, {threshold, progress.value_or(nullptr)});
      },
      any, any, optional, optional, Unlocked());
}

}  // namespace nybble::python
