#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "passes/plan/early_checks.h"
#include "passes/plan/layouts.h"
#include "passes/plan/plan_maker.h"

namespace nybble {

using plan::BufferId;

void PlanMaker::run(bool checks_come_first) {
  plan_.name = function_.name;
  plan_.inputs.push_back({planning_.threads, plan::Input::Field::Threads});
  for (const plan::Input& input : plan_.inputs) defined_sizes_.insert(input.variable.id());
  for (const auto& [variable, value] : plan_.derived_sizes) defined_sizes_.insert(variable.id());
  for (size_t i = 0; i < function_.body.parameters.size(); ++i) add_argument(i);
  const bool may_fail = std::ranges::any_of(function_.body.nodes, [&](const Node& node) {
    return can_fail(node) && !(checks_come_first && node.is<graph::Take, graph::Assert, graph::CheckSize>());
  });
  for (size_t i = 0; i < function_.body.results.size(); ++i) add_result(i, !may_fail);

  block_ = &plan_.body;
  add_nodes(function_.body);
  for (size_t i = 0; i < results_.size(); ++i) finish_result(function_.body.results[i], results_[i]);
}

void PlanMaker::add_stage(StageBuilder&& builder) { add(plan::kernel_of(std::move(builder).finish())); }

/// A destination must stay untouched by a call that fails, so such a call writes to new memory.
bool PlanMaker::can_fail(const Node& node) const {
  return node.is<graph::CheckSize, graph::Assert, graph::BindSize, graph::If, graph::Loop, graph::Invoke>() ||
         can_fault(node);
}

bool PlanMaker::can_fault(const Node& node) const {
  if (!fault_of(function_, node) || !values_.placement(node.results[0]).is_used) return false;
  if (node.is<graph::Take>()) return true;
  const Node* divisor = values_.placement(node.operands[1]).node;
  const auto* literal = divisor != nullptr ? std::get_if<graph::Constant>(&divisor->operation) : nullptr;
  return literal == nullptr || literal->code == 0;
}

BufferId PlanMaker::add_buffer(std::string name, DType dtype, Shape shape, Storage storage, size_t position) {
  if (name.empty()) name = fmt::format("t{}", plan_.buffers.size());
  if (shape.empty() && dtype != graph::object && (storage == Storage::Heap || storage == Storage::Carrier))
    storage = Storage::Slot;
  return plan_.add_buffer({std::move(name), dtype, std::move(shape), storage, position});
}

bool PlanMaker::is_object(Value value) const { return values_.dtype(value) == graph::object; }

BufferId PlanMaker::row_major(BufferId buffer) {
  if (!plan_[buffer].strides) plan_[buffer].lay_out_row_major();
  return buffer;
}

BufferId PlanMaker::add_temporary(Value value, Storage storage) {
  return add_buffer({}, values_.dtype(value), values_.shape(value), storage);
}

void PlanMaker::add_argument(size_t position) {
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
  const BufferId buffer = add_buffer(tensor.name, is_packed ? u8 : dtype, shape, Storage::Argument, position);
  plan_[buffer].strides = strides;
  values_.buffers[value] = buffer;
}

void PlanMaker::add_result(size_t position, bool may_use_destination) {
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

bool PlanMaker::packs_along_memory(const Node& node) {
  return node.is<graph::Pack>() && !StageBuilder(planning_, values_).packs_across(node.operands[0]);
}

BufferId PlanMaker::home_of(Value value) {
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

void PlanMaker::write(BufferId buffer, Value value) {
  StageBuilder stage(planning_, values_);
  const Shape index = stage.add_axes(values_.shape(value));
  stage.store({Store::Kind::Each, {buffer, index}, stage.element(value, index)});
  add_stage(std::move(stage));
}

bool PlanMaker::is_counted(Value value) const {
  const auto found = values_.buffers.find(value);
  if (found == values_.buffers.end()) return false;
  const plan::Buffer& buffer = plan_[found->second];
  return buffer.storage == Storage::Heap && std::ranges::is_sorted(buffer.order);
}

BufferId PlanMaker::counted(Value value) {
  if (is_object(value) || is_counted(value)) return values_.buffers.at(value);
  const BufferId copy = row_major(add_temporary(value));
  write(copy, value);
  return copy;
}

void PlanMaker::finish_result(Value value, BufferId result) {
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

void PlanMaker::add_nodes(const graph::Region& region) {
  for (const Node& node : region.nodes) {
    if (can_fault(node)) prepare_fault(node);
    if (!add_host_node(node) && !node.results.empty()) {
      const Placement& placement = values_.placement(node.results[0]);
      if (placement.is_used && placement.in_memory) values_.buffers[node.results[0]] = compute(node);
    }
  }
}

void PlanMaker::prepare_fault(const Node& node) {
  const int64_t status = plan_.add_failure(fault_of(function_, node).value(), node.span);
  values_.fault_statuses[&node] = status;
  if (const auto* take = std::get_if<graph::Take>(&node.operation)) {
    // A kernel reads element 0 in place of one that is out of range, so there must be one.
    const Size extent = values_.shape(node.operands[0])[take->axis];
    const SizeFact fact = SizeFact::less(0, max(extent, 1 - element_count(values_.shape(node.results[0]))));
    if (!planning_.classes.exceeds(extent, 0)) add(plan::Check{fact, status});
  }
}

bool PlanMaker::add_host_node(const Node& node) {
  const graph::Operation& operation = node.operation;
  if (const auto* check = std::get_if<graph::CheckSize>(&operation)) {
    add(plan::Check{check->fact, plan_.add_failure(check->message, node.span)});
  } else if (const auto* assertion = std::get_if<graph::Assert>(&operation)) {
    add(plan::Assert{values_.buffers.at(node.operands[0]), plan_.add_failure(assertion->message, node.span)});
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

void make_plan(Planning& planning) {
  const bool has_destination =
      std::ranges::any_of(planning.call.destinations, &std::optional<Layout>::has_value);
  const bool checks_come_first =
      has_destination && !planning.target.is_gpu() && check_indices_early(planning.function);
  PlanMaker(planning).run(checks_come_first);
}

}  // namespace nybble
