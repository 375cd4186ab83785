#include "aot/c_api.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "futhark/text.h"

namespace nybble::aot {
namespace {

using Kind = CType::Kind;

/// `@` stands for the prefix.
constexpr std::string_view context = "struct @_context *ctx";
constexpr std::string_view config = "struct @_context_config *cfg";

/// Parameters, and what the runtime is given for each.
struct List {
  std::string parameters;
  std::vector<std::string> values;

  void add(std::string_view type, const std::string& name, bool by_address = false) {
    parameters += fmt::format(", {}{}{}", type, type.ends_with('*') ? "" : " ", name);
    values.push_back((by_address ? "&" : "") + name);
  }
  /// C has no empty arrays.
  std::string array(std::string_view element) const {
    return values.empty() ? "NULL" : fmt::format("({}[]){{{}}}", element, fmt::join(values, ", "));
  }
};

std::string scalar_of(const Leaf& leaf) { return futhark::c_type(futhark::storage_of(leaf.dtype)); }
std::string handle_of(const CType& type) { return fmt::format("struct @_{} *", type.name); }

void add_input(List& list, const CType& type, const std::string& name) {
  const bool is_scalar = type.kind == Kind::Scalar;
  list.add(is_scalar ? scalar_of(type.leaves[0]) : "const " + handle_of(type), name, is_scalar);
}

void add_output(List& list, const CType& type, const std::string& name) {
  list.add(type.kind == Kind::Scalar ? scalar_of(type.leaves[0]) + " *" : handle_of(type) + "*", name);
}

std::vector<CFunction> fixed_functions() {
  const std::string ctx(context);
  const std::string cfg(config);
  const auto setter = [&](std::string_view what, std::string_view type) {
    return CFunction{"void", fmt::format("@_context_config_set_{}", what),
                     fmt::format("{}, {}value", cfg, type), "(void)cfg, (void)value;"};
  };
  return {
      {"struct @_context_config *", "@_context_config_new", "void", "return nybble_runtime.config_new();"},
      {"void", "@_context_config_free", cfg, "nybble_runtime.config_free(cfg);"},
      setter("debugging", "int "),
      setter("profiling", "int "),
      setter("logging", "int "),
      setter("cache_file", "const char *"),
      {"int", "@_context_config_set_tuning_param", cfg + ", const char *name, size_t value",
       "return (void)cfg, (void)name, (void)value, 1;"},
      {"int", "@_get_tuning_param_count", "void", "return 0;"},
      {"const char *", "@_get_tuning_param_name", "int index", "return (void)index, NULL;"},
      {"const char *", "@_get_tuning_param_class", "int index", "return (void)index, NULL;"},
      {"struct @_context *", "@_context_new", cfg, "return (void)cfg, nybble_runtime.context_new();"},
      {"void", "@_context_free", ctx, "nybble_runtime.context_free(ctx);"},
      {"int", "@_context_sync", ctx, "return (void)ctx, 0;"},
      {"char *", "@_context_get_error", ctx, "return nybble_runtime.take_error(ctx);",
       "Null if there is none. The caller frees it."},
      {"char *", "@_context_report", ctx, "return nybble_runtime.report(ctx);"},
      {"int", "@_context_clear_caches", ctx, "return (void)ctx, nybble_runtime.clear_caches(), 0;"},
      {"void", "@_context_pause_profiling", ctx, "(void)ctx;"},
      {"void", "@_context_unpause_profiling", ctx, "(void)ctx;"},
      {"void", "@_context_set_logging_file", ctx + ", FILE *file", "(void)ctx, (void)file;"},
  };
}

class TypeFunctions {
 public:
  TypeFunctions(const Interface& interface, const CType& type, std::vector<CFunction>& functions)
      : interface_(interface), type_(type), handle_(handle_of(type)), functions_(functions) {}

  void add_all() {
    if (type_.kind == Kind::Array) {
      add_array();
    } else {
      type_.kind == Kind::Record ? add_record() : add_constructors();
      add("int", {"store"}, self() + ", void **p, size_t *n", "store", "obj, p, n");
      add(handle_, {"restore"}, ", const void *p", "restore", "p");
    }
    add("int", {"free"}, fmt::format(", {}value", handle_), "release", "value");
  }

 private:
  struct Name {
    std::string_view operation;
    std::string_view part{};
  };

  void add(const std::string& result, Name name, const std::string& parameters, std::string_view service,
           const std::string& arguments) {
    functions_.push_back(
        {result, interface_.symbol(name.operation, type_, name.part), std::string(context) + parameters,
         fmt::format("return nybble_runtime.{}(ctx, &{}, {});", service, table_of(type_), arguments)});
  }

  void add_array() {
    const std::string element = scalar_of(type_.leaves[0]);
    const std::string self = fmt::format(", {}arr", handle_);
    List shape;
    List index;
    for (size_t axis = 0; axis < type_.leaves[0].rank; ++axis) {
      shape.add("int64_t", fmt::format("dim{}", axis));
      index.add("int64_t", fmt::format("i{}", axis));
    }
    add(handle_, {"new"}, fmt::format(", const {} *data{}", element, shape.parameters), "array_new",
        "data, " + shape.array("int64_t") + ", 0");
    add(handle_, {"new_raw"}, ", unsigned char *data" + shape.parameters, "array_new",
        "data, " + shape.array("int64_t") + ", 1");
    add("int", {"values"}, fmt::format("{}, {} *data", self, element), "array_values", "arr, data");
    add("unsigned char *", {"values_raw"}, self, "array_data", "arr");
    add("const int64_t *", {"shape"}, self, "array_shape", "arr");
    add("int", {"index"}, fmt::format(", {} *out{}{}", element, self, index.parameters), "array_index",
        "arr, out, " + index.array("int64_t"));
  }

  std::string self() const { return fmt::format(", const {}obj", handle_); }

  void add_constructors() {
    add("int", {"variant"}, self(), "variant", "obj");
    for (const CField& constructor : type_.fields) {
      List inputs;
      List outputs;
      for (const CField& field : constructor.type->fields) {
        add_input(inputs, *field.type, "f_" + field.name);
        add_output(outputs, *field.type, "f_" + field.name);
      }
      const ptrdiff_t tag = &constructor - type_.fields.data();
      add("int", {"new", constructor.name}, fmt::format(", {}*out{}", handle_, inputs.parameters),
          "construct", fmt::format("{}, out, {}", tag, inputs.array("const void *")));
      add("int", {"destruct", constructor.name}, outputs.parameters + self(), "destruct",
          fmt::format("{}, {}, obj", tag, outputs.array("void *")));
    }
  }

  void add_record() {
    List fields;
    for (const CField& field : type_.fields) add_input(fields, *field.type, "f_" + field.name);
    add("int", {"new"}, fmt::format(", {}*out{}", handle_, fields.parameters), "record_new",
        "out, " + fields.array("const void *"));
    for (const CField& field : type_.fields) {
      List out;
      add_output(out, *field.type, "out");
      add("int", {"project", field.name}, out.parameters + self(), "project",
          fmt::format("obj, {}, out", &field - type_.fields.data()));
    }
  }

  const Interface& interface_;
  const CType& type_;
  std::string handle_;
  std::vector<CFunction>& functions_;
};

CFunction entry_function(const CEntry& entry, std::string_view kind, std::string_view service,
                         const List& outputs, const List& inputs, const std::string& legend) {
  const check::Description& description = entry.signature.description;
  return {"int", fmt::format("@_{}_{}", kind, description.name),
          std::string(context) + outputs.parameters + inputs.parameters,
          fmt::format("return nybble_runtime.{}(ctx, &{}, {}, {});", service, table_of(entry),
                      outputs.array("void *"), inputs.array("const void *")),
          fmt::format("{}{}{}{}{}", description.name, entry.signature.instance.signature, legend,
                      description.docstring.empty() ? "" : "\n\n", description.docstring)};
}

CFunction futhark_entry(const CEntry& entry) {
  List outputs;
  List inputs;
  for (const CPort& port : entry.outputs) add_output(outputs, *port.type, port.name);
  // Some clients know inputs by these names.
  for (const CPort& port : entry.inputs)
    add_input(inputs, *port.type, fmt::format("in{}", inputs.values.size()));
  return entry_function(entry, "entry", "call", outputs, inputs, "");
}

CFunction dlpack_entry(const CEntry& entry) {
  std::string legend;
  const auto list_of = [&](const std::vector<CPort>& ports, bool is_output) {
    List list;
    size_t count = 0;
    for (const CPort& port : ports) {
      for (const Operand& operand : port.operands) {
        const Leaf& leaf = operand.leaf;
        if (is_output && leaf.is_shape) {
          list.values.emplace_back("NULL");
          continue;
        }
        const std::string name = fmt::format("{}{}", is_output ? "out" : "in", count++);
        const std::string shape =
            operand.shape.empty() ? "" : fmt::format("[{}]", fmt::join(operand.shape, ", "));
        legend += fmt::format("\n  {}{}: {}{}{}", name, operand.name == name ? "" : " is " + operand.name,
                              leaf.is_shape          ? ""
                              : leaf.data != nullptr ? leaf.data->key
                                                     : std::string(leaf.dtype.name()),
                              shape, operand.is_consumed ? ", which may be overwritten" : "");
        if (leaf.data != nullptr) {
          is_output ? add_output(list, *leaf.data, name) : add_input(list, *leaf.data, name);
        } else if (leaf.rank == 0) {
          list.add(scalar_of(leaf) + (is_output ? " *" : ""), name, !is_output);
        } else {
          list.add(leaf.is_shape ? "const int64_t *" : is_output ? "DLTensor *" : "const DLTensor *", name);
        }
      }
    }
    return list;
  };
  const List outputs = list_of(entry.outputs, true);
  const List inputs = list_of(entry.inputs, false);
  return entry_function(entry, "dlpack", "call_dlpack", outputs, inputs, legend);
}

std::string with_prefix(std::string_view text, const Interface& interface) {
  std::string result;
  for (const char letter : text) letter == '@' ? result += interface.prefix : result += letter;
  return result;
}

std::vector<CFunction> with_prefix(std::vector<CFunction> functions, const Interface& interface) {
  for (CFunction& function : functions) {
    for (std::string* text : {&function.result, &function.name, &function.parameters})
      *text = with_prefix(*text, interface);
  }
  return functions;
}

std::string header(const Interface& interface, const std::string& name, std::string_view opening,
                   const std::string& types, const std::vector<CFunction>& functions) {
  std::string guard = fmt::format("NYBBLE_{}_{}", interface.prefix, name);
  std::ranges::replace_if(guard, [](char letter) { return letter == '.' || letter == '-'; }, '_');
  std::string text = fmt::format(
      "/* Generated by nybble {0}. */\n#ifndef {1}\n#define {1}\n\n{2}\n#ifdef __cplusplus\nextern \"C\" "
      "{{\n#endif\n\n{3}",
      NYBBLE_VERSION, guard, opening, types);
  for (const CFunction& function : functions)
    text += fmt::format("{}{}{};\n", function.comment.empty() ? "" : "\n",
                        futhark::c_comment(function.comment), function.head());
  return text + "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n";
}

}  // namespace

std::string CFunction::head() const {
  return fmt::format("{}{}{}({})", result, result.ends_with('*') ? "" : " ", name, parameters);
}

std::string table_of(const CType& type) { return "nybble_type_" + type.name; }
std::string table_of(const CEntry& entry) { return "nybble_table_" + entry.signature.description.name; }

std::vector<CFunction> futhark_functions(const Interface& interface) {
  std::vector<CFunction> functions = fixed_functions();
  for (const CType& type : interface.types) {
    if (!type.has_handle()) continue;
    const size_t first = functions.size();
    TypeFunctions(interface, type, functions).add_all();
    functions[first].comment = type.key;
  }
  for (const CEntry& entry : interface.entries) functions.push_back(futhark_entry(entry));
  return with_prefix(std::move(functions), interface);
}

std::vector<CFunction> dlpack_functions(const Interface& interface) {
  std::vector<CFunction> functions{
      {"void", "@_context_set_thread_pool",
       fmt::format("{}, int threads, void (*run)(void *pool, int count, void (*body)(void *job, int index), "
                   "void *job), void *pool",
                   context),
       "nybble_runtime.set_threads(ctx, threads, run, pool);",
       "Makes this context's calls use at most `threads` threads; 0 restores the default. `run` must call "
       "`body(job, i)`\n"
       "once for each i below `count`, on any threads and in any order, and return when all have. If it is "
       "null, the\n"
       "library's own threads are used."},
      {"const char *", "@_instruction_set", "void", "return nybble_runtime.instruction_set();",
       "Of the code that was chosen for this processor: x86-64-v4, x86-64-v3, x86-64 or aarch64."}};
  for (const CEntry& entry : interface.entries) functions.push_back(dlpack_entry(entry));
  return with_prefix(std::move(functions), interface);
}

std::string futhark_header(const Interface& interface, const std::string& stem) {
  std::string types = "struct @_context_config;\nstruct @_context;\n";
  for (const CType& type : interface.types) {
    if (type.has_handle()) types += fmt::format("struct @_{};\n", type.name);
  }
  return header(
      interface, stem + ".h",
      "#include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n#include <stdio.h>\n\n#define "
      "FUTHARK_BACKEND_c\n"
      "#define FUTHARK_SUCCESS 0\n#define FUTHARK_PROGRAM_ERROR 2\n#define FUTHARK_OUT_OF_MEMORY 3\n",
      with_prefix(types + "\n", interface), futhark_functions(interface));
}

std::string dlpack_header(const Interface& interface, const std::string& stem) {
  const std::string opening =
      fmt::format("#include <dlpack/dlpack.h>\n\n#include \"{}.h\"\n\n{}", stem,
                  futhark::c_comment("The same entry points on DLPack tensors of any strides. The caller "
                                     "owns the outputs, and a call that fails\n"
                                     "leaves them alone. A tensor has its true dtype, packed if that is "
                                     "under 8 bits; or else the unsigned integers\n"
                                     "that store it, one element in each."));
  return header(interface, stem + "_dlpack.h", opening, "", dlpack_functions(interface));
}

}  // namespace nybble::aot
