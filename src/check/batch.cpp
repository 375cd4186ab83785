#include "check/batch.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "check/boxes.h"
#include "check/evaluator.h"
#include "check/movement.h"
#include "check/promote.h"

namespace nybble::check {
namespace {

using Id = graph::Value;
using graph::Node;

/// Thrown at an operation that cannot take more axes.
struct NotBatched {};

Shape joined(Shape first, std::span<const Size> second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// Applies a function to each tensor or number in nested tuples.
Value each_tensor(Context& context, const Value& value, const std::function<Tensor(const Tensor&)>& change) {
  const TupleData* tuple = value.as_tuple();
  if (tuple == nullptr) return change(to_tensor(context, value));
  std::vector<Value> items;
  for (const Value& item : tuple->items) items.push_back(each_tensor(context, item, change));
  return tuple_of(std::move(items), tuple->record);
}

class Batcher {
 public:
  Batcher(Evaluator& evaluator, Shape extents)
      : evaluator_(evaluator),
        context_(evaluator.context),
        builder_(context_.builder),
        extents_(std::move(extents)) {}

  /// Checks one call, on the arguments that `make` gives, and keeps its nodes aside.
  Value trace(const Value& function, const std::function<std::vector<Value>()>& make) {
    const Override batching(context_.is_batching, true);
    const Builder::RegionId region = builder_.open_region();
    Evaluator::Arguments arguments;
    for (Value& argument : make()) arguments.push_back({{}, std::move(argument)});
    Value result;
    try {
      result = each_tensor(context_, evaluator_.call(function, std::move(arguments)), std::identity());
    } catch (const Unreachable&) {
      builder_.close_region();
      throw;
    }
    builder_.close_region();
    nodes = builder_.take_nodes(region);
    return result;
  }

  Value index(size_t axis) {
    const Size& position =
        indices_.emplace_back(builder_.declare_size(Size::variable(fmt::format("i{}", axis))));
    builder_.assume(SizeFact::less(position, extents_[axis]));
    return position;
  }

  /// A scalar that stands for each element of the tensor.
  Tensor element(const Tensor& tensor) {
    return each_part(tensor, [&](Id whole) {
      const Id scalar = builder_.add_parameter({builder_.type(whole).dtype, {}});
      batched_.emplace(scalar, whole);
      return scalar;
    });
  }

  void add(const Node& node) {
    const Override at_node(context_.reporter.span, node.span);
    if (const auto* check = std::get_if<graph::CheckSize>(&node.operation)) return add_check(*check);
    if (node.results.size() != 1 || node.is<graph::If, graph::Loop>() || node.is_indirect())
      throw NotBatched{};
    const graph::TensorType type = builder_.type(node.results[0]);
    if (!std::ranges::all_of(type.shape, [&](const Size& size) { return builder_.is_visible(size); }))
      throw NotBatched{};
    if (varies(node)) {
      batched_.emplace(node.results[0], batch(node, {type.dtype, joined(extents_, type.shape)}));
      return;
    }
    Builder::Ids operands;
    for (const Id operand : node.operands) operands.push_back(plain(operand));
    plain_.emplace(node.results[0], builder_.emit(node.operation, std::move(operands), type));
  }

  /// With the batch's axes in front, whether it varies or not.
  Id whole(Id value) {
    if (const auto found = batched_.find(value); found != batched_.end()) return found->second;
    return builder_.reindex(plain(value), joined(extents_, builder_.type(value).shape),
                            [&](const Shape& axes) { return Shape(axes.begin() + rank(), axes.end()); });
  }

  /// Empty, with the graph as it was, if some node cannot be batched.
  std::optional<Value> finish(const Value& result) {
    const Builder::Checkpoint checkpoint = builder_.checkpoint();
    try {
      for (const Node& node : nodes) add(node);
    } catch (const NotBatched&) {
      builder_.roll_back(checkpoint);
      return std::nullopt;
    }
    return each_tensor(context_, result, [&](const Tensor& tensor) {
      check_rank(context_, extents_.size() + context_.shape(tensor).size());
      return each_part({tensor.id, tensor.imaginary}, [&](Id part) { return whole(part); });
    });
  }

  std::vector<Node> nodes;

 private:
  ptrdiff_t rank() const { return std::ssize(extents_); }
  Id plain(Id value) const { return plain_.contains(value) ? plain_.at(value) : value; }

  bool varies(const Size& size) const {
    return std::ranges::any_of(indices_, [&](const Size& index) { return size.mentions(index.id()); });
  }

  bool varies(const Node& node) const {
    if (const auto* index = std::get_if<graph::Index>(&node.operation)) return varies(index->value);
    const auto* reindex = std::get_if<graph::Reindex>(&node.operation);
    return node.is<graph::Update>() ||
           (reindex != nullptr &&
            std::ranges::any_of(reindex->source, [&](const Size& size) { return varies(size); })) ||
           std::ranges::any_of(node.operands, [&](Id operand) { return batched_.contains(operand); });
  }

  /// A bound that is linear in the indices holds everywhere if it holds at one corner.
  void add_check(graph::CheckSize check) {
    Substitution corner;
    for (size_t axis = 0; axis < indices_.size(); ++axis) {
      const std::optional<Size> slope = check.fact.size.coefficient_of(indices_[axis].id());
      if (!slope || !slope->constant()) throw NotBatched{};
      corner.emplace(indices_[axis].id(), *slope->constant() < 0 ? extents_[axis] - 1 : 0);
    }
    if (varies(check.fact.size)) {
      if (check.fact.relation != SizeFact::Relation::NotNegative) throw NotBatched{};
      check.fact.size = max(check.fact.size.substitute(corner), -element_count(extents_));
    }
    check.message.sizes = substitute(check.message.sizes, corner);
    const auto is_visible = [&](const Size& size) { return builder_.is_visible(size); };
    if (!is_visible(check.fact.size) || !std::ranges::all_of(check.message.sizes, is_visible))
      throw NotBatched{};
    builder_.effect(std::move(check));
  }

  Substitution positions(const Shape& own_axes, const Shape& axes) const {
    Substitution values = bind_axes(own_axes, Shape(axes.begin() + rank(), axes.end()));
    for (size_t axis = 0; axis < indices_.size(); ++axis) values.emplace(indices_[axis].id(), axes[axis]);
    return values;
  }

  Id gather(const Node& node, const graph::TensorType& type) {
    const Id table = node.operands[0];
    if (std::get<graph::Take>(node.operation).axis != 0) throw NotBatched{};
    const Id places = whole(node.operands[1]);
    if (!batched_.contains(table)) return builder_.emit(node.operation, {plain(table), places}, type);
    // Each point has a vector of its own. Taking from the positions wraps each index and checks it.
    if (builder_.type(table).rank() != 1) throw NotBatched{};
    const Size length = builder_.type(table).shape[0];
    const Id counts = builder_.index(i64, {length}, [](const Shape& axes) { return axes[0]; });
    const Id starts = builder_.index(i64, type.shape, [&](const Shape& axes) {
      Size point;
      for (size_t axis = 0; axis < extents_.size(); ++axis) point = point * extents_[axis] + axes[axis];
      return point * length;
    });
    const Id within = builder_.emit(graph::Take{0}, {counts, places}, {i64, type.shape});
    const Id flat =
        builder_.emit(graph::Reshape{}, {whole(table)}, {type.dtype, {element_count(extents_) * length}});
    return builder_.emit(graph::Take{0}, {flat, builder_.map(Primitive::Add, {starts, within})}, type);
  }

  Id batch(const Node& node, const graph::TensorType& type) {
    graph::Operation operation = node.operation;
    if (node.is<graph::Update>()) throw NotBatched{};
    if (node.is<graph::Take>()) return gather(node, type);
    if (const auto* index = std::get_if<graph::Index>(&operation)) {
      return builder_.index(type.dtype, type.shape, [&](const Shape& axes) {
        return index->value.substitute(positions(index->axes, axes));
      });
    }
    if (const auto* reindex = std::get_if<graph::Reindex>(&operation)) {
      const bool is_batched = batched_.contains(node.operands[0]);
      return builder_.reindex(is_batched ? whole(node.operands[0]) : plain(node.operands[0]), type.shape,
                              [&](const Shape& axes) {
                                return joined(Shape(axes.begin(), axes.begin() + (is_batched ? rank() : 0)),
                                              substitute(reindex->source, positions(reindex->axes, axes)));
                              });
    }
    Builder::Ids operands;
    for (const Id operand : node.operands) {
      const bool spreads = node.is<graph::Map, graph::Cast>() && builder_.type(operand).rank() == 0;
      if (spreads && !batched_.contains(operand)) {
        operands.push_back(plain(operand));
      } else if (spreads) {
        operands.push_back(builder_.reindex(whole(operand), type.shape, [&](const Shape& axes) {
          return Shape(axes.begin(), axes.begin() + rank());
        }));
      } else {
        operands.push_back(whole(operand));
      }
    }
    if (const auto* cast = std::get_if<graph::Cast>(&operation); cast != nullptr && operands.size() == 1)
      return builder_.cast(operands[0], type.dtype, cast->mode);
    std::visit(
        [&](auto& each) {
          if constexpr (requires { each.axis; }) each.axis += extents_.size();
        },
        operation);
    return builder_.emit(std::move(operation), std::move(operands), type);
  }

  Evaluator& evaluator_;
  Context& context_;
  Builder& builder_;
  const Shape extents_;
  Shape indices_;
  std::map<Id, Id> batched_;
  std::map<Id, Id> plain_;
};

/// The primitive that a node applies, and its two operands. An integer `a if a > b else b` is a maximum.
std::optional<std::pair<Primitive, Builder::Ids>> combination(const Builder& builder,
                                                              std::span<const Node> nodes, const Node& node) {
  const auto* map = std::get_if<graph::Map>(&node.operation);
  using enum Primitive;
  if (map == nullptr) return std::nullopt;
  if (map->primitive != Select) {
    constexpr Primitive reducing[] = {Add, Mul, Min, Max, And, Or};
    if (std::ranges::count(reducing, map->primitive) == 0) return std::nullopt;
    return std::pair(map->primitive, node.operands);
  }
  const auto test = std::ranges::find(nodes, Builder::Ids{node.operands[0]}, &Node::results);
  const auto* comparison = test != nodes.end() ? std::get_if<graph::Map>(&test->operation) : nullptr;
  const Builder::Ids choices{node.operands[1], node.operands[2]};
  if (comparison == nullptr || (comparison->primitive != Less && comparison->primitive != LessEqual) ||
      !builder.type(choices[0]).dtype.is_integer() || !std::ranges::is_permutation(test->operands, choices)) {
    return std::nullopt;
  }
  return std::pair(test->operands == choices ? Min : Max, choices);
}

}  // namespace

Value tabulate(Evaluator& evaluator, Values arguments) {
  Context& context = evaluator.context;
  Shape extents;
  for (const Value& size : arguments[0].as_tuple()->items)
    extents.push_back(context.sizes.extent(context.size(size, "a size")));
  check_rank(context, extents.size());
  Batcher batcher(evaluator, extents);
  const Value result = batcher.trace(arguments[1], [&] {
    std::vector<Value> indices;
    while (indices.size() < extents.size()) indices.push_back(batcher.index(indices.size()));
    return indices;
  });
  if (std::optional<Value> whole = batcher.finish(result)) return tuple_of({true, std::move(*whole)});
  return tuple_of(
      {false, each_tensor(context, result, [&](const Tensor& tensor) {
         const Shape& own = context.shape(tensor);
         if (!std::ranges::all_of(own, [&](const Size& size) { return context.builder.is_visible(size); }))
           context.fail(ErrorCode::ShapeMismatch, "the function's result has a shape that varies",
                        "give each the same");
         return each_part({tensor.id, tensor.imaginary}, [&](Id part) {
           return context.builder.fill(context.builder.constant(context.builder.type(part).dtype, 0),
                                       joined(extents, own));
         });
       })});
}

Value apply_to_each(Evaluator& evaluator, Values arguments) {
  Context& context = evaluator.context;
  std::optional<Shape> shape;
  std::vector<Value> operands;
  for (const Value& operand : arguments.subspan(1)) {
    operands.push_back(each_tensor(context, operand, [&](const Tensor& tensor) {
      if (!shape) shape = context.shape(tensor);
      return with_shape(context, tensor, *shape);  // The library has made them equal.
    }));
  }
  Batcher batcher(evaluator, shape.value_or(Shape{}));
  const Value result = batcher.trace(arguments[0], [&] {
    for (Value& operand : operands)
      operand = each_tensor(context, operand, [&](const Tensor& tensor) { return batcher.element(tensor); });
    return operands;
  });
  return batcher.finish(result).value_or(None{});
}

Value as_primitive(Evaluator& evaluator, Values arguments) {
  Context& context = evaluator.context;
  Builder& builder = context.builder;
  const Tensor init = to_tensor(context, arguments[1]);
  const Tensor elements = to_tensor(context, arguments[2]);
  if (init.imaginary) return None{};
  Batcher batcher(evaluator, context.shape(elements));
  Id total{};
  const Value result = batcher.trace(arguments[0], [&]() -> std::vector<Value> {
    total = builder.add_parameter({context.dtype(init), {}});
    return {Tensor{total}, batcher.element(elements)};
  });
  const std::vector<Node> nodes = batcher.nodes;
  const auto last = std::ranges::find(
      nodes, Builder::Ids{result.is<Tensor>() ? result.as<Tensor>()->id : total}, &Node::results);
  const auto parts = last != nodes.end() ? combination(builder, nodes, *last) : std::nullopt;
  if (!parts || std::ranges::count(parts->second, total) != 1) return None{};
  const Id term = parts->second[parts->second[0] == total ? 1 : 0];

  std::set<Id> after_total{total};
  std::erase_if(batcher.nodes, [&](const Node& node) {
    const bool follows =
        std::ranges::any_of(node.operands, [&](Id operand) { return after_total.contains(operand); });
    if (follows) after_total.insert(node.results.begin(), node.results.end());
    return follows && node.is<graph::Map>();
  });
  const auto uses_total = [&](const Node& node) {
    return std::ranges::any_of(node.operands, [&](Id operand) { return after_total.contains(operand); });
  };
  if (after_total.contains(term) || builder.type(term).rank() > 0 ||
      std::ranges::any_of(batcher.nodes, uses_total))
    return None{};
  const std::optional<Value> terms = batcher.finish(Tensor{term});
  return terms ? Value(tuple_of({std::string(row_of(parts->first).name), *terms})) : None{};
}

}  // namespace nybble::check
