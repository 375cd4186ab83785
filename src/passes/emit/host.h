// A host function: the entry, which reads the call and checks it, or a routine. Each runs a block of steps.
#pragma once

#include <map>

#include "passes/emit/frame.h"
#include "passes/passes.h"
#include "runtime/object.h"

namespace nybble::emit {

class Host final : public Frame {
 public:
  /// The place in the program of each routine, by its number.
  using Routines = std::map<size_t, int64_t>;

  Host(const Planning& planning, tile::Program& program, const Routines& routines, std::string name);

  void emit_entry();
  void emit_routine(const plan::Routine& routine);

  Value pointer(plan::BufferId id) override;

  // host.cpp
  void operator()(const plan::Kernel& kernel);
  void operator()(const plan::Check& step) { fail_unless(holds(step.fact), step.status); }
  void operator()(const plan::Assert& step) { fail_unless(scalar(step.condition), step.status); }
  void operator()(const plan::BindSize& step) { bind(step.variable, scalar(step.source)); }
  void operator()(const plan::Allocate& step);
  void operator()(const plan::Adopt& step);
  void operator()(const plan::Unshare& step);
  void operator()(const plan::Release& step);
  void operator()(const plan::Assign& step);
  void operator()(const plan::If& step);
  void operator()(const plan::While& step);

  // host_objects.cpp
  void operator()(const plan::Construct& step);
  void operator()(const plan::Overwrite& step);
  void operator()(const plan::ReadTag& step);
  void operator()(const plan::Open& step);
  void operator()(const plan::Invoke& step);
  void operator()(const plan::Routine& /*step*/) {}

 private:
  /// A routine's last parameter is the words that bring its arguments, and then take its results.
  enum Parameter : uint8_t { context, arguments, results };
  using Buffers = std::span<const plan::BufferId>;

  // host.cpp
  void emit(const plan::Block& block);
  Value view_field(bool of_result, size_t position, size_t field);
  Value context_field(DType dtype, size_t field);
  Value service(DType result, size_t field, std::vector<Value> operands);
  Value read(const plan::Input& input);
  /// Holds a slot's value, or the address of a counted buffer or an object.
  tile::Variable cell(plan::BufferId id);
  Value scalar(plan::BufferId id) { return builder.load({plan[id].dtype}, pointer(id)); }
  bool is_object(plan::BufferId id) const { return plan[id].dtype == graph::object; }
  Value bytes_of(plan::BufferId id);
  void hold(plan::BufferId id, Value address);
  void retain(plan::BufferId id);
  void stop_on(Value outcome) { builder.return_if(differ(outcome, 0), outcome); }
  void stop_after(plan::Kernel kernel, Value outcome);
  void fail_unless(Value condition, int64_t failure);
  void describe_result(plan::BufferId id);

  // host_objects.cpp
  runtime::ObjectLayout layout_of(Buffers fields) const;
  /// Neither changes a count.
  void store_fields(Value words, Buffers fields);
  void load_fields(Value words, Buffers fields, const Shape& new_sizes);
  void retain_fields(Buffers fields);
  Value code_of(size_t routine);

  tile::Program& program_;
  const Routines& routines_;
  const decltype(Planning::launch)& launch_;
  std::map<plan::BufferId, tile::Variable> cells_;
  std::optional<tile::Variable> turns_left_;  // Until the next poll. Empty outside loops.
};

}  // namespace nybble::emit
