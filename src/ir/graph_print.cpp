// The graph as Python-like text, one node to a line.
#include <fmt/format.h>

#include <algorithm>

#include "formats/scalar.h"
#include "ir/graph.h"

namespace nybble::graph {
namespace {

template <typename Items, typename Describe>
std::string list(const Items& items, const Describe& describe) {
  std::string text;
  for (const auto& item : items) text += (text.empty() ? "" : ", ") + describe(item);
  return text;
}

std::string list(std::span<const Size> sizes) {
  return list(sizes, [](const Size& size) { return size.to_string(); });
}

std::string for_each(std::span<const Size> axes) { return axes.empty() ? "" : " for " + list(axes); }

class Printer {
 public:
  explicit Printer(const Function& function) : function_(function) {}

  std::string print() && {
    const Region& body = function_.body;
    line("def {}({}):", function_.name, declarations(body.parameters));
    ++depth_;
    for (size_t i = 0; i < std::min(function_.extents.size(), body.parameters.size()); ++i) {
      const Shape& extents = function_.extents[i];
      if (!extents.empty()) line("[{}] = {}.shape", list(extents), name(body.parameters[i]));
    }
    --depth_;
    print(body, "return");
    return std::move(text_);
  }

 private:
  template <typename... Arguments>
  void line(fmt::format_string<Arguments...> format, Arguments&&... arguments) {
    text_ += std::string(4 * depth_, ' ') + fmt::format(format, std::forward<Arguments>(arguments)...) + '\n';
  }

  std::string name(Value value) const {
    const std::vector<Value>& parameters = function_.body.parameters;
    const auto position = static_cast<size_t>(std::ranges::find(parameters, value) - parameters.begin());
    if (position < std::min(parameters.size(), function_.parameter_names.size()))
      return function_.parameter_names[position];
    return fmt::format("%{}", static_cast<size_t>(value));
  }

  std::string names(std::span<const Value> values) const {
    return list(values, [&](Value value) { return name(value); });
  }

  std::string declarations(std::span<const Value> values) const {
    return list(values, [&](Value value) { return name(value) + ": " + to_string(function_.type(value)); });
  }

  void print(const Region& region, std::string_view ending) {
    ++depth_;
    for (const Node& node : region.nodes) {
      const std::string results = node.results.empty() ? "" : declarations(node.results) + " = ";
      line("{}{}", results,
           std::visit([&](const auto& operation) { return text(operation, node); }, node.operation));
      if (const auto* branch = std::get_if<If>(&node.operation)) {
        print(branch->then_region, "yield");
        line("else:");
        print(branch->else_region, "yield");
      } else if (const auto* loop = std::get_if<Loop>(&node.operation)) {
        print(loop->body, "repeat if");
      } else if (const auto* routine = std::get_if<Routine>(&node.operation)) {
        print(routine->body, "return");
      }
    }
    line("{}{}{}", ending, region.results.empty() ? "" : " ", names(region.results));
    --depth_;
  }

  std::string call(std::string_view function, const Node& node, std::string_view options = "") const {
    return fmt::format("{}({}{})", function, names(node.operands), options);
  }

  std::string along(std::string_view function, const Node& node, size_t axis) const {
    return call(function, node, fmt::format(", axis={}", axis));
  }

  std::string text(const Constant& constant, const Node& node) const {
    return code_to_string(constant.code, function_.type(node.results[0]).dtype);
  }
  static std::string text(const Table& table, const Node&) {
    return fmt::format("table({} bytes)", table.bytes->size());
  }
  static std::string text(const Index& index, const Node&) {
    return index.value.to_string() + for_each(index.axes);
  }
  std::string text(const Map& map, const Node& node) const { return call(row_of(map.primitive).name, node); }
  std::string text(const Cast& cast, const Node& node) const {
    const std::string options =
        fmt::format(", {}{}", name_of(cast.mode.rounding), cast.mode.saturate ? ", saturate" : "");
    return call("cast", node, cast.mode == CastMode{} ? "" : options);
  }
  std::string text(const Bitcast&, const Node& node) const { return call("bitcast", node); }
  std::string text(const Reindex& reindex, const Node& node) const {
    return fmt::format("{}[{}]{}", name(node.operands[0]), list(reindex.source), for_each(reindex.axes));
  }
  std::string text(const Reshape&, const Node& node) const { return call("reshape", node); }
  std::string text(const Concatenate& join, const Node& node) const {
    return along("concatenate", node, join.axis);
  }
  std::string text(const Take& take, const Node& node) const { return along("take", node, take.axis); }
  std::string text(const Update& update, const Node& node) const {
    return fmt::format("{} with [{}] = {}[{}]", name(node.operands[0]), list(update.target),
                       name(node.operands[1]), list(update.axes));
  }
  std::string text(const Pack&, const Node& node) const { return call("pack", node); }
  std::string text(const Unpack&, const Node& node) const { return call("unpack", node); }
  std::string text(const Reduce& reduce, const Node& node) const {
    return along(fmt::format("reduce_{}", row_of(reduce.combine).name), node, reduce.axis);
  }
  std::string text(const Scan& scan, const Node& node) const {
    return along(fmt::format("scan_{}", row_of(scan.combine).name), node, scan.axis);
  }
  std::string text(const Contract& contract, const Node& node) const {
    return fmt::format("{} in blocks of {} and {}", call("contract", node), contract.blocks[0],
                       contract.blocks[1]);
  }
  static std::string text(const LetSize& let, const Node&) {
    return let.variable.to_string() + " = " + let.value.to_string();
  }
  std::string text(const BindSize& bind, const Node& node) const {
    return bind.variable.to_string() + " = " + call("size", node);
  }
  static std::string text(const CheckSize& check, const Node&) { return "assert " + check.fact.to_string(); }
  std::string text(const Assert&, const Node& node) const { return "assert " + names(node.operands); }
  std::string text(const If&, const Node& node) const { return fmt::format("if {}:", names(node.operands)); }
  std::string text(const Loop& loop, const Node& node) const {
    return fmt::format("loop ({}) from ({}) if {}:", declarations(loop.body.parameters),
                       names(std::span(node.operands).subspan(1)), name(node.operands[0]));
  }
  std::string text(const Consume&, const Node& node) const { return call("consume", node); }
  std::string text(const Construct& construct, const Node& node) const {
    return call(fmt::format("{}{}", construct.is_closure ? "closure" : "construct", construct.tag), node);
  }
  std::string text(const ReadTag&, const Node& node) const { return call("tag", node); }
  std::string text(const Open&, const Node& node) const { return call("open", node); }
  std::string text(const Overwrite&, const Node& node) const { return call("overwrite", node); }
  std::string text(const Routine& routine, const Node&) const {
    return fmt::format("def routine{}({}):  # {}", routine.number, declarations(routine.body.parameters),
                       routine.name);
  }
  std::string text(const Invoke& invoke, const Node& node) const {
    return call(invoke.routine ? fmt::format("routine{}", *invoke.routine) : "apply", node);
  }

  const Function& function_;
  std::string text_;
  size_t depth_ = 0;
};

}  // namespace

std::string to_string(const TensorType& type) {
  return type.shape.empty() ? std::string(type.dtype.name())
                            : fmt::format("{}[{}]", type.dtype.name(), list(type.shape));
}

std::string to_string(const Function& function) { return Printer(function).print(); }

}  // namespace nybble::graph
