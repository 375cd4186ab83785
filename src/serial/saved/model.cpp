// The keys of a saved file.
#include "serial/saved/model.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cstring>

#include "formats/complex.h"
#include "formats/scalar.h"

namespace nybble::saved {

using serial::Io;
using serial::Kind;

static void mapping(Io& io, Item& item);

namespace {

/// Past this an array is written as bytes.
constexpr size_t most_listed_numbers = 1024;
constexpr size_t bytes_per_line = 48;

void map_format(Io& io, FloatFormat& format) {
  io.required("exponent_bits", format.exponent_bits);
  io.required("mantissa_bits", format.mantissa_bits);
  io.required("bias", format.bias);
  io.at("specials", [&] {
    io.enumeration(format.specials, {{"ieee", Specials::Ieee},
                                     {"fn", Specials::NanAllOnes},
                                     {"fnuz", Specials::NanNegativeZero},
                                     {"none", Specials::None}});
  });
  io.optional("signed", format.is_signed, true);
  io.optional("has_zero", format.has_zero, true);
}

/// A complex element is two numbers.

void map_numbers(Io& io, Array& array, bool is_one) {
  const DType part = part_dtype(array.element.dtype);
  const size_t size = part.bytes();
  std::vector<std::byte> read;
  const auto number = [&](size_t i) {
    uint64_t code = 0;
    if (io.is_writing()) std::memcpy(&code, &(*array.bytes)[i * size], size);
    code &= low_bits(part.bits());
    io.element(code, part);
    if (io.is_reading())
      std::ranges::copy(std::as_bytes(std::span(&code, 1)).first(size), std::back_inserter(read));
  };
  io.flow();
  is_one ? number(0) : io.each_item(io.is_writing() ? array.bytes->size() / size : 0, number);
  if (io.is_reading()) array.bytes = std::make_shared<const std::vector<std::byte>>(std::move(read));
}

void map_bytes(Io& io, Array& array) {
  const auto all = io.is_writing() ? std::span(*array.bytes) : std::span<const std::byte>();
  std::vector<std::byte> read;
  io.each_item((all.size() + bytes_per_line - 1) / bytes_per_line, [&](size_t i) {
    std::string line;
    if (io.is_writing()) {
      const auto bytes = all.subspan(i * bytes_per_line);
      line = fmt::format("{:02x}", fmt::join(bytes.first(std::min(bytes.size(), bytes_per_line)), ""));
    }
    io.string(line);
    for (size_t at = 0; io.is_reading() && at < line.size(); at += 2) {
      uint8_t byte = 0;
      const char* pair = &line[at];
      if (at + 2 > line.size() || std::from_chars(pair, pair + 2, byte, 16).ptr != pair + 2) {
        io.fail("expected pairs of hexadecimal digits");
      }
      read.push_back(std::byte{byte});
    }
  });
  if (io.is_reading()) array.bytes = std::make_shared<const std::vector<std::byte>>(std::move(read));
}

void check_size(Io& io, const Array& array) {
  const DType dtype = array.element.dtype;
  const Tensor view(dtype, nullptr, array.shape);  // This refuses an impossible shape.
  if (array.bytes->size() == static_cast<uint64_t>(view.element_count()) * dtype.bytes()) return;
  io.fail(fmt::format("{} needs {} elements, but there are {:g}", view.type(), view.element_count(),
                      static_cast<double>(array.bytes->size()) / dtype.bytes()));
}

/// What a YAML literal block cannot hold would come out as one long line of escapes.
bool fits_a_block(std::string_view text) {
  const auto is_plain = [](unsigned char c) { return c == '\n' || (c >= ' ' && c != 0x7F && c < 0xF0); };
  return std::ranges::all_of(text, is_plain) && text.find(" \n") == std::string_view::npos;
}

/// One string, or a sequence of lines.
void map_source(Io& io, std::string& source) {
  if (io.is_writing() ? io.syntax() == serial::Syntax::Yaml && fits_a_block(source)
                      : io.kind() != Kind::Sequence) {
    return io.string(source);
  }
  std::vector<std::string> lines;
  for (size_t at = 0, end = 0; io.is_writing() && (end = source.find('\n', at)) != std::string::npos;
       at = end + 1) {
    lines.push_back(source.substr(at, end - at));
  }
  io.sequence(lines);
  if (io.is_reading()) source = fmt::format("{}\n", fmt::join(lines, "\n"));
}

void map_text(Io& io, Text& text) {
  io.optional("file", text.file, "<source>");
  io.optional("line", text.first_line, 1);
  if (text.first_line < 1 || text.first_line > INT32_MAX / 2) io.fail("`line` is out of range");
  io.at("source", [&] {
    map_source(io, text.source);
    if (io.is_reading()) text.place = io.place();
  });
}

/// Where a dtype is expected, it needs no `dtype` key.
void map_tensor_element(Io& io, ItemPtr& element) {
  if (io.is_reading()) {
    element = std::make_unique<Item>();
    if (io.kind() != Kind::Map || !io.has("type_var")) element->form = DTypeItem();
  }
  auto* plain = std::get_if<DTypeItem>(&element->form);
  plain != nullptr ? mapping(io, plain->element) : mapping(io, *element);
}

void map_axes(Io& io, Items& axes) {
  io.sequence(axes, [&](Io& /*same*/, Item& axis) {
    std::string dots = "...";
    if (std::holds_alternative<Ellipsis>(axis.form)) return io.string(dots);
    mapping(io, axis);
    if (const auto* text = std::get_if<std::string>(&axis.form); text && *text == dots && io.is_reading()) {
      axis.form = Ellipsis();
    }
  });
}

using Form = decltype(Item::form);
constexpr size_t first_map_form = 7;
constexpr std::string_view form_keys[] = {
    "float",        "complex",        "scalar",    "dtype",    "ellipsis", "type_var", "tensor",
    "block_format", "quantized_type", "quantized", "record",   "array",    "class",    "generic",
    "data",         "caller",         "module",    "function", "library",  "import",   "opaque"};
static_assert(first_map_form + std::size(form_keys) == std::variant_size_v<Form>);

/// The keys of each form. `key` is its first.
struct FormKeys {
  Io& io;
  std::string_view key;

  void operator()(std::monostate /*none*/) const { io.null(true); }
  template <class Plain>
    requires std::is_arithmetic_v<Plain> || std::same_as<Plain, std::string> || std::same_as<Plain, Items>
  void operator()(Plain& value) const {
    serial::ByType()(io, value);
  }
  template <class Named>
    requires requires(Named named) { named.name; }
  void operator()(Named& named) const {
    io.required(key, named.name);
    if constexpr (requires { named.member; }) io.unless_empty("member", named.member);
  }
  void operator()(TypeVariable& variable) const {
    io.required(key, variable.name);
    if (io.has("kind")) variable.kind.emplace();
    if (variable.kind) io.required("kind", *variable.kind, map_kind);
    if (variable.kind > types::Kind::Shape) io.fail("a type variable cannot have this kind");
  }
  void operator()(Generic& generic) const {
    io.required(key, generic.name);
    io.unless_empty("arguments", generic.arguments);
  }
  void operator()(DataName& data) const {
    const bool is_member = !data.module.empty() || io.has("module");
    is_member ? io.required(key, data.member) : io.required(key, data.name, map_data_key);
    if (is_member) io.required("module", data.module);
    io.unless_empty("constructor", data.constructor);
    io.unless_empty("arguments", data.arguments);
  }
  void operator()(NotFinite& number) const { io.required(key, number.value); }
  void operator()(Complex& number) const { io.required(key, number.parts); }
  void operator()(Scalar& scalar) const {
    Array& array = scalar.array;
    io.required(key, array.element);
    io.at("value", [&] {
      map_numbers(io, array, !is_complex(array.element.dtype));
      check_size(io, array);
    });
  }
  void operator()(DTypeItem& item) const { io.required(key, item.element); }
  void operator()(Ellipsis /*none*/) const {
    bool is_set = true;
    io.required(key, is_set);
  }
  void operator()(TensorType& type) const {
    io.required(key, type.element, map_tensor_element);
    io.required("axes", type.axes, map_axes);
  }
  void operator()(BlockFormat& format) const {
    io.at(key, [&] {
      io.required("element", format.element);
      io.required("scale", format.scale);
      io.required("block", format.block);
      io.optional("tensor_scale", format.has_tensor_scale);
      io.optional("fraction_bits", format.fraction_bits);
    });
  }
  void operator()(QuantizedType& type) const {
    io.required(key, type.format);
    io.required("axes", type.axes, map_axes);
  }
  void operator()(QuantizedTensor& tensor) const {
    io.required(key, tensor.format);
    io.required("shape", tensor.shape);
    io.optional("axis", tensor.axis, -1);
    io.required("qdata", tensor.qdata);
    io.required("scale", tensor.scale);
    io.unless_empty("per_tensor_scale", tensor.per_tensor_scale);
  }
  void operator()(Record& record) const {
    io.required(key, record.class_name);
    io.required("fields", record.fields);
  }
  void operator()(Import& import) const { io.required(key, import.module); }
  void operator()(Opaque& opaque) const { io.required(key, opaque.description); }
};

Form empty_form_here(Io& io) {
  switch (io.kind()) {
    case Kind::Null: return {};
    case Kind::Bool: return false;
    case Kind::Integer: {
      std::string text;
      io.verbatim(text);
      return text.starts_with('-') ? Form(int64_t{0}) : Form(uint64_t{0});
    }
    case Kind::Float: return 0.0;
    case Kind::String: return std::string();
    case Kind::Sequence: return Items();
    case Kind::Map: break;
  }
  Form form;
  serial::emplace_alternative(form, first_map_form + form_here(io, form_keys));
  return form;
}

}  // namespace

size_t form_here(Io& io, std::span<const std::string_view> keys) {
  const auto found = std::ranges::find_if(keys, [&](std::string_view key) { return io.has(key); });
  if (found == keys.end())
    io.fail(fmt::format("this form is unknown; expected one of the keys {}", fmt::join(keys, ", ")));
  return found - keys.begin();
}

void mapping(Io& io, Element& element) {
  DType& dtype = element.dtype;
  if (io.is_writing() ? std::ranges::count(DType::built_in(), dtype) > 0 : io.kind() != Kind::Map) {
    return io.as(dtype, std::mem_fn(&DType::name), DType::parse);
  }
  FloatFormat format = io.is_writing() ? dtype.format() : FloatFormat();
  io.flow();
  map_format(io, format);
  if (io.is_reading()) dtype = DType::from_format(format);
}

static void mapping(Io& io, Item& item) {
  io.flow();
  if (io.is_reading()) item.form = empty_form_here(io);
  const size_t index = item.form.index();
  if (io.is_reading() && index >= first_map_form) item.place = io.place();
  std::visit(FormKeys{io, index >= first_map_form ? form_keys[index - first_map_form] : ""}, item.form);
}

static void mapping(Io& io, Array& array) {
  io.required("dtype", array.element);
  io.required("shape", array.shape, serial::flow);
  if (io.is_writing() ? array.bytes->size() > most_listed_numbers * part_dtype(array.element.dtype).bytes()
                      : io.has("bytes")) {
    io.at("bytes", [&] { map_bytes(io, array); });
  } else {
    io.at("values", [&] { map_numbers(io, array, false); });
  }
  check_size(io, array);
}

static void mapping(Io& io, Function& function) {
  io.unless_empty("signature", function.signature);
  map_text(io, function.text);
  io.unless_empty("annotations", function.annotations);
  io.unless_empty("defaults", function.defaults);
  io.unless_empty("captures", function.captures);
}

static void mapping(Io& io, SourceModule& module) {
  io.unless_empty("signatures", module.signatures, serial::keyed);
  map_text(io, module.text);
}

static void mapping(Io& io, Field& field) {
  io.flow();
  io.required("name", field.name);
  io.unless_empty("type", field.type);
  // A default of `None` is not the lack of one.
  if (io.has("default")) field.default_value.emplace();
  if (field.default_value) io.required("default", *field.default_value);
}

static void mapping(Io& io, Class& record) {
  io.required("name", record.name);
  io.required("fields", record.fields);
  if (!std::ranges::is_sorted(record.fields, {},
                              [](const Field& field) { return field.default_value.has_value(); })) {
    io.fail("a field without a default follows one with a default");
  }
}

static void map_contents(Io& io, File& file) {
  if (file.type || io.has("type")) {
    return io.at("type", [&] {
      map_type(io, file.type);
      types::kind_of(*file.type);
    });
  }
  if (file.data_type || io.has("dlpack")) {
    return io.at("dlpack", [&] {
      io.as(file.data_type, [](const auto& type) { return type->to_string(); }, DataType::parse);
    });
  }
  io.required("object", file.object);
  io.unless_empty("functions", file.functions, serial::keyed);
  io.unless_empty("modules", file.modules, serial::keyed);
  io.unless_empty("classes", file.classes, serial::keyed);
  io.unless_empty("arrays", file.arrays, serial::keyed);
}

void mapping(Io& io, File& file) {
  if (io.is_reading() && (io.kind() != Kind::Map || !io.has("nybble"))) {
    io.fail(R"(the key "nybble" is missing, so this is not a file that nybble saved)");
  }
  io.at("nybble", [&] {
    int64_t version = format_version;
    io.integer(version, 1, INT64_MAX);
    if (version > format_version) {
      io.fail(fmt::format("the file has format version {}, and this release reads up to {}; upgrade nybble",
                          version, format_version));
    }
  });
  // Most YAML that has been cut short is still YAML.
  if (io.is_reading() && !io.has("end"))
    io.fail(R"(the last key, "end", is missing, so the file is truncated)");
  map_type_tables(io, file.type ? std::span(&*file.type, 1) : std::span(file.data_names),
                  [&] { map_contents(io, file); });
  bool is_whole = true;
  io.required("end", is_whole);
}

std::optional<std::string> owner_and_member(const std::string& name) {
  const size_t end = name.find('_', 1);
  if (!name.starts_with('_') || end == std::string::npos || name[1] < 'A' || name[1] > 'Z')
    return std::nullopt;
  return name.substr(1, end - 1) + "." + name.substr(end + 1);
}

std::string unique_name(const std::string& wanted, std::map<std::string, int>& counts) {
  std::string name = wanted;
  while (!counts.emplace(name, 1).second) name = fmt::format("{}_{}", wanted, ++counts[wanted]);
  return name;
}

}  // namespace nybble::saved
