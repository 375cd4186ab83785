#include "aot/c_source.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <set>

#include "aot/c_api.h"
#include "aot/runtime_files.h"
#include "aot/variants.h"
#include "futhark/text.h"
#include "runtime/object.h"

namespace nybble::aot {
namespace {

using futhark::c_string;
using Rows = std::vector<std::string>;

class SourceWriter {
 public:
  SourceWriter(const Interface& interface, const BuildOptions& options)
      : interface_(interface), options_(options) {}

  std::string write(const std::string& stem) {
    const std::string runtime = interface_.prefix + "_nybble_runtime";
    directives_.add(runtime_object(options_.target), "nybble_runtime", runtime);
    text_ = fmt::format(R"({0}
/* The library itself. Compile it as C99, and link it with the C library and libm. */
#if !defined(__linux__) || !defined(__{1}__)
#error "this library was built for Linux on {1}"
#endif

{2}
#define NYBBLE_HIDDEN __attribute__((visibility("hidden")))
#define nybble_runtime {3}
extern NYBBLE_HIDDEN const struct nybble_services nybble_runtime;
/* Only the runtime looks inside one, so this file needs no header of DLPack's. */
typedef void DLTensor;

)",
                        futhark_header(interface_, stem), options_.target, tables_header(), runtime);
    for (const CType& type : interface_.types)
      text_ += fmt::format("static const struct nybble_type {};\n", table_of(type));
    for (const CType& type : interface_.types) write_table(type);
    for (const CEntry& entry : interface_.entries) write_table(entry);
    text_ += '\n';
    for (const CFunction& function : futhark_functions(interface_)) define(function);
    for (const CFunction& function : dlpack_functions(interface_)) {
      text_ += function.head() + ";\n";
      define(function);
    }
    write_machine_code();
    return std::move(text_);
  }

 private:
  /// Gives the name of a constant array of these rows.
  template <class Row>
  std::string array(std::string_view element, const std::vector<Row>& rows) {
    if (rows.empty()) return "NULL";
    const std::string definition =
        fmt::format("{{{}}}", fmt::join(rows, std::is_integral_v<Row> ? ", " : ",\n  "));
    const auto [known, is_new] =
        arrays_.try_emplace({std::string(element), definition}, fmt::format("nybble_{}", arrays_.size()));
    if (is_new) text_ += fmt::format("static {} const {}[] = {};\n", element, known->second, definition);
    return known->second;
  }

  void write_table(const CType& type) {
    std::vector<runtime::FieldShape> shapes;
    for (const Leaf& leaf : type.leaves) shapes.push_back({leaf.data != nullptr, leaf.rank});
    const runtime::ObjectLayout layout(shapes);
    Rows leaves;
    for (const Leaf& leaf : type.leaves) {
      const DType storage = futhark::storage_of(leaf.dtype);
      std::vector<int64_t> extents = leaf.is_shape ? std::vector<int64_t>(leaf.rank, -1) : leaf.extents;
      if (leaf.is_shape) extents.back() = 0;
      const auto [word, extents_word] = layout.places[leaves.size()];
      leaves.push_back(fmt::format(R"({{"{:>4}", {}, {}, {}, {}, {}, {}}})", storage.name(), storage.bytes(),
                                   leaf.rank, array("int64_t", extents),
                                   leaf.data != nullptr ? "&" + table_of(*leaf.data) : "NULL", word,
                                   extents_word));
    }
    Rows fields;
    for (const CField& field : type.fields)
      fields.push_back(fmt::format("{{&{}, {}, {}}}", table_of(*field.type), field.first_leaf, field.axis));
    const std::string leaf_array = array("struct nybble_leaf", leaves);
    const std::string field_array = array("struct nybble_field", fields);
    text_ += fmt::format("static const struct nybble_type {} = {{{}, {}, {}, {}, {}, {}, {}, {}, {}}};\n",
                         table_of(type), static_cast<int>(type.kind),
                         c_string(type.key.empty() ? type.notes.name : type.key), leaves.size(), leaf_array,
                         fields.size(), field_array, layout.objects, layout.buffers, layout.words);
  }

  /// `code` is null for the inputs.
  std::string side_of(const std::vector<CPort>& ports, size_t slots, const EntryCode* code) {
    Rows types;
    Rows operands;
    for (const CPort& port : ports) {
      types.push_back("&" + table_of(*port.type));
      for (const Operand& operand : port.operands) {
        const DType dtype = operand.leaf.dtype;
        auto formulas = code != nullptr && operand.slot >= 0 ? code->formulas[operand.slot] : std::nullopt;
        if (formulas && formulas->empty())
          formulas->push_back(0);  // A scalar has no formula, but needs the array.
        operands.push_back(fmt::format("{{{}, {}, {}, {}, {:d}, {:d}, {}, UINT64_C({}), {}}}",
                                       c_string(operand.name), c_string(dtype.name()),
                                       dtype.row()->dlpack_code, dtype.bits(), operand.leaf.is_shape,
                                       operand.is_consumed, operand.slot, operand.constant,
                                       array("int64_t", formulas.value_or(operand.companions))));
      }
    }
    const std::string type_array = array("const struct nybble_type *", types);
    return fmt::format("{{{}, {}, {}, {}}}", ports.size(), type_array,
                       array("struct nybble_operand", operands), slots);
  }

  std::string variants_of(const std::vector<Variant>& variants) {
    Rows rows;
    for (const Variant& variant : variants) {
      Rows failures;
      for (const std::string& failure : variant.failures) failures.push_back(c_string(failure));
      text_ += fmt::format("extern NYBBLE_HIDDEN void {}(void);\n", variant.symbol);
      rows.push_back(fmt::format("{{{}, {}, {:d}}}", variant.symbol, array("const char *", failures),
                                 variant.is_for_strides));
    }
    if (!rows.empty()) rows.emplace_back("{NULL, NULL, 0}");
    return array("struct nybble_variant", rows);
  }

  void write_table(const CEntry& entry) {
    const Signature& signature = entry.signature;
    const std::string& name = signature.description.name;
    const EntryCode code =
        compile_entry(entry, fmt::format("{}_code_{}", interface_.prefix, name), options_, directives_);
    Rows tiers;
    for (const std::vector<Variant>& variants : code.tiers) tiers.push_back(variants_of(variants));
    const std::string inputs = side_of(entry.inputs, signature.slots.size(), nullptr);
    const std::string outputs = side_of(entry.outputs, code.formulas.size(), &code);
    text_ += fmt::format("static const struct nybble_entry {} = {{{}, {}, {}, {:d}, {{{}}}}};\n",
                         table_of(entry), c_string(name), inputs, outputs,
                         signature.general != signature.instance.function, fmt::join(tiers, ", "));
  }

  void define(const CFunction& function) {
    if (!defined_.insert(function.name).second)
      throw Error(fmt::format("two functions would be called {}; rename a class or a field", function.name));
    text_ += fmt::format("{} {{ {} }}\n", function.head(), function.body);
  }

  void write_machine_code() {
    text_ += "\n#pragma GCC diagnostic ignored \"-Woverlength-strings\"\n__asm__(\n\"";
    for (const char letter : directives_.text()) {
      letter == '\n' ? text_ += "\\n\"\n\"" : letter == '"' ? text_ += "\\\"" : text_ += letter;
    }
    text_ += "\");\n";
  }

  const Interface& interface_;
  const BuildOptions& options_;
  codegen::Directives directives_;
  std::string text_;
  std::map<std::pair<std::string, std::string>, std::string> arrays_;
  std::set<std::string> defined_;
};

}  // namespace

std::string c_source(const Interface& interface, const std::string& stem, const BuildOptions& options) {
  return SourceWriter(interface, options).write(stem);
}

}  // namespace nybble::aot
