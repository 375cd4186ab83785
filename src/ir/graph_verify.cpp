#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "formats/scalar.h"
#include "ir/graph.h"
#include "nybble/error.h"

namespace nybble::graph {
namespace {

constexpr size_t max_message_sizes = 8;

class Verifier {
 public:
  explicit Verifier(const Function& function) : function_(function), states_(function.types.size()) {}

  void verify() {
    const std::vector<Value>& parameters = function_.body.parameters;
    require(function_.extents.size() == parameters.size() &&
                function_.parameter_names.size() == parameters.size(),
            "each parameter needs a name and extents");
    for (size_t i = 0; i < parameters.size(); ++i) {
      define(parameters[i]);
      require(function_.extents[i].size() == type(parameters[i]).rank(),
              "each axis of a parameter needs an extent");
      for (const Size& extent : function_.extents[i]) define(extent);
    }
    verify_nodes(function_.body);
    for (const Value parameter : parameters) use(type(parameter).shape);
  }

 private:
  enum class State : uint8_t { Unseen, InScope, OutOfScope };

  void require(bool condition, std::string_view rule) const {
    if (condition) return;
    std::string place = function_.name;
    if (node_ != nullptr && !node_->results.empty())
      place += fmt::format(", %{}", static_cast<size_t>(node_->results[0]));
    if (node_ != nullptr && node_->span.file) place += ", " + node_->span.location();
    throw InternalError(fmt::format("bad graph ({}): {}", place, rule));
  }

  const TensorType& type(Value value) const { return function_.type(value); }
  const TensorType& operand(size_t i = 0) const { return type(node_->operands[i]); }
  const TensorType& result() const { return type(node_->results[0]); }

  State& state(Value value) {
    require(static_cast<size_t>(value) < states_.size(), "a value has no type");
    return states_[static_cast<size_t>(value)];
  }

  void define(Value value) {
    require(state(value) == State::Unseen, "a value is defined twice");
    require(type(value).dtype.kind() != DTypeKind::Complex, "a value is complex");
    state(value) = State::InScope;
  }

  void use(Value value) {
    require(state(value) == State::InScope, "a value is used where it is not defined");
  }

  void define(const Size& variable) {
    require(variable.as_variable().has_value(), "only a variable can be defined");
    require(sizes_.insert(variable.id()).second, "the size " + variable.to_string() + " is defined twice");
    size_stack_.push_back(variable.id());
  }

  void use(const Size& size, std::span<const Size> indices = {}) const {
    for (const Size& variable : size.variables()) {
      if (sizes_.contains(variable.id()) || std::ranges::find(indices, variable) != indices.end()) continue;
      require(false, "the size " + variable.to_string() + " is used where it is not defined");
    }
  }

  void use(const Shape& sizes, std::span<const Size> indices = {}) const {
    for (const Size& size : sizes) use(size, indices);
  }

  void use(const Message& message) const {
    require(message.sizes.size() <= max_message_sizes, "a message has too many sizes");
    use(message.sizes);
  }

  void define_lone_axes(std::span<const Value> values) {
    for (const Value value : values) {
      for (const Size& axis : type(value).shape) {
        if (axis.as_variable() && !sizes_.contains(axis.id())) define(axis);
      }
    }
  }

  void verify_nodes(const Region& region) {
    const Node* const outer = node_;
    for (const Node& node : region.nodes) {
      node_ = &node;
      for (const Value value : node.operands) use(value);
      for (const Value value : node.results) state(value);
      std::visit([&](const auto& operation) { check(operation); }, node.operation);
      if (node.is<If, Loop, Open, Invoke>()) define_lone_axes(node.results);
      for (const Value value : node.results) {
        define(value);
        use(type(value).shape);
      }
    }
    node_ = outer;
    for (const Value value : region.results) use(value);
  }

  void verify_nested(const Region& region) {
    const size_t outer_sizes = size_stack_.size();
    for (const Value value : region.parameters) define(value);
    define_lone_axes(region.parameters);
    for (const Value value : region.parameters) use(type(value).shape);
    verify_nodes(region);
    for (const Value value : region.parameters) state(value) = State::OutOfScope;
    for (const Node& node : region.nodes) {
      for (const Value value : node.results) state(value) = State::OutOfScope;
    }
    for (; size_stack_.size() > outer_sizes; size_stack_.pop_back()) sizes_.erase(size_stack_.back());
  }

  void require_counts(size_t operands, size_t results = 1) const {
    require(node_->operands.size() == operands && node_->results.size() == results,
            "a node has the wrong number of operands or results");
  }

  void require_elementwise() const {
    for (const Value value : node_->operands) {
      require(type(value).rank() == 0 || type(value).rank() == result().rank(),
              "an elementwise operand has the wrong rank");
    }
  }

  void require_type(const TensorType& type, DType dtype, size_t rank) const {
    if (type.dtype == dtype && type.rank() == rank) return;
    require(false, fmt::format("{} should be a {} of rank {}", to_string(type), dtype.name(), rank));
  }

  void require_alike(std::span<const Value> a, std::span<const Value> b) const {
    require(a.size() == b.size(), "a region takes or gives the wrong number of values");
    for (size_t i = 0; i < a.size(); ++i) require_type(type(a[i]), type(b[i]).dtype, type(b[i]).rank());
  }

  void require_indices(const Shape& axes, const TensorType& type) const {
    require(axes.size() == type.rank(), "each axis needs one index");
    for (const Size& axis : axes) require(axis.as_variable().has_value(), "an index is not a variable");
  }

  void require_axis(size_t axis) const { require(axis < operand().rank(), "an axis is out of range"); }

  void require_takes(Primitive primitive, DType dtype) const {
    const PrimitiveRow& row = row_of(primitive);
    const bool takes = dtype.is_float()  ? row.takes_floats
                       : dtype.is_bool() ? row.takes_bool
                                         : row.takes_integers;
    if (!takes || !dtype.is_native())
      require(false, fmt::format("{} does not take {}", row.name, dtype.name()));
  }

  void require_combining(Primitive combine, size_t axis, size_t removed_axes) const {
    require_counts(1);
    require_axis(axis);
    require_takes(combine, operand().dtype);
    identity_of(combine, operand().dtype);  // Throws for a primitive that cannot combine.
    require_type(result(), operand().dtype, operand().rank() - removed_axes);
  }

  void require_packing(const TensorType& elements, const TensorType& bytes) const {
    require(elements.dtype.bits() < 8 && elements.rank() > 0, "only rows of elements of under 8 bits pack");
    require_type(bytes, u8, elements.rank());
  }

  void check(const Constant& constant) const {
    require_counts(0);
    const DType dtype = result().dtype;
    require(result().rank() == 0 && constant.code <= low_bits(dtype.is_bool() ? 1 : dtype.bits()),
            "a constant is not one code of its dtype");
  }

  void check(const Table& table) const {
    require_counts(0);
    require(table.bytes && (element_count(result().shape) * result().dtype.bytes()).constant() ==
                               std::ssize(*table.bytes),
            "a table's bytes do not fit its type");
  }

  void check(const Index& index) const {
    require_counts(0);
    require(result().dtype.is_integer(), "an index is not an integer");
    require_indices(index.axes, result());
    use(index.value, index.axes);
  }

  void check(const Map& map) const {
    const PrimitiveRow& row = row_of(map.primitive);
    require_counts(row.arity);
    require_elementwise();
    const DType dtype = type(node_->operands.back()).dtype;
    const bool selects = map.primitive == Primitive::Select;
    if (!selects) require_takes(map.primitive, dtype);
    for (size_t i = 0; i < node_->operands.size(); ++i) {
      require(operand(i).dtype == (selects && i == 0 ? boolean : dtype),
              "a primitive's operands differ in dtype");
    }
    require(result().dtype == (row.gives_bool ? boolean : dtype), "a primitive's result has the wrong dtype");
  }

  void check(const Cast& cast) const {
    const bool is_stochastic = cast.mode.rounding == Rounding::Stochastic;
    require_counts(is_stochastic ? 2 : 1);
    require_elementwise();
    require(operand().dtype != handle && result().dtype != handle, "a handle is cast");
    require(!is_stochastic || operand(1).dtype == u32, "the random bits are not u32");
  }

  void check(const Bitcast&) const {
    require_counts(1);
    require_elementwise();
    require(operand().dtype.bytes() == result().dtype.bytes() && !result().dtype.is_bool(),
            "a bit cast changes the width, or gives bool");
  }

  void check(const Reindex& reindex) const {
    require_counts(1);
    require_type(operand(), result().dtype, reindex.source.size());
    require_indices(reindex.axes, result());
    use(reindex.source, reindex.axes);
  }

  void check(const Reshape&) const {
    require_counts(1);
    require_type(result(), operand().dtype, result().rank());
  }

  void check(const Concatenate& join) const {
    require_counts(std::max<size_t>(node_->operands.size(), 1));
    require_axis(join.axis);
    for (const Value value : node_->operands) require_type(type(value), result().dtype, result().rank());
  }

  void check(const Take& take) const {
    require_counts(2);
    require_axis(take.axis);
    require(operand(1).dtype.is_integer() && operand(1).dtype.is_native(), "indices are not native integers");
    require_type(result(), operand().dtype, operand().rank() - 1 + operand(1).rank());
  }

  void check(const Update& update) const {
    require_counts(2);
    require_type(operand(0), result().dtype, result().rank());
    require_type(result(), operand(1).dtype, update.target.size());
    require_indices(update.axes, operand(1));
    use(update.target, update.axes);
  }

  void check(const Pack&) const {
    require_counts(1);
    require_packing(operand(), result());
  }

  void check(const Unpack&) const {
    require_counts(1);
    require_packing(result(), operand());
  }

  void check(const Reduce& reduce) const { require_combining(reduce.combine, reduce.axis, 1); }
  void check(const Scan& scan) const { require_combining(scan.combine, scan.axis, 0); }

  void check(const Contract& contract) const {
    require_counts(4 - std::ranges::count(contract.blocks, 0));
    const DType total = result().dtype;
    require(total == f32 || total == f64 || total == i32, "a contraction does not sum in f32, f64 or i32");
    require(result().rank() >= 2, "a contraction does not give matrices");
    for (size_t i = 0; i < node_->operands.size(); ++i) {
      require_type(operand(i), i < 2 ? operand(i).dtype : total, result().rank());
    }
  }

  void check(const LetSize& let) {
    require_counts(0, 0);
    use(let.value);
    define(let.variable);
  }

  void check(const BindSize& bind) {
    require_counts(1, 0);
    require_type(operand(), i64, 0);
    define(bind.variable);
  }

  void check(const CheckSize& size_check) const {
    require_counts(0, 0);
    use(size_check.fact.size);
    use(size_check.message);
  }

  void check(const Assert& assertion) const {
    require_counts(1, 0);
    require_type(operand(), boolean, 0);
    use(assertion.message);
  }

  void check(const If& branch) {
    require_counts(1, node_->results.size());
    require_type(operand(), boolean, 0);
    for (const Region* region : {&branch.then_region, &branch.else_region}) {
      require(region->parameters.empty(), "a branch has parameters");
      verify_nested(*region);
      require_alike(region->results, node_->results);
    }
  }

  void check(const Loop& loop) {
    require_counts(node_->results.size() + 1, node_->results.size());
    require_type(operand(), boolean, 0);
    verify_nested(loop.body);
    require_alike(loop.body.results, node_->operands);
    require_alike(loop.body.parameters, std::span(node_->operands).subspan(1));
    require_alike(loop.body.parameters, node_->results);
  }

  void check(const Consume&) const {
    require_counts(1);
    require_type(result(), operand().dtype, operand().rank());
  }

  void require_object() const {
    require(!node_->operands.empty(), "an operation lacks its object");
    require_type(operand(), object, 0);
  }

  void check(const Construct&) const {
    require_counts(node_->operands.size());
    require_type(result(), object, 0);
  }

  void check(const ReadTag&) const {
    require_counts(1);
    require_object();
    require_type(result(), i64, 0);
  }

  void check(const Open&) const { require_object(); }
  void check(const Overwrite&) const { require_object(); }
  void check(const Routine& routine) { verify_nested(routine.body); }

  void check(const Invoke& invoke) const {
    if (!invoke.routine) return require_object();
    for (const Node& node : function_.body.nodes) {
      const auto* routine = std::get_if<Routine>(&node.operation);
      if (routine == nullptr || routine->number != invoke.routine) continue;
      require_alike(node_->operands, routine->body.parameters);
      return require_alike(node_->results, routine->body.results);
    }
    require(false, "a routine is missing");
  }

  const Function& function_;
  const Node* node_ = nullptr;
  std::vector<State> states_;
  std::set<VariableId> sizes_;
  std::vector<VariableId> size_stack_;  // The same, in the order of their definitions.
};

}  // namespace

void verify(const Function& function) { Verifier(function).verify(); }

}  // namespace nybble::graph
