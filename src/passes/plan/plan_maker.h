// What `make_plan` keeps while it walks a graph.
#pragma once

#include "passes/passes.h"
#include "passes/plan/stage_builder.h"

namespace nybble {

class PlanMaker {
 public:
  explicit PlanMaker(Planning& planning)
      : planning_(planning),
        plan_(planning.plan),
        function_(planning.function),
        call_(planning.call),
        values_{function_, place_values(function_, planning.classes)} {}

  /// `checks_come_first` is what `check_indices_early` gave.
  void run(bool checks_come_first);

 private:
  using BufferId = plan::BufferId;
  using ExprId = plan::ExprId;
  using Node = graph::Node;
  using Storage = plan::Storage;
  using Store = plan::Store;
  using Value = graph::Value;

  /// What takes one value into or out of a region: its buffer, and the extents that can change.
  struct Carrier {
    BufferId buffer;
    std::map<size_t, BufferId> extents;
  };

  template <typename Action>
  void add(Action action) {
    block_->push_back({std::move(action)});
  }

  // Buffers, arguments, results and the walk over nodes: make_plan.cpp.
  void add_stage(StageBuilder&& builder);
  bool can_fail(const Node& node) const;
  bool can_fault(const Node& node) const;
  BufferId add_buffer(std::string name, DType dtype, Shape shape, Storage storage, size_t position = 0);
  bool is_object(Value value) const;
  BufferId row_major(BufferId buffer);
  BufferId add_temporary(Value value, Storage storage = Storage::Heap);
  void add_argument(size_t position);
  void add_result(size_t position, bool may_use_destination);
  bool packs_along_memory(const Node& node);
  /// Where a value is to be computed: straight into a result, if it is one.
  BufferId home_of(Value value);
  void write(BufferId buffer, Value value);
  bool is_counted(Value value) const;
  /// The value in a counted, row-major buffer.
  BufferId counted(Value value);
  void finish_result(Value value, BufferId result);
  void add_nodes(const graph::Region& region);
  void prepare_fault(const Node& node);
  bool add_host_node(const Node& node);

  // Operations on tensors, as stages: tensor_steps.cpp.
  BufferId compute(const Node& node);
  void add_sweep(Store store, Value operand, size_t axis);
  void add_reduction(BufferId buffer, Value operand, const graph::Reduce& reduce);
  bool add_shallow_product(BufferId buffer, const Node& node);
  bool add_product_as_sum(BufferId buffer, const Node& node);
  void add_product(BufferId buffer, const Node& node, const graph::Contract& contract);
  void add_pieces(BufferId buffer, const Node& node, size_t axis);
  BufferId add_update(const Node& node, const graph::Update& update);
  BufferId consume(Value parameter, Value value);

  // Branches, loops, routines and objects: control_steps.cpp.
  bool is_new_size(const Size& extent) const;
  Carrier add_carrier(std::initializer_list<Value> receivers);
  void send(Value value, const Carrier& carrier);
  void receive(Value value, const Carrier& carrier);
  plan::Block add_region(const graph::Region& region, std::span<const Carrier> carriers);
  void add_branch(const Node& node, const graph::If& branch);
  void add_loop(const Node& node, const graph::Loop& loop);
  std::vector<BufferId> fields_of(std::span<const Value> values);
  std::vector<BufferId> add_arrivals(std::span<const Value> values, Storage storage, Shape& new_sizes);
  std::vector<BufferId> send_all(std::span<const Value> values);
  void add_routine(const graph::Routine& routine);
  void add_indirect(const Node& node);

  Planning& planning_;
  plan::Plan& plan_;
  const graph::Function& function_;
  const ExampleCall& call_;
  ValueMap values_;
  plan::Block* block_ = nullptr;
  std::vector<BufferId> results_;
  std::set<VariableId> defined_sizes_;
};

}  // namespace nybble
