// Shares equal nodes, drops moves that move nothing, and uses exact facts about values. No bit changes.
#include <algorithm>
#include <bit>
#include <map>
#include <utility>

#include "formats/scalar.h"
#include "passes/passes.h"

namespace nybble {
namespace {

using graph::Node;
using graph::Value;

bool is_same(const graph::Constant& a, const graph::Constant& b) { return a.code == b.code; }
bool is_same(const graph::Map& a, const graph::Map& b) { return a.primitive == b.primitive; }
bool is_same(const graph::Cast& a, const graph::Cast& b) { return a.mode == b.mode; }
bool is_same(const graph::Reduce& a, const graph::Reduce& b) {
  return a.combine == b.combine && a.axis == b.axis;
}
bool is_same(const graph::Reindex& a, const graph::Reindex& b) {
  return substitute(a.source, bind_axes(a.axes, b.axes)) == b.source;
}
template <typename Operation>
bool is_same(const Operation& /*a*/, const Operation& /*b*/) {
  return std::is_empty_v<Operation>;
}

/// How far back a fact about a value is traced.
constexpr int most_depth = 8;

class Simplifier {
 public:
  explicit Simplifier(Planning& planning) : function_(planning.function), classes_(planning.classes) {}

  void simplify(graph::Region& region) {
    const auto outer_known = known_;
    std::vector<Node> nodes;
    std::vector<Node>* const outer_nodes = std::exchange(nodes_, &nodes);
    for (Node& node : region.nodes) {
      for (Value& operand : node.operands) operand = current(operand);
      for (graph::Region* inner : regions_of(node)) simplify(*inner);
      if (node.results.size() != 1 || node.is<graph::If, graph::Loop>() || node.is_indirect()) {
        nodes.push_back(std::move(node));
        continue;
      }
      span_ = node.span;
      const std::optional<Value> simpler = rewrite(node);
      replaced_[node.results[0]] = simpler ? *simpler : add(node);
    }
    for (Value& result : region.results) result = current(result);
    region.nodes = std::move(nodes);
    nodes_ = outer_nodes;
    known_ = outer_known;
  }

 private:
  Value current(Value value) const {
    const auto found = replaced_.find(value);
    return found == replaced_.end() ? value : found->second;
  }

  DType dtype(Value value) const { return function_.type(value).dtype; }

  /// Null for a value that comes from outside, or out of control flow.
  const Node* definition(Value value) const {
    const auto found = definitions_.find(value);
    return found == definitions_.end() ? nullptr : &found->second;
  }

  template <typename Operation>
  const Operation* made_by(Value value) const {
    const Node* node = definition(value);
    return node == nullptr ? nullptr : std::get_if<Operation>(&node->operation);
  }

  Value add(const Node& node) {
    std::vector<Value>& alike = known_[{node.operation.index(), node.operands}];
    for (Value other : alike) {
      const auto matches = [&]<typename Operation>(const Operation& own) {
        return is_same(own, *made_by<Operation>(other));
      };
      if (function_.type(other) == function_.type(node.results[0]) && std::visit(matches, node.operation))
        return other;
    }
    alike.push_back(node.results[0]);
    definitions_.emplace(node.results[0], node);
    nodes_->push_back(node);
    return node.results[0];
  }

  Value add(graph::Operation operation, std::vector<Value> operands, DType dtype, Shape shape) {
    return add(
        {std::move(operation), std::move(operands), {function_.add_value({dtype, std::move(shape)})}, span_});
  }

  Value constant(uint64_t code, DType dtype) { return add(graph::Constant{code}, {}, dtype, {}); }

  /// Shaped like `like`.
  Value elementwise(graph::Operation operation, std::vector<Value> operands, DType dtype, Value like) {
    return add(std::move(operation), std::move(operands), dtype, function_.type(like).shape);
  }

  Value behind_views(Value value) const {
    const Node* node = definition(value);
    return node != nullptr && node->is<graph::Reindex, graph::Reshape>() ? behind_views(node->operands[0])
                                                                         : value;
  }

  /// The same views as make `value`, of something else.
  Value same_views(Value value, Value source) {
    if (behind_views(value) == value) return source;
    const Node& view = *definition(value);
    return elementwise(view.operation, {same_views(view.operands[0], source)}, dtype(source), value);
  }

  /// How many low bits are surely zero. For a float, the mantissa counts as zero in any power of two whose
  /// reciprocal is exact.
  int zero_bits(Value value, int depth = 0) const {
    const Node* node = definition(behind_views(value));
    if (node == nullptr || depth > most_depth) return 0;
    const auto of = [&](size_t operand) { return zero_bits(node->operands[operand], depth + 1); };
    if (const auto* literal = std::get_if<graph::Constant>(&node->operation))
      return std::countr_zero(literal->code);
    if (node->is<graph::Bitcast>()) return dtype(node->operands[0]).is_integer() ? of(0) : 0;
    if (node->is<graph::Cast>()) {
      const DType from = dtype(node->operands[0]);
      const bool is_power =
          from.is_float() && from.format().mantissa_bits == 0 && from.format().min_exponent() >= -127;
      return is_power && dtype(value).is_float() ? dtype(value).format().mantissa_bits : 0;
    }
    if (!node->is<graph::Map>()) return 0;
    const Primitive primitive = std::get<graph::Map>(node->operation).primitive;
    using enum Primitive;
    if (primitive == Select) return std::min(of(1), of(2));
    if (primitive == Min || primitive == Max) return std::min(of(0), of(1));
    if (!dtype(value).is_integer()) return 0;
    if (primitive == Add || primitive == Sub) return std::min(of(0), of(1));
    if (primitive == And || primitive == Mul) return std::max(of(0), of(1));
    const auto* count = primitive == ShiftLeft ? made_by<graph::Constant>(node->operands[1]) : nullptr;
    return count == nullptr ? 0 : static_cast<int>(std::min<uint64_t>(count->code, 64));
  }

  /// Whether an f32 has no more digits than a bf16, unless it has underflowed.
  bool has_bf16_digits(Value value, int depth = 0) const {
    const Node* node = definition(behind_views(value));
    if (node == nullptr || depth > most_depth) return false;
    if (node->is<graph::Constant>()) return zero_bits(value) >= 16;
    if (const auto* cast = std::get_if<graph::Cast>(&node->operation))
      return dtype(node->operands[0]) == bf16 && !cast->mode.saturate;
    if (!node->is<graph::Map>()) return false;
    const auto of = [&](size_t operand) { return has_bf16_digits(node->operands[operand], depth + 1); };
    const Primitive primitive = std::get<graph::Map>(node->operation).primitive;
    if (primitive == Primitive::Select) return of(1) && of(2);
    // One product only: a second could bring what had underflowed back into range.
    const auto* widening =
        primitive == Primitive::Mul ? definition(behind_views(node->operands[0])) : nullptr;
    return widening != nullptr && widening->is<graph::Cast>() && of(0) &&
           zero_bits(node->operands[1]) >= f32.format().mantissa_bits;
  }

  bool ignores_low_half(const Node& node, const graph::Cast& cast) const {
    const DType to = dtype(node.results[0]);
    const bool is_nearest =
        cast.mode.rounding == Rounding::NearestEven || cast.mode.rounding == Rounding::NearestAway;
    return is_nearest && dtype(node.operands[0]) == f32 && to.is_float() && to.format().has_zero &&
           to.format().is_signed && to.format().min_exponent() - to.format().mantissa_bits > -120 &&
           has_bf16_digits(node.operands[0]);
  }

  /// x / p = x * (1 / p) for a power of two, and also for zero, infinity and NaN.
  std::optional<Value> multiply_by_reciprocal(const Node& division) {
    const Value divisor = behind_views(division.operands[1]);
    const DType real = dtype(divisor);
    const bool is_shared = divisor != division.operands[1] || function_.type(divisor).rank() == 0;
    if (!is_shared || zero_bits(divisor) < real.format().mantissa_bits) return std::nullopt;
    const Value reciprocal = elementwise(graph::Map{Primitive::Div},
                                         {constant(from_double(1, real), real), divisor}, real, divisor);
    return elementwise(graph::Map{Primitive::Mul},
                       {division.operands[0], same_views(division.operands[1], reciprocal)}, real,
                       division.results[0]);
  }

  /// max(abs(f32(x))) is the greatest of x's codes without their signs, in lanes of half the width.
  std::optional<Value> reduce_before_widening(const Node& node, const graph::Reduce& reduce) {
    const Value magnitudes = behind_views(node.operands[0]);
    const auto* map = made_by<graph::Map>(magnitudes);
    if (reduce.combine != Primitive::Max || map == nullptr || map->primitive != Primitive::Abs)
      return std::nullopt;
    const Value wide = definition(magnitudes)->operands[0];
    const auto* cast = made_by<graph::Cast>(behind_views(wide));
    if (cast == nullptr || cast->mode.saturate || dtype(wide) != f32) return std::nullopt;
    const Value source = definition(behind_views(wide))->operands[0];
    const DType narrow = dtype(source);
    if (narrow != bf16 && narrow != f16) return std::nullopt;

    const Value result = node.results[0];
    Value codes = elementwise(graph::Bitcast{}, {source}, i16, source);
    codes = elementwise(graph::Map{Primitive::And}, {codes, constant(INT16_MAX, i16)}, i16, source);
    codes = elementwise(reduce, {same_views(node.operands[0], same_views(wide, codes))}, i16, result);
    // The code of -inf is what an empty axis gives, and is below every magnitude.
    codes = elementwise(graph::Map{Primitive::Max},
                        {codes, constant(0x8000 | narrow.format().infinity_code(), i16)}, i16, result);
    return elementwise(graph::Cast{}, {elementwise(graph::Bitcast{}, {codes}, narrow, result)}, f32, result);
  }

  /// Whether an i64 is a position or a size that an i32 holds, or a choice among such.
  bool fits_i32(Value value, int depth = 0) {
    value = behind_views(value);
    if (const auto* literal = made_by<graph::Constant>(value)) return literal->code <= INT32_MAX;
    if (const auto* index = made_by<graph::Index>(value)) {
      const auto grows = [](const Term& term) {
        return term.coefficient > 0 && std::ranges::all_of(term.factors, [](const AtomPtr& atom) {
                 return atom->kind == Atom::Kind::Variable && !atom->may_be_negative;
               });
      };
      return std::ranges::all_of(index->value.terms(), grows) &&
             classes_.at_most(index->value.substitute(bind_axes(index->axes, function_.type(value).shape)),
                              INT32_MAX);
    }
    const auto* map = made_by<graph::Map>(value);
    return map != nullptr && map->primitive == Primitive::Select && depth < 2 &&
           fits_i32(definition(value)->operands[1], depth + 1) &&
           fits_i32(definition(value)->operands[2], depth + 1);
  }

  Value as_i32(Value value) {
    const Node& node = *definition(behind_views(value));
    std::vector<Value> operands = node.operands;
    for (size_t i = 1; i < operands.size(); ++i) operands[i] = as_i32(operands[i]);
    return same_views(value, elementwise(node.operation, operands, i32, node.results[0]));
  }

  /// Masks and `argmax` compare positions, which take half the registers as i32.
  std::optional<Value> compare_as_i32(const Node& node) {
    const auto* map = std::get_if<graph::Map>(&node.operation);
    const auto* reduce = std::get_if<graph::Reduce>(&node.operation);
    const Value result = node.results[0];
    const bool compares = map != nullptr
                              ? row_of(map->primitive).gives_bool && function_.type(result).rank() > 0
                              : reduce != nullptr && reduce->combine == Primitive::Min;
    const auto fits = [&](Value operand) { return dtype(operand) == i64 && fits_i32(operand); };
    if (!compares || !std::ranges::all_of(node.operands, fits)) return std::nullopt;
    // An empty axis would give the identity, which differs.
    if (reduce != nullptr && !classes_.exceeds(function_.type(node.operands[0]).shape[reduce->axis], 0))
      return std::nullopt;
    std::vector<Value> operands = node.operands;
    for (Value& operand : operands) operand = as_i32(operand);
    if (map != nullptr) return elementwise(*map, operands, boolean, result);
    return elementwise(graph::Cast{{Rounding::TowardZero}}, {elementwise(*reduce, operands, i32, result)},
                       i64, result);
  }

  /// So does a count.
  std::optional<Value> count_as_i32(const Node& node, const graph::Reduce& reduce) {
    const Value result = node.results[0];
    const Node* source = definition(node.operands[0]);
    if (dtype(result) != i64 || source == nullptr || !source->is<graph::Cast>()) return std::nullopt;
    Value parts = source->operands[0];
    const bool is_flag = dtype(parts).is_bool();
    if (!is_flag && !greatest_counts_.contains(parts)) return std::nullopt;
    const Size greatest =
        (is_flag ? 1 : greatest_counts_.at(parts)) * function_.type(parts).shape[reduce.axis];
    if (!classes_.at_most(greatest, INT32_MAX)) return std::nullopt;
    if (is_flag) parts = elementwise(source->operation, {parts}, i32, parts);
    const Value count = elementwise(reduce, {parts}, i32, result);
    greatest_counts_[count] = greatest;
    return elementwise(source->operation, {count}, i64, result);
  }

  std::optional<Value> rewrite(Node& node) {
    if (const std::optional<Value> narrower = compare_as_i32(node)) return narrower;
    const graph::Operation& operation = node.operation;
    if (const auto* concatenate = std::get_if<graph::Concatenate>(&operation)) {
      const Value first = node.operands[0];
      std::erase_if(node.operands,
                    [&](Value piece) { return function_.type(piece).shape[concatenate->axis] == 0; });
      if (node.operands.size() <= 1) return node.operands.empty() ? first : node.operands[0];
    }
    // A result that is reshaped from a vector stays so, as that lays it out in row-major order.
    if (node.is<graph::Reshape>() && made_by<graph::Reshape>(node.operands[0]) != nullptr &&
        (function_.type(node.operands[0]).rank() != 1 ||
         std::ranges::count(function_.body.results, node.results[0]) == 0)) {
      node.operands = definition(node.operands[0])->operands;
    }
    const auto* reindex = std::get_if<graph::Reindex>(&operation);
    if (node.is<graph::Reshape>() || (reindex != nullptr && reindex->source == reindex->axes)) {
      if (function_.type(node.operands[0]) == function_.type(node.results[0])) return node.operands[0];
    }
    if (const auto* map = std::get_if<graph::Map>(&operation);
        map != nullptr && map->primitive == Primitive::Div) {
      return multiply_by_reciprocal(node);
    }
    if (auto* cast = std::get_if<graph::Cast>(&node.operation))
      cast->fits_bf16 = ignores_low_half(node, *cast);
    if (const auto* reduce = std::get_if<graph::Reduce>(&operation))
      return reduce->combine == Primitive::Add ? count_as_i32(node, *reduce)
                                               : reduce_before_widening(node, *reduce);
    return std::nullopt;
  }

  graph::Function& function_;
  SizeClasses& classes_;
  std::vector<Node>* nodes_ = nullptr;
  Span span_;
  std::map<Value, Value> replaced_;
  std::map<Value, Node> definitions_;
  std::map<Value, Size> greatest_counts_;
  std::map<std::pair<size_t, std::vector<Value>>, std::vector<Value>> known_;
};

}  // namespace

void simplify_graph(Planning& planning) { Simplifier(planning).simplify(planning.function.body); }

}  // namespace nybble
