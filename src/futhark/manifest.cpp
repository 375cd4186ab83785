#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "futhark/text.h"
#include "nybble/futhark_manifest.h"
#include "nybble/mapping.h"
#include "nybble/tensor.h"

namespace nybble::futhark {

using serial::Io;

namespace {

/// While reading, the newest generation whose keys have been seen. While writing, the one to write.
struct Dialect {
  int generation;
};

void seen_since(Io& io, std::string_view key, int generation) {
  int& known = io.context<Dialect>().generation;
  if (io.has(key)) known = std::max(known, generation);
}

bool writes_newest(const Io& io) {
  return io.context<Dialect>().generation == static_cast<int>(Generation::Newest);
}

/// These names go to `dlsym` and into generated code.
void symbol(Io& io, std::string& name) {
  io.string(name);
  if (!is_identifier(name)) io.fail(fmt::format("{:?} is not the name of a C function", name));
}

void symbol_since(Io& io, std::string_view key, std::string& name, int generation) {
  seen_since(io, key, generation);
  io.unless_empty(key, name, symbol);
}

void rank(Io& io, int& value) {
  serial::mapping(io, value);
  if (value < 1 || value > int{Tensor::max_rank})
    io.fail(fmt::format("a rank must be from 1 to {}", Tensor::max_rank));
}

void list_since(Io& io, std::string_view key, std::vector<std::string>& items, int generation) {
  seen_since(io, key, generation);
  if (io.is_writing() || io.has(key)) io.required(key, items);
}

void doc(Io& io, std::string& text) {
  seen_since(io, "doc", 10);
  if (io.is_writing() ? !writes_newest(io) || text.empty() : !io.has("doc")) return;
  io.at("doc", [&] {
    if (!io.null(false)) io.string(text);
  });
}

void output(Io& io, Port& port) {
  io.required("type", port.type);
  io.required("unique", port.unique);
}

void array_form(Io& io, ArrayForm& form, bool has_fields) {
  io.required("elemtype", form.elemtype);
  io.required("rank", form.rank, rank);
  io.required("index", form.index, symbol);
  io.required("shape", form.shape, symbol);
  symbol_since(io, "new", form.make, 8);
  symbol_since(io, "set", form.set, 8);
  if (!has_fields) return;
  io.required("zip", form.zip, symbol);
  io.required("fields", form.fields);
}

std::vector<std::string> parts_of(const TypeDefinition& definition) {
  std::vector<std::string> parts;
  const auto* type = std::get_if<OpaqueType>(&definition);
  if (type == nullptr) return parts;
  for (const Field& field : type->record  ? type->record->fields
                            : type->array ? type->array->fields
                                          : std::vector<Field>())
    parts.push_back(field.type);
  for (const Constructor& each : type->sum ? type->sum->variants : std::vector<Constructor>())
    parts.insert(parts.end(), each.payload.begin(), each.payload.end());
  if (type->array) parts.push_back(type->array->elemtype);
  return parts;
}

class Sorter {
 public:
  explicit Sorter(const Manifest& manifest) : manifest_(manifest) {}

  /// Gives how deep the type is.
  int visit(const std::string& key, const std::string& user, int level = 0) {
    if (primitive(key)) return 0;
    const auto found = manifest_.types.find(key);
    if (found == manifest_.types.end())
      throw Error(fmt::format("{:?} uses the type {:?}, which is not defined", user, key));
    const auto [known, is_new] = depths_.try_emplace(key, 0);
    int& depth = known->second;
    if (!is_new && depth == 0) throw Error(fmt::format("the type {:?} contains itself", key));
    if (level + depth > Manifest::max_type_depth)
      throw Error(fmt::format("types nest more than {} deep at {:?}", Manifest::max_type_depth, key));
    if (!is_new) return depth;
    int deepest = 0;
    for (const std::string& part : parts_of(found->second))
      deepest = std::max(deepest, visit(part, key, level + 1));
    order.push_back(key);
    return depth = deepest + 1;
  }

  std::vector<std::string> order;

 private:
  const Manifest& manifest_;
  std::map<std::string, int> depths_;  // 0 while a type's parts are being visited.
};

}  // namespace

static void mapping(Io& io, TrueType& type) {
  io.unless_empty("dtype", type.dtype);
  io.unless_empty("shape", type.shape);
}

static void mapping(Io& io, Port& port) {
  io.required("name", port.name);
  output(io, port);
}

static void mapping(Io& io, EntryPoint::Notes& notes) {
  io.required("prefix", notes.prefix, symbol);
  io.required("signature", notes.signature);
  io.required("inputs", notes.inputs);
  io.required("outputs", notes.outputs);
}

static void mapping(Io& io, EntryPoint& entry) {
  io.required("cfun", entry.cfun, symbol);
  io.required("inputs", entry.inputs);
  seen_since(io, "output", 9);
  if (io.is_writing() ? writes_newest(io) : io.has("output")) {
    if (io.is_reading()) entry.outputs.resize(1);
    if (entry.outputs.size() != 1) io.fail("an entry of the newest generation has exactly one output");
    if (io.has("outputs")) io.fail("an entry cannot have both `output` and `outputs`");
    io.required("output", entry.outputs[0], output);
  } else {
    io.at("outputs", [&] { io.sequence(entry.outputs, output); });
  }
  list_since(io, "tuning_params", entry.tuning_params, 4);
  list_since(io, "attributes", entry.attributes, 8);
  doc(io, entry.doc);
  io.unless_empty("nybble", entry.nybble);
  if (entry.nybble && (entry.nybble->inputs.size() != entry.inputs.size() ||
                       entry.nybble->outputs.size() != entry.outputs.size()))
    io.fail("`nybble` must describe each input and output");
}

static void mapping(Io& io, ArrayType& type) {
  io.required("ctype", type.ctype);
  io.required("elemtype", type.elemtype);
  if (!primitive(type.elemtype)) io.fail(fmt::format("{:?} is not a primitive type", type.elemtype));
  io.required("rank", type.rank, rank);
  io.at("ops", [&] {
    io.required("new", type.make, symbol);
    io.required("free", type.free, symbol);
    io.required("values", type.values, symbol);
    io.required("shape", type.shape, symbol);
    symbol_since(io, "new_raw", type.new_raw, 6);
    symbol_since(io, "values_raw", type.values_raw, 6);
    symbol_since(io, "index", type.index, 7);
  });
}

static void mapping(Io& io, Field& field) {
  io.required("name", field.name);
  io.required("type", field.type);
  io.required("project", field.project, symbol);
}

static void mapping(Io& io, RecordForm& form) {
  io.required("new", form.make, symbol);
  io.required("fields", form.fields);
}

static void mapping(Io& io, Constructor& constructor) {
  io.required("name", constructor.name);
  io.required("payload", constructor.payload);
  io.required("construct", constructor.construct, symbol);
  io.required("destruct", constructor.destruct, symbol);
}

static void mapping(Io& io, SumForm& form) {
  io.required("variant", form.variant, symbol);
  io.required("variants", form.variants);
  if (form.variants.empty()) io.fail("a sum needs a variant");
}

static void mapping(Io& io, OpaqueType::Notes& notes) {
  io.unless_empty("name", notes.name);
  io.unless_empty("parts", notes.parts);
  io.unless_empty("format", notes.format);
  io.unless_empty("layout", notes.layout);
}

static void mapping(Io& io, OpaqueType& type) {
  io.required("ctype", type.ctype);
  io.at("ops", [&] {
    io.required("free", type.free, symbol);
    io.required("store", type.store, symbol);
    io.required("restore", type.restore, symbol);
  });
  int forms = 0;
  for (const auto& [key, generation] :
       {std::pair("record", 3), {"sum", 5}, {"opaque_array", 7}, {"record_array", 7}}) {
    seen_since(io, key, generation);
    forms += io.has(key) ? 1 : 0;
  }
  if (forms > 1) io.fail("a type can be only one of a record, a sum and an array");
  io.unless_empty("record", type.record);
  io.unless_empty("sum", type.sum);
  if (io.has("opaque_array") || io.has("record_array")) type.array.emplace();
  if (type.array) {
    const bool has_fields = io.has("record_array") || !type.array->zip.empty();
    io.at(has_fields ? "record_array" : "opaque_array", [&] { array_form(io, *type.array, has_fields); });
  }
  doc(io, type.doc);
  io.unless_empty("nybble", type.nybble);
}

static void mapping(Io& io, TypeDefinition& type) { io.variant("kind", type, {"array", "opaque"}); }

static void mapping(Io& io, Manifest& manifest) {
  io.required("backend", manifest.backend);
  seen_since(io, "version", 2);
  if (io.is_writing() || io.has("version")) io.required("version", manifest.version);
  io.required("entry_points", manifest.entry_points);
  io.required("types", manifest.types);
  manifest.types_in_order();
}

Manifest Manifest::read(const std::string& path) {
  const std::string own = std::filesystem::path(path).replace_extension(".json");
  return parse(serial::read_text(own), own);
}

Manifest Manifest::parse(std::string_view json, const std::string& name) {
  Dialect dialect{1};
  auto manifest = serial::read<Manifest>(
      json, {.syntax = serial::Syntax::Json, .name = name, .ignore_unknown_keys = true}, dialect);
  manifest.generation = dialect.generation;
  return manifest;
}

std::string Manifest::to_json(Generation written) const {
  Dialect dialect{static_cast<int>(written)};
  return serial::write(*this, {.syntax = serial::Syntax::Json, .name = "<manifest>"}, dialect);
}

std::vector<std::string> Manifest::types_in_order() const {
  Sorter sorter(*this);
  for (const auto& [key, type] : types) {
    if (primitive(key)) throw Error(fmt::format("the primitive type {} cannot be defined", key));
    sorter.visit(key, key);
  }
  for (const auto& [name, entry] : entry_points) {
    for (const Port& port : entry.inputs) sorter.visit(port.type, name);
    for (const Port& port : entry.outputs) sorter.visit(port.type, name);
  }
  return std::move(sorter.order);
}

const ArrayType* Manifest::array(const std::string& type) const {
  const auto found = types.find(type);
  return found != types.end() ? std::get_if<ArrayType>(&found->second) : nullptr;
}

const OpaqueType* Manifest::opaque(const std::string& type) const {
  const auto found = types.find(type);
  return found != types.end() ? std::get_if<OpaqueType>(&found->second) : nullptr;
}

bool Manifest::is_built_by_nybble() const {
  return !entry_points.empty() && entry_points.begin()->second.nybble;
}

std::string Manifest::prefix() const {
  return is_built_by_nybble() ? entry_points.begin()->second.nybble->prefix : "futhark";
}

}  // namespace nybble::futhark
