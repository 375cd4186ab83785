// A product whose streamed factor has its lines side by side in memory, as the right side of `x @ w` and
// repacked weights do. Vectors run along those lines, so nothing is transposed and no lanes are summed.
//
//     for a strip of streamed lines
//       for a patch of the depth              decoded in registers, once
//         for a few held lines                their words are spread over the lanes
//
// The held lines are decoded first, a patch of each after the other, in the order that the patches decode in.
#include <algorithm>
#include <numeric>

#include "passes/emit/product.h"
#include "passes/formats/lookup.h"

namespace nybble::emit {
namespace {

using Order = std::vector<int64_t>;

constexpr int band_lines = plan::Product::band_lines;
/// How far ahead of the arithmetic a band is asked for, in bytes.
constexpr int64_t prefetch_bytes = 2048;

class Strips {
 public:
  explicit Strips(Task& task)
      : task_(task),
        builder_(task.builder),
        product_(task.kernel.product.value()),
        streamed_(product_.factors[0]),
        held_(product_.factors[1]),
        total_(task.plan[product_.sums].dtype),
        word_(product_.group == 1 ? total_ : i32),
        patch_(static_cast<int>(product_.patch)),
        words_(patch_ / product_.group),
        patches_(ceil_div(streamed_.depth().extent, patch_)),
        order_(product_.run) {
    std::iota(order_.begin(), order_.end(), 0);
  }

  void emit() {
    const Value lines = task_.size(product_.held_length);
    const int together = product_.register_lines;
    held_lines_ = is_few() ? builder_.index(together) : (lines + together - 1) / together * together;
    first_band_ = task_.size(tiling().begin) / band_lines;
    order_nibbles();
    decode_held(lines);
    builder_.loop(builder_.index(0), held_lines_, 1, [&](Value line) {
      builder_.loop(builder_.index(0), task_.size(ceil_div(tiling().length, band_lines)), 1,
                    [&](Value band) { sums_of(band, line).set(builder_.constant({total_}, 0)); });
    });
    multiply_whole_patches();
    if (product_.has_edges) multiply_edges();
  }

 private:
  /// A band of streamed lines at a patch.
  struct Patch {
    Value scales;
    std::function<std::vector<Value>(int first_word)> decode;  // Gives a vector for each of some words.
    std::vector<Value> words{};

    /// Decoding late keeps few registers live.
    Value word(int number) {
      if (number == std::ssize(words)) std::ranges::copy(decode(number), std::back_inserter(words));
      return words[number];
    }
  };
  /// The sums of a strip's band with a held line, which is given as a first one and a distance from it.
  using Sums = std::function<tile::Variable(size_t band, Value first, int line)>;

  const plan::Tiling& tiling() const { return task_.kernel.tiling.value(); }
  bool is_few() const { return product_.held_tile == product_.register_lines; }
  bool walks_rows() const { return product_.run == 1; }
  bool scales_held() const { return held_.scales || product_.unit != 1; }
  const plan::Expr& element() const { return streamed_.stage[streamed_.stage.stores[0].value]; }
  formats::Table table() const { return {element().dtype, element().table}; }

  tile::Variable sums_of(Value band, Value held_line) const {
    return {sum_address(task_, band * band_lines, held_line), {total_, band_lines}};
  }

  /// In scratch that has `bytes` for each patch of each held line.
  Value of_held(Value start, int64_t bytes, Value patch, Value line) const {
    return offset(offset(start, patch * held_lines_ * bytes), line * bytes);
  }

  /// The streamed stage for `lines` by one run of the depth, along an axis that has `together` of each line
  /// in turn.
  std::pair<plan::Stage, Vector> across(const Size& line, int lines, const Size& depth,
                                        int64_t together) const {
    const auto lanes = static_cast<int>(lines * product_.run);
    const Size lane = Size::index("lane", lanes);
    plan::Stage stage = streamed_.stage;
    stage.substitute({{streamed_.lines().variable.id(), line + floor_mod(floor_div(lane, together), lines)},
                      {streamed_.depth().variable.id(),
                       depth + together * floor_div(lane, together * lines) + floor_mod(lane, together)}});
    return {std::move(stage), Vector{.axis = lane.id(), .lanes = lanes}};
  }

  /// The address of one register of nibbles, if the streamed elements are looked up from such.
  Value nibbles_at(const Size& line, const Size& depth) const {
    if (product_.run != 8) return {};
    const auto [stage, vector] = across(line, task_.target.lanes_of(4), depth, product_.run);
    return nibbles_of(task_, stage, vector);
  }

  /// Finds where each byte must go for the scrambled look-up to leave each line in its own lane, and in what
  /// order that leaves a run of the depth.
  void order_nibbles() {
    if (word_.bytes() != 4 || !nibbles_at(band_lines * task_.name(first_band_), 0)) return;
    const Order scrambled = formats::scrambled_order(task_.target, table());
    const int lanes = task_.target.lanes_of(4);
    const auto line_of = [&](int64_t place) { return place / product_.group % lanes; };
    byte_order_.resize(task_.target.vector_bytes);
    for (int64_t place = 0; place < std::ssize(scrambled); ++place)
      byte_order_[scrambled[place] / 2] = line_of(place);
    Order taken(lanes);
    for (int64_t& source : byte_order_) source = 4 * source + taken[source]++;
    order_.clear();
    for (int64_t place = 0; place < std::ssize(scrambled); ++place) {
      if (line_of(place) == 0) order_.push_back(2 * byte_order_[scrambled[place] / 2] + scrambled[place] % 2);
    }
  }

  void decode_held(Value lines) {
    const Size entries = (patches_ + task_.target.vector_bytes) * product_.held_tile;
    held_words_ = task_.reserve_scratch(entries * words_ * word_.bytes());
    if (product_.offset != 0) corrections_ = task_.reserve_scratch(entries * i32.bytes());
    if (scales_held()) held_scales_ = task_.reserve_scratch(entries * total_.bytes());
    builder_.loop(builder_.index(0), held_lines_, 1, [&](Value line) {
      const Value source = task_.size(product_.held_begin) + min(line, lines - 1);
      decode_held_words(source, line);
      if (scales_held()) decode_held_scales(source, line);
    });
  }

  void decode_held_words(Value source, Value line) const {
    const int lanes = std::max(patch_, task_.target.vector_bytes);
    Order picks(lanes);
    for (int lane = 0; lane < lanes; ++lane)
      picks[lane] = lane - lane % product_.run + order_[lane % product_.run];
    for_each_in_line(task_, held_.stage, source, 0, held_.depth().extent, lanes,
                     [&](Value position, Value elements) {
                       const Value words = builder_.shuffle({{elements}}, picks).as(word_);
                       const Value corrections =
                           corrections_ ? sum_each_patch(offset_correction(task_, {{words}})) : Value{};
                       for (int part = 0; part < lanes / patch_; ++part) {
                         const Value patch = position / patch_ + part;
                         builder_.store(of_held(held_words_, words_ * word_.bytes(), patch, line),
                                        words.slice(part * words_, words_));
                         if (corrections)
                           builder_.store(of_held(corrections_, i32.bytes(), patch, line),
                                          corrections.lane(part * words_));
                       }
                     });
  }

  /// Every lane gets the sum of its patch's lanes.
  Value sum_each_patch(Value words) const {
    Order partners(words.lanes());
    for (int distance = 1; distance < words_; distance *= 2) {
      for (int lane = 0; lane < words.lanes(); ++lane) partners[lane] = lane ^ distance;
      words = words + builder_.shuffle({{words}}, partners);
    }
    return words;
  }

  /// Only integers have these, and for them a patch is a step.
  void decode_held_scales(Value source, Value line) const {
    const Value unit = builder_.constant({total_}, 0).like(product_.unit);
    const Value row = task_.reserve_scratch((patches_ + band_lines) * total_.bytes());
    if (held_.scales) decode_line(task_, *held_.scales, source, 0, patches_, band_lines, row);
    builder_.loop(builder_.index(0), task_.size(patches_), 1, [&](Value patch) {
      builder_.store(
          of_held(held_scales_, total_.bytes(), patch, line),
          held_.scales ? builder_.load({total_}, offset(row, patch * total_.bytes())) * unit : unit);
    });
  }

  int64_t depth_ahead() const {
    return walks_rows() ? patch_ : 8 * prefetch_bytes / (band_lines * streamed_.bits);
  }

  Value streamed_scales(Value band, Value patch, Value count) const {
    if (!streamed_.scales) return {};
    const auto move_to = [&](Value depth) {
      task_.bind(streamed_.scales->axes.back().variable, depth / product_.step);
    };
    const Vector lines{streamed_.lines().variable.id(), band_lines * task_.name(first_band_ + band),
                       band_lines, count};
    move_to(patch * patch_ + 2 * depth_ahead());
    prefetch_loads(task_, lines, *streamed_.scales);
    move_to(patch * patch_);
    return factor_at(Body(task_, *streamed_.scales), *streamed_.scales, lines);
  }

  /// A vector for each word of one run.
  std::vector<Value> decode_run(const Size& line, const Size& depth) const {
    const int lines = byte_order_.empty() ? band_lines : task_.target.lanes_of(4);
    std::vector<Value> parts;
    for (int first = 0; first < band_lines; first += lines) {
      if (byte_order_.empty()) {
        const auto [stage, vector] = across(line, lines, depth, product_.group);
        parts.push_back(factor_at(Body(task_, stage), stage, vector).as(word_));
      } else {
        const Value bytes = builder_.load({u8, task_.target.vector_bytes}, nibbles_at(line + first, depth));
        parts.push_back(
            formats::look_up_scrambled(task_.target, table(), builder_.shuffle({{bytes}}, byte_order_))
                .as(word_));
      }
    }
    std::vector<Value> words;
    for (int first = 0; first < parts[0].lanes(); first += lines) {
      std::vector<Value> pieces = parts;
      for (Value& piece : pieces) piece = piece.slice(first, lines);
      words.push_back(builder_.concatenate(pieces));
    }
    return words;
  }

  Patch decode_whole(Value band, Value patch) const {
    const Size line = band_lines * task_.name(first_band_ + band);
    const Size start = patch_ * task_.name(patch);
    return {streamed_scales(band, patch, {}), [=, this](int word) {
              const Size depth = start + word * product_.group;
              const auto [stage, vector] = across(line, band_lines, depth + depth_ahead(), product_.run);
              // The processor follows whole rows better by itself.
              if (!walks_rows()) prefetch_loads(task_, vector, stage);
              return decode_run(line, depth);
            }};
  }

  /// A row or an element at a time, with zeros for those that the factor lacks.
  Patch decode_edge(Value band, Value patch, Value buffer) const {
    const Value first = (first_band_ + band) * band_lines;
    const Value lines = min(task_.size(streamed_.lines().extent) - first, band_lines);
    const int64_t word_bytes = band_lines * word_.bytes();
    for (int word = 0; word < words_; ++word)
      builder_.store(offset(buffer, word * word_bytes), builder_.constant({word_, band_lines}, 0));
    int64_t places = 0;  // Where each element of a run goes, four bits for each.
    for (int64_t place = 0; place < product_.run; ++place) places |= place << (4 * order_[place]);

    builder_.loop(
        builder_.index(0), min(task_.size(streamed_.depth().extent) - patch * patch_, patch_), 1,
        [&](Value depth) {
          task_.bind(streamed_.depth().variable, patch * patch_ + depth);
          const Value place =
              depth - depth % product_.run + ((depth.like(places) >> (depth % product_.run * 4)) & 15);
          const Value row = offset(
              buffer, place / product_.group * word_bytes + place % product_.group * element().dtype.bytes());
          if (walks_rows()) {
            const Vector vector{streamed_.lines().variable.id(), band_lines * task_.name(first_band_ + band),
                                band_lines, lines};
            return builder_.store(row, factor_at(Body(task_, streamed_.stage), streamed_.stage, vector));
          }
          builder_.loop(builder_.index(0), lines, 1, [&](Value line) {
            task_.bind(streamed_.lines().variable, first + line);
            builder_.store(offset(row, line * word_.bytes()),
                           factor_at(Body(task_, streamed_.stage), streamed_.stage, {}));
          });
        });
    return {streamed_scales(band, patch, lines), [=, this](int word) {
              return std::vector{builder_.load({word_, band_lines}, offset(buffer, word * word_bytes))};
            }};
  }

  /// Adds the products of a strip's patch with `register_lines` held lines.
  void meet(std::span<Patch> strip, Value patch, Value first, const Sums& sums_at) const {
    const auto held = [&](Value start, DType dtype, int count, int line, int entry = 0) {
      const Value entries = of_held(start, count * dtype.bytes(), patch, first);
      return builder_.load({dtype}, offset(entries, (line * count + entry) * dtype.bytes()));
    };
    const bool is_direct = word_ == total_ && !strip[0].scales && !corrections_;
    std::vector<ProductSum> sums;
    for (int line = 0; line < product_.register_lines; ++line) {
      const Value start = corrections_ ? held(corrections_, i32, 1, line).spread(band_lines) : Value{};
      for (size_t band = 0; band < strip.size(); ++band)
        sums.emplace_back(task_, is_direct ? sums_at(band, first, line).get() : start);
    }
    for (int word = 0; word < words_; ++word) {
      for (int line = 0; line < product_.register_lines; ++line) {
        const Value spread = held(held_words_, word_, words_, line, word).spread(band_lines);
        for (size_t band = 0; band < strip.size(); ++band)
          sums[line * strip.size() + band].add(strip[band].word(word), spread);
      }
      if (!is_few()) builder_.effect(tile::Op::Barrier, {});
    }
    for (int line = 0; line < product_.register_lines; ++line) {
      const Value own = held_scales_ ? held(held_scales_, total_, 1, line) : Value{};
      for (size_t band = 0; band < strip.size(); ++band) {
        const tile::Variable total = sums_at(band, first, line);
        const Value sum = sums[line * strip.size() + band].total().convert(total_);
        const Value scales = own && strip[band].scales ? own * strip[band].scales
                             : own                     ? own
                                                       : strip[band].scales;
        total.set(is_direct ? sum : add_scaled(task_, total.get(), sum, scales));
      }
    }
  }

  void meet_all(std::vector<Patch> strip, Value patch, const Sums& sums_at) const {
    for (Patch& each : strip) {
      if (is_few()) break;
      for (int word = 0; word < words_; ++word) each.word(word);
      // Many held lines share the cost of scaling the elements, where each would pay for scaling its sums.
      if (product_.group > 1 || !each.scales) continue;
      for (Value& word : each.words) word = word * each.scales;
      each.scales = {};
    }
    builder_.loop(builder_.index(0), held_lines_, product_.register_lines,
                  [&](Value first) { meet(strip, patch, first, sums_at); });
  }

  void multiply_whole_patches() const {
    const Value whole_bands = task_.size(floor_div(tiling().length, band_lines));
    const auto for_each_patch = [&](const std::function<void(Value)>& body) {
      builder_.loop(builder_.index(0), task_.size(floor_div(streamed_.depth().extent, patch_)), 1, body);
    };
    // Unless whole rows are read, a strip's bands are far apart, so that each continues a stream of its own.
    const int bands = product_.register_vectors;
    const Value strips = (whole_bands + bands - 1) / bands;
    const auto for_each_strip = [&](const std::function<void(Value)>& body) {
      builder_.loop(builder_.index(0), strips, 1, body);
    };
    const auto band_of = [&](Value strip, size_t band) {
      return walks_rows() ? strip * bands + band : strip + strips * band;
    };
    // A strip that passes the last band repeats it, and leaves those sums in a spare band.
    const auto in_memory = [&](Value strip) -> Sums {
      return [=, this](size_t band, Value first, int line) {
        return sums_of(select(band_of(strip, band) < whole_bands, band_of(strip, band), whole_bands + 1),
                       first + line);
      };
    };
    const auto multiply = [&](Value strip, Value patch, const Sums& sums_at) {
      std::vector<Patch> patches;
      for (int band = 0; band < bands; ++band)
        patches.push_back(decode_whole(min(band_of(strip, band), whole_bands - 1), patch));
      meet_all(std::move(patches), patch, sums_at);
    };
    if (walks_rows()) {
      for_each_patch([&](Value patch) {
        for_each_strip([&](Value strip) { multiply(strip, patch, in_memory(strip)); });
      });
      return;
    }
    for_each_strip([&](Value strip) {
      if (!is_few()) return for_each_patch([&](Value patch) { multiply(strip, patch, in_memory(strip)); });
      const int lines = product_.register_lines;
      std::vector<tile::Variable> totals(static_cast<size_t>(bands * lines));
      for (tile::Variable& total : totals)
        total = builder_.variable(builder_.constant({total_, band_lines}, 0));
      for_each_patch([&](Value patch) {
        multiply(strip, patch,
                 [&](size_t band, Value /*first*/, int line) { return totals[band * lines + line]; });
      });
      for (int i = 0; i < std::ssize(totals); ++i)
        in_memory(strip)(i / lines, builder_.index(0), i % lines).set(totals[i].get());
    });
  }

  void multiply_edges() const {
    const Value buffer = task_.reserve_scratch(words_ * band_lines * word_.bytes());
    builder_.loop(builder_.index(0), task_.size(ceil_div(tiling().length, band_lines)), 1, [&](Value band) {
      const Value is_whole = band < task_.size(floor_div(tiling().length, band_lines));
      const Value first = select(is_whole, task_.size(floor_div(streamed_.depth().extent, patch_)), 0);
      builder_.loop(first, task_.size(patches_), 1, [&](Value patch) {
        meet_all({decode_edge(band, patch, buffer)}, patch,
                 [&](size_t /*band*/, Value start, int line) { return sums_of(band, start + line); });
      });
    });
  }

  Task& task_;
  tile::Builder& builder_;
  const plan::Product& product_;
  const plan::Factor& streamed_;
  const plan::Factor& held_;
  const DType total_;
  const DType word_;
  const int patch_;  // In elements.
  const int words_;  // Of a patch.
  const Size patches_;
  Order order_;       // Of a run's elements, once decoded.
  Order byte_order_;  // Empty unless nibbles are looked up.
  Value held_lines_;  // Up to a whole number of `register_lines`, by repeating the last.
  Value first_band_;
  Value held_words_;
  Value corrections_;
  Value held_scales_;
};

}  // namespace

void emit_strips(Task& task) { Strips(task).emit(); }

}  // namespace nybble::emit
