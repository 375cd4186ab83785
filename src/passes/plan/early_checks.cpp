#include "passes/plan/early_checks.h"

#include <algorithm>

namespace nybble {
namespace {

using graph::Node;
using graph::Value;

bool defines(const Node& node, Value value) { return std::ranges::count(node.results, value) > 0; }

/// The indices before any widening, since narrower ones are quicker to check.
Value narrowest(const graph::Function& function, Value indices) {
  const std::vector<Node>& nodes = function.body.nodes;
  const auto node = std::ranges::find_if(nodes, [&](const Node& each) { return defines(each, indices); });
  if (node == nodes.end() || !node->is<graph::Cast>()) return indices;
  const DType from = function.type(node->operands[0]).dtype;
  const bool widens = from.is_integer() && from.is_native() && function.type(indices).dtype.holds(from);
  return widens ? narrowest(function, node->operands[0]) : indices;
}

/// Whether some result is known to have at least as many elements.
bool is_within_a_result(const graph::Function& function, Value indices) {
  return std::ranges::any_of(function.body.results, [&](Value result) {
    Shape left = function.type(result).shape;
    return std::ranges::all_of(function.type(indices).shape, [&](const Size& extent) {
      const auto found = std::ranges::find(left, extent);
      if (found == left.end()) return extent == 1;
      left.erase(found);
      return true;
    });
  });
}

class CheckWriter {
 public:
  explicit CheckWriter(graph::Function& function) : function_(function) {}

  void check(const Node& take, Value indices) {
    span_ = take.span;
    const Size extent = function_.type(take.operands[0]).shape[std::get<graph::Take>(take.operation).axis];
    const DType dtype = function_.type(indices).dtype;
    const bool is_signed = dtype.is_signed_integer();
    if (!is_signed && dtype.bits() < 32 && extent.constant().value_or(0) >= int64_t{1} << dtype.bits())
      return;

    const DType wide = is_signed ? i64 : u64;
    Value fits = test(Primitive::Less, extreme(Primitive::Max, indices, wide), size(extent, wide));
    if (is_signed) {
      const Value least = extreme(Primitive::Min, indices, wide);
      fits = test(Primitive::And, fits, test(Primitive::LessEqual, size(-extent, wide), least));
    }
    const Size count = element_count(function_.type(take.results[0]).shape);
    const Value reads_nothing = test(Primitive::Equal, size(count, i64), size(0, i64));
    const Value passes = test(Primitive::Or, fits, reads_nothing);
    nodes.push_back({graph::Assert{fault_of(function_, take).value()}, {passes}, {}, span_});
  }

  std::vector<Node> nodes;

 private:
  Value add(graph::Operation operation, std::vector<Value> operands, graph::TensorType type) {
    nodes.push_back(
        {std::move(operation), std::move(operands), {function_.add_value(std::move(type))}, span_});
    return nodes.back().results[0];
  }

  Value size(const Size& value, DType dtype) { return add(graph::Index{{}, value}, {}, {dtype, {}}); }
  Value test(Primitive primitive, Value a, Value b) {
    return add(graph::Map{primitive}, {a, b}, {boolean, {}});
  }

  Value extreme(Primitive combine, Value value, DType wide) {
    graph::TensorType type = function_.type(value);
    while (type.rank() > 0) {
      type.shape.pop_back();
      value = add(graph::Reduce{combine, type.rank()}, {value}, type);
    }
    return type.dtype == wide ? value : add(graph::Cast{}, {value}, {wide, {}});
  }

  graph::Function& function_;
  Span span_;
};

}  // namespace

bool check_indices_early(graph::Function& function) {
  std::vector<Node>& nodes = function.body.nodes;
  const auto first_write = std::ranges::find_if(nodes, [&](const Node& node) {
    return std::ranges::any_of(function.body.results, [&](Value result) { return defines(node, result); });
  });
  const auto fails_otherwise = [](const Node& node) {
    return node.is<graph::BindSize, graph::If, graph::Loop, graph::Consume>() || node.is_indirect();
  };
  const auto must_come_first = [](const Node& node) {
    return node.is<graph::LetSize, graph::CheckSize, graph::Assert>();
  };
  if (std::ranges::any_of(nodes, fails_otherwise) || std::any_of(first_write, nodes.end(), must_come_first))
    return false;

  std::vector<std::pair<const Node*, Value>> gathers;
  for (const Node& node : nodes) {
    if (!node.is<graph::Take>()) continue;
    const Value indices = narrowest(function, node.operands[1]);
    if (!is_within_a_result(function, indices) ||
        std::any_of(first_write, nodes.end(), [&](const Node& later) { return defines(later, indices); }))
      return false;
    gathers.emplace_back(&node, indices);
  }
  if (gathers.empty()) return false;
  CheckWriter writer(function);
  for (const auto& [take, indices] : gathers) writer.check(*take, indices);
  nodes.insert(first_write, writer.nodes.begin(), writer.nodes.end());
  return true;
}

}  // namespace nybble
