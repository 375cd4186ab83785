// The table of nodes, and the tree that is made of them.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <set>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "formats/scalar.h"
#include "nybble/error.h"
#include "rocroller/ops.h"
#include "rocroller/types.h"

namespace nybble::rocroller {
namespace {

constexpr std::string_view one[] = {"arg"}, two[] = {"lhs", "rhs"}, three[] = {"lhs", "r1hs", "r2hs"};
constexpr std::string_view matrices[] = {"matA", "matB", "matC", "scaleA", "scaleB"};
constexpr std::string_view definition[] = {"expression"}, tile[] = {"size", "stride"};

// clang-format off
constexpr OpRow table[] = {
  {"Add", two, "+", 9}, {"Subtract", two, "-", 9}, {"Multiply", two, "*", 10}, {"MultiplyHigh", two},
  {"Divide", two, "/", 10}, {"Modulo", two, "%", 10},
  {"ShiftL", two, "<<", 8}, {"LogicalShiftR", two, ">>>", 8}, {"ArithmeticShiftR", two, ">>", 8},
  {"BitwiseAnd", two, "&", 6}, {"BitwiseOr", two, "|", 4}, {"BitwiseXor", two, "^", 5},
  {"GreaterThan", two, ">", 7}, {"GreaterThanEqual", two, ">=", 7}, {"LessThan", two, "<", 7},
  {"LessThanEqual", two, "<=", 7}, {"Equal", two, "==", 7}, {"NotEqual", two, "!=", 7},
  {"LogicalAnd", two, "&&", 3}, {"LogicalOr", two, "||", 2},
  {"SRConvert_FP8", two}, {"SRConvert_BF8", two},
  {"Negate", one, "-", 11}, {"BitwiseNegate", one, "~", 11}, {"LogicalNot", one, "!", 11},
  {"Exponential", one}, {"Exponential2", one}, {"RandomNumber", one},
  {"MagicMultiple", one}, {"MagicShifts", one}, {"MagicShiftAndSign", one}, {"ToScalar", one},
  {"AddShiftL", three}, {"ShiftLAdd", three}, {"MultiplyAdd", three}, {"Conditional", three},
  {"MatrixMultiply", three}, {"ScaledMatrixMultiply", matrices},
  {"Convert", one}, {"Reinterpret", one}, {"BitFieldExtract", one}, {"BitfieldCombine", two}, {"Concatenate", {}},
  {"LiteralValue", {}}, {"RegisterValue", {}}, {"CommandArgument", {}}, {"Kernel Argument", definition},
  {"DataFlowTag", {}}, {"PositionalArgument", {}}, {"WaveTile", tile},
};
// clang-format on
static_assert(std::size(table) == static_cast<size_t>(Op::WaveTile) + 1);

constexpr auto tags = [] {
  std::array<std::string_view, std::size(table)> names;
  std::ranges::transform(table, names.begin(), &OpRow::tag);
  return names;
}();

void check_literal(const Literal& literal) {
  const VariableType type = literal.type;
  if (type.is_pointer() && !(is_descriptor(type) && type.data == DataType::None)) {
    throw Error("a pointer cannot be a literal, since an address means nothing in another process");
  }
  if (!type.is_pointer() && !row_of(type.data).has_literals) {
    throw Error(
        fmt::format("rocRoller has no literals of type {}; convert a literal of another", type.to_string()));
  }
  int bits = type.is_pointer() ? 8 * type.bytes() : row_of(type.data).bits;
  for (const uint32_t word : literal.words) {
    if (word > low_bits(std::clamp(bits, 0, 32))) {
      throw Error(fmt::format("the literal has more bits than a {} holds", type.to_string()));
    }
    bits -= 32;
  }
}

void check_node(Op op, size_t operands, const Attributes& attributes) {
  const OpRow& row = row_of(op);
  if (op != Op::Concatenate && operands != row.operand_keys.size()) {
    throw Error(fmt::format("{} takes {} operands, not {}", row.tag, row.operand_keys.size(), operands));
  }
  if (attributes.index() != attributes_for(op).index()) {
    throw Error(fmt::format("these are not the attributes of {}", row.tag));
  }
  if (const auto* literal = std::get_if<Literal>(&attributes)) check_literal(*literal);
  if (const auto* wave = std::get_if<WaveTile>(&attributes); wave && wave->vgpr) check_literal(*wave->vgpr);
  if (const auto* target = std::get_if<Target>(&attributes);
      target && target->type.is_pointer() && op != Op::Concatenate) {
    throw Error(fmt::format("{} cannot make a pointer", row.tag));
  }
}

size_t mixed(size_t hash, size_t part) { return std::rotl(hash * 0x9E3779B97F4A7C15, 27) ^ part; }

/// Of every attribute that can have many values.
size_t hash_of(const Attributes& attributes) {
  size_t hash = 0;
  const auto add = [&](auto... parts) { ((hash = mixed(hash, parts)), ...); };
  std::visit(
      [&](const auto& each) {
        if constexpr (requires { each.name; }) add(std::hash<std::string>()(each.name));
        if constexpr (requires { each.words; }) std::apply(add, each.words);
        if constexpr (requires { each.sizes; }) std::ranges::for_each(each.sizes, add);
        if constexpr (requires { each.offset; }) add(each.offset);
        if constexpr (requires { each.source_offset; }) add(each.source_offset, each.destination_offset);
        if constexpr (requires { each.width; }) add(each.width);
        if constexpr (requires { each.tag; }) add(each.tag);
        if constexpr (requires { each.slot; }) add(each.slot);
      },
      attributes);
  return hash;
}

void collect(const Expression& node, std::unordered_set<const void*>& seen, std::vector<Expression>& order) {
  if (!node || !seen.insert(node.identity()).second) return;
  for (const Expression& operand : node.operands()) collect(operand, seen, order);
  order.push_back(node);
}

bool is_equal(const Expression& a, const Expression& b, std::set<std::pair<const void*, const void*>>& met) {
  if (a.identity() == b.identity()) return true;
  if (!a || !b || a.hash() != b.hash() || a.op() != b.op() || a.attributes() != b.attributes()) return false;
  // A pair that was met before was equal, or the comparison would have ended.
  if (!a.operands().empty() && !met.emplace(a.identity(), b.identity()).second) return true;
  return std::ranges::equal(a.operands(), b.operands(),
                            [&](const Expression& x, const Expression& y) { return is_equal(x, y, met); });
}

}  // namespace

const OpRow& row_of(Op op) { return table[static_cast<size_t>(op)]; }
std::span<const std::string_view> names_of(Op /*unused*/) { return tags; }
std::span<const std::string_view> operand_keys(Op op) { return row_of(op).operand_keys; }

Attributes attributes_for(Op op) {
  switch (op) {
    case Op::Convert:
    case Op::Reinterpret:
    case Op::Concatenate: return Target();
    case Op::BitFieldExtract: return BitFieldExtract();
    case Op::BitfieldCombine: return BitfieldCombine();
    case Op::Literal:
    case Op::RegisterValue: return Literal();
    case Op::CommandArgument: return CommandArgument();
    case Op::KernelArgument: return KernelArgument();
    case Op::DataFlowTag: return DataFlowTag();
    case Op::PositionalArgument: return PositionalArgument();
    case Op::WaveTile: return WaveTile();
    default: return {};
  }
}

Literal Literal::of_bits(VariableType type, uint64_t bits) {
  return {type, {static_cast<uint32_t>(bits), static_cast<uint32_t>(bits >> 32)}};
}

Literal Literal::nearest(DataType type, double value, F8Mode mode) {
  const DType dtype = VariableType(type).dtype(mode);
  const auto refusal = [&] { return Error(fmt::format("{} cannot hold {}", name_of(type), value)); };
  if (dtype.kind() == DTypeKind::Complex) throw refusal();
  uint64_t code = from_double(value, dtype);
  const double held = to_double(code, dtype);
  if (!dtype.is_float() || std::isinf(value)) {
    if (held != value) throw refusal();
  } else if (std::isnan(value)) {
    if (!std::isnan(held)) throw refusal();
    if (type == DataType::BF8 && mode == F8Mode::Ocp) code = 0x7F;  // What rocRoller's own conversion gives.
    if (std::signbit(value) && dtype.format().is_signed) code |= uint64_t{1} << (dtype.bits() - 1);
  } else if (!std::isfinite(held) || (value == 0 && held != 0) ||
             (dtype.format().specials == Specials::None && std::abs(value) > dtype.format().max_value())) {
    throw refusal();
  }
  return of_bits(type, code);
}

struct Expression::Node {
  Op op;
  std::vector<Expression> operands;
  Attributes attributes;
  size_t hash;
  int depth;
};

Expression::Expression(Op op, std::vector<Expression> operands, Attributes attributes) {
  check_node(op, operands.size(), attributes);
  size_t hash = mixed(hash_of(attributes), static_cast<size_t>(op));
  int depth = 1;
  for (const Expression& operand : operands) {
    hash = mixed(hash, operand.hash());
    if (operand) depth = std::max(depth, operand.node_->depth + 1);
  }
  if (depth > max_depth)
    throw Error(fmt::format("the expression is nested past the limit of {} levels", max_depth));
  node_ = std::make_shared<const Node>(Node{op, std::move(operands), std::move(attributes), hash, depth});
}

Op Expression::op() const {
  if (!node_) throw Error("the expression is null");
  return node_->op;
}

std::span<const Expression> Expression::operands() const {
  return node_ ? node_->operands : std::span<const Expression>();
}

const Attributes& Expression::attributes() const {
  static const Attributes none;
  return node_ ? node_->attributes : none;
}

size_t Expression::hash() const { return node_ ? node_->hash : 0; }

bool Expression::operator==(const Expression& other) const {
  std::set<std::pair<const void*, const void*>> met;
  return is_equal(*this, other, met);
}

std::vector<Expression> Expression::walk() const {
  std::unordered_set<const void*> seen;
  std::vector<Expression> order;
  collect(*this, seen, order);
  return order;
}

Expression Expression::transform(const std::function<Expression(const Expression&)>& replace) const {
  std::unordered_map<const void*, Expression> replaced;
  for (const Expression& node : walk()) {
    std::vector<Expression> operands;
    for (const Expression& operand : node.operands()) operands.push_back(replaced[operand.identity()]);
    const bool is_kept =
        std::ranges::equal(operands, node.operands(), {}, &Expression::identity, &Expression::identity);
    replaced[node.identity()] = replace(is_kept ? node : Expression(node.op(), operands, node.attributes()));
  }
  return replaced[identity()];
}

Expression literal(bool value) { return Literal::of_bits(DataType::Bool, value ? 1 : 0); }
Expression literal(int32_t value) { return Literal::of_bits(DataType::Int32, static_cast<uint32_t>(value)); }
Expression literal(uint32_t value) { return Literal::of_bits(DataType::UInt32, value); }
Expression literal(int64_t value) { return Literal::of_bits(DataType::Int64, value); }
Expression literal(uint64_t value) { return Literal::of_bits(DataType::UInt64, value); }
Expression literal(float value) { return Literal::of_bits(DataType::Float, std::bit_cast<uint32_t>(value)); }
Expression literal(double value) {
  return Literal::of_bits(DataType::Double, std::bit_cast<uint64_t>(value));
}

}  // namespace nybble::rocroller
