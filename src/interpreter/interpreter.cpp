#include "interpreter/interpreter.h"

#include <optional>

#include "interpreter/array.h"
#include "interpreter/operations.h"
#include "runtime/float_mode.h"

namespace nybble {
namespace {

using namespace graph;
using interpreter::Array;
using Arrays = std::vector<Array>;

class Interpreter {
 public:
  explicit Interpreter(const Function& function)
      : function_(function), values_(function.types.size()), last_users_(function.types.size()) {
    find_last_users(function.body);
  }

  Arrays call(const Arrays& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      define_lone_axes(function_.extents[i], arguments[i]);
      slot(function_.body.parameters[i]) = arguments[i];
    }
    return run_nodes(function_.body);
  }

 private:
  std::optional<Array>& slot(Value value) { return values_[static_cast<size_t>(value)]; }

  /// An array is dropped after its last use, unless that is in a nested region, which may run again.
  void find_last_users(const Region& region) {
    for (const Node& node : region.nodes) {
      for (const Value value : node.results) last_users_[static_cast<size_t>(value)] = {&region, &node};
      for (const Value value : node.operands) {
        auto& [home, user] = last_users_[static_cast<size_t>(value)];
        user = home == &region ? &node : nullptr;
      }
      for (const Region* nested : regions_of(node)) find_last_users(*nested);
    }
    for (const Value value : region.results) last_users_[static_cast<size_t>(value)].node = nullptr;
  }

  Arrays get(std::span<const Value> values) {
    Arrays arrays;
    for (const Value value : values) arrays.push_back(slot(value).value());
    return arrays;
  }

  void define(const Size& variable, int64_t value) {
    sizes_[variable.id()] = value;
    size_stack_.push_back(variable.id());
  }

  void define_lone_axes(const Shape& shape, const Array& array) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (shape[axis].as_variable() && !sizes_.contains(shape[axis].id()))
        define(shape[axis], array.shape()[axis]);
    }
  }

  void bind(std::span<const Value> values, std::span<const Array> arrays) {
    for (size_t i = 0; i < values.size(); ++i) {
      define_lone_axes(function_.type(values[i]).shape, arrays[i]);
      slot(values[i]) = arrays[i];
    }
  }

  Arrays run_nodes(const Region& region) {
    for (const Node& node : region.nodes) {
      std::visit([&](const auto& operation) { run(operation, node, get(node.operands)); }, node.operation);
      for (const Value value : node.operands) {
        if (last_users_[static_cast<size_t>(value)].node == &node) slot(value).reset();
      }
    }
    return get(region.results);
  }

  Arrays run_nested(const Region& region, std::span<const Array> arguments) {
    const size_t outer_sizes = size_stack_.size();
    bind(region.parameters, arguments);
    Arrays results = run_nodes(region);
    for (; size_stack_.size() > outer_sizes; size_stack_.pop_back()) sizes_.erase(size_stack_.back());
    return results;
  }

  template <typename TensorOperation>
  void run(const TensorOperation&, const Node& node, const Arrays& operands) {
    slot(node.results[0]) = interpreter::compute(function_, node, operands, sizes_);
  }

  void run(const LetSize& let, const Node&, const Arrays&) {
    define(let.variable, value_of(let.value, sizes_));
  }

  void run(const BindSize& size, const Node&, const Arrays& operands) {
    define(size.variable, static_cast<int64_t>(operands[0][0]));
  }

  void run(const CheckSize& check, const Node& node, const Arrays&) {
    if (!check.fact.holds_for(value_of(check.fact.size, sizes_))) fail(check.message, node.span, sizes_);
  }

  void run(const Assert& assertion, const Node& node, const Arrays& operands) {
    if (operands[0][0] == 0) fail(assertion.message, node.span, sizes_);
  }

  void run(const If& branch, const Node& node, const Arrays& operands) {
    bind(node.results, run_nested(operands[0][0] != 0 ? branch.then_region : branch.else_region, {}));
  }

  void run(const Loop& loop, const Node& node, Arrays state) {
    while (state[0][0] != 0) state = run_nested(loop.body, std::span(state).subspan(1));
    bind(node.results, std::span(state).subspan(1));
  }

  struct LastUser {
    const Region* home = nullptr;
    const Node* node = nullptr;
  };

  const Function& function_;
  std::vector<std::optional<Array>> values_;
  std::vector<LastUser> last_users_;
  SizeValues sizes_;
  std::vector<VariableId> size_stack_;  // The keys of `sizes_`, in the order of their definitions.
};

}  // namespace

void interpret(const Function& function, std::span<const runtime::View> arguments,
               std::span<runtime::View> results, std::span<runtime::Buffer> owners) {
  const runtime::IeeeMode mode;
  Arrays inputs;
  for (size_t i = 0; i < arguments.size(); ++i) {
    inputs.push_back(Array::read(function.type(function.body.parameters[i]).dtype, arguments[i]));
  }
  const Arrays outputs = Interpreter(function).call(inputs);
  for (size_t i = 0; i < outputs.size(); ++i) owners[i] = outputs[i].write(results[i]);
}

}  // namespace nybble
