// The module `nybble._futhark`: manifests, loaded libraries, and `ny.build`.
#include "nybble/futhark.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"
#include "nybble/build.h"

namespace nybble::python {
namespace {

using namespace futhark;
using namespace nb::literals;
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

/// `ny.futhark.Handle`. It passes on the framework of the call that made it.
struct HostHandle {
  Handle handle;
  Framework framework;
};

nb::object shell(const char* name) { return nb::module_::import_("nybble.futhark").attr(name); }

class DatumImporter {
 public:
  Datum convert(nb::handle object, int depth = 0) {
    if (depth > Manifest::max_type_depth) throw CallError("the value nests too deeply");
    if (nb::isinstance<HostQuantized>(object) || from_numpy(object, false))
      return tensors_.convert(object, true);
    if (nb::isinstance<HostHandle>(object)) {
      const auto& host = nb::cast<const HostHandle&>(object);
      handle_framework_ = host.framework;
      return host.handle;
    }
    if (nb::isinstance<nb::dict>(object)) {
      Record record;
      for (auto [name, item] : nb::borrow<nb::dict>(object.attr("copy")())) {
        record.fields.emplace_back(nb::str(name).c_str());
        record.items.push_back(convert(item, depth + 1));
      }
      return record;
    }
    if (!nb::isinstance<nb::tuple>(object) && !nb::isinstance<nb::list>(object)) {
      if (nb::isinstance(object, shell("Variant")))
        return Variant{nb::str(object.attr("name")).c_str(), items_of(object.attr("payload"), depth)};
      if (nb::isinstance(object, shell("Donated")))
        return Donated{tensors_.convert(object.attr("tensor"), true).tensor()};
      return tensors_.convert(object, true);
    }
    // A field whose name Python does not allow was renamed, and the class remembers its own.
    const nb::object names =
        nb::getattr(object, "_futhark_fields", nb::getattr(object, "_fields", nb::tuple()));
    return Record{items_of(object, depth), nb::cast<std::vector<std::string>>(names)};
  }

  Framework framework() const {
    return tensors_.framework() == Framework::NumPy ? handle_framework_ : tensors_.framework();
  }

 private:
  std::vector<Datum> items_of(nb::handle sequence, int depth) {
    std::vector<Datum> items;
    for (nb::handle item : nb::tuple(sequence)) items.push_back(convert(item, depth + 1));
    return items;
  }

  Importer tensors_{Role::Argument};
  Framework handle_framework_ = Framework::NumPy;
};

nb::object object_of(const Datum& datum, Framework framework) {
  const auto objects_of = [&](const std::vector<Datum>& items) {
    nb::list objects;
    for (const Datum& item : items) objects.append(object_of(item, framework));
    return nb::tuple(objects);
  };
  if (const auto* handle = datum.as<Handle>()) return nb::cast(HostHandle{*handle, framework});
  if (const auto* variant = datum.as<Variant>())
    return shell("Variant")(variant->name, *objects_of(variant->payload));
  const auto* record = datum.as<Record>();
  if (record == nullptr) return to_python(datum.value(), framework);
  if (record->fields.empty()) return objects_of(record->items);
  return shell("_record_class")(record->name,
                                nb::tuple(nb::cast(record->fields)))(*objects_of(record->items));
}

template <class Work>
auto unlocked(const Work& work) {
  const nb::gil_scoped_release release;
  return work();
}

void bind_manifest(nb::module_& module) {
  nb::class_<TrueType>(module, "TrueType")
      .def_ro("dtype", &TrueType::dtype)
      .def_ro("shape", &TrueType::shape);
  nb::class_<Port>(module, "Port")
      .def_ro("name", &Port::name)
      .def_ro("type", &Port::type)
      .def_ro("unique", &Port::unique);
  nb::class_<EntryPoint::Notes>(module, "EntryNotes")
      .def_ro("signature", &EntryPoint::Notes::signature)
      .def_ro("inputs", &EntryPoint::Notes::inputs)
      .def_ro("outputs", &EntryPoint::Notes::outputs);
  nb::class_<EntryPoint>(module, "EntryPoint", "A manifest's description of one function.")
      .def_ro("cfun", &EntryPoint::cfun)
      .def_ro("inputs", &EntryPoint::inputs)
      .def_ro("outputs", &EntryPoint::outputs)
      .def_ro("tuning_params", &EntryPoint::tuning_params)
      .def_ro("attributes", &EntryPoint::attributes)
      .def_ro("doc", &EntryPoint::doc)
      .def_ro("nybble", &EntryPoint::nybble);
  nb::class_<ArrayType>(module, "ArrayType", "A manifest's description of an array of scalars.")
      .def_ro("ctype", &ArrayType::ctype)
      .def_ro("elemtype", &ArrayType::elemtype)
      .def_ro("rank", &ArrayType::rank)
      .def_ro("new", &ArrayType::make)
      .def_ro("free", &ArrayType::free)
      .def_ro("values", &ArrayType::values)
      .def_ro("shape", &ArrayType::shape)
      .def_ro("new_raw", &ArrayType::new_raw)
      .def_ro("values_raw", &ArrayType::values_raw)
      .def_ro("index", &ArrayType::index);
  nb::class_<Field>(module, "Field")
      .def_ro("name", &Field::name)
      .def_ro("type", &Field::type)
      .def_ro("project", &Field::project);
  nb::class_<RecordForm>(module, "RecordForm")
      .def_ro("new", &RecordForm::make)
      .def_ro("fields", &RecordForm::fields);
  nb::class_<futhark::Constructor>(module, "Constructor")
      .def_ro("name", &futhark::Constructor::name)
      .def_ro("payload", &futhark::Constructor::payload)
      .def_ro("construct", &futhark::Constructor::construct)
      .def_ro("destruct", &futhark::Constructor::destruct);
  nb::class_<SumForm>(module, "SumForm")
      .def_ro("variant", &SumForm::variant)
      .def_ro("variants", &SumForm::variants);
  nb::class_<ArrayForm>(module, "ArrayForm")
      .def_ro("elemtype", &ArrayForm::elemtype)
      .def_ro("rank", &ArrayForm::rank)
      .def_ro("index", &ArrayForm::index)
      .def_ro("shape", &ArrayForm::shape)
      .def_ro("new", &ArrayForm::make)
      .def_ro("set", &ArrayForm::set)
      .def_ro("zip", &ArrayForm::zip)
      .def_ro("fields", &ArrayForm::fields);
  nb::class_<OpaqueType>(module, "OpaqueType",
                         "A manifest's description of a type that only the library reads.")
      .def_ro("ctype", &OpaqueType::ctype)
      .def_ro("free", &OpaqueType::free)
      .def_ro("store", &OpaqueType::store)
      .def_ro("restore", &OpaqueType::restore)
      .def_ro("record", &OpaqueType::record)
      .def_ro("sum", &OpaqueType::sum)
      .def_ro("array", &OpaqueType::array)
      .def_ro("doc", &OpaqueType::doc);
  nb::class_<Manifest>(module, "Manifest", "What a library with Futhark's C API offers.")
      .def_static(
          "read",
          [](nb::handle path) {
            return Manifest::read(nb::cast<std::string>(nb::module_::import_("os").attr("fsdecode")(path)));
          },
          "path"_a, "From the manifest's path, or that of the source beside it.")
      .def_static("parse", &Manifest::parse, "json"_a, "name"_a = "<manifest>")
      .def(
          "to_json",
          [](const Manifest& self, bool newest) {
            return self.to_json(newest ? Generation::Newest : Generation::Compatible);
          },
          nb::kw_only(), "newest"_a = false)
      .def("cpp_bindings", cpp_bindings, "name"_a, "The header that `nybble bindgen` writes.")
      .def("types_in_order", &Manifest::types_in_order)
      .def_ro("backend", &Manifest::backend)
      .def_ro("version", &Manifest::version)
      .def_ro("generation", &Manifest::generation)
      .def_ro("entry_points", &Manifest::entry_points)
      .def_ro("types", &Manifest::types);
}

void bind_handle(nb::module_& module) {
  nb::class_<HostHandle>(module, "Handle", "A value that stays inside a library.")
      .def_prop_ro("type", [](const HostHandle& self) { return self.handle.type(); })
      .def_prop_ro("shape",
                   [](const HostHandle& self) {
                     return nb::tuple(nb::cast(unlocked([&] { return self.handle.shape(); })));
                   })
      .def(
          "value",
          [](const HostHandle& self) {
            return object_of(unlocked([&] { return self.handle.value(); }), self.framework);
          },
          "As a call would have returned it.")
      .def(
          "store",
          [](const HostHandle& self) {
            const std::string bytes = unlocked([&] { return self.handle.store(); });
            return nb::bytes(bytes.data(), bytes.size());
          },
          "Bytes for `restore`.")
      .def(
          "free", [](const HostHandle& self) { self.handle.free(); }, Unlocked())
      .def("at",
           [](const HostHandle& self, const std::vector<int64_t>& index) {
             return object_of(unlocked([&] { return self.handle.at(index); }), self.framework);
           })
      .def("set",
           [](const HostHandle& self, const std::vector<int64_t>& index, nb::handle element) {
             const Datum datum = DatumImporter().convert(element);
             unlocked([&] { self.handle.set(index, datum); });
           })
      .def("__repr__",
           [](const HostHandle& self) { return "<futhark handle of " + self.handle.type() + ">"; });
}

void bind_library(nb::module_& module) {
  nb::class_<Library>(module, "Library")
      .def_static(
          "load",
          [](const std::string& manifest, const std::string& library, int threads, std::string device,
             std::string cache_file, std::map<std::string, size_t> tuning) {
            return Library::load(manifest, library,
                                 {threads, std::move(device), std::move(cache_file), std::move(tuning)});
          },
          Unlocked())
      .def_prop_ro("manifest", &Library::manifest)
      .def("call",
           [](const Library& self, const std::string& entry, const nb::tuple& objects, bool keep) {
             DatumImporter importer;
             std::vector<Datum> arguments;
             try {
               for (nb::handle object : objects) arguments.push_back(importer.convert(object));
             } catch (const CallError& error) {
               throw CallError(entry + ": argument " + std::to_string(arguments.size() + 1) + ": " +
                               error.what());
             }
             const Datum result = unlocked(
                 [&] { return self.call(entry, arguments, keep ? Results::Handles : Results::Native); });
             return object_of(result, importer.framework());
           })
      .def(
          "hold",
          [](const Library& self, const std::string& type, nb::handle value) {
            DatumImporter importer;
            const Datum datum = importer.convert(value);
            return HostHandle{unlocked([&] { return self.hold(type, datum); }), importer.framework()};
          },
          "type"_a, "value"_a.none())
      .def("restore", [](const Library& self, const std::string& type, const nb::bytes& bytes) {
        const std::string_view view(bytes.c_str(), bytes.size());
        return HostHandle{unlocked([&] { return self.restore(type, view); }), Framework::NumPy};
      });
}

nb::tuple build(const nb::list& functions, const std::string& path, std::string target, std::string prefix,
                bool newest_manifest, std::vector<std::map<std::string, int64_t>> sizes, std::string compiler,
                bool sources_only, bool needs_all) {
  std::vector<Kernel> kernels;
  BuildOptions options{{},
                       std::move(target),
                       std::move(prefix),
                       newest_manifest ? Generation::Newest : Generation::Compatible,
                       std::move(sizes),
                       std::move(compiler),
                       sources_only};
  for (nb::handle function : functions) {
    const Kernel* kernel = kernel_of(function);
    if (kernel == nullptr) throw Error("ny.build takes a module, a kernel or a list of kernels");
    kernels.push_back(*kernel);
    if (needs_all) options.entries.push_back(kernel->name());
  }
  const BuildReport report = unlocked([&] { return build_library(kernels, path, options); });
  return nb::make_tuple(report.files, report.entries, report.skipped);
}

}  // namespace

void bind_futhark(nb::module_& /*module*/) {
  // A module of its own, so that its names can be the plain ones.
  auto module = nb::borrow<nb::module_>(PyImport_AddModule("nybble._futhark"));
  bind_manifest(module);
  bind_handle(module);
  bind_library(module);
  module.def("build", build);
}

}  // namespace nybble::python
