// rocRoller's expressions. Enums and types cross as their names, and a node's attributes as a dict.
#include "nybble/rocroller.h"

#include <nanobind/operators.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <cstring>

#include "bridge.h"

namespace nybble::python {
namespace {

namespace rr = rocroller;

/// Copies attributes into a dict, or takes them out of one.
struct Fields {
  nb::dict dict;
  bool is_taking;

  template <class T>
  void field(const char* name, T& value) {
    if (!is_taking) {
      dict[name] = shown(value);
    } else if (dict.contains(name)) {
      const nb::object given = dict.attr("pop")(name);
      if (!take(given, value))
        throw Error(std::string("`") + name + "` cannot be " + nb::repr(given).c_str());
    }
  }

  template <class T>
  static nb::object shown(const T& value) {
    if constexpr (std::is_enum_v<T>) {
      return nb::cast(rr::name_of(value));
    } else if constexpr (std::same_as<T, rr::VariableType>) {
      return nb::cast(value.to_string());
    } else if constexpr (std::same_as<T, decltype(rr::Literal::words)>) {
      return nb::handle(&PyLong_Type).attr("from_bytes")(nb::bytes(value.data(), sizeof value), "little");
    } else if constexpr (std::same_as<T, std::optional<rr::Literal>>) {
      return value ? nb::cast(rr::Expression(*value)) : nb::none();
    } else {
      return nb::cast(value);
    }
  }

  template <class T>
  static bool take(nb::handle given, T& value) {
    if constexpr (std::is_enum_v<T>) {
      value = rr::parse<T>(text_of(given));
    } else if constexpr (std::same_as<T, rr::VariableType>) {
      value = rr::VariableType::parse(text_of(given));
    } else if constexpr (std::same_as<T, decltype(rr::Literal::words)>) {
      if (!PyLong_Check(given.ptr()) || given < nb::int_(0) ||
          given.attr("bit_length")() > nb::int_(8 * sizeof value))
        return false;
      std::memcpy(value.data(), nb::bytes(given.attr("to_bytes")(sizeof value, "little")).c_str(),
                  sizeof value);
    } else if constexpr (std::same_as<T, std::optional<rr::Literal>>) {
      rr::Expression literal;
      if (given.is_none()) return true;
      if (!nb::try_cast(given, literal) || literal.as<rr::Literal>() == nullptr) return false;
      value = *literal.as<rr::Literal>();
    } else {
      return nb::try_cast(given, value);
    }
    return true;
  }

  void operator()(std::monostate /*none*/) {}
  void operator()(rr::Target& target) { field("type", target.type); }
  void operator()(rr::BitFieldExtract& extract) {
    field("type", extract.type);
    field("width", extract.width);
    field("offset", extract.offset);
  }
  void operator()(rr::BitfieldCombine& combine) {
    field("source_offset", combine.source_offset);
    field("destination_offset", combine.destination_offset);
    field("width", combine.width);
    field("source_is_zero", combine.source_is_zero);
    field("destination_is_zero", combine.destination_is_zero);
  }
  void operator()(rr::Literal& literal) {
    field("type", literal.type);
    field("bits", literal.words);
  }
  void operator()(rr::CommandArgument& argument) { of_argument(argument); }
  void operator()(rr::KernelArgument& argument) {
    of_argument(argument);
    field("size", argument.size);
  }
  void operator()(rr::DataFlowTag& tag) {
    field("tag", tag.tag);
    field("register_type", tag.register_type);
    field("type", tag.type);
  }
  void operator()(rr::PositionalArgument& argument) { field("slot", argument.slot); }
  void operator()(rr::WaveTile& tile) {
    field("rank", tile.rank);
    field("sizes", tile.sizes);
    field("layout", tile.layout);
    field("vgpr", tile.vgpr);
  }

  void of_argument(auto& argument) {
    field("name", argument.name);
    field("type", argument.type);
    field("offset", argument.offset);
    field("direction", argument.direction);
  }
};

rr::Expression make_node(std::string_view tag, std::vector<rr::Expression> operands, const nb::dict& given) {
  const auto op = rr::parse<rr::Op>(tag);
  rr::Attributes attributes = rr::attributes_for(op);
  std::visit(Fields{given, true}, attributes);
  for (nb::handle name : given.keys())
    throw Error(std::string(tag) + " has no attribute " + nb::repr(name).c_str());
  return {op, std::move(operands), std::move(attributes)};
}

nb::dict attributes_of(const rr::Expression& expression) {
  rr::Attributes attributes = expression.attributes();
  Fields fields{nb::dict(), false};
  std::visit(fields, attributes);
  return fields.dict;
}

rr::F8Mode mode_of(std::string_view name) { return rr::parse<rr::F8Mode>(name); }
std::string_view view_of(const nb::bytes& data) { return {data.c_str(), data.size()}; }

nb::object evaluate(const rr::Program& program, const nb::bytes& block, const nb::dict& given) {
  Importer importer(Role::Argument);
  Kernel::Bindings values;
  for (auto [name, object] : given) values.emplace(text_of(name), importer.convert(object));
  const Tensor result = [&] {
    const nb::gil_scoped_release release;
    return program.evaluate(std::as_bytes(std::span(view_of(block))), values);
  }();
  return to_python(result, importer.framework());
}

nb::object parse_file(const nb::bytes& data, std::string_view mode, const std::string& name) {
  const rr::File file = rr::parse_file(view_of(data), mode_of(mode), name);
  if (const auto* expression = std::get_if<rr::Expression>(&file)) return nb::cast(*expression);
  nb::list kernels;
  for (const rr::KernelMetadata& kernel : std::get<1>(file)) {
    nb::list arguments;
    for (const auto& each : kernel.arguments)
      arguments.append(nb::make_tuple(each.name, each.offset, each.size, each.expression));
    const std::vector<rr::Expression> command(kernel.command_arguments.begin(),
                                              kernel.command_arguments.end());
    kernels.append(nb::make_tuple(kernel.name, kernel.wavefront_size, kernel.workgroup_size,
                                  kernel.workitem_count, kernel.dynamic_shared_memory, arguments, command,
                                  kernel.graph_expressions));
  }
  return kernels;
}

}  // namespace

void bind_rocroller(nb::module_& module) {
  using rr::Expression;
  nb::class_<rr::Settings>(module, "RocRollerSettings")
      .def("__init__", [](rr::Settings* self, std::string_view mode, int wavefront_size,
                          const std::map<std::string, std::string>& types) {
        rr::Settings settings{mode_of(mode), wavefront_size};
        for (const auto& [name, type] : types) settings.types.emplace(name, rr::VariableType::parse(type));
        new (self) rr::Settings(std::move(settings));
      });

  nb::class_<Expression>(module, "RocRollerNode")
      .def(nb::init<>())
      .def_static("make", make_node)
      .def_static(
          "nearest",
          [](std::string_view type, double value, std::string_view mode) {
            return Expression(rr::Literal::nearest(rr::parse<rr::DataType>(type), value, mode_of(mode)));
          })
      .def_static("type_of",
                  [](DType dtype, std::string_view mode) {
                    return rr::VariableType::of(dtype, mode_of(mode)).to_string();
                  })
      .def_static("dtype_of",
                  [](std::string_view type, std::string_view mode) {
                    return rr::VariableType::parse(type).dtype(mode_of(mode));
                  })
      .def_static("from_yaml",
                  [](const nb::bytes& data, std::string_view mode) {
                    return rr::from_yaml(view_of(data), mode_of(mode));
                  })
      .def_static("parse_file", parse_file)
      .def_static("export",
                  [](nb::handle function) {
                    const Kernel* kernel = kernel_of(function);
                    if (kernel == nullptr) throw Error("only a kernel can be exported; add @ny.kernel");
                    const auto [expression, mode] = rr::export_function(*kernel);
                    return std::pair(expression, rr::name_of(mode));
                  })
      .def(nb::self == nb::self)  // NOLINT: nanobind's way to name an operator.
      .def("__hash__", [](const Expression& self) { return static_cast<Py_ssize_t>(self.hash()); })

      .def_prop_ro(
          "tag",
          [](const Expression& self) { return self ? std::optional(rr::name_of(self.op())) : std::nullopt; })
      .def_prop_ro(
          "operands",
          [](const Expression& self) { return std::vector(self.operands().begin(), self.operands().end()); })
      .def_prop_ro("attributes", attributes_of)
      .def("walk", &Expression::walk)
      .def("transform",
           [](const Expression& self, const nb::callable& replace) {
             return self.transform([&](const Expression& node) {
               return nb::cast<Expression>(replace(nb::cast(node, nb::rv_policy::copy)));
             });
           })
      .def("to_yaml", &rr::to_yaml)
      .def("formula",
           [](const Expression& self, std::string_view mode) { return rr::to_formula(self, mode_of(mode)); })
      .def("result_type",
           [](const Expression& self, const rr::Settings& settings) {
             const auto [place, type] = rr::result_type(self, settings);
             return nb::make_tuple(rr::name_of(place), rr::name_of(type.data), rr::name_of(type.pointer));
           })
      .def("inputs", [](const Expression& self) {
        nb::dict inputs;
        for (const rr::Input& input : rr::inputs_of(self))
          inputs[input.name.c_str()] = nb::make_tuple(input.leaf, input.type.to_string());
        return inputs;
      });

  nb::class_<rr::Program>(module, "RocRollerProgram")
      .def(nb::init<const Expression&, const rr::Settings&>(), nb::call_guard<nb::gil_scoped_release>())
      .def_prop_ro("kernel", &rr::Program::kernel, nb::rv_policy::copy)
      .def_prop_ro("source", &rr::Program::source)
      .def("evaluate", evaluate);
}

}  // namespace nybble::python
