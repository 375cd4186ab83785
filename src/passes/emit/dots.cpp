// A product with a few held lines. Each streamed line is decoded in registers, once, and meets them all.
//
// The depth goes in slices whose held words fit the first cache, and a few streamed lines meet each in turn.
//
// A sum does not care in what order its terms come. So packed nibbles are decoded in whatever order is
// quickest, and the held lines, which are small, are laid out in that order instead.
#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "formats/scalar.h"
#include "passes/emit/product.h"
#include "passes/formats/lookup.h"

namespace nybble::emit {
namespace {

using Order = std::vector<int64_t>;

/// How far ahead of the arithmetic the streamed factor is asked for, in bytes.
constexpr int64_t prefetch_bytes = 2048;
/// Of the held words of one slice, and how many streamed lines meet them before the next slice is loaded.
constexpr int64_t slice_bytes = 32768;
constexpr int64_t lines_in_turn = 32;
/// Independent sums for each held line hide the latency of adding.
constexpr int most_chains = 4;

class Dots {
 public:
  explicit Dots(Task& task)
      : task_(task),
        builder_(task.builder),
        product_(task.kernel.product.value()),
        streamed_(product_.factors[0]),
        held_(product_.factors[1]),
        total_(task.plan[product_.sums].dtype),
        word_(product_.group == 1 ? total_ : i32),
        lanes_(task.target.lanes_of(word_.bytes())),
        chunk_(2 * task.target.vector_bytes),
        chunks_(ceil_div(streamed_.depth().extent, chunk_)),
        element_(streamed_.stage[streamed_.stage.stores[0].value]),
        in_order_(chunk_) {
    std::iota(in_order_.begin(), in_order_.end(), 0);
  }

  void emit() {
    const Value first = task_.size(task_.kernel.tiling.value().begin);
    task_.bind(streamed_.lines().variable, first);
    const Vector probe{
        .axis = streamed_.depth().variable.id(), .first = chunk_ * task_.name(first), .lanes = chunk_};
    order_ = nibbles_of(task_, streamed_.stage, probe) ? formats::scrambled_order(task_.target, table())
                                                       : in_order_;

    words_ = task_.reserve_scratch(chunks_ * chunk_bytes());
    for (int line = 0; line < product_.held_tile; ++line) lines_.push_back(decode_held(line));
    // Streamed lines that go together are far apart, so that each continues a stream of its own.
    const Value length = task_.size(task_.kernel.tiling.value().length);
    const Value gap = (length + product_.register_lines - 1) / product_.register_lines;
    builder_.loop(builder_.index(0), gap, lines_in_turn, [&](Value group) {
      for_each_slice([&](const Slice& slice) {
        builder_.loop(group, min(gap, group + lines_in_turn), 1, [&](Value line) {
          std::vector<Value> lines;
          for (int stream = 0; stream < product_.register_lines; ++stream) {
            lines.push_back(line + gap * stream);
            if (streamed_.scales) decode_scales(source_of(lines.back()), stream, slice);
          }
          multiply(lines, slice);
        });
      });
    });
  }

 private:
  struct Slice {
    Size first;
    Size length;
  };

  /// Scratch for one held line.
  struct Line {
    int words;        // Its first register in each chunk of `words_`.
    int corrections;  // Likewise, with a vector for each part of the chunk.
    Value own_scales;
    std::vector<Value> scales;  // With those of each present streamed line.
  };

  /// Registers of a chunk that share a sum, because each lane stays within one step throughout.
  struct Part {
    std::vector<int> registers;
    Order steps;  // Of each lane, from the chunk's first.
  };

  formats::Table table() const { return {element_.dtype, element_.table}; }
  int registers() const { return chunk_ / product_.group / lanes_; }
  int64_t register_bytes() const { return task_.target.vector_bytes; }

  /// A line past the tile repeats its last, and leaves its sums in a spare place.
  Value source_of(Value line) const {
    const plan::Tiling& tiling = task_.kernel.tiling.value();
    return task_.size(tiling.begin) + min(line, task_.size(tiling.length - 1));
  }

  std::vector<Part> parts_of(const Order& order) const {
    const bool is_scaled = streamed_.scales || held_.scales;
    const size_t longest =
        is_scaled || product_.group > 1 ? most_chains : std::max(1, registers() / most_chains);
    std::vector<Part> parts;
    for (int number = 0; number < registers(); ++number) {
      Order steps(lanes_);
      for (int lane = 0; lane < lanes_ && is_scaled; ++lane) {
        steps[lane] = order[static_cast<size_t>(number * lanes_ + lane) * product_.group] / product_.step;
      }
      auto part = std::ranges::find_if(
          parts, [&](const Part& other) { return other.steps == steps && other.registers.size() < longest; });
      if (part == parts.end()) part = parts.insert(part, {{}, steps});
      part->registers.push_back(number);
    }
    return parts;
  }

  void for_each_slice(const std::function<void(const Slice&)>& body) const {
    const Size& depth = streamed_.depth().extent;
    const auto most = static_cast<int64_t>(
        std::bit_floor<uint64_t>(slice_bytes * product_.group / word_.bytes() / product_.held_tile));
    const int64_t unit = exact_div(depth, chunk_) ? chunk_ : 1;
    builder_.loop(builder_.index(0), max(task_.size(ceil_div(depth, most)), 1), 1, [&](Value number) {
      const Size first = most * task_.name(number);
      body({first, unit * task_.name(min(task_.size(depth - first), most) / unit)});
    });
  }

  void along_depth(const plan::Factor& factor, const Slice& slice,
                   const std::function<void(const Vector&, Value chunk)>& body) const {
    for_each_vector(task_, factor.depth().variable.id(), slice.first, slice.length,
                    {.main = chunk_, .tail = chunk_},
                    [&](const Vector& vector) { body(vector, task_.size(floor_div(vector.first, chunk_))); });
  }

  /// Past the end the held words are zero, which cancels any entry of the table but an infinity or a NaN.
  const Order& order_at(const Vector& vector) const {
    const auto is_finite = [&](int64_t code) {
      return product_.group > 1 || !element_.dtype.is_float() ||
             std::isfinite(to_double(code, element_.dtype));
    };
    return !vector.count || std::ranges::all_of(element_.table, is_finite) ? order_ : in_order_;
  }

  int line_registers() const { return registers() * (product_.offset != 0 ? 2 : 1); }
  int64_t chunk_bytes() const { return product_.held_tile * line_registers() * register_bytes(); }

  Value in_chunk(int start, Value chunk, int number) const {
    return offset(offset(words_, chunk * chunk_bytes()), (start + number) * register_bytes());
  }

  /// Scales are zero from the last step to the end of the last chunk.
  Value reserve_scales() const {
    const Size steps = ceil_div(streamed_.depth().extent, product_.step);
    const Value scales = task_.reserve_scratch((steps + 2 * lanes_ + chunk_) * total_.bytes());
    builder_.store(offset(scales, task_.size(steps * total_.bytes())),
                   builder_.constant({total_, chunk_ / 8}, 0));
    return scales;
  }

  Line decode_held(int number) const {
    Line line{.words = number * line_registers(), .corrections = number * line_registers() + registers()};
    // Lines past the last repeat it.
    const Value source = min(task_.size(product_.held_begin + number), task_.size(held_.lines().extent - 1));
    task_.bind(held_.lines().variable, source);
    const Body body = before_loops(task_, held_.stage, {held_.depth().variable.id()});
    along_depth(held_, {0, held_.depth().extent}, [&](const Vector& vector, Value chunk) {
      const Value words =
          builder_.shuffle({{factor_at(body, held_.stage, vector)}}, order_at(vector)).as(word_);
      builder_.store(in_chunk(line.words, chunk, 0), words);
      if (product_.offset == 0) return;
      for (const Part& part : parts_of(order_at(vector))) {
        std::vector<Value> members;
        members.reserve(part.registers.size());
        for (int member : part.registers) members.push_back(words.slice(member * lanes_, lanes_));
        builder_.store(in_chunk(line.corrections, chunk, part.registers[0]),
                       offset_correction(task_, members));
      }
    });
    if (held_.scales) {
      line.own_scales = reserve_scales();
      decode_line(task_, *held_.scales, source, 0, held_.scales->axes.back().extent, lanes_, line.own_scales);
    }
    for (int stream = 0; stream < product_.register_lines; ++stream) {
      const bool is_shared = !held_.scales && number > 0;
      line.scales.push_back(!streamed_.scales ? line.own_scales
                            : is_shared       ? lines_[0].scales[stream]
                                              : reserve_scales());
    }
    return line;
  }

  void decode_scales(Value line, int stream, const Slice& slice) const {
    const Size first = floor_div(slice.first, product_.step);
    const plan::Stage& stage = *streamed_.scales;
    for_each_in_line(task_, stage, line, first, ceil_div(slice.length, product_.step), lanes_,
                     [&](Value position, Value scales) {
                       const Value at = (task_.size(first) + position) * total_.bytes();
                       for (const Line& held : std::span(lines_).first(held_.scales ? lines_.size() : 1)) {
                         builder_.store(offset(held.scales[stream], at),
                                        held.own_scales ? scales * builder_.load(scales.type(),
                                                                                 offset(held.own_scales, at))
                                                        : scales);
                       }
                     });
  }

  Value scales_of(Value scales, const Part& part, Value chunk) const {
    const auto [lowest, highest] = std::ranges::minmax(part.steps);
    const auto span = static_cast<int>(std::bit_ceil(static_cast<uint64_t>(highest - lowest + 1)));
    Order picks = part.steps;
    for (int64_t& pick : picks) pick -= lowest;
    const Value at = offset(scales, chunk * (chunk_ / product_.step * total_.bytes()));
    return builder_.shuffle({{builder_.load({total_, span}, offset(at, lowest * total_.bytes()))}}, picks);
  }

  Value add_part(Value total, Value words, const Line& line, Value scales, const Part& part,
                 Value chunk) const {
    const bool is_direct = !scales && word_ == total_ && product_.offset == 0;
    Value start = is_direct ? total : Value{};
    if (product_.offset != 0)
      start = builder_.load({i32, lanes_}, in_chunk(line.corrections, chunk, part.registers[0]));
    ProductSum sum(task_, start);
    for (int member : part.registers) {
      sum.add(words.slice(member * lanes_, lanes_),
              builder_.load({word_, lanes_}, in_chunk(line.words, chunk, member)));
    }
    if (is_direct) return sum.total();
    return add_scaled(task_, total, sum.total().convert(total_),
                      scales ? scales_of(scales, part, chunk) : scales);
  }

  Value decode_streamed(const Vector& vector) const {
    Vector ahead = vector;
    ahead.first = vector.first + 8 * prefetch_bytes / std::bit_ceil<unsigned>(streamed_.bits);
    prefetch_loads(task_, ahead, streamed_.stage);
    Vector whole = vector;
    whole.count = {};
    const Value nibbles = order_at(vector) == in_order_ ? Value{} : nibbles_of(task_, streamed_.stage, whole);
    if (!nibbles) return factor_at(Body(task_, streamed_.stage), streamed_.stage, vector).as(word_);
    const Value bytes = builder_.load({u8, task_.target.vector_bytes}, nibbles,
                                      vector.count ? (vector.count + 1) / 2 : Value{});
    return formats::look_up_scrambled(task_.target, table(), bytes).as(word_);
  }

  void multiply(std::span<const Value> lines, const Slice& slice) const {
    const auto chains = static_cast<size_t>(std::max<int64_t>(1, most_chains / product_.held_tile));
    const size_t used = std::min(chains, parts_of(order_).size());
    std::vector<tile::Variable> totals(lines.size() * lines_.size() * used);
    for (tile::Variable& total : totals) total = builder_.variable(builder_.constant({total_, lanes_}, 0));
    const auto total_of = [&](size_t stream, size_t held, size_t chain) {
      return totals[(stream * lines_.size() + held) * used + chain % used];
    };

    along_depth(streamed_, slice, [&](const Vector& vector, Value chunk) {
      const std::vector<Part> parts = parts_of(order_at(vector));

      for (size_t stream = 0; stream < lines.size(); ++stream) {
        task_.bind(streamed_.lines().variable, source_of(lines[stream]));
        const Value words = decode_streamed(vector);
        for (size_t part = 0; part < parts.size(); ++part) {
          for (size_t held = 0; held < lines_.size(); ++held) {
            const tile::Variable total = total_of(stream, held, part);
            total.set(
                add_part(total.get(), words, lines_[held], lines_[held].scales[stream], parts[part], chunk));
          }
        }
      }
    });

    const Value is_first = equal(task_.size(slice.first), 0);

    for (size_t stream = 0; stream < lines.size(); ++stream) {
      for (size_t held = 0; held < lines_.size(); ++held) {
        Value sum = total_of(stream, held, 0).get();
        for (size_t chain = 1; chain < used; ++chain) sum = sum + total_of(stream, held, chain).get();
        for (int half = lanes_ / 2; half > 0; half /= 2) sum = sum.slice(0, half) + sum.slice(half, half);
        const Value address = sum_address(task_, lines[stream], builder_.index(static_cast<int64_t>(held)));
        builder_.store(address, (product_.unit == 1 ? sum : sum * product_.unit) +
                                    select(is_first, 0, builder_.load({total_}, address)));
      }
    }
  }

  Task& task_;
  tile::Builder& builder_;
  const plan::Product& product_;
  const plan::Factor& streamed_;
  const plan::Factor& held_;
  const DType total_;
  const DType word_;
  const int lanes_;
  const int chunk_;  // In elements: the nibbles of one register.
  const Size chunks_;
  const plan::Expr& element_;
  Order in_order_;
  Order order_;
  Value words_;  // Of all the held lines, a chunk of each in turn, so that one pointer reaches them.
  std::vector<Line> lines_;
};

}  // namespace

void emit_dots(Task& task) { Dots(task).emit(); }

}  // namespace nybble::emit
