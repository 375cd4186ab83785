// `ny.Type`, and what `nybble._data` builds data classes from.
#include <nanobind/operators.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bridge.h"

namespace nybble::python {
namespace {

using namespace nb::literals;
using namespace types;

nb::object tuple_of(const std::vector<Type>& all) { return nb::tuple(nb::cast(all)); }

nb::object axis_to_python(const Axis& axis) {
  if (const auto* size = std::get_if<Size>(&axis))
    return size->constant() ? nb::cast(*size->constant()) : nb::cast(size->to_string());
  return std::holds_alternative<Type>(axis) ? nb::cast(std::get<Type>(axis)) : nb::none();
}

template <class... Fields>
nb::dict describe(const char* form, Fields&&... fields) {
  return nb::cast<nb::dict>(nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(
      "form"_a = form, std::forward<Fields>(fields)...));
}

nb::dict fields_of(const Prim& prim) { return describe("primitive", "dtype"_a = prim.dtype); }
nb::dict fields_of(const Pointer& pointer) {
  return describe("pointer", "element"_a = pointer.element, "scope"_a = pointer.scope);
}
nb::dict fields_of(const types::Tensor& tensor) {
  nb::list axes;
  for (const Axis& axis : tensor.axes) axes.append(axis_to_python(axis));
  return describe("tensor", "element"_a = tensor.element, "axes"_a = nb::tuple(axes));
}
nb::dict fields_of(const types::Tuple& tuple) { return describe("tuple", "items"_a = tuple_of(tuple.items)); }
nb::dict fields_of(const Record& record) {
  return describe("record", "name"_a = record.name, "fields"_a = nb::tuple(nb::cast(record.fields)),
                  "items"_a = tuple_of(record.items));
}
nb::dict fields_of(const Function& function) {
  return describe("function", "parameters"_a = tuple_of(function.parameters), "result"_a = function.result,
                  "type_parameters"_a = tuple_of(function.type_parameters),
                  "constraints"_a = tuple_of(function.constraints));
}
nb::dict fields_of(const Ref& ref) { return describe("reference", "content"_a = ref.content); }
nb::dict fields_of(const Var& variable) { return describe("variable", "name"_a = variable.name); }
nb::dict fields_of(const GlobalVar& name) {
  const Type* definition = definition_of(name);
  return describe("global", "name"_a = name.name,
                  "definition"_a = definition != nullptr ? nb::cast(*definition) : nb::none());
}
nb::dict fields_of(const Hole& /*hole*/) { return describe("incomplete"); }
nb::dict fields_of(const Call& call) {
  return describe("call", "callee"_a = call.callee, "arguments"_a = tuple_of(call.arguments));
}
nb::dict fields_of(const Relation& relation) {
  return describe("relation", "name"_a = relation.name, "arguments"_a = tuple_of(relation.arguments),
                  "inputs"_a = relation.inputs, "attributes"_a = relation.attributes);
}
nb::dict fields_of(const Fact& fact) { return describe("fact", "text"_a = fact.fact.to_string()); }
nb::dict fields_of(const Alias& alias) {
  return describe("alias", "name"_a = alias.name, "parameters"_a = tuple_of(alias.parameters),
                  "body"_a = alias.body);
}
nb::dict fields_of(const types::Data& data) {
  nb::dict constructors;
  for (const Constructor& each : data.constructors) {
    nb::dict fields;
    for (size_t i = 0; i < each.fields.size(); ++i) fields[each.fields[i].c_str()] = each.items.at(i);
    constructors[each.name.c_str()] = fields;
  }
  return describe("data", "name"_a = data.name, "parameters"_a = tuple_of(data.parameters),
                  "constructors"_a = constructors);
}

nb::dict fields_of_type(const Type& type) {
  return std::visit([](const auto& form) { return fields_of(form); }, type.node().form);
}

intptr_t identity_of(const Type& type) { return reinterpret_cast<intptr_t>(&type.node()); }

void bind_type(nb::module_& module) {
  nb::enum_<Kind>(module, "Kind", nb::is_arithmetic(), "What a type is a type of. The numbers are TVM's.")
      .value("TYPE", Kind::Type)
      .value("SHAPE_VAR", Kind::ShapeVar)
      .value("BASE_TYPE", Kind::BaseType)
      .value("SHAPE", Kind::Shape)
      .value("CONSTRAINT", Kind::Constraint)
      .value("ADT_HANDLE", Kind::AdtHandle)
      .value("TYPE_DATA", Kind::TypeData);

  nb::class_<Type>(module, "Type", "A type of the language. Its `form` says which other attributes it has.")
      .def_prop_ro("kind", kind_of, "What it is a type of.")
      .def_prop_ro(
          "span",
          [](const Type& self) {
            return self.span().file ? std::optional(self.span().location()) : std::nullopt;
          },
          "Where it was written, or None.")
      .def_prop_ro("_identity", identity_of)
      .def("equivalent", equivalent, "other"_a, "Equality, up to the identity of free variables.")
      .def("__getattr__",
           [](const Type& self, const nb::str& name) -> nb::object {
             const nb::dict fields = fields_of_type(self);
             if (fields.contains(name)) return fields[name];
             throw nb::attribute_error(
                 nb::str("a {} type has no attribute {!r}").format(fields["form"], name).c_str());
           })
      .def(nb::self == nb::self)  // NOLINT(misc-redundant-expression)
      .def("__hash__", [](const Type& self) { return static_cast<intptr_t>(self.hash() >> 1); })
      .def("__str__", &Type::to_string)
      .def("__repr__", [](const Type& self) { return "<nybble type " + self.to_string() + ">"; });
  module.def(
      "type_of_annotation",
      [](nb::handle annotation) {
        return type_of_annotation(Importer(Role::Capture).convert(annotation, true));
      },
      nb::arg().none());
}

/// Each class is (name, parameters, {constructor: {field: annotation}}).
void define_classes(const nb::list& classes) {
  std::vector<DataClass> all;
  for (nb::handle each : classes) {
    DataClass& added = all.emplace_back(DataClass{nb::cast<Type>(each[0]), captured(each[1])});
    for (auto [name, fields] : nb::cast<nb::dict>(each[2])) {
      added.constructors.push_back({nb::cast<std::string>(name),
                                    nb::cast<std::vector<std::string>>(nb::list(fields)),
                                    captured(fields.attr("values")())});
    }
  }
  define_data_classes(all);
}

/// The fields of a data value never change, so Python gets copies of its tensors.
Value detached(const Value& value) {
  if (const auto* tensor = value.as<nybble::Tensor>()) return tensor->copy();
  if (value.as<nybble::Tuple>() == nullptr) return value;
  nybble::Tuple tuple = value.tuple();
  for (Value& item : tuple.items) item = detached(item);
  return tuple;
}

void bind_data(nb::module_& module) {
  module.def("data_name", [](std::string name) { return Type(GlobalVar{std::move(name)}); });
  module.def("define_data_classes", define_classes);
  module.def(
      "capture", [](nb::handle object) { Importer(Role::Capture).convert(object, true); }, nb::arg().none());
  module.def("library_class", [](std::string_view name) {
    const std::optional<Value> found = library_class(name);
    return found ? to_python(*found, Framework::NumPy) : nb::none();
  });
  nb::class_<HostData>(module, "DataValue")
      .def("__init__",
           [](HostData* self, const Type& type, std::string_view constructor, const nb::tuple& fields) {
             Importer importer(Role::Argument);
             std::vector<Value> values;
             values.reserve(fields.size());
             for (nb::handle field : fields) values.push_back(importer.convert(field));
             new (self) HostData{nybble::Data(type, constructor, values), importer.noted()};
           })
      .def_prop_ro("type", [](const HostData& self) { return self.data.type(); })
      .def("field", [](const HostData& self, size_t position) {
        return to_python(detached(self.data.fields().at(position)),
                         self.framework.value_or(Framework::NumPy));
      });
}

}  // namespace

nb::object data_to_python(const nybble::Data& data, Framework framework) {
  const Type& name = data.type().as<Call>()->callee;
  return call_hook("make_data", identity_of(name), name, data.tag(), HostData{data, framework});
}

void bind_types(nb::module_& module) {
  bind_type(module);
  bind_data(module);
}

}  // namespace nybble::python
