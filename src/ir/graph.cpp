#include "ir/graph.h"

#include <algorithm>
#include <utility>

#include "nybble/error.h"

namespace nybble::graph {
namespace {

bool is_known(const Size& size, const SizeValues& sizes) {
  return std::ranges::all_of(size.variables(),
                             [&](const Size& variable) { return sizes.contains(variable.id()); });
}

/// Empty if the size waits for one that the body binds.
std::optional<int64_t> value_if_known(const Size& size, const SizeValues& sizes) {
  if (const auto value = size.evaluate(sizes)) return value;
  return is_known(size, sizes) ? std::optional(value_of(size, sizes)) : std::nullopt;
}

constexpr DTypeRow object_row{"object", DTypeKind::Handle, 64};

}  // namespace

constinit const DType object(object_row);

Value Function::add_value(TensorType type) {
  types.push_back(std::move(type));
  return static_cast<Value>(types.size() - 1);
}

std::vector<const Region*> regions_of(const Node& node) {
  if (const auto* branch = std::get_if<If>(&node.operation))
    return {&branch->then_region, &branch->else_region};
  if (const auto* loop = std::get_if<Loop>(&node.operation)) return {&loop->body};
  if (const auto* routine = std::get_if<Routine>(&node.operation)) return {&routine->body};
  return {};
}

std::vector<Region*> regions_of(Node& node) {
  std::vector<Region*> regions;
  for (const Region* region : regions_of(std::as_const(node))) regions.push_back(const_cast<Region*>(region));
  return regions;
}

SizeValues entry_sizes(const Function& function, std::span<const std::span<const int64_t>> argument_shapes) {
  SizeValues sizes;
  for (size_t parameter = 0; parameter < function.extents.size(); ++parameter) {
    for (size_t axis = 0; axis < function.extents[parameter].size(); ++axis) {
      sizes[function.extents[parameter][axis].id()] = argument_shapes[parameter][axis];
    }
  }
  for (const Node& node : function.body.nodes) {
    if (const auto* let = std::get_if<LetSize>(&node.operation)) {
      if (const auto value = value_if_known(let->value, sizes)) sizes[let->variable.id()] = *value;
    } else if (const auto* check = std::get_if<CheckSize>(&node.operation)) {
      const auto value = value_if_known(check->fact.size, sizes);
      if (!value || check->fact.holds_for(*value)) continue;
      // If the message needs later sizes, the failure is left for the run to report.
      if (std::ranges::all_of(check->message.sizes,
                              [&](const Size& size) { return is_known(size, sizes); })) {
        fail(check->message, node.span, sizes);
      }
    }
  }
  return sizes;
}

int64_t value_of(const Size& size, const SizeValues& sizes) {
  if (const auto value = size.evaluate(sizes)) return *value;
  if (!is_known(size, sizes)) throw InternalError("the size " + size.to_string() + " has no value");
  throw CallError("the size " + size.to_string() + " does not fit in 64 bits");
}

void fail(const Message& message, const Span& span, const SizeValues& sizes) {
  std::vector<int64_t> values;
  values.reserve(message.sizes.size());
  for (const Size& size : message.sizes) values.push_back(value_of(size, sizes));
  throw CallError(describe_failure(message, span, values));
}

std::string describe_failure(const Message& message, const Span& span, std::span<const int64_t> values) {
  std::string text = span.file ? span.location() + ": " : "";
  std::string_view rest = message.text;
  for (const int64_t value : values.first(std::min(values.size(), message.sizes.size()))) {
    const size_t hole = rest.find("{}");
    if (hole == std::string_view::npos) break;
    text.append(rest.substr(0, hole)).append(std::to_string(value));
    rest.remove_prefix(hole + 2);
  }
  return text.append(rest);
}

std::optional<Message> fault_of(const Function& function, const Node& node) {
  if (const auto* take = std::get_if<Take>(&node.operation)) {
    return Message{"an index is out of range for an axis of size {}",
                   {function.type(node.operands[0]).shape[take->axis]}};
  }
  const auto* map = std::get_if<Map>(&node.operation);
  if (map != nullptr && (map->primitive == Primitive::FloorDiv || map->primitive == Primitive::Mod)) {
    return Message{"integer division by zero", {}};
  }
  return std::nullopt;
}

}  // namespace nybble::graph
