#include <fmt/format.h>

#include <algorithm>

#include <numeric>
#include <utility>

#include "passes/passes.h"
#include "passes/plan/layouts.h"
#include "passes/plan/limits.h"
#include "passes/plan/stage_builder.h"

namespace nybble {
namespace {

using graph::Node;
using graph::Value;
using plan::BufferId;

using plan::ExprId;
using plan::Storage;
using plan::Store;

Shape without(Shape shape, size_t axis) {
  shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
  return shape;
}

class PlanMaker {
 public:
  explicit PlanMaker(Planning& planning)
      : planning_(planning),
        plan_(planning.plan),
        function_(planning.function),
        call_(planning.call),
        values_{function_, place_values(function_, planning.classes)} {}

  void run() {
    plan_.name = function_.name;
    plan_.inputs.push_back({planning_.threads, plan::Input::Field::Threads});
    for (const plan::Input& input : plan_.inputs) defined_sizes_.insert(input.variable.id());
    for (const auto& [variable, value] : plan_.derived_sizes) defined_sizes_.insert(variable.id());
    for (size_t i = 0; i < function_.body.parameters.size(); ++i) add_argument(i);
    const bool may_fail =
        std::ranges::any_of(function_.body.nodes, [&](const Node& node) { return can_fail(node); });
    for (size_t i = 0; i < function_.body.results.size(); ++i) add_result(i, !may_fail);

    block_ = &plan_.body;
    add_nodes(function_.body);
    for (size_t i = 0; i < results_.size(); ++i) finish_result(function_.body.results[i], results_[i]);
  }

 private:
  template <typename Action>
  void add(Action action) {
    block_->push_back({std::move(action)});
  }

  void add_stage(StageBuilder&& builder) { add(plan::kernel_of(std::move(builder).finish())); }

  /// A destination must stay untouched by a call that fails, so such a call writes to new memory.
  bool can_fail(const Node& node) const {
    return node.is<graph::CheckSize, graph::Assert, graph::BindSize, graph::If, graph::Loop,
                   graph::Invoke>() ||
           can_fault(node);
  }

  bool can_fault(const Node& node) const {
    if (!fault_of(function_, node) || !values_.placement(node.results[0]).is_used) return false;
    if (node.is<graph::Take>()) return true;
    const Node* divisor = values_.placement(node.operands[1]).node;
    const auto* literal = divisor != nullptr ? std::get_if<graph::Constant>(&divisor->operation) : nullptr;
    return literal == nullptr || literal->code == 0;
  }

  BufferId add_buffer(std::string name, DType dtype, Shape shape, Storage storage, size_t position = 0) {
    if (name.empty()) name = fmt::format("t{}", plan_.buffers.size());
    if (shape.empty() && dtype != graph::object && (storage == Storage::Heap || storage == Storage::Carrier))
      storage = Storage::Slot;
    return plan_.add_buffer({std::move(name), dtype, std::move(shape), storage, position});
  }

  bool is_object(Value value) const { return values_.dtype(value) == graph::object; }

  BufferId row_major(BufferId buffer) {
    if (!plan_[buffer].strides) plan_[buffer].lay_out_row_major();
    return buffer;
  }

  BufferId add_temporary(Value value, Storage storage = Storage::Heap) {
    return add_buffer({}, values_.dtype(value), values_.shape(value), storage);
  }

  void add_argument(size_t position) {
    const Value value = function_.body.parameters[position];
    if (!values_.placement(value).is_used) return;
    const Layout& layout = call_.arguments[position];
    const DType dtype = values_.dtype(value);
    Shape shape = values_.shape(value);
    const CallTensor tensor{function_.parameter_names[position], false, position};
    Shape strides = read_strides(planning_, tensor, shape, layout);
    const bool is_packed =
        dtype.bits() < 8 && read_flag(planning_, tensor, plan::Input::Field::IsPacked, layout.packed);
    if (is_packed) {
      // Rows that start on a byte all have the same pattern of bits, so they can be read as vectors.
      const int64_t group = 8 / std::gcd(8, dtype.bits());
      for (Size& stride : strides) {
        if (planning_.classes.holds(SizeFact::equal(floor_mod(stride, group), 0))) {
          stride = group * floor_div(stride, group);
        }
      }
      values_.packed_strides[value] = std::exchange(strides, {1});
      shape = {ceil_div(element_count(shape) * dtype.bits(), 8)};
    }
    const BufferId buffer =
        add_buffer(tensor.name, is_packed ? u8 : dtype, shape, Storage::Argument, position);
    plan_[buffer].strides = strides;
    values_.buffers[value] = buffer;
  }

  void add_result(size_t position, bool may_use_destination) {
    const Value value = function_.body.results[position];
    const std::optional<Layout>& layout = call_.destinations[position];
    const Shape shape = values_.shape(value);
    const CallTensor tensor{fmt::format("out{}", position), true, position};
    const bool is_given = may_use_destination && !is_object(value) &&
                          read_flag(planning_, tensor, plan::Input::Field::IsGiven, layout.has_value());
    const BufferId buffer = add_buffer(tensor.name, values_.dtype(value), shape,
                                       is_given ? Storage::Given : Storage::Result, position);
    if (is_given) plan_[buffer].strides = read_strides(planning_, tensor, shape, layout.value());
    // As in NumPy, what is reshaped from a vector is row-major.
    const Node* node = values_.placement(value).node;
    const bool is_row_major =
        node != nullptr && node->is<graph::Reshape>() && values_.shape(node->operands[0]).size() == 1;
    results_.push_back(is_row_major ? row_major(buffer) : buffer);
  }

  bool packs_along_memory(const Node& node) {
    return node.is<graph::Pack>() && !StageBuilder(planning_, values_).packs_across(node.operands[0]);
  }

  /// Where a value is to be computed: straight into a result, if it is one.
  BufferId home_of(Value value) {
    const std::vector<Value>& results = function_.body.results;
    const auto result = std::ranges::find(results, value);
    const Placement& placement = values_.placement(value);
    if (placement.is_carried) return row_major(add_temporary(value));
    if (result == results.end()) return add_temporary(value);
    const BufferId buffer = results_[result - results.begin()];
    if (!packs_along_memory(*placement.node)) return buffer;
    const plan::Buffer& bytes = plan_[row_major(buffer)];
    return bytes.shape.back() == 1 || bytes.strides.value().back() == 1 ? buffer : add_temporary(value);
  }

  void write(BufferId buffer, Value value) {
    StageBuilder stage(planning_, values_);
    const Shape index = stage.add_axes(values_.shape(value));
    stage.store({Store::Kind::Each, {buffer, index}, stage.element(value, index)});
    add_stage(std::move(stage));
  }

  bool is_counted(Value value) const {
    const auto found = values_.buffers.find(value);
    if (found == values_.buffers.end()) return false;
    const plan::Buffer& buffer = plan_[found->second];
    return buffer.storage == Storage::Heap && std::ranges::is_sorted(buffer.order);
  }

  /// The value in a counted, row-major buffer.
  BufferId counted(Value value) {
    if (is_object(value) || is_counted(value)) return values_.buffers.at(value);
    const BufferId copy = row_major(add_temporary(value));
    write(copy, value);
    return copy;
  }

  void finish_result(Value value, BufferId result) {
    if (values_.buffers.at(value) == result) return;
    if (is_object(value)) {
      add(plan::Assign{row_major(result), values_.buffers.at(value)});
    } else if (plan_[result].storage == Storage::Result && is_counted(value)) {
      add(plan::Assign{row_major(result), values_.buffers.at(value)});
      add(plan::Unshare{result});
    } else {
      write(result, value);
    }
  }

  void add_nodes(const graph::Region& region) {
    for (const Node& node : region.nodes) {
      if (can_fault(node)) prepare_fault(node);
      if (!add_host_node(node) && !node.results.empty()) {
        const Placement& placement = values_.placement(node.results[0]);
        if (placement.is_used && placement.in_memory) values_.buffers[node.results[0]] = compute(node);
      }
    }
  }

  void prepare_fault(const Node& node) {
    const int64_t status = plan_.add_failure(fault_of(function_, node).value(), node.span);
    values_.fault_statuses[&node] = status;
    if (const auto* take = std::get_if<graph::Take>(&node.operation)) {
      // A kernel reads element 0 in place of one that is out of range, so there must be one.
      const Size extent = values_.shape(node.operands[0])[take->axis];
      const SizeFact fact = SizeFact::less(0, max(extent, 1 - element_count(values_.shape(node.results[0]))));
      if (!planning_.classes.exceeds(extent, 0)) add(plan::Check{fact, status});
    }
  }

  bool add_host_node(const Node& node) {
    const graph::Operation& operation = node.operation;
    if (const auto* check = std::get_if<graph::CheckSize>(&operation)) {
      add(plan::Check{check->fact, plan_.add_failure(check->message, node.span)});
    } else if (const auto* assertion = std::get_if<graph::Assert>(&operation)) {
      add(plan::Assert{values_.buffers.at(node.operands[0]),
                       plan_.add_failure(assertion->message, node.span)});
    } else if (const auto* bind = std::get_if<graph::BindSize>(&operation)) {
      add(plan::BindSize{bind->variable, values_.buffers.at(node.operands[0])});
      defined_sizes_.insert(bind->variable.id());
    } else if (const auto* branch = std::get_if<graph::If>(&operation)) {
      add_branch(node, *branch);
    } else if (const auto* loop = std::get_if<graph::Loop>(&operation)) {
      add_loop(node, *loop);
    } else if (node.is_indirect()) {
      add_indirect(node);
    } else {
      return false;
    }
    return true;
  }

  BufferId compute(const Node& node) {
    const Value value = node.results[0];
    const graph::Operation& operation = node.operation;
    if (const auto* table = std::get_if<graph::Table>(&operation)) {
      plan_.tables.push_back(table->bytes);
      return row_major(add_buffer(fmt::format("table{}", plan_.tables.size() - 1), values_.dtype(value),
                                  values_.shape(value), Storage::Table, plan_.tables.size() - 1));
    }
    if (const auto* update = std::get_if<graph::Update>(&operation)) return add_update(node, *update);
    if (node.is<graph::Consume>()) return consume(node.operands[0], value);

    const BufferId buffer = home_of(value);
    if (const auto* reduce = std::get_if<graph::Reduce>(&operation)) {
      add_reduction(buffer, node.operands[0], *reduce);
    } else if (const auto* scan = std::get_if<graph::Scan>(&operation)) {
      add_sweep({Store::Kind::Scan, {buffer}, {}, scan->combine}, node.operands[0], scan->axis);
    } else if (packs_along_memory(node)) {
      add_sweep({Store::Kind::Packed, {row_major(buffer)}}, node.operands[0],
                function_.type(value).rank() - 1);
    } else if (const auto* concatenate = std::get_if<graph::Concatenate>(&operation)) {
      add_pieces(buffer, node, concatenate->axis);
    } else if (const auto* contract = std::get_if<graph::Contract>(&operation)) {
      add_product(buffer, node, *contract);
    } else {
      write(buffer, value);
    }
    return buffer;
  }

  /// A stage whose store treats one axis of the operand specially.
  void add_sweep(Store store, Value operand, size_t axis) {
    StageBuilder stage(planning_, values_);
    Shape index;
    for (const Size& extent : values_.shape(operand))
      index.push_back(stage.add_axis(extent, index.size() == axis));
    if (store.kind != Store::Kind::Packed) stage.sweep(index[axis]);
    store.value = stage.element(operand, index);
    store.access.index = store.kind == Store::Kind::Reduce ? without(index, axis) : index;
    stage.store(std::move(store));
    add_stage(std::move(stage));
  }

  void add_reduction(BufferId buffer, Value operand, const graph::Reduce& reduce) {
    const Shape shape = values_.shape(operand);
    const std::optional<int64_t> length = shape[reduce.axis].constant();
    if (!length || *length > longest_unrolled) {
      add_sweep({Store::Kind::Reduce, {buffer}, {}, reduce.combine}, operand, reduce.axis);
      return;
    }
    StageBuilder stage(planning_, values_);
    const Shape index = stage.add_axes(without(shape, reduce.axis));
    stage.store({Store::Kind::Each, {buffer, index}, stage.short_reduction(operand, reduce, *length, index)});
    add_stage(std::move(stage));
  }

  bool add_shallow_product(BufferId buffer, const Node& node) {
    const int64_t depth = values_.shape(node.operands[0]).back().constant().value_or(INT64_MAX);
    if (depth > longest_unrolled) return false;
    StageBuilder stage(planning_, values_);
    const Shape index = stage.add_axes(values_.shape(node.results[0]));
    ExprId total = stage.constant(0, values_.dtype(node.results[0]));
    for (int64_t step = 0; step < depth; ++step) total = stage.product_term(node, index, step, total);
    stage.store({Store::Kind::Each, {buffer, index}, total});
    add_stage(std::move(stage));
    return true;
  }

  /// A reduction shares one long sum among threads, and the folding of many short ones among lanes.
  bool add_product_as_sum(BufferId buffer, const Node& node) {
    const Shape& shape = values_.shape(node.results[0]);
    const Size depth = values_.shape(node.operands[0]).back();
    const ptrdiff_t vectors = std::count(shape.end() - 2, shape.end(), 1);
    if (vectors == 0 || (vectors == 1 && !planning_.classes.at_most(depth, longest_short_dot))) return false;
    StageBuilder stage(planning_, values_);
    const Shape index = stage.add_axes(shape);
    const Size step = stage.add_axis(depth, true);
    stage.sweep(step);
    const ExprId term = stage.product_term(node, index, step, std::nullopt);
    if (vectors == 1 && !StageBuilder(stage).runs_along(step)) return false;
    stage.store({Store::Kind::Reduce, {buffer, index}, term, Primitive::Add});
    add_stage(std::move(stage));
    return true;
  }

  void add_product(BufferId buffer, const Node& node, const graph::Contract& contract) {
    const Shape& shape = values_.shape(node.results[0]);
    if (node.operands.size() == 2 && (add_shallow_product(buffer, node) || add_product_as_sum(buffer, node)))
      return;
    const size_t batch_rank = shape.size() - 2;
    plan::Product product{.sums = row_major(add_temporary(node.results[0]))};
    auto scales = node.operands.begin() + 2;
    for (size_t side = 0; side < 2; ++side) {
      StageBuilder stage(planning_, values_);
      Shape index;
      for (const Size& extent : values_.shape(node.operands[side]))
        index.push_back(stage.add_axis(extent, true));
      plan::Factor& factor = product.factors[side];
      factor.block = contract.blocks[side];
      factor.bits = values_.dtype(node.operands[side]).bits();
      factor.dimension = batch_rank + side;
      stage.store({Store::Kind::Factor, {product.sums}, stage.element(node.operands[side], index)});
      if (factor.block != 0) {
        index.back() = floor_div(index.back(), factor.block);
        stage.store({Store::Kind::Factor, {product.sums}, stage.element(*scales++, index)});
      }
      factor.stage = std::move(stage).as_built();
    }
    StageBuilder epilogue(planning_, values_);
    const Shape index = epilogue.add_axes(shape);
    epilogue.store({Store::Kind::Each, {buffer, index}, epilogue.load(product.sums, index)});
    plan::Kernel kernel = plan::kernel_of(std::move(epilogue).finish());
    kernel.product = std::move(product);
    add(std::move(kernel));
  }

  void add_pieces(BufferId buffer, const Node& node, size_t axis) {
    const size_t together = has_equal_pieces(function_, node) ? node.operands.size() : 1;
    if (together == 1) row_major(buffer);
    Size start;
    for (size_t first = 0; first < node.operands.size(); first += together) {
      StageBuilder stage(planning_, values_);
      const Shape shape = values_.shape(node.operands[first]);
      const Shape index = stage.add_axes(shape);
      for (Value piece : std::span(node.operands).subspan(first, together)) {
        Shape target = index;
        target[axis] = target[axis] + start;
        stage.store({Store::Kind::Each, {buffer, target}, stage.element(piece, index)});
        start = start + shape[axis];
      }
      add_stage(std::move(stage));
    }
  }

  BufferId add_update(const Node& node, const graph::Update& update) {
    const BufferId buffer = row_major(add_temporary(node.results[0]));
    if (is_counted(node.operands[0])) {
      add(plan::Assign{buffer, values_.buffers.at(node.operands[0])});
      add(plan::Unshare{buffer});
    } else {
      write(buffer, node.operands[0]);
    }
    StageBuilder stage(planning_, values_);
    const Shape index = stage.add_axes(values_.shape(node.operands[1]));
    const Shape target = substitute(update.target, bind_axes(update.axes, index));
    stage.store({Store::Kind::Each, {buffer, target}, stage.element(node.operands[1], index)});
    add_stage(std::move(stage));
    return buffer;
  }

  /// What takes one value into or out of a region: its buffer, and the extents that can change.
  struct Carrier {
    BufferId buffer;
    std::map<size_t, BufferId> extents;
  };

  bool is_new_size(const Size& extent) const {
    return extent.as_variable() && !defined_sizes_.contains(extent.id());
  }

  /// `receivers` are the values that it will become.
  Carrier add_carrier(std::initializer_list<Value> receivers) {
    Carrier carrier{row_major(add_temporary(*receivers.begin(), Storage::Carrier))};
    for (Value receiver : receivers) {
      const Shape shape = values_.shape(receiver);
      for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (!is_new_size(shape[axis]) || carrier.extents.contains(axis)) continue;
        carrier.extents[axis] = row_major(add_buffer({}, i64, {}, Storage::Slot));
      }
    }
    return carrier;
  }

  void send(Value value, const Carrier& carrier) {
    if (function_.type(value).rank() == 0 && !is_object(value)) {
      write(carrier.buffer, value);
      return;
    }
    for (const auto& [axis, slot] : carrier.extents) {
      StageBuilder stage(planning_, values_);
      stage.store({Store::Kind::Each, {slot}, stage.size(values_.shape(value)[axis], i64)});
      add_stage(std::move(stage));
    }
    add(plan::Assign{carrier.buffer, counted(value)});
  }

  void receive(Value value, const Carrier& carrier) {
    const Shape shape = values_.shape(value);
    for (const auto& [axis, slot] : carrier.extents) {
      if (!is_new_size(shape[axis])) continue;
      add(plan::BindSize{shape[axis], slot});
      defined_sizes_.insert(shape[axis].id());
    }
    const BufferId buffer = values_.buffers[value] = row_major(add_temporary(value));
    add(plan::Assign{buffer, carrier.buffer});
  }

  /// `carriers` take the region's results. Its parameters come from the last of them.
  plan::Block add_region(const graph::Region& region, std::span<const Carrier> carriers) {
    plan::Block block;
    plan::Block* const outer = std::exchange(block_, &block);
    const std::set<VariableId> outer_sizes = defined_sizes_;
    const auto incoming = carriers.last(region.parameters.size());
    for (size_t i = 0; i < incoming.size(); ++i) receive(region.parameters[i], incoming[i]);
    add_nodes(region);
    for (size_t i = 0; i < carriers.size(); ++i) send(region.results[i], carriers[i]);
    defined_sizes_ = outer_sizes;
    block_ = outer;
    return block;
  }

  void add_branch(const Node& node, const graph::If& branch) {
    std::vector<Carrier> carriers;
    carriers.reserve(node.results.size());
    for (Value result : node.results) carriers.push_back(add_carrier({result}));
    add(plan::If{values_.buffers.at(node.operands[0]), add_region(branch.then_region, carriers),
                 add_region(branch.else_region, carriers)});
    for (size_t i = 0; i < carriers.size(); ++i) receive(node.results[i], carriers[i]);
  }

  void add_loop(const Node& node, const graph::Loop& loop) {
    std::vector<Carrier> carriers{add_carrier({node.operands[0]})};
    for (size_t i = 0; i < node.results.size(); ++i) {
      carriers.push_back(add_carrier({loop.body.parameters[i], node.results[i]}));
    }
    for (size_t i = 0; i < carriers.size(); ++i) send(node.operands[i], carriers[i]);
    add(plan::While{carriers[0].buffer, add_region(loop.body, carriers)});
    for (size_t i = 0; i < node.results.size(); ++i) receive(node.results[i], carriers[i + 1]);
  }

  /// Only an argument that lies as a counted buffer would can become one. Any other is copied.
  BufferId consume(Value parameter, Value value) {
    const BufferId argument = values_.buffers.at(parameter);
    const BufferId buffer = row_major(add_temporary(value));
    const plan::Buffer& own = plan_[buffer];
    bool fits = own.storage == Storage::Heap && own.dtype.bits() >= 8 && !own.dtype.is_bool();
    for (size_t axis = 0; fits && axis < own.shape.size(); ++axis)
      fits = own.shape[axis] == 1 || plan_[argument].strides.value()[axis] == own.strides.value()[axis];
    fits ? add(plan::Adopt{buffer, argument}) : write(buffer, parameter);
    return buffer;
  }

  std::vector<BufferId> fields_of(std::span<const Value> values) {
    std::vector<BufferId> fields;
    for (Value value : values) {
      const BufferId buffer = values_.buffers.at(value);
      fields.push_back(plan_[buffer].storage == Storage::Slot ? buffer : counted(value));
    }
    return fields;
  }

  /// Buffers for values that arrive from elsewhere, and the sizes that arrive with them.
  std::vector<BufferId> add_arrivals(std::span<const Value> values, Storage storage, Shape& new_sizes) {
    std::vector<BufferId> buffers;
    for (Value value : values) {
      buffers.push_back(values_.buffers[value] = row_major(add_temporary(value, storage)));
      for (const Size& extent : values_.shape(value)) {
        if (is_new_size(extent)) defined_sizes_.insert(new_sizes.emplace_back(extent).id());
      }
    }
    return buffers;
  }

  std::vector<BufferId> send_all(std::span<const Value> values) {
    std::vector<BufferId> carriers;
    for (Value value : values)
      send(value, {carriers.emplace_back(row_major(add_temporary(value, Storage::Carrier)))});
    return carriers;
  }

  void add_routine(const graph::Routine& routine) {
    plan::Routine step{routine.number, routine.name};
    plan::Block* const outer = std::exchange(block_, &step.body);
    step.parameters = add_arrivals(routine.body.parameters, Storage::Carrier, step.new_sizes);
    for (size_t i = 0; i < step.parameters.size(); ++i)
      receive(routine.body.parameters[i], {step.parameters[i]});
    add_nodes(routine.body);
    step.results = send_all(routine.body.results);
    block_ = outer;
    add(std::move(step));
  }

  void add_indirect(const Node& node) {
    const graph::Operation& operation = node.operation;
    if (const auto* routine = std::get_if<graph::Routine>(&operation)) return add_routine(*routine);
    const std::vector<BufferId> operands =
        node.is<graph::Invoke>() ? send_all(node.operands) : fields_of(node.operands);
    Shape new_sizes;
    const std::vector<BufferId> results = add_arrivals(node.results, Storage::Heap, new_sizes);
    if (const auto* construct = std::get_if<graph::Construct>(&operation)) {
      add(plan::Construct{results[0], construct->tag, construct->is_closure, operands});
    } else if (const auto* invoke = std::get_if<graph::Invoke>(&operation)) {
      add(plan::Invoke{invoke->routine, operands, results, new_sizes});
    } else if (node.is<graph::ReadTag>()) {
      add(plan::ReadTag{results[0], operands[0]});
    } else if (node.is<graph::Open>()) {
      add(plan::Open{operands[0], results, new_sizes});
    } else {
      add(plan::Overwrite{operands[0], {operands.begin() + 1, operands.end()}});
    }
  }

  Planning& planning_;
  plan::Plan& plan_;
  const graph::Function& function_;
  const ExampleCall& call_;
  ValueMap values_;
  plan::Block* block_ = nullptr;
  std::vector<BufferId> results_;
  std::set<VariableId> defined_sizes_;
};

}  // namespace

void make_plan(Planning& planning) { PlanMaker(planning).run(); }

}  // namespace nybble
