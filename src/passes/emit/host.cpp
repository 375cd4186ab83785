#include "passes/emit/host.h"

#include <cstddef>
#include <set>

#include "passes/emit/body.h"
#include "passes/emit/task.h"
#include "runtime/abi.h"

namespace nybble::emit {

using plan::BufferId;
using plan::Storage;
using runtime::Context;
using runtime::View;

Host::Host(const Planning& planning, tile::Program& program, const Routines& routines, std::string name)
    : Frame(planning.plan, planning.target, std::move(name), {handle, handle, handle}),
      program_(program),
      routines_(routines),
      launch_(planning.launch) {}

void Host::emit_entry() {
  for (const plan::Input& input : plan.inputs) bind(input.variable, read(input));
  for (const plan::Check& check : plan.entry_checks) (*this)(check);
  for (const auto& [variable, value] : plan.derived_sizes) bind(variable, size(value));
  Value fits = builder.constant({boolean}, 1);
  for (const SizeFact& guard : plan.guards) fits = fits & holds(guard);
  builder.return_if(~fits, builder.index(runtime::wrong_size_class));

  emit(plan.body);
  for (size_t id = 0; id < plan.buffers.size(); ++id) {
    if (plan.buffers[id].storage == Storage::Result) describe_result(static_cast<BufferId>(id));
  }
  builder.effect(tile::Op::Return, {{builder.index(0)}});
}

Value Host::pointer(BufferId id) {
  const plan::Buffer& buffer = plan[id];
  if (buffer.storage == Storage::Slot) return cell(id).address;
  if (buffer.storage == Storage::Table) {
    return builder.add(
        {.op = tile::Op::Table, .type = {handle}, .numbers = {static_cast<int64_t>(buffer.position)}});
  }
  if (buffer.storage != Storage::Argument && buffer.storage != Storage::Given) return cell(id).get();
  return builder.read({handle},
                      view_field(buffer.storage == Storage::Given, buffer.position, offsetof(View, data)));
}

void Host::operator()(const plan::Kernel& kernel) {
  if (const Value outcome = launch_ ? launch_(*this, kernel) : Value{}) return stop_on(outcome);
  if (!kernel.tiling) {
    for (const plan::Stage& stage : kernel.stages) Body(*this, stage).at({});
    stop_after(kernel, status.get());
    return;
  }
  if (count_of(kernel.rows) == 0) return;
  const auto number = static_cast<int64_t>(program_.functions.size());
  Task task(*this, kernel, plan.name + ".kernel" + std::to_string(number),
            context_field(i64, offsetof(Context, cache_bytes)));
  task.emit();
  const Value closure = builder.local(8 * std::ssize(task.captures()) + 8);
  for (int64_t i = 0; i < std::ssize(task.captures()); ++i)
    builder.store(offset(closure, 8 * i), task.captures()[i]);
  const Value function = builder.add({.op = tile::Op::Task, .type = {handle}, .numbers = {number}});
  stop_after(kernel, service(i64, offsetof(Context, parallel_for),
                             {function, closure, size(task.items()), size(kernel.tiling->work),
                              size(task.scratch_bytes())}));
  program_.functions.push_back(std::move(task.builder).finish());
}

void Host::operator()(const plan::Allocate& step) {
  hold(step.buffer, service(handle, offsetof(Context, allocate), {bytes_of(step.buffer)}));
}
void Host::operator()(const plan::Unshare& step) {
  hold(step.buffer,
       service(handle, offsetof(Context, make_unique), {pointer(step.buffer), bytes_of(step.buffer)}));
}
void Host::operator()(const plan::Release& step) {
  service(i64, is_object(step.buffer) ? offsetof(Context, release_object) : offsetof(Context, release),
          {pointer(step.buffer)});
}

void Host::operator()(const plan::Adopt& step) {
  service(i64, offsetof(Context, adopt), {pointer(step.argument), bytes_of(step.buffer)});
  cell(step.buffer).set(pointer(step.argument));
}

/// Slots have no count, and nor do the arguments' objects while the call runs.
void Host::retain(BufferId id) {
  if (plan[id].storage != Storage::Heap) return;
  service(i64, is_object(id) ? offsetof(Context, retain_object) : offsetof(Context, retain), {pointer(id)});
}

void Host::operator()(const plan::Assign& step) {
  cell(step.to).set(is_object(step.from) ? pointer(step.from) : cell(step.from).get());
  retain(step.from);
}

void Host::operator()(const plan::If& step) {
  builder.branch(scalar(step.condition), [&] { emit(step.then_block); }, [&] { emit(step.else_block); });
}

void Host::operator()(const plan::While& step) {
  // Nested loops share the count, or short ones could multiply to a long time without a poll.
  const bool is_outermost = !turns_left_;
  const Value interval = builder.index(runtime::turns_between_polls);
  const tile::Variable turns_left =
      is_outermost ? turns_left_.emplace(builder.variable(interval)) : *turns_left_;
  builder.loop_while([&] { return scalar(step.condition); },
                     [&] {
                       const Value left = turns_left.get() - 1;
                       turns_left.set(left);
                       builder.branch(equal(left, 0), [&] {
                         stop_on(service(i64, offsetof(Context, poll), {}));
                         turns_left.set(interval);
                       });
                       emit(step.body);
                     });
  if (is_outermost) turns_left_.reset();
}

void Host::emit(const plan::Block& block) {
  for (const plan::Step& step : block) std::visit(*this, step.action);
}

Value Host::view_field(bool of_result, size_t position, size_t field) {
  return offset(builder.parameter(of_result ? results : arguments),
                static_cast<int64_t>(position * sizeof(View) + field));
}

Value Host::context_field(DType dtype, size_t field) {
  return builder.read({dtype}, offset(builder.parameter(context), static_cast<int64_t>(field)));
}

Value Host::service(DType result, size_t field, std::vector<Value> operands) {
  operands.insert(operands.begin(), builder.parameter(context));
  return builder.call(result, context_field(handle, field), std::move(operands));
}

Value Host::read(const plan::Input& input) {
  const auto field = [&](DType dtype, size_t place) {
    return builder.load({dtype}, view_field(input.of_result, input.position, place + 8 * input.axis));
  };
  switch (input.field) {
    case plan::Input::Field::Extent: return field(i64, offsetof(View, shape));
    case plan::Input::Field::Stride: return field(i64, offsetof(View, strides));
    case plan::Input::Field::IsPacked: return field(boolean, offsetof(View, packed)).convert(i64);
    case plan::Input::Field::IsGiven: return differ(field(i64, offsetof(View, data)), 0).convert(i64);
    case plan::Input::Field::Threads: break;
  }
  return context_field(i64, offsetof(Context, threads));
}

tile::Variable Host::cell(BufferId id) {
  const auto [place, is_new] = cells_.try_emplace(id);
  if (is_new) place->second = builder.variable({plan[id].storage == Storage::Slot ? plan[id].dtype : handle});
  return place->second;
}

/// Negative if it overflows, which broadcasting can make it do.
Value Host::bytes_of(BufferId id) {
  const plan::Buffer& buffer = plan[id];
  Value estimate = builder.index(buffer.dtype.bytes()).convert(f64);
  for (const Size& extent : buffer.shape) estimate = estimate * size(extent).convert(f64);
  return select(estimate < 0x1p62, size(element_count(buffer.shape) * buffer.dtype.bytes()), -1);
}

void Host::hold(BufferId id, Value address) {
  builder.return_if(equal(address.as(i64), 0), builder.index(runtime::out_of_memory));
  cell(id).set(address);
}

/// A kernel gives only a status, and the message of a bad index also needs the size of its axis.
void Host::stop_after(plan::Kernel kernel, Value outcome) {
  std::set<int64_t> failures;
  plan::for_each_stage(kernel, [&](const plan::Stage& stage) {
    for (const plan::Expr& expr : stage.body) {
      if (expr.kind == plan::Expr::Kind::Position) failures.insert(expr.status);
    }
  });
  for (const int64_t failure : failures) fail_unless(differ(outcome, failure), failure);
  stop_on(outcome);
}

void Host::fail_unless(Value condition, int64_t failure) {
  builder.branch(~condition, [&] {
    const Shape& sizes = plan.failures[failure - 1].message.sizes;
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto place = static_cast<int64_t>(offsetof(Context, failure_sizes) + 8 * i);
      builder.store(offset(builder.parameter(context), place), size(sizes[i]));
    }
    builder.effect(tile::Op::Return, {{builder.index(failure)}});
  });
}

void Host::describe_result(BufferId id) {
  const plan::Buffer& buffer = plan[id];
  const auto set = [&](size_t field, Value value) {
    builder.store(view_field(true, buffer.position, field), value);
  };
  set(offsetof(View, data), pointer(id));
  set(offsetof(View, rank), builder.index(std::ssize(buffer.shape)));
  set(offsetof(View, packed), builder.constant({boolean}, 0));
  set(offsetof(View, is_object), builder.constant({boolean}, is_object(id) ? 1 : 0));
  for (size_t axis = 0; axis < buffer.shape.size(); ++axis) {
    set(offsetof(View, shape) + 8 * axis, size(buffer.shape[axis]));
    set(offsetof(View, strides) + 8 * axis, size(buffer.strides.value()[axis]));
  }
}

}  // namespace nybble::emit

namespace nybble {

tile::Program emit_tiles(const Planning& planning) {
  tile::Program program{
      .target = planning.target, .tables = planning.plan.tables, .failures = planning.plan.failures};
  // Routines may call each other, so their places come first.
  emit::Host::Routines places;
  std::vector<const plan::Routine*> routines;
  for (const plan::Step& step : planning.plan.body) {
    if (const auto* routine = std::get_if<plan::Routine>(&step.action)) {
      places.emplace(routine->number, routines.size());
      routines.push_back(routine);
    }
  }
  program.functions.resize(routines.size());
  for (size_t i = 0; i < routines.size(); ++i) {
    emit::Host host(planning, program, places,
                    planning.plan.name + ".routine" + std::to_string(routines[i]->number));
    host.emit_routine(*routines[i]);
    program.functions[i] = std::move(host.builder).finish();
  }
  emit::Host host(planning, program, places, planning.plan.name);
  host.emit_entry();
  program.functions.push_back(std::move(host.builder).finish());
  return program;
}

}  // namespace nybble
