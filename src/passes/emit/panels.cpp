// A product by register tiles, in the manner of Goto and BLIS, with decoding in place of their packing.
//
//     for a slab of the depth                 the held one's is decoded, and stays in the second cache
//       for a few streamed lines
//         for a slice of the slab             these are decoded, and stay in the first
//           for each panel of held lines      the register tile
//
// A word is one element, or the narrow ones that share 32 bits. A panel holds each word of depth for all its
// lines.
#include <algorithm>
#include <bit>
#include <numeric>

#include "passes/emit/product.h"
#include "passes/emit/transpose.h"
#include "passes/formats/formats.h"

namespace nybble::emit {
namespace {

constexpr int64_t slice_words = 256;
constexpr int64_t slab_bytes = int64_t{256} << 10;
/// Lines of a slice are a little further apart than they are long, to spread over the cache's sets.
constexpr int64_t line_padding = 64;
constexpr int float_unroll = 4;

class Panels {
 public:
  explicit Panels(Task& task)
      : task_(task),
        builder_(task.builder),
        product_(task.kernel.product.value()),
        streamed_(product_.factors[0]),
        held_(product_.factors[1]),
        total_(task.plan[product_.sums].dtype),
        word_(product_.group == 1 ? total_ : i32),
        lanes_(task.target.lanes_of(word_.bytes())),
        panel_lines_(lanes_ * product_.register_vectors),
        slice_(slice_words * product_.group),
        slab_words_(std::max(slice_words, slab_bytes / word_.bytes() / product_.held_tile)),
        step_words_(product_.step / product_.group),
        line_bytes_(slice_words * word_.bytes() + line_padding) {}

  void emit() {
    const int64_t slab_size = slab_words_ * product_.held_tile * word_.bytes();
    slice_lines_ = task_.reserve_scratch(across_lanes() * line_bytes_);
    slab_ = task_.reserve_scratch(slab_size);
    if (product_.group > 1) {
      slice_scales_ = task_.reserve_scratch(product_.register_lines * line_bytes_);
      slab_scales_ = task_.reserve_scratch(slab_size / step_words_);
      corrections_ = task_.reserve_scratch(slab_size / step_words_);
    }
    const int64_t slices_in_slab = slab_words_ / slice_words;
    const Value slices = max(task_.size(ceil_div(streamed_.depth().extent, slice_)), 1);
    builder_.loop(builder_.index(0), slices, slices_in_slab, [&](Value first_slice) {
      const auto for_each_slice = [&](const std::function<void(const Slice&)>& body) {
        builder_.loop(first_slice, min(slices, first_slice + slices_in_slab), 1,
                      [&](Value number) { body(slice_at(number, number - first_slice)); });
      };
      if (may_flush()) least_held_ = no_exponent();
      for_each_slice([&](const Slice& slice) { decode_held(slice); });
      builder_.loop(builder_.index(0), task_.size(tiling().length), product_.register_lines,
                    [&](Value line) { for_each_slice([&](const Slice& slice) { multiply(slice, line); }); });
    });
  }

 private:
  struct Slice {
    Size first;
    Size length;
    Value word;  // Its first, within the slab.
  };

  const plan::Tiling& tiling() const { return task_.kernel.tiling.value(); }
  Value held_lines() const { return task_.size(product_.held_length); }

  /// Up to a block, so that a scale is the same in every lane; and for integers, whole steps.
  int decode_lanes(const plan::Factor& factor) const {
    if (product_.group > 1) return std::max<int>(task_.target.vector_bytes, static_cast<int>(product_.step));
    const auto within_block = static_cast<int>(std::gcd<int64_t>(factor.block, 4 * lanes_));
    return std::max(within_block, lanes_);
  }

  Slice slice_at(Value number, Value within_slab) const {
    const Size& depth = streamed_.depth().extent;
    const Size first = slice_ * task_.name(number);
    const int64_t unit = exact_div(depth, 2 * task_.target.vector_bytes) ? 2 * task_.target.vector_bytes : 1;
    return {first, unit * task_.name(min(task_.size(depth - first), slice_) / unit),
            within_slab * slice_words};
  }

  /// In a slab that has `depth` entries for each line. `line` starts a vector.
  Value in_slab(Value slab, int64_t depth, Value line, Value entry) const {
    const Value panel = line / panel_lines_ * (depth * panel_lines_) + line % panel_lines_;
    return offset(offset(slab, panel * word_.bytes()), entry * (panel_lines_ * word_.bytes()));
  }

  /// The slice keeps the order of its factor: line by line, or a vector of lines for each word.
  int across_lanes() const { return std::max<int>(std::bit_ceil<unsigned>(product_.register_lines), lanes_); }
  int64_t bytes_to_next_word() const { return word_.bytes() * (streamed_.is_across ? across_lanes() : 1); }
  int64_t bytes_to_next_line() const { return streamed_.is_across ? word_.bytes() : line_bytes_; }
  Value in_slice(Value word) const { return offset(slice_lines_, word * bytes_to_next_word()); }

  /// Decodes `count` lines from `first`, one after the other.
  void decode_lines(const plan::Stage& stage, Value first, Value count, const Size& start, const Size& length,
                    int lanes, Value to) const {
    builder_.loop(builder_.index(0), count, 1, [&](Value line) {
      decode_line(task_, stage, first + line, start, length, lanes, offset(to, line * line_bytes_));
    });
  }

  Size first_step(const Slice& slice) const { return floor_div(slice.first, product_.step); }
  Size steps(const Slice& slice) const { return ceil_div(slice.length, product_.step); }
  Value words(const Slice& slice) const {
    return task_.size(product_.group == 1 ? slice.length : steps(slice) * step_words_);
  }

  /// Turns the lines just decoded into columns of a panel.
  void transpose_into(Value slab, int64_t depth, Value line, Value first, Value count) const {
    builder_.loop(builder_.index(0), count, lanes_, [&](Value entry) {
      std::vector<Value> rows;
      rows.reserve(lanes_);
      for (int row = 0; row < lanes_; ++row) {
        rows.push_back(builder_.load({word_, lanes_},
                                     offset(offset(slice_lines_, entry * word_.bytes()), row * line_bytes_)));
      }
      const Value to = in_slab(slab, depth, line, first + entry);
      int64_t column = 0;
      for (Value values : transpose(rows))
        builder_.store(offset(to, column++ * panel_lines_ * word_.bytes()), values);
    });
  }

  /// One word of depth for each line of the vector, from as many rows of a factor that lies across.
  Value word_across(const plan::Factor& factor, const Slice& slice, Value word, const Vector& vector) const {
    const Value last = task_.size(slice.length) - 1;
    Value words;
    for (int member = 0; member < product_.group; ++member) {
      const Value depth = word * product_.group + member;
      task_.bind(factor.depth().variable,
                 task_.size(slice.first) + (product_.group == 1 ? depth : min(depth, last)));
      const Value elements = factor_at(Body(task_, factor.stage), factor.stage, vector);
      if (product_.group == 1) return elements;
      const Value bits = elements.as(formats::unsigned_like(elements.dtype())).convert(u32);
      const Value placed = select(depth <= last, bits << (32 / product_.group * member), 0);
      words = words ? words | placed : placed;
    }
    return words;
  }

  void decode_held(const Slice& slice) const {
    if (held_.is_across) {
      builder_.loop(builder_.index(0), words(slice), 1, [&](Value word) {
        for_each_vector(task_, held_.lines().variable.id(), product_.held_begin, product_.held_length,
                        {.main = panel_lines_, .tail = lanes_}, [&](const Vector& vector) {
                          const Value line = task_.size(vector.first - product_.held_begin);
                          builder_.store(in_slab(slab_, slab_words_, line, slice.word + word),
                                         word_across(held_, slice, word, vector));
                        });
      });
    }
    builder_.loop(builder_.index(0), held_lines(), lanes_, [&](Value line) {
      const Value first = task_.size(product_.held_begin) + line;
      const Value count = min(held_lines() - line, lanes_);
      if (!held_.is_across) {
        decode_lines(held_.stage, first, count, slice.first, slice.length, decode_lanes(held_), slice_lines_);
        transpose_into(slab_, slab_words_, line, slice.word, words(slice));
      }
      if (held_.scales) {
        decode_lines(*held_.scales, first, count, first_step(slice), steps(slice), lanes_, slice_lines_);
        transpose_into(slab_scales_, slab_words_ / step_words_, line, slice.word / step_words_,
                       task_.size(steps(slice)));
      }
      if (product_.offset != 0) correct_offsets(slice, line);
      if (!may_flush()) return;
      const Value is_line = Vector{.lanes = lanes_, .count = count}.mask(i32);
      note_exponents(least_held_, words(slice), [&](Value word) {
        return select(is_line,
                      builder_.load({i32, lanes_}, in_slab(slab_, slab_words_, line, slice.word + word)), 0);
      });
    });
  }

  /// The instruction for pairs of bf16 takes subnormals for zero, so tiles that could meet one go without it.
  bool may_flush() const { return product_.group == 2 && streamed_.bits == 16; }

  tile::Variable no_exponent() const {
    return builder_.variable(builder_.constant({u16, 2 * lanes_}, UINT8_MAX));
  }

  /// Lowers `least` to the exponent fields of some words' halves. Zeros wrap to the top.
  void note_exponents(const tile::Variable& least, Value count,
                      const std::function<Value(Value)>& words_at) const {
    builder_.loop(builder_.index(0), count, 1, [&](Value number) {
      const Value halves = words_at(number).as(u16);
      least.set(min(least.get(), (halves + halves - 1) >> 8));
    });
  }

  /// Whether the last bit of every product is normal, and so every sum, for the lines just decoded.
  Value stays_normal(const Slice& slice, Value lines) const {
    const tile::Variable least = no_exponent();
    if (streamed_.is_across) {
      note_exponents(least, words(slice),
                     [&](Value word) { return builder_.load({i32, lanes_}, in_slice(word)); });
    } else {
      builder_.loop(builder_.index(0), lines, 1, [&](Value line) {
        note_exponents(least, words(slice) / lanes_, [&](Value vector) {
          return builder_.load({i32, lanes_},
                               offset(slice_lines_, line * line_bytes_ + vector * (lanes_ * word_.bytes())));
        });
      });
    }
    Value held = least_held_.get();
    for (int half = lanes_; half > 0; half /= 2) held = min(held.slice(0, half), held.slice(half, half));
    const Value streamed = least.get();
    return ~any((streamed + held < 2 * (127 + 7) - 126) | equal(min(streamed, held), 0));
  }

  void correct_offsets(const Slice& slice, Value line) const {
    builder_.loop(slice.word, slice.word + words(slice), step_words_, [&](Value word) {
      std::vector<Value> step;
      step.reserve(step_words_);
      for (int i = 0; i < step_words_; ++i)
        step.push_back(builder_.load({i32, lanes_}, in_slab(slab_, slab_words_, line, word + i)));
      builder_.store(in_slab(corrections_, slab_words_ / step_words_, line, word / step_words_),
                     offset_correction(task_, step));
    });
  }

  /// Adds the products of `count` words to a sum for each streamed line.
  void add_words(std::vector<ProductSum>& sums, Value panel, Value word, int64_t count) const {
    const Value held = offset(panel, word * (panel_lines_ * word_.bytes()));
    const Value streamed = in_slice(word);
    for (int64_t i = 0; i < count; ++i) {
      const Value vector =
          builder_.load({word_, panel_lines_}, offset(held, i * panel_lines_ * word_.bytes()));
      for (int line = 0; line < product_.register_lines; ++line) {
        sums[line].add(
            builder_.load({word_}, offset(streamed, line * bytes_to_next_line() + i * bytes_to_next_word())),
            vector);
      }
      builder_.effect(tile::Op::Barrier, {});
    }
  }

  void add_floats(const std::vector<tile::Variable>& totals, Value panel, Value word, int count) const {
    std::vector<ProductSum> sums;
    sums.reserve(totals.size());
    for (const tile::Variable& total : totals) sums.emplace_back(task_, total.get());
    add_words(sums, panel, word, count);
    for (size_t line = 0; line < totals.size(); ++line) totals[line].set(sums[line].total());
  }

  void add_halves_apart(const std::vector<tile::Variable>& totals, Value panel, Value word) const {
    builder_.loop(builder_.index(0), builder_.index(2), 1, [&](Value half) {
      const auto widened = [&](Value words) {
        return ((words << (half * 16).convert(u32)) & 0xffff0000).as(f32);
      };
      const Value held =
          widened(builder_.load({u32, panel_lines_}, offset(panel, word * (panel_lines_ * word_.bytes()))));
      for (int line = 0; line < product_.register_lines; ++line) {
        const Value own = builder_.load({u32}, offset(in_slice(word), line * bytes_to_next_line()));
        totals[line].set(add_scaled(task_, totals[line].get(), widened(own), held));
      }
    });
  }

  void add_step(const std::vector<tile::Variable>& totals, const Slice& slice, Value panel, Value held_line,
                Value step) const {
    const auto of_step = [&](Value slab, DType dtype) {
      return builder_.load({dtype, panel_lines_}, in_slab(slab, slab_words_ / step_words_, held_line,
                                                          slice.word / step_words_ + step));
    };
    std::vector<ProductSum> sums(
        totals.size(), ProductSum(task_, product_.offset != 0 ? of_step(corrections_, i32) : Value{}));
    add_words(sums, panel, step * step_words_, step_words_);
    for (int line = 0; line < product_.register_lines; ++line) {
      Value sum = sums[line].total().convert(total_);
      Value scale = held_.scales ? of_step(slab_scales_, total_) : Value{};
      if (streamed_.scales) {
        const Value own =
            builder_.load({total_}, offset(offset(slice_scales_, step * total_.bytes()), line * line_bytes_));
        if (scale) sum = sum * own;
        if (!scale) scale = own;
      }
      totals[line].set(add_scaled(task_, totals[line].get(), sum, scale));
    }
  }

  void add_slice(const std::vector<tile::Variable>& totals, const Slice& slice, Value panel, Value held_line,
                 Value is_safe) const {
    if (may_flush()) {
      builder_.branch(
          ~is_safe,
          [&] {
            builder_.loop(builder_.index(0), words(slice), 1,
                          [&](Value word) { add_halves_apart(totals, panel, word); });
          },
          [&] {
            builder_.loop(builder_.index(0), words(slice), float_unroll,
                          [&](Value word) { add_floats(totals, panel, word, float_unroll); });
          });
    } else if (product_.group > 1) {
      builder_.loop(builder_.index(0), task_.size(steps(slice)), 1,
                    [&](Value step) { add_step(totals, slice, panel, held_line, step); });
    } else {
      const Value rounds = words(slice) / float_unroll;
      builder_.loop(builder_.index(0), rounds, 1,
                    [&](Value round) { add_floats(totals, panel, round * float_unroll, float_unroll); });
      builder_.loop(rounds * float_unroll, words(slice), 1,
                    [&](Value word) { add_floats(totals, panel, word, 1); });
    }
  }

  /// Short runs of many lines are too many streams for the processor to follow, so this asks for them.
  void prefetch_lines(Value first, const Slice& slice) const {
    const auto lanes =
        static_cast<int>(std::min<int64_t>(slice_, 512 / std::bit_ceil<unsigned>(streamed_.bits)));
    builder_.loop(first, first + product_.register_lines, 1, [&](Value line) {
      task_.bind(streamed_.lines().variable, line);
      for (int64_t depth = 0; depth < slice_; depth += lanes) {
        prefetch_loads(task_, {streamed_.depth().variable.id(), slice.first + depth, lanes}, streamed_.stage);
      }
    });
  }

  void decode_streamed(const Slice& slice, Value first, Value count) const {
    if (!streamed_.is_across) {
      decode_lines(streamed_.stage, first, count, slice.first, slice.length, decode_lanes(streamed_),
                   slice_lines_);
      prefetch_lines(first + product_.register_lines, slice);
      return;
    }
    // As a multiple, so that packed elements are seen to start a byte.
    const Size start = product_.register_lines * task_.name(first / product_.register_lines);
    const Vector lines{streamed_.lines().variable.id(), start, across_lanes(), count};
    builder_.loop(builder_.index(0), words(slice), 1, [&](Value word) {
      builder_.store(in_slice(word), word_across(streamed_, slice, word, lines));
      prefetch_loads(task_, {lines.axis, lines.first + 2 * product_.register_lines, lines.lanes},
                     streamed_.stage);
    });
  }

  /// One slice of a few streamed lines, by every panel.
  void multiply(const Slice& slice, Value line) const {
    const Value first = task_.size(tiling().begin) + line;
    const Value count = min(task_.size(tiling().length) - line, product_.register_lines);
    decode_streamed(slice, first, count);
    if (streamed_.scales)
      decode_lines(*streamed_.scales, first, count, first_step(slice), steps(slice), lanes_, slice_scales_);

    const Value is_safe = may_flush() ? stays_normal(slice, count) : Value{};

    const tile::Type type{total_, panel_lines_};
    builder_.loop(builder_.index(0), (held_lines() + panel_lines_ - 1) / panel_lines_, 1, [&](Value number) {
      const Value held_line = number * panel_lines_;
      const Value panel = in_slab(slab_, slab_words_, held_line, slice.word);
      const Value in_memory = sum_address(task_, line, held_line);
      const auto stored = [&](int row) {
        return tile::Variable{
            offset(in_memory, row * task_.plan[product_.sums].shape[held_.dimension].constant().value() *
                                  total_.bytes()),
            type};
      };
      std::vector<tile::Variable> totals;
      totals.reserve(product_.register_lines);
      for (int row = 0; row < product_.register_lines; ++row) {
        totals.push_back(builder_.variable(builder_.constant(type, 0)));
        builder_.effect(tile::Op::Prefetch, {{stored(row).address}});
      }
      add_slice(totals, slice, panel, held_line, is_safe);
      const Value is_first = equal(task_.size(slice.first), 0);
      for (int row = 0; row < product_.register_lines; ++row) {
        const Value sum = product_.unit == 1 ? totals[row].get() : totals[row].get() * product_.unit;
        stored(row).set(sum + select(is_first, 0, stored(row).get()));
      }
    });
  }

  Task& task_;
  tile::Builder& builder_;
  const plan::Product& product_;
  const plan::Factor& streamed_;
  const plan::Factor& held_;
  const DType total_;
  const DType word_;
  const int lanes_;
  const int panel_lines_;
  const int64_t slice_;  // In elements.
  const int64_t slab_words_;
  const int64_t step_words_;
  const int64_t line_bytes_;
  Value slice_lines_;
  Value slice_scales_;
  Value slab_;
  Value slab_scales_;
  Value corrections_;
  tile::Variable least_held_;
};

}  // namespace

void emit_panels(Task& task) { Panels(task).emit(); }

}  // namespace nybble::emit
