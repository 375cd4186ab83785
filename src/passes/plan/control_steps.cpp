// Branches, loops, routines and objects become host steps, which pass values in carriers.
#include <utility>

#include "passes/plan/plan_maker.h"

namespace nybble {

using plan::BufferId;

bool PlanMaker::is_new_size(const Size& extent) const {
  return extent.as_variable() && !defined_sizes_.contains(extent.id());
}

/// `receivers` are the values that it will become.
PlanMaker::Carrier PlanMaker::add_carrier(std::initializer_list<Value> receivers) {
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

void PlanMaker::send(Value value, const Carrier& carrier) {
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

void PlanMaker::receive(Value value, const Carrier& carrier) {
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
plan::Block PlanMaker::add_region(const graph::Region& region, std::span<const Carrier> carriers) {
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

void PlanMaker::add_branch(const Node& node, const graph::If& branch) {
  std::vector<Carrier> carriers;
  carriers.reserve(node.results.size());
  for (Value result : node.results) carriers.push_back(add_carrier({result}));
  add(plan::If{values_.buffers.at(node.operands[0]), add_region(branch.then_region, carriers),
               add_region(branch.else_region, carriers)});
  for (size_t i = 0; i < carriers.size(); ++i) receive(node.results[i], carriers[i]);
}

void PlanMaker::add_loop(const Node& node, const graph::Loop& loop) {
  std::vector<Carrier> carriers{add_carrier({node.operands[0]})};
  for (size_t i = 0; i < node.results.size(); ++i) {
    carriers.push_back(add_carrier({loop.body.parameters[i], node.results[i]}));
  }
  for (size_t i = 0; i < carriers.size(); ++i) send(node.operands[i], carriers[i]);
  add(plan::While{carriers[0].buffer, add_region(loop.body, carriers)});
  for (size_t i = 0; i < node.results.size(); ++i) receive(node.results[i], carriers[i + 1]);
}

std::vector<BufferId> PlanMaker::fields_of(std::span<const Value> values) {
  std::vector<BufferId> fields;
  for (Value value : values) {
    const BufferId buffer = values_.buffers.at(value);
    fields.push_back(plan_[buffer].storage == Storage::Slot ? buffer : counted(value));
  }
  return fields;
}

/// Buffers for values that arrive from elsewhere, and the sizes that arrive with them.
std::vector<BufferId> PlanMaker::add_arrivals(std::span<const Value> values, Storage storage,
                                              Shape& new_sizes) {
  std::vector<BufferId> buffers;
  for (Value value : values) {
    buffers.push_back(values_.buffers[value] = row_major(add_temporary(value, storage)));
    for (const Size& extent : values_.shape(value)) {
      if (is_new_size(extent)) defined_sizes_.insert(new_sizes.emplace_back(extent).id());
    }
  }
  return buffers;
}

std::vector<BufferId> PlanMaker::send_all(std::span<const Value> values) {
  std::vector<BufferId> carriers;
  for (Value value : values)
    send(value, {carriers.emplace_back(row_major(add_temporary(value, Storage::Carrier)))});
  return carriers;
}

void PlanMaker::add_routine(const graph::Routine& routine) {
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

void PlanMaker::add_indirect(const Node& node) {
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

}  // namespace nybble
