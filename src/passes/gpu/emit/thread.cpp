#include "passes/gpu/emit/thread.h"

#include <algorithm>

#include "passes/formats/formats.h"

namespace nybble::gpu {
namespace {

using plan::Axis;
using plan::Storage;

Value place(tile::Builder& builder, int64_t level) {
  return builder.add({.op = tile::Op::Place, .type = {i64}, .numbers = {level}});
}

bool can_fault(const plan::Stage& stage) {
  return std::ranges::any_of(stage.body, [](const plan::Expr& expr) { return expr.status != 0; });
}

void emit_map(Thread& thread, const plan::Stage& stage) {
  const Size vector = Size::variable("vector");
  thread.for_each_item(item_axes(stage, vector), {}, [&](Value is_real, Value /*member*/) {
    thread.builder.branch(is_real, [&] {
      const auto visit = [&](const emit::Vector& lanes) { emit::Body(thread, stage).at(lanes); };
      if (stage.axes.empty()) return visit({});
      at_vector(thread, stage.axes.back(), stage.lanes.main * vector, stage.lanes.main, visit);
    });
  });
}

void emit_stage(Thread& thread, const plan::Stage& stage) {
  if (!stage.swept) return emit_map(thread, stage);
  if (stage.stores[0].kind == plan::Store::Kind::Scan) return emit_scan(thread, stage);
  if (stage.stores[0].kind == plan::Store::Kind::Pairwise) return emit_pairwise(thread, stage);
  emit_reduction(thread, stage);
}

}  // namespace

Thread::Thread(const Scheduling& scheduling, emit::Frame& host, const plan::Kernel& kernel,
               const Target& target, std::string name)
    : Frame(scheduling.plan, target, std::move(name), {}),
      kernel(kernel),
      number(place(builder, 0)),
      scheduling_(scheduling),
      host_(host),
      block_(place(builder, 1)),
      spans_grid_(kernel.stages.size() == 1 && !kernel.product) {}

tile::Function Thread::emit() {
  const plan::Uses uses = uses_of(plan::Step{kernel});
  for (plan::BufferId id : uses.writes) pointers_[id] = locate(id, true);
  for (plan::BufferId id : uses.reads) {
    if (!pointers_.contains(id)) pointers_[id] = locate(id, false);
  }
  if (!kernel.rows.empty()) enter_tile();

  plan::Uses since_barrier;
  bool has_faults = false;
  if (kernel.product) {
    emit_product(*this);
    since_barrier.writes = {kernel.product->sums};
    for (const plan::Factor& factor : kernel.product->factors) has_faults |= can_fault(factor.stage);
  }
  for (const plan::Stage& stage : kernel.stages) {
    plan::Uses own = uses_of(stage);
    if (own.must_follow(since_barrier)) {
      barrier();
      since_barrier = {};
    }
    since_barrier.reads.merge(own.reads);
    since_barrier.writes.merge(own.writes);
    emit_stage(*this, stage);
    has_faults |= can_fault(stage);
  }
  if (has_faults) {
    const Value fault = status.get();
    builder.branch(differ(fault, 0), [&] {
      builder.store(add_parameter(handle, 0, 8, false), add_parameter(i64, 1, 1, false) + fault);
    });
  }

  tile::Function function = std::move(builder).finish();
  function.parameters = {handle, i64};
  for (Value argument : arguments_) function.parameters.push_back(argument.dtype());
  return function;
}

Value Thread::add_parameter(DType dtype, size_t position, int alignment, bool is_constant) {
  return builder.add({.op = tile::Op::Parameter,
                      .type = {dtype},
                      .numbers = {static_cast<int64_t>(position), alignment, is_constant ? 1 : 0}});
}

Value Thread::parameter(Value of_host, int alignment, bool is_constant) {
  // Two buffers that are the same memory are both only read, so they have one parameter.
  const size_t position = std::ranges::find(arguments_, of_host.id, &Value::id) - arguments_.begin();
  if (position == arguments_.size()) arguments_.push_back(of_host);
  return add_parameter(of_host.dtype(), fault_parameters + position, alignment, is_constant);
}

Value Thread::uniform(const Size& size) {
  return size.constant() ? builder.index(*size.constant()) : parameter(host_.size(size));
}

Value Thread::locate(plan::BufferId id, bool is_written) {
  const plan::Buffer& buffer = plan[id];
  const int bytes = buffer.dtype.bytes();
  if (buffer.storage == Storage::Scratch) return reserve_shared(element_count(buffer.shape) * bytes);
  if (buffer.storage == Storage::Table)
    return builder.add(
        {.op = tile::Op::Table, .type = {handle}, .numbers = {static_cast<int64_t>(buffer.position)}});
  if (!scheduling_.is_on_host(id)) {
    const bool is_counted = buffer.storage != Storage::Argument && buffer.storage != Storage::Given;
    const Value address = is_counted ? host_.builder.load({handle}, host_.pointer(id)) : host_.pointer(id);
    return parameter(address, scheduling_.alignment_of(id), !is_written);
  }
  // A scalar, or the parts of a complex one.
  const int64_t count = element_count(buffer.shape).constant().value();
  const DType bits = formats::unsigned_like(buffer.dtype);
  const Value copy = builder.local(count * bytes);
  for (int64_t i = 0; i < count; ++i) {
    const Value word = parameter(host_.builder.load({bits}, host_.address(id, i)).convert(u64));
    builder.store(offset(copy, i * bytes), word.convert(bits));
  }
  return copy;
}

Value Thread::reserve_shared(const Size& bytes) {
  const Value start = uniform(exact_div(shared_bytes_, widest_access).value()) * widest_access;
  shared_bytes_ = shared_bytes_ + widest_access * ceil_div(bytes, widest_access);
  return offset(builder.add({.op = tile::Op::Shared, .type = {handle}}), start);
}

void Thread::bind_digits(Value item, std::span<const Axis> axes, std::span<const Value> counts) {
  // Division is far quicker in 32 bits, which hold any count within a block, and that of the blocks.
  const DType counter = spans_grid_ ? u64 : u32;
  Value rest = item.convert(counter);
  for (size_t i = axes.size(); i-- > 0;) {
    const Value base = counts[i].convert(counter);
    const Value outer = i == 0 ? rest.like(0) : rest / base;
    bind(axes[i].variable, (rest - outer * base).convert(i64));
    rest = outer;
  }
}

void Thread::enter_tile() {
  const plan::Tiling& tiling = kernel.tiling.value();
  std::vector<Axis> axes = kernel.rows;
  axes.back() = {Size::variable("tile"), ceil_div(axes.back().extent, tiling.tile)};
  blocks_ = count_of(axes);
  std::vector<Value> counts;
  for (const Axis& axis : axes) counts.push_back(uniform(axis.extent));
  bind_digits(block_, axes, counts);
  const Value granules = size(axes.back().variable) * uniform(exact_div(tiling.tile, tiling.granule).value());
  bind(exact_div(tiling.begin, tiling.granule).value(), granules);
  bind(tiling.length, min(uniform(kernel.rows.back().extent) - size(tiling.begin), uniform(tiling.tile)));
}

void Thread::for_each_item(std::span<const Axis> axes, Team team,
                           const std::function<void(Value is_real, Value member)>& body) {
  // An extent that varies with an outer axis, as a chunk's does, is longest at the start.
  std::vector<Axis> bounds;
  std::vector<Value> counts;
  Substitution at_start;
  for (const Axis& axis : axes) {
    bounds.push_back({axis.variable, axis.extent.substitute(at_start)});
    counts.push_back(size(bounds.back().extent));
    at_start[axis.variable.id()] = 0;
  }
  const Value total = size(count_of(bounds));
  const int teams = block_threads / team.threads;
  const auto visit = [&](Value first) {
    const Value item = first + team_of(team);
    bind_digits(item, axes, counts);
    Value is_real = item < total;
    for (size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].extent != bounds[i].extent)
        is_real = is_real & (size(axes[i].variable) < size(axes[i].extent));
    }
    body(is_real, member_of(team));
  };
  if (!spans_grid_) return builder.loop(builder.index(0), total, teams, visit);
  blocks_ = ceil_div(count_of(bounds), teams);
  visit(block_ * teams);
}

void Thread::exchange_between_warps(std::span<Value> words, int distance) {
  if (!exchange_area_) {
    exchange_area_ = shared_bytes_;
    reserve_shared(block_threads * widest_access);
  }
  const Value area = offset(builder.add({.op = tile::Op::Shared, .type = {handle}}),
                            uniform(exact_div(*exchange_area_, widest_access).value()) * widest_access);
  const auto cell = [&](size_t word, Value owner) {
    return offset(area, (owner + word * block_threads) * 4);
  };
  for (size_t word = 0; word < words.size(); ++word) builder.store(cell(word, number), words[word]);
  barrier();
  for (size_t word = 0; word < words.size(); ++word)
    words[word] = builder.load({u32}, cell(word, number ^ distance));
  barrier();
}

Value Thread::exchange(Value value, int distance) {
  const DType dtype = value.dtype();
  if (dtype.is_bool()) return differ(exchange(value.convert(u8), distance), 0);
  const bool is_short = value.type().bytes() < 4;
  const DType whole = DType::integer(8 * std::min(value.type().bytes(), 4), false);
  const Value packed = value.as(whole).convert(u32);
  std::vector<Value> words;
  for (int lane = 0; lane < packed.lanes(); ++lane) words.push_back(packed.lane(lane));
  if (distance < warp_threads) {
    for (Value& word : words)
      word = builder.add(
          {.op = tile::Op::Exchange, .type = {u32}, .operands = {word.id}, .numbers = {distance}});
  } else {
    constexpr size_t at_once = widest_access / 4;
    for (size_t first = 0; first < words.size(); first += at_once)
      exchange_between_warps(std::span(words).subspan(first, std::min(at_once, words.size())), distance);
  }
  return (is_short ? words[0].convert(whole) : builder.concatenate(words)).as(dtype);
}

Value Thread::fold(Value value, Team team, const std::function<Value(Value, Value)>& combine) {
  for (int half = team.threads / 2; half > 0; half /= 2)
    value = combine(value, exchange(value, half * team.spacing));
  return value;
}

void at_vector(Thread& thread, const Axis& axis, const Size& first, int lanes,
               const std::function<void(const emit::Vector&)>& visit) {
  emit::Vector vector{.axis = axis.variable.id(), .first = first, .lanes = lanes};
  if (exact_div(axis.extent, lanes)) return visit(vector);
  const Value left = thread.size(axis.extent - first);
  thread.builder.branch(
      left >= lanes, [&] { visit(vector); },
      [&] {
        vector.count = left;
        visit(vector);
      });
}

std::vector<Axis> item_axes(const plan::Stage& stage, const Size& vector) {
  std::vector<Axis> axes = stage.axes;
  if (!axes.empty() && axes.back().variable.id() != stage.swept)
    axes.back() = {vector, ceil_div(axes.back().extent, stage.lanes.main)};
  std::erase_if(axes, [&](const Axis& axis) { return axis.variable.id() == stage.swept; });
  return axes;
}

}  // namespace nybble::gpu
