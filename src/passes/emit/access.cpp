#include "passes/emit/access.h"

#include <algorithm>
#include <bit>

#include "formats/scalar.h"
#include "passes/formats/lookup.h"
#include "passes/lane_pattern.h"
#include "runtime/block.h"

namespace nybble::emit {
namespace {

using Pattern = std::vector<int64_t>;

Pattern counting(int lanes, int64_t step = 1) {
  Pattern pattern(lanes);
  for (int lane = 0; lane < lanes; ++lane) pattern[lane] = lane * step;
  return pattern;
}

bool is_run(const Pattern& pattern) { return pattern == counting(static_cast<int>(pattern.size())); }
bool is_uniform(const Pattern& pattern) { return pattern == Pattern(pattern.size(), 0); }

std::optional<Pattern> pattern_of(const Vector& vector, const Size& position) {
  const auto is_chosen = [&](const auto& entry) { return position.mentions(entry.first); };
  if (std::ranges::any_of(vector.positions, is_chosen)) return std::nullopt;
  if (!vector.axis) return Pattern{0};
  return lane_pattern(position, *vector.axis, vector.first, vector.lanes);
}

Size at_first(const Vector& vector, const Size& position) {
  return vector.axis ? position.substitute({{*vector.axis, vector.first}}) : position;
}

/// Lanes that are out of range repeat the last one that is not.
Size at_lane(Frame& frame, const Vector& vector, const Size& position, int lane) {
  Substitution values;
  values[vector.axis.value()] =
      vector.first + (vector.count ? frame.name(min(vector.count - 1, lane)) : lane);
  for (const auto& [variable, chosen] : vector.positions) {
    if (position.mentions(variable)) values[variable] = frame.name(chosen.index.lane(lane).convert(i64));
  }
  return position.substitute(values);
}

Value lane_by_lane(Frame& frame, const Vector& vector, const Size& position,
                   const std::function<Value(const Size&)>& scalar) {
  std::vector<Value> lanes;
  lanes.reserve(vector.lanes);
  for (int lane = 0; lane < vector.lanes; ++lane)
    lanes.push_back(scalar(at_lane(frame, vector, position, lane)));
  return frame.builder.concatenate(lanes);
}

/// How far the stage's loads that interleave with this one lie before and after it.
std::pair<int64_t, int64_t> neighbours_of(const Frame& frame, const plan::Stage& stage,
                                          const plan::Access& access, int64_t step) {
  const Size position = frame.plan.offset_of(access);
  std::pair<int64_t, int64_t> reach;
  for (const plan::Expr& expr : stage.body) {
    if (expr.kind != plan::Expr::Kind::Load || expr.access.buffer != access.buffer) continue;
    const std::optional<int64_t> distance = (frame.plan.offset_of(expr.access) - position).constant();
    if (distance && std::abs(*distance) < std::abs(step))
      reach = {std::min(reach.first, *distance), std::max(reach.second, *distance)};
  }
  return reach;
}

/// Reads exactly the span of the pattern and its neighbours, who then all read the same, in equal pieces of
/// which the last overlaps. Then it picks the lanes.
Value load_and_shuffle(Frame& frame, plan::BufferId buffer, const Size& start, const Pattern& pattern,
                       std::pair<int64_t, int64_t> neighbours) {
  // Bools move as their bytes, since LLVM shuffles a mask one bit at a time.
  const DType stored = frame.plan[buffer].dtype;
  const DType dtype = stored.is_bool() ? u8 : stored;
  const int64_t lowest = std::ranges::min(pattern) + neighbours.first;
  const int64_t highest = std::ranges::max(pattern) + neighbours.second;
  const int64_t span = highest - lowest + 1;
  const int64_t piece =
      std::min<int64_t>(std::bit_floor(static_cast<uint64_t>(span)), frame.target.lanes_of(dtype.bytes()));
  const auto piece_start = [&](int64_t number) { return std::min(number * piece, span - piece); };
  std::vector<Value> pieces;
  for (int64_t number = 0; number * piece < span; ++number) {
    pieces.push_back(frame.builder.load({dtype, static_cast<int>(piece)},
                                        frame.address(buffer, start + lowest + piece_start(number))));
  }
  // The last two share their overlap equally, which tends to leave each half of a register one source.
  const int64_t last = std::ssize(pieces) - 1;
  const int64_t shared_until = (piece_start(last) + last * piece) / 2;
  Pattern picks;
  for (int64_t distance : pattern) {
    const int64_t number = distance - lowest >= shared_until ? last : (distance - lowest) / piece;
    picks.push_back(number * piece + distance - lowest - piece_start(number));
  }
  const Value picked = frame.builder.shuffle(pieces, picks);
  return stored.is_bool() ? differ(picked, 0) : picked;
}

/// Masked loads of as much of the span as `count` lanes reach, if the pattern takes even steps forward.
Value load_strided_tail(Frame& frame, plan::BufferId buffer, const Size& start, const Pattern& pattern,
                        Value count) {
  const DType dtype = frame.plan[buffer].dtype;
  const auto lanes = static_cast<int>(pattern.size());
  const int64_t step = pattern[1];
  if (frame.target.masked_bytes == 0 || dtype.bytes() < frame.target.masked_bytes || step <= 0 ||
      pattern != counting(lanes, step))
    return {};
  const Value span = (count - 1) * step + 1;
  std::vector<Value> pieces;
  for (int64_t first = 0; first <= pattern.back(); first += lanes) {
    pieces.push_back(frame.builder.load({dtype, lanes}, frame.address(buffer, start + first),
                                        min(max(span - first, 0), lanes)));
  }
  return frame.builder.shuffle(pieces, pattern);
}

/// Where each register's lanes are all one element, as a block's scale is, the loads themselves spread it.
Value load_spread(Frame& frame, plan::BufferId buffer, const Size& start, const Pattern& pattern) {
  const DType dtype = frame.plan[buffer].dtype;
  const int run = static_cast<int>(std::ranges::find_if(pattern, std::identity()) - pattern.begin());
  if (run < frame.target.lanes_of(4) || pattern.size() % run != 0) return {};
  std::vector<Value> runs;
  for (auto first = pattern.begin(); first != pattern.end(); first += run) {
    if (std::count(first, first + run, *first) != run) return {};
    const Value element =
        frame.builder.load({dtype.is_bool() ? u8 : dtype}, frame.address(buffer, start + *first));
    runs.push_back(dtype.is_bool() ? element.spread(4 * run).as(u32) : element.spread(run));
  }
  const Value all = frame.builder.concatenate(runs);
  return dtype.is_bool() ? differ(all, 0) : all;
}

/// Where the data chooses an element for each lane, along one axis.
Value load_chosen(Frame& frame, const Vector& vector, plan::BufferId buffer, const Size& position) {
  const DType dtype = frame.plan[buffer].dtype;
  if (frame.target.is_gpu() || frame.target.vector_bytes < 32 || dtype.is_bool()) return {};
  for (const auto& [variable, chosen] : vector.positions) {
    const std::optional<Size> step = position.coefficient_of(variable);
    const Size rest = position.substitute({{variable, 0}});
    const std::optional<Pattern> pattern = pattern_of(vector, rest);
    if (!step || !pattern || !is_uniform(*pattern) || pattern_of(vector, *step) != pattern) continue;
    const Value start = frame.address(buffer, at_first(vector, rest));
    const int64_t entries = chosen.extent.constant().value_or(0);
    if (*step == 1 && formats::fits_registers(frame.target, dtype, entries))
      return formats::look_up_in_memory(frame.target, {dtype, static_cast<int>(entries)}, start,
                                        chosen.index);

    if (!frame.target.gathers || dtype.bytes() < 4) return {};
    const Value offsets =
        *step == 1 ? chosen.index : chosen.index.convert(i64) * frame.size(at_first(vector, *step));
    return frame.builder.add(
        {.op = tile::Op::Gather, .type = {dtype, vector.lanes}, .operands = {start.id, offsets.id}});
  }
  return {};
}

void store_run(Frame& frame, plan::BufferId buffer, const Size& start, Value value, Value count) {
  constexpr int narrowest_stream = 16;
  tile::Builder& builder = frame.builder;
  const Value pointer = frame.address(buffer, start);
  const int bytes = value.type().bytes();
  const Value streams = !count && bytes >= narrowest_stream ? frame.streams(buffer) : Value{};
  if (!streams) {
    builder.store(pointer, value, count);
    return;
  }
  const auto stream_in = [&](int piece, const std::function<void()>& otherwise) {
    // One test covers both conditions: where the kernel does not stream, no address passes.
    const Value forbidden =
        select(streams, builder.index(std::min(piece, frame.target.vector_bytes) - 1), -1);
    const auto stream = [&] {
      const int size = value.dtype().bytes();
      for (int byte = 0; byte < bytes; byte += piece)
        builder.effect(tile::Op::Stream, {{offset(pointer, byte), value.slice(byte / size, piece / size)}});
    };
    builder.branch(equal(pointer.as(i64) & forbidden, 0), stream, otherwise);
  };
  const auto plain = [&] { builder.store(pointer, value); };
  // A destination from malloc is aligned to no more than the narrowest.
  const bool may_be_loose = frame.plan[buffer].storage == plan::Storage::Given && bytes > narrowest_stream &&
                            !value.dtype().is_bool();
  stream_in(bytes, [&] { may_be_loose ? stream_in(narrowest_stream, plain) : plain(); });
}

/// Joins neighbouring lanes until they fill whole bytes, then closes the gaps.
void store_packed(Frame& frame, const Vector& vector, const plan::Stage& stage, const Write& write) {
  const int bits = write.value.dtype().bits();
  Value codes = write.value.as(u8).spread(vector.lanes);
  if (vector.count) codes = select(vector.mask(u8), codes, 0);
  int filled = bits;
  for (int width = 8; filled % 8 != 0; width *= 2, filled *= 2) {
    const Value pairs = codes.as(DType::integer(2 * width, false));
    const int64_t low = (int64_t{1} << filled) - 1;
    if (width == 8 && bits < 7) {
      const Value weights = frame.builder.constant(pairs.type(), 1 | (1 << (8 + bits)));
      codes = add_pairs(codes, weights.as(i8)).as(u16);
    } else {
      codes = (pairs & low) | ((pairs >> (width - filled)) & (low << filled));
    }
  }
  const int bytes = vector.lanes * bits / 8;
  Pattern picks(std::bit_ceil(static_cast<unsigned>(bytes)));
  for (int byte = 0; byte < bytes; ++byte) {
    picks[byte] = byte / (filled / 8) * codes.dtype().bytes() + byte % (filled / 8);
  }
  const Value packed = filled == 8 ? codes.convert(u8) : frame.builder.shuffle({{codes.as(u8)}}, picks);
  Value count = packed.lanes() == bytes ? Value{} : frame.builder.index(bytes);
  if (vector.count) count = (vector.count * bits + 7) / 8;
  const Size start = floor_div(at_first(vector, frame.plan.offset_of(stage, *write.store)), 8);
  store_run(frame, write.store->access.buffer, start, packed, count);
}

/// Stores the writes as whole vectors, if between them they cover a run of memory once.
bool store_together(Frame& frame, const Vector& vector, std::span<const Write> writes) {
  const plan::Store& leader = *writes[0].store;
  const Size start = at_first(vector, frame.plan.offset_of(leader.access));
  const Value count = leader.may_overrun ? Value{} : vector.count;
  const auto ways = static_cast<int64_t>(writes.size());
  Pattern places;
  std::vector<Value> values;
  for (const Write& write : writes) {
    const Size position = frame.plan.offset_of(write.store->access);
    const std::optional<Pattern> pattern = pattern_of(vector, position);
    const std::optional<int64_t> shift = (at_first(vector, position) - start).constant();
    if (!pattern || !shift) return false;
    for (int64_t distance : *pattern) places.push_back(*shift + distance);
    values.push_back(write.value.spread(vector.lanes));
  }
  const int64_t lowest = std::ranges::min(places);
  Pattern picks(places.size(), -1);
  for (int64_t source = 0; source < std::ssize(places); ++source) {
    const int64_t place = places[source] - lowest;
    if (place >= std::ssize(picks) || picks[place] >= 0) return false;
    // A tail can stop early only if the lanes in range come first.
    if (count && place / ways != source % vector.lanes) return false;
    picks[place] = source;
  }
  for (int64_t first = 0; first < std::ssize(picks); first += vector.lanes) {
    const Value piece =
        frame.builder.shuffle(values, Pattern(picks.begin() + first, picks.begin() + first + vector.lanes));
    const Value part = count && ways > 1 ? min(max(count * ways - first, 0), vector.lanes) : count;
    store_run(frame, leader.access.buffer, start + lowest + first, piece, part);
  }
  return true;
}

void prefetch_run(Frame& frame, plan::BufferId buffer, const Size& start, int64_t elements) {
  using runtime::cache_line;
  const Value address = frame.address(buffer, start);
  for (int64_t byte = 0; byte < elements * frame.plan[buffer].dtype.bytes(); byte += cache_line) {
    frame.builder.effect(tile::Op::Prefetch, {{offset(address, byte)}});
  }
}

void scatter(Frame& frame, const Vector& vector, const Write& write) {
  const Size position = frame.plan.offset_of(write.store->access);
  const Value value = write.value.spread(vector.lanes);
  // Backwards, so that the last lane in range overwrites those that were sent to its place.
  for (int lane = vector.lanes; lane-- > 0;) {
    frame.builder.store(frame.address(write.store->access.buffer, at_lane(frame, vector, position, lane)),
                        value.lane(lane));
  }
}

}  // namespace

Value Vector::mask(DType dtype) const {
  const DType counter = DType::integer(8 * dtype.bytes(), true);
  return count.builder->constants(counter, counting(lanes)) < count.convert(counter);
}

std::optional<Size> start_of_run(const Vector& vector, const Size& position, int64_t step) {
  if (pattern_of(vector, position) != counting(vector.lanes, step)) return std::nullopt;
  return at_first(vector, position);
}

void prefetch(Frame& frame, const Vector& vector, std::span<const plan::Prefetch> hints) {
  for (const plan::Prefetch& hint : hints) {
    const int64_t step = vector.axis && hint.offset.coefficient_of(*vector.axis) == Size(2) ? 2 : 1;
    const auto ask = [&] {
      prefetch_run(frame, hint.buffer, at_first(vector, hint.offset), step * vector.lanes);
    };
    const Value streams = frame.streams(hint.buffer);
    streams ? frame.builder.branch(~streams, ask) : ask();
  }
}

void prefetch_loads(Frame& frame, const Vector& vector, const plan::Stage& stage) {
  if (std::ranges::any_of(stage.body, [](const plan::Expr& expr) { return expr.variable != 0; })) return;
  for (const plan::Expr& expr : stage.body) {
    if (expr.kind != plan::Expr::Kind::Load) continue;
    const Size position = frame.plan.offset_of(expr.access);
    const std::optional<Pattern> pattern = pattern_of(vector, position);
    if (!pattern || !is_compact(*pattern) || is_uniform(*pattern)) continue;
    prefetch_run(frame, expr.access.buffer, at_first(vector, position), std::ranges::max(*pattern) + 1);
  }
}

Value index_value(Frame& frame, const Vector& vector, const Size& position, DType dtype) {
  const auto scalar = [&](const Size& size) { return frame.size(size).convert(dtype); };
  std::optional<Pattern> pattern = pattern_of(vector, position);
  if (!pattern) return lane_by_lane(frame, vector, position, scalar);
  const Value first = scalar(at_first(vector, position));
  if (is_uniform(*pattern)) return first;
  for (int64_t& distance : *pattern) distance = static_cast<int64_t>(from_integer(distance, dtype));
  return first + frame.builder.constants(dtype, *pattern);
}

Value load(Frame& frame, const Vector& vector, const plan::Stage& stage, const plan::Access& access) {
  const plan::Buffer& buffer = frame.plan[access.buffer];
  const auto scalar = [&](const Size& offset) {
    const Value pointer = frame.address(access.buffer, offset);
    return frame.is_fixed(access.buffer) ? frame.builder.read({buffer.dtype}, pointer)
                                         : frame.builder.load({buffer.dtype}, pointer);
  };
  const Size position = frame.plan.offset_of(access);
  std::optional<Pattern> pattern = pattern_of(vector, position);
  if (!pattern || !is_compact(*pattern)) {
    const Value gathered = load_chosen(frame, vector, access.buffer, position);
    return gathered ? gathered : lane_by_lane(frame, vector, position, scalar);
  }

  const Size start = at_first(vector, position);
  if (is_uniform(*pattern)) return scalar(start);
  const bool is_padded =
      !frame.target.is_gpu() && buffer.storage == plan::Storage::Scratch && std::ranges::min(*pattern) == 0;
  const Value count = is_padded ? Value{} : vector.count;
  if (is_run(*pattern)) {
    return frame.builder.load({buffer.dtype, vector.lanes}, frame.address(access.buffer, start), count);
  }
  if (const Value spread = count ? Value{} : load_spread(frame, access.buffer, start, *pattern))
    return spread;
  if (count && !count.code()) {
    const Value strided = load_strided_tail(frame, access.buffer, start, *pattern, count);
    return strided ? strided : lane_by_lane(frame, vector, position, scalar);
  }
  if (count) std::fill(pattern->begin() + static_cast<ptrdiff_t>(count.code().value()), pattern->end(), 0);
  return load_and_shuffle(frame, access.buffer, start, *pattern,
                          neighbours_of(frame, stage, access, (*pattern)[1]));
}

void store(Frame& frame, const Vector& vector, const plan::Stage& stage, std::span<const Write> writes) {
  std::map<plan::BufferId, std::vector<Write>> by_buffer;
  for (const Write& write : writes) by_buffer[write.store->access.buffer].push_back(write);
  for (const auto& [buffer, group] : by_buffer) {
    if (group.size() > 1 && store_together(frame, vector, group)) continue;
    for (const Write& write : group) {
      if (write.store->kind == plan::Store::Kind::Packed) {
        store_packed(frame, vector, stage, write);
      } else if (!store_together(frame, vector, {&write, 1})) {
        scatter(frame, vector, write);
      }
    }
  }
}

}  // namespace nybble::emit
