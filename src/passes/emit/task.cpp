#include "passes/emit/task.h"

#include <algorithm>
#include <utility>

#include "passes/emit/loops.h"
#include "passes/emit/product.h"
#include "runtime/block.h"

namespace nybble::emit {
namespace {

enum Parameter : uint8_t { closure, first_item, end_item, scratch };

using runtime::cache_line;
/// An unmasked tail writes at most this far past a buffer; an odd number of lines also staggers the buffers.
constexpr int64_t overrun_bytes = 5 * cache_line;
/// And a strided one reads at most this far past the last.
constexpr int64_t overread_bytes = 4096;

}  // namespace

Task::Task(Frame& host, const plan::Kernel& kernel, std::string name, Value cache_bytes)
    : Frame(host.plan, host.target, std::move(name), {handle, i64, i64, handle}),
      kernel(kernel),
      host_(host),
      uses_(uses_of(plan::Step{kernel})),
      cache_bytes_(cache_bytes) {}

Value Task::capture(Value of_host) {
  const auto position = std::ranges::find(captures_, of_host.id, &Value::id) - captures_.begin();
  if (position == std::ssize(captures_)) captures_.push_back(of_host);
  return builder.read(of_host.type(), offset(builder.parameter(closure), 8 * position));
}

Value Task::reserve_scratch(const Size& bytes) {
  const Value start = offset(builder.parameter(scratch), size(reserved_));
  reserved_ = reserved_ + cache_line * ceil_div(bytes, cache_line) + overrun_bytes;
  return start;
}

Size Task::scratch_bytes() const { return reserved_ == 0 ? reserved_ : reserved_ + overread_bytes; }

Value Task::pointer(plan::BufferId buffer) {
  if (plan[buffer].storage == plan::Storage::Scratch) return scratch_.at(buffer);
  Value& known = host_pointers_[buffer];
  if (!known) known = host_.pointer(buffer);
  return capture(known);
}

bool Task::is_fixed(plan::BufferId buffer) const {
  return plan[buffer].shape.empty() && !uses_.writes.contains(buffer);
}

Value Task::leaves_cache() { return size(kernel.tiling.value().traffic) > capture(cache_bytes_); }

Value Task::streams(plan::BufferId buffer) {
  if (plan[buffer].storage == plan::Storage::Scratch || uses_.reads.contains(buffer)) return {};
  // A small side result, such as the scales, fills its lines too slowly to stream.
  const Value traffic = size(kernel.tiling.value().traffic);
  const Value bytes = size(element_count(plan[buffer].shape) * plan[buffer].dtype.bytes());
  has_streamed_ = true;
  return leaves_cache() & (bytes * 16 >= traffic);
}

Size Task::items() const {
  if (kernel.rows.empty()) return 1;
  const std::span rows(kernel.rows);
  const plan::Tiling& tiling = kernel.tiling.value();
  const Size tiles = count_of(rows.first(rows.size() - 1)) * ceil_div(rows.back().extent, tiling.tile);
  // Empty rows need no visit, however many they are, unless they have sums.
  const auto sweeps = [](const plan::Stage& stage) { return stage.swept.has_value(); };
  return kernel.product || std::ranges::any_of(kernel.stages, sweeps) ? tiles : tiles * min(tiling.work, 1);
}

void Task::enter_item(Value item) {
  const plan::Tiling& tiling = kernel.tiling.value();
  const Value extent = size(kernel.rows.back().extent);
  const Value tile = size(tiling.tile);
  Value rest = item;
  const auto take_digit = [&](Value base, bool is_last) {
    const Value quotient = is_last ? builder.index(0) : rest / base;
    return std::exchange(rest, quotient) - quotient * base;
  };
  const Value begin = take_digit((extent + tile - 1) / tile, kernel.rows.size() == 1) * tile;
  bind(exact_div(tiling.begin, tiling.granule).value(), begin / tiling.granule);
  bind(tiling.length, min(tile, extent - begin));
  for (size_t row = kernel.rows.size() - 1; row-- > 0;) {
    bind(kernel.rows[row].variable, take_digit(size(kernel.rows[row].extent), row == 0));
  }
}

void Task::emit() {
  for (plan::BufferId id : uses_.writes) {
    const plan::Buffer& buffer = plan[id];
    if (buffer.storage != plan::Storage::Scratch) continue;
    scratch_[id] = reserve_scratch(element_count(buffer.shape) * buffer.dtype.bytes());
  }
  builder.loop(builder.parameter(first_item), builder.parameter(end_item), 1, [&](Value item) {
    if (!kernel.rows.empty()) enter_item(item);
    if (kernel.product) emit_product(*this);
    for (const plan::Stage& stage : kernel.stages) emit_stage(*this, stage);
  });
  if (has_streamed_) {
    builder.branch(leaves_cache(), [&] { builder.effect(tile::Op::Fence, {}); });
  }
  builder.effect(tile::Op::Return, {{status.get()}});
}

}  // namespace nybble::emit
