#include "check/builder.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/scalar.h"

namespace nybble::check {
namespace {

using Id = Builder::Id;
using Ids = Builder::Ids;

/// Never open: it holds what was rolled back.
constexpr Builder::RegionId discarded{0};

bool is_identity(const Shape& shape, const Shape& axes, const Shape& source) {
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (source[axis] != axes[axis] && shape[axis] != 1) return false;
  }
  return true;
}

}  // namespace

Shape index_variables(const Shape& shape) {
  Shape axes;
  for (const Size& extent : shape) axes.push_back(Size::index(fmt::format("i{}", axes.size()), extent));
  return axes;
}

Builder::Builder(const Reporter& reporter) : reporter_(reporter), regions_(1) { open_region(); }

std::optional<uint64_t> Builder::constant_code(Id value) const {
  const auto* constant = producer<graph::Constant>(value);
  return constant != nullptr ? std::optional(constant->code) : std::nullopt;
}

std::optional<Size> Builder::size_in(Id value) const {
  if (type(value) != graph::TensorType{i64, {}}) return std::nullopt;
  if (const auto code = constant_code(value)) return to_integer(*code, i64);
  if (const auto* index = producer<graph::Index>(value)) return index->value;
  const std::optional<Size>& bound = entry(value).bound_size;
  return bound && is_visible(*bound) ? bound : std::nullopt;
}

std::set<size_t> Builder::parameters_behind(Id value) const {
  std::set<Id> seen;
  for (Ids pending{value}; !pending.empty();) {
    const Id next = pending.back();
    pending.pop_back();
    if (!seen.insert(next).second) continue;
    pending.insert(pending.end(), entry(next).inputs.begin(), entry(next).inputs.end());
    const auto* index = producer<graph::Index>(next);
    for (const Size& variable : index != nullptr ? index->value.variables() : Shape{}) {
      const auto found = variables_.find(variable.id());
      if (found != variables_.end() && found->second.source) pending.push_back(*found->second.source);
    }
  }
  std::set<size_t> positions;
  const Ids& parameters = region(open_.front()).contents.parameters;
  for (size_t i = 0; i < parameters.size(); ++i) {
    if (seen.contains(parameters[i])) positions.insert(i);
  }
  return positions;
}

Id Builder::add_value(graph::TensorType type) {
  if (values_.size() == max_graph_values) {
    reporter_.fail(ErrorCode::Limit, fmt::format("the kernel has more than {} operations", max_graph_values),
                   "use a loop over `range` in place of repeated code");
  }
  values_.push_back({std::move(type), open_.back()});
  return static_cast<Id>(values_.size() - 1);
}

Id Builder::emit(graph::Operation operation, Ids operands, graph::TensorType type) {
  const Id result = add_value(std::move(type));
  entry(result).operation = operation;
  entry(result).inputs = operands;
  region(open_.back())
      .contents.nodes.push_back({std::move(operation), std::move(operands), {result}, reporter_.span});
  return result;
}

void Builder::effect(graph::Operation operation, Ids operands) {
  region(open_.back())
      .contents.nodes.push_back({std::move(operation), std::move(operands), {}, reporter_.span});
}

Id Builder::emit_once(graph::Operation operation, uint64_t attribute, Ids operands, graph::TensorType type) {
  const auto [place, is_new] =
      emitted_.try_emplace({operation.index(), attribute, type.dtype.row(), operands});
  if (is_new || !is_visible(place->second)) {
    place->second = emit(std::move(operation), std::move(operands), std::move(type));
  }
  return place->second;
}

Id Builder::constant(DType dtype, uint64_t code) {
  return emit_once(graph::Constant{code}, code, {}, {dtype, {}});
}

Id Builder::index(DType dtype, const Shape& shape, const std::function<Size(const Shape&)>& value) {
  const Shape axes = index_variables(shape);
  if (axes.empty()) return scalar(value(axes), dtype);
  return emit(graph::Index{axes, value(axes)}, {}, {dtype, shape});
}

Id Builder::scalar(const Size& size, DType dtype) {
  if (const auto known = size.constant()) return constant(dtype, from_integer(*known, dtype));
  const auto [place, is_new] = scalars_.try_emplace({size, dtype.row()});
  if (is_new || !is_visible(place->second)) place->second = emit(graph::Index{{}, size}, {}, {dtype, {}});
  return place->second;
}

std::optional<Id> Builder::simplify_select(Id condition, Id if_true, Id if_false) {
  if (const auto code = constant_code(condition); code && type(if_true) == type(if_false)) {
    return *code != 0 ? if_true : if_false;
  }
  if (!type(if_true).dtype.is_bool()) return std::nullopt;
  const auto on_true = constant_code(if_true);
  const auto on_false = constant_code(if_false);
  if (on_true == 1U && on_false == 0U) return condition;
  if (on_true == 0U && on_false == 1U) return map(Primitive::Not, {condition});
  if (on_true == 0U && type(condition).rank() == 0)
    return map(Primitive::And, {map(Primitive::Not, {condition}), if_false});
  if (on_false == 0U) return map(Primitive::And, {condition, if_true});
  if (on_true == 1U) return map(Primitive::Or, {condition, if_false});
  return std::nullopt;
}

Id Builder::map(Primitive primitive, Ids operands) {
  if (primitive == Primitive::Select) {
    if (const auto simpler = simplify_select(operands[0], operands[1], operands[2])) return *simpler;
  }
  const DType dtype = type(operands.back()).dtype;
  const DType result = row_of(primitive).gives_bool ? boolean : dtype;
  Shape shape;
  std::vector<uint64_t> codes;
  for (const Id operand : operands) {
    if (type(operand).rank() > 0) shape = type(operand).shape;
    if (const auto code = constant_code(operand)) codes.push_back(*code);
  }
  const bool may_fault = primitive == Primitive::FloorDiv || primitive == Primitive::Mod;
  if (codes.size() == operands.size() && (!may_fault || codes[1] != 0)) {
    return constant(result, evaluate(primitive, dtype, codes));
  }
  return emit_once(graph::Map{primitive}, static_cast<uint64_t>(primitive), std::move(operands),
                   {result, std::move(shape)});
}

Id Builder::cast(Id value, DType dtype, CastMode mode) {
  const graph::TensorType& from = type(value);
  const bool has_infinity = dtype.is_float() && dtype.format().specials == Specials::Ieee;
  if (from.dtype == dtype && !(mode.saturate && has_infinity)) return value;
  if (const auto code = constant_code(value))
    return constant(dtype, cast_code(*code, from.dtype, dtype, mode));

  // Neither a position nor a choice between two constants needs to exist in 64 bits first.
  const auto* position = producer<graph::Index>(value);
  if (position != nullptr && from.dtype == i64 && dtype.is_integer() && dtype.is_native() && !mode.saturate) {
    return from.rank() == 0 ? scalar(position->value, dtype) : emit(*position, {}, {dtype, from.shape});
  }
  const auto* choice = producer<graph::Map>(value);
  const Ids& inputs = entry(value).inputs;
  if (choice != nullptr && choice->primitive == Primitive::Select && constant_code(inputs[1]) &&
      constant_code(inputs[2])) {
    return map(Primitive::Select, {inputs[0], cast(inputs[1], dtype, mode), cast(inputs[2], dtype, mode)});
  }
  const uint64_t attribute = static_cast<uint64_t>(mode.rounding) * 2 + (mode.saturate ? 1 : 0);
  return emit_once(graph::Cast{mode}, attribute, {value}, {dtype, from.shape});
}

Id Builder::bitcast(Id value, DType dtype) {
  const graph::TensorType& from = type(value);
  if (from.dtype == dtype) return value;
  if (const auto code = constant_code(value))
    return constant(dtype, *code & (~uint64_t{0} >> (64 - dtype.bits())));
  if (producer<graph::Bitcast>(value) != nullptr && from.dtype.bits() >= dtype.bits()) {
    return bitcast(entry(value).inputs[0], dtype);
  }
  return emit_once(graph::Bitcast{}, 0, {value}, {dtype, from.shape});
}

Id Builder::reindex(Id value, const Shape& shape, const IndexMap& source_of) {
  Shape axes = index_variables(shape);
  Shape source = source_of(axes);
  if (shape == type(value).shape && is_identity(shape, axes, source)) return value;
  if (const auto* inner = producer<graph::Reindex>(value)) {
    Substitution coordinates;
    for (size_t axis = 0; axis < source.size(); ++axis)
      coordinates.emplace(inner->axes[axis].id(), source[axis]);
    source = substitute(inner->source, coordinates);
    value = entry(value).inputs[0];
    if (shape == type(value).shape && is_identity(shape, axes, source)) return value;
  }
  return emit(graph::Reindex{std::move(axes), std::move(source)}, {value}, {type(value).dtype, shape});
}

Id Builder::fill(Id scalar, const Shape& shape) {
  return reindex(scalar, shape, [](const Shape&) { return Shape{}; });
}

Size Builder::declare_size(Size variable) {
  variables_.emplace(variable.id(), Variable{open_.back(), std::nullopt});
  return variable;
}

Size Builder::let_size(const Size& variable, const Size& value) {
  effect(graph::LetSize{declare_size(variable), value});
  return variable;
}

Size Builder::bind_size(const Size& variable, Id value) {
  if (const auto known = size_in(value)) return *known;
  variables_.emplace(variable.id(), Variable{open_.back(), value});
  entry(value).bound_size = variable;
  effect(graph::BindSize{variable}, {value});
  return variable;
}

bool Builder::is_visible(const Size& size) const {
  return std::ranges::all_of(size.variables(), [&](const Size& variable) {
    const auto found = variables_.find(variable.id());
    return found == variables_.end() || is_visible(found->second.region);
  });
}

bool Builder::is_visible(Id value) const {
  const Ids& parameters = region(open_.front()).contents.parameters;
  return is_visible(entry(value).region) || std::ranges::binary_search(parameters, value);
}

bool Builder::is_of_arguments(const Size& size) const {
  return std::ranges::none_of(size.variables(),
                              [&](const Size& variable) { return variables_.contains(variable.id()); });
}

Id Builder::test(const SizeFact& fact) {
  using enum SizeFact::Relation;
  const Primitive primitive = fact.relation == Zero      ? Primitive::Equal
                              : fact.relation == NotZero ? Primitive::NotEqual
                                                         : Primitive::LessEqual;
  return map(primitive, {scalar(0), scalar(fact.size)});
}

std::optional<SizeFact> Builder::fact_in(Primitive comparison, const Ids& operands, bool truth) const {
  const auto a = row_of(comparison).gives_bool ? size_in(operands[0]) : std::nullopt;
  const auto b = a ? size_in(operands[1]) : std::nullopt;
  if (!b) return std::nullopt;
  if (comparison == Primitive::LessEqual) return truth ? SizeFact::at_most(*a, *b) : SizeFact::less(*b, *a);
  if (comparison == Primitive::Less) return truth ? SizeFact::less(*a, *b) : SizeFact::at_most(*b, *a);
  return truth == (comparison == Primitive::Equal) ? SizeFact::equal(*b, *a) : SizeFact::differ(*b, *a);
}

bool Builder::facts_from(Id condition, bool truth, std::vector<SizeFact>& facts) const {
  constexpr int max_visits = 64;
  bool is_complete = true;
  std::vector<std::pair<Id, bool>> pending{{condition, truth}};
  for (int visits = 0; visits < max_visits && !pending.empty(); ++visits) {
    const auto [value, holds] = pending.back();
    pending.pop_back();
    const auto* operation = producer<graph::Map>(value);
    const Ids& inputs = entry(value).inputs;
    if (operation == nullptr) {
      is_complete = false;
    } else if (operation->primitive == Primitive::Not) {
      pending.emplace_back(inputs[0], !holds);
    } else if (operation->primitive == (holds ? Primitive::And : Primitive::Or)) {
      pending.insert(pending.end(), {{inputs[1], holds}, {inputs[0], holds}});
    } else if (const auto fact = fact_in(operation->primitive, inputs, holds)) {
      facts.push_back(*fact);
    } else {
      is_complete = false;
    }
  }
  return is_complete && pending.empty();
}

void Builder::assume(const SizeFact& fact) {
  region(open_.back()).facts.push_back(fact);
  facts_.push(fact);
}

Builder::RegionId Builder::open_region() {
  const auto id = static_cast<RegionId>(regions_.size());
  regions_.push_back({.routine = routine});
  reopen_region(id);
  return id;
}

void Builder::reopen_region(RegionId id) {
  region(id).is_open = true;
  open_.push_back(id);
  for (const SizeFact& fact : region(id).facts) facts_.push(fact);
}

void Builder::close_region() {
  Region& closing = region(open_.back());
  closing.is_open = false;
  facts_.pop(closing.facts.size());
  open_.pop_back();
}

Id Builder::add_parameter(graph::TensorType type) {
  return region(open_.back()).contents.parameters.emplace_back(add_value(std::move(type)));
}

Ids Builder::emit_control(graph::Operation operation, Ids operands, const Ids& inputs,
                          std::vector<graph::TensorType> types) {
  Ids results;
  for (graph::TensorType& type : types) {
    results.push_back(add_value(std::move(type)));
    entry(results.back()).inputs = inputs;
  }
  region(open_.back())
      .contents.nodes.push_back({std::move(operation), std::move(operands), results, reporter_.span});
  return results;
}

bool Builder::is_safe_to_speculate(RegionId id) const {
  const graph::Region& contents = region(id).contents;
  const auto is_scalar = [&](Id value) {
    return type(value).rank() == 0 && type(value).dtype != graph::object;
  };
  const auto is_cheap = [&](const graph::Node& node) {
    if (const auto* map = std::get_if<graph::Map>(&node.operation)) {
      return is_scalar(node.results[0]) && map->primitive != Primitive::FloorDiv &&
             map->primitive != Primitive::Mod;
    }
    return (std::holds_alternative<graph::Constant>(node.operation) ||
            std::holds_alternative<graph::Index>(node.operation) ||
            std::holds_alternative<graph::Cast>(node.operation)) &&
           is_scalar(node.results[0]);
  };
  return std::ranges::all_of(contents.results, is_scalar) && std::ranges::all_of(contents.nodes, is_cheap);
}

Ids Builder::branch(Id condition, RegionId then_region, RegionId else_region,
                    std::vector<graph::TensorType> types) {
  graph::Region& taken = region(then_region).contents;
  graph::Region& other = region(else_region).contents;
  if (!is_safe_to_speculate(then_region) || !is_safe_to_speculate(else_region)) {
    return emit_control(graph::If{std::move(taken), std::move(other)}, {condition}, {condition},
                        std::move(types));
  }
  // Scalar arithmetic runs on both sides, so that the code around it stays one straight line and can fuse.
  for (graph::Region* side : {&taken, &other}) {
    for (graph::Node& node : side->nodes) {
      entry(node.results[0]).region = open_.back();
      region(open_.back()).contents.nodes.push_back(std::move(node));
    }
  }
  Ids results;
  for (size_t i = 0; i < types.size(); ++i) {
    results.push_back(map(Primitive::Select, {condition, taken.results[i], other.results[i]}));
  }
  return results;
}

Ids Builder::loop(Ids operands, RegionId body, std::vector<graph::TensorType> types) {
  const Ids inputs{operands[0]};
  return emit_control(graph::Loop{std::move(region(body).contents)}, std::move(operands), inputs,
                      std::move(types));
}

Builder::Checkpoint Builder::checkpoint() const {
  const Region& current = region(open_.back());
  return {values_.size(), variables_.size(), open_.size(), current.contents.nodes.size(),
          current.facts.size()};
}

bool Builder::has_grown_since(const Checkpoint& checkpoint) const {
  return region(open_.back()).contents.nodes.size() > checkpoint.nodes;
}

void Builder::roll_back(const Checkpoint& checkpoint) {
  while (open_.size() > checkpoint.open_regions) close_region();
  Region& current = region(open_.back());
  current.contents.nodes.resize(checkpoint.nodes);
  facts_.pop(current.facts.size() - checkpoint.facts);
  current.facts.resize(checkpoint.facts);
  for (size_t i = checkpoint.values; i < values_.size(); ++i) values_[i].region = discarded;
  auto variable = variables_.rbegin();
  for (size_t i = checkpoint.variables; i < variables_.size(); ++i) (variable++)->second.region = discarded;
}

graph::Function Builder::finish() {
  graph::Function function;
  for (Entry& value : values_) function.types.push_back(std::move(value.type));
  function.body = std::move(region(open_.front()).contents);
  std::vector<graph::Node> routines;
  for (auto& [number, node] : routines_) routines.push_back(std::move(node));
  std::vector<graph::Node>& nodes = function.body.nodes;
  nodes.insert(nodes.begin(), std::make_move_iterator(routines.begin()),
               std::make_move_iterator(routines.end()));
  return function;
}

}  // namespace nybble::check
