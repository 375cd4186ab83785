#include "rocroller/mappings.h"

#include <fmt/core.h>

#include <algorithm>

#include "rocroller/ops.h"
#include "rocroller/types.h"

namespace nybble::rocroller {

using serial::Io;

template <class Enum>
  requires requires(Enum value) { names_of(value); }
static void mapping(Io& io, Enum& value) {
  auto index = static_cast<size_t>(value);
  io.choice(index, names_of(value));
  if (io.is_reading()) value = static_cast<Enum>(index);
}

static void mapping(Io& io, DataType& type) { io.as(type, name_of<DataType>, parse<DataType>); }

static void mapping(Io& io, VariableType& type) {
  io.required("dataType", type.data);
  io.required("pointerType", type.pointer);
}

void mapping(Io& io, CommandArgument& argument) {
  int size = argument.type.bytes();  // It follows from the type, whatever the file says.
  io.required("size", size);
  io.required("offset", argument.offset);
  io.required("name", argument.name);
  io.required("variableType", argument.type);
  io.required("direction", argument.direction);
}

namespace {

/// Whether this place is rocRoller's null pointer, `{is-null: true}`.
bool map_null(Io& io, bool is_null) {
  io.optional("is-null", is_null, false);
  return is_null;
}

/// The keys of one node, in rocRoller's order.
struct NodeKeys {
  Io& io;
  Op op;
  std::vector<Expression>& operands;

  void map_operands() const {
    if (op == Op::Concatenate) return io.required("operands", operands);
    operands.resize(operand_keys(op).size());
    for (size_t i = 0; i < operands.size(); i++) io.required(operand_keys(op)[i], operands[i]);
  }

  void operator()(std::monostate /*none*/) const { map_operands(); }
  void operator()(Target& target) const {
    map_operands();
    op == Op::Concatenate ? io.required("dataType", target.type) : io.required("dataType", target.type.data);
  }
  void operator()(BitFieldExtract& field) const {
    map_operands();
    io.required("dataType", field.type);
    io.required("width", field.width);
    io.required("offset", field.offset);
  }
  void operator()(BitfieldCombine& field) const {
    map_operands();
    io.required("srcOffset", field.source_offset);
    io.required("dstOffset", field.destination_offset);
    io.required("width", field.width);
    io.unless_empty("srcIsZero", field.source_is_zero);
    io.unless_empty("dstIsZero", field.destination_is_zero);
  }
  void operator()(Literal& literal) const {
    op == Op::Literal ? mapping(io, literal) : io.required("literalValue", literal);
  }
  void operator()(CommandArgument& argument) const { mapping(io, argument); }
  void operator()(KernelArgument& argument) const {
    io.required("name", argument.name);
    io.required("variableType", argument.type);
    io.required("dataDirection", argument.direction);
    map_operands();
    io.required("offset", argument.offset);
    io.required("size", argument.size);
  }
  void operator()(DataFlowTag& tag) const {
    io.required("tag", tag.tag);
    io.required("regType", tag.register_type);
    io.required("varType", tag.type);
  }
  void operator()(PositionalArgument& argument) const { io.required("slot", argument.slot); }
  void operator()(WaveTile& tile) const {
    map_operands();
    io.required("rank", tile.rank);
    io.required("sizes", tile.sizes);
    io.required("layout", tile.layout);
    io.at("vgpr", [&] {
      if (!map_null(io, !tile.vgpr))
        io.required("literalValue", tile.vgpr ? *tile.vgpr : tile.vgpr.emplace());
    });
  }
};

/// A literal's tag ends in its type, which readers discard.
void map_tag(Io& io, Op& op, const Attributes& attributes) {
  const auto tag_of = [&](Op written) {
    if (written != Op::Literal) return std::string(name_of(written));
    return fmt::format("{}.{}", name_of(written), std::get<Literal>(attributes).type.to_string());
  };
  io.as(op, tag_of, [](const std::string& tag) { return parse<Op>(tag.substr(0, tag.find('.'))); });
}

void map_node(Io& io, Expression& expression) {
  Op op = io.is_writing() ? expression.op() : Op();
  Attributes attributes = expression.attributes();
  std::vector<Expression> operands(expression.operands().begin(), expression.operands().end());
  io.at("type", [&] { map_tag(io, op, attributes); });
  if (io.is_reading()) attributes = attributes_for(op);
  std::visit(NodeKeys{io, op, operands}, attributes);
  if (io.is_reading()) expression = Expression(op, std::move(operands), std::move(attributes));
}

}  // namespace

void mapping(Io& io, Expression& expression) {
  io.flow();
  if (!map_null(io, !expression))
    io.shared(expression, expression.identity(), [&] { map_node(io, expression); });
}

std::string escape_raw_codes(std::string_view bytes) {
  constexpr std::string_view key = "value: ";
  std::string text;
  for (size_t at = 0; (at = bytes.find(key)) != std::string_view::npos;) {
    text += bytes.substr(0, at + key.size());
    bytes.remove_prefix(at + key.size());
    // DEL comes in quotes, and a high byte that has passed through an editor as Latin-1 comes after 0xC2.
    const bool is_recoded = bytes.size() > 1 && bytes[0] == '\xC2' && (bytes[1] & 0xC0) == 0x80;
    const size_t length = bytes.starts_with("\"\x7F\"") ? 3 : is_recoded ? 2 : 1;
    if (bytes.size() < length) break;
    const auto code = static_cast<unsigned char>(bytes[length / 2]);
    // A whole UTF-8 character would go on with another high byte.
    if (code < 0x7F || (bytes.size() > length && static_cast<unsigned char>(bytes[length]) >= 0x80)) continue;
    text += fmt::format(R"("\x{:02x}")", code);
    bytes.remove_prefix(length);
  }
  return text += bytes;
}

serial::Options options_for(const std::string& name, int first_line) {
  return {.name = name, .first_line = first_line, .ignore_unknown_keys = true, .mark_document = true};
}

Expression from_yaml(std::string_view bytes, F8Mode mode, const std::string& name) {
  return serial::read<Expression>(escape_raw_codes(bytes), options_for(name), mode);
}

std::string to_yaml(const Expression& expression) {
  return serial::write(expression, options_for("the expression"));
}

}  // namespace nybble::rocroller
