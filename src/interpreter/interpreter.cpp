#include "interpreter/interpreter.h"

#include <fmt/core.h>

#include <exception>
#include <map>
#include <optional>
#include <unordered_map>
#include <utility>

#include "interpreter/array.h"
#include "interpreter/objects.h"
#include "interpreter/operations.h"
#include "nybble/error.h"
#include "runtime/deep_stack.h"
#include "runtime/float_mode.h"

namespace nybble {
namespace {

using namespace graph;
using interpreter::Array;
using Arrays = std::vector<Array>;

/// Each call here takes kilobytes, where compiled code takes a few words.
constexpr int64_t max_interpreted_depth = 100'000;

class Interpreter {
 public:
  explicit Interpreter(const Function& function) : function_(function), last_users_(function.types.size()) {
    find_last_users(function.body);
  }
  Interpreter(const Interpreter&) = delete;
  Interpreter& operator=(const Interpreter&) = delete;

  /// Only a reference can close a cycle, and none outlives the call.
  ~Interpreter() {
    for (const auto& [address, reference] : overwritten_) runtime::empty_object(reference.object());
  }

  Arrays call(const Arrays& arguments) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      define_lone_axes(function_.extents[i], arguments[i]);
      arguments_.emplace(function_.body.parameters[i], arguments[i]);
    }
    return run_nodes(function_.body);
  }

 private:
  std::optional<Array>& slot(Value value) { return values_[value]; }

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
    for (const Value value : values) {
      const auto own = values_.find(value);
      arrays.push_back(own != values_.end() ? own->second.value() : arguments_.at(value));
    }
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
        if (last_users_[static_cast<size_t>(value)].node == &node) values_.erase(value);
      }
    }
    return get(region.results);
  }

  Arrays run_nested(const Region& region, std::span<const Array> arguments) {
    interpreter::stop_if_asked();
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

  void run(const Consume&, const Node& node, const Arrays& operands) { bind(node.results, operands); }

  void run(const Construct& construct, const Node& node, const Arrays& operands) {
    slot(node.results[0]) = interpreter::construct(construct.tag, operands);
  }

  void run(const ReadTag&, const Node& node, const Arrays& operands) {
    slot(node.results[0]).emplace(i64, interpreter::Extents{}).set(0, runtime::tag_of(operands[0].object()));
  }

  void run(const Open&, const Node& node, const Arrays& operands) {
    bind(node.results, interpreter::open(operands[0], function_, node.results));
  }

  void run(const Overwrite&, const Node&, const Arrays& operands) {
    if (operands.size() == 1) return;
    overwritten_.emplace(operands[0].object(), operands[0]);
    interpreter::overwrite(operands[0], std::span(operands).subspan(1));
  }

  void run(const Routine& routine, const Node&, const Arrays&) {
    routines_[routine.number] = &routine.body;
    entry_sizes_ = sizes_;
  }

  void run(const Invoke& invoke, const Node& node, const Arrays& operands) {
    const Region& body =
        *routines_.at(invoke.routine ? *invoke.routine : runtime::tag_of(operands[0].object()));
    auto caller_values = std::exchange(values_, {});
    SizeValues caller_sizes = std::exchange(sizes_, entry_sizes_);
    Arrays results;
    // An exception cannot cross from one stack to another.
    const runtime::Status status = stack_.run([&]() -> runtime::Status {
      try {
        results = run_nested(body, operands);
      } catch (...) {
        failure_ = std::current_exception();
      }
      return 0;
    });
    if (failure_) std::rethrow_exception(failure_);
    if (status != 0) {
      throw CallError(fmt::format("{}: the recursion is too deep; interpreted calls may nest {} deep",
                                  function_.name, max_interpreted_depth));
    }
    values_ = std::move(caller_values);
    sizes_ = std::move(caller_sizes);
    bind(node.results, results);
  }

  struct LastUser {
    const Region* home = nullptr;
    const Node* node = nullptr;
  };

  const Function& function_;
  std::map<Value, Array> arguments_;
  std::unordered_map<Value, std::optional<Array>> values_;  // Of the routine that is running.
  std::map<size_t, const Region*> routines_;
  SizeValues entry_sizes_;
  std::map<const runtime::Object*, Array> overwritten_;
  runtime::DeepStack stack_{max_interpreted_depth};
  std::exception_ptr failure_;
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
