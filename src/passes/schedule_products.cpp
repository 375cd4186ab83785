#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

#include "formats/scalar.h"
#include "passes/lane_pattern.h"
#include "passes/passes.h"
#include "passes/plan/expressions.h"
#include "passes/plan/tiles.h"

namespace nybble {
namespace {

using plan::Axis;
using plan::Expr;
using plan::ExprId;
using plan::Factor;
using plan::Product;
using plan::Stage;

/// Up to this many held lines, each has its own accumulators along the depth.
constexpr int most_dots = 4;
/// Each factor is decoded again for each tile of the other, so these make that a few percent of the work.
constexpr int64_t held_tile = 256;
constexpr int64_t streamed_tile = 480;
/// Strips keep the sums of all their held lines in the first cache, and decode those lines for each tile.
constexpr int64_t held_strip = 32;
constexpr int64_t streamed_strips = 2048;
constexpr int64_t words_in_patch = 8;
/// A whole number of vectors on every target, and of every block that is worth keeping apart.
constexpr int64_t longest_step = 32;
constexpr int64_t shortest_step = 16;

/// Elements that are all small integers, once multiplied by a power of two.
struct WholeNumbers {
  double multiplier;
  int64_t least;
  int64_t greatest;

  int64_t magnitude() const { return std::max(-least, greatest); }
};

std::optional<WholeNumbers> whole_numbers(DType dtype) {
  if (dtype.bits() > 8 || dtype.is_bool()) return std::nullopt;
  const int64_t codes = int64_t{1} << dtype.bits();
  if (dtype.is_integer())
    return dtype.is_signed_integer() ? WholeNumbers{1, -codes / 2, codes / 2 - 1}
                                     : WholeNumbers{1, 0, codes - 1};
  const FloatFormat& format = dtype.format();
  const double multiplier = std::ldexp(1.0, format.mantissa_bits - format.min_exponent());
  const double greatest = format.max_value() * multiplier;
  constexpr double most = 4096;  // So that a step's sum fits 32 bits.
  if (format.specials != Specials::None || greatest > most || std::abs(format.bias) > 32) return std::nullopt;
  return WholeNumbers{multiplier, -static_cast<int64_t>(greatest), static_cast<int64_t>(greatest)};
}

ExprId with_constant(Stage& stage, Primitive primitive, ExprId value, double number) {
  const DType dtype = stage[value].dtype;
  return map(stage, primitive, {value, constant(stage, from_double(number, dtype), dtype)});
}

class ProductScheduler {
 public:
  ProductScheduler(Planning& planning, plan::Kernel& kernel)
      : planning_(planning),
        plan_(planning.plan),
        kernel_(kernel),
        product_(kernel.product.value()),
        streamed_(product_.factors[0]),
        held_(product_.factors[1]),
        total_(plan_[product_.sums].dtype) {}

  void run() {
    choose_roles();
    for (Factor& factor : product_.factors)
      factor.is_across = product_.method == Product::Method::Panels && is_across(factor);
    if (!choose_integers() && !choose_halves()) choose_floats();
    product_.method == Product::Method::Strips ? choose_patches() : choose_registers();
    choose_tiles();
    enter_product_tile(plan_, kernel_);
    lay_out_sums();
  }

 private:
  bool is_across(const Factor& factor) const { return nybble::is_across(plan_, planning_.classes, factor); }

  /// Whether a band's lines lie side by side in memory, with this many elements of each together.
  bool lies_in_bands(const Factor& factor, int64_t run) const {
    const auto lanes = static_cast<int>(Product::band_lines * run);
    const Size lane = Size::index("lane", lanes);
    const Substitution band{
        {factor.lines().variable.id(), Product::band_lines * Size::variable("band") + floor_div(lane, run)},
        {factor.depth().variable.id(), run * Size::variable("run") + floor_mod(lane, run)}};
    Stage elements = factor.stage;
    elements.stores.resize(1);
    elements.drop_unused();
    int64_t widest = 0;
    for (const Expr& expr : elements.body) {
      if (expr.variable != 0) return false;
      if (expr.kind != Expr::Kind::Load) continue;
      const auto pattern = lane_pattern(plan_.offset_of(expr.access).substitute(band), lane.id(), 0, lanes);
      if (!pattern || !is_compact(*pattern)) return false;
      widest = std::max(widest, std::ranges::max(*pattern));
    }
    return widest >= Product::band_lines - 1;
  }

  /// Interleaved words suit no other method. Plain rows suit strips while few lines meet them.
  bool choose_strips() {
    if (streamed_.lines().extent == 1) return false;
    const int64_t word = 32 / streamed_.bits;
    const bool is_interleaved =
        word > 1 && std::has_single_bit<uint64_t>(word) && lies_in_bands(streamed_, word);
    if (!is_interleaved && !(lies_in_bands(streamed_, 1) &&
                             planning_.classes.at_most(held_.lines().extent, Product::band_lines)))
      return false;
    product_.method = Product::Method::Strips;
    product_.run = is_interleaved ? word : 1;
    return true;
  }

  /// The held factor is the one with few lines, or failing that the one whose lines vectors can run along.
  void choose_roles() {
    SizeClasses& classes = planning_.classes;
    const auto has_at_most = [&](const Factor& factor, int64_t lines) {
      return classes.at_most(factor.lines().extent, lines);
    };
    for (int attempt = 0; attempt < 2; ++attempt) {
      std::swap(streamed_, held_);
      if (choose_strips()) return;
    }
    // Dots in two panels still beat a register tile that is half empty.
    for (const int lines : {most_dots, most_dots, 2 * most_dots, 2 * most_dots}) {
      if (!is_across(streamed_) && has_at_most(held_, lines)) {
        product_.method = Product::Method::Dots;
        product_.held_tile = classes.exactly(held_.lines().extent, most_dots).value_or(most_dots);
        return;
      }
      std::swap(streamed_, held_);
    }
    constexpr int64_t few_lines = 64;
    if (!is_across(held_) &&
        (is_across(streamed_) || (has_at_most(streamed_, few_lines) && !has_at_most(held_, few_lines)))) {
      std::swap(streamed_, held_);
    }
    product_.method = Product::Method::Panels;
    product_.register_vectors = has_at_most(held_, planning_.target.lanes_of(total_.bytes())) ? 1 : 2;
    product_.held_tile = has_at_most(held_, few_lines) ? few_lines : held_tile;
  }

  static bool keeps_its_blocks(const Factor& factor) { return factor.block % shortest_step == 0; }

  /// Takes the scale out of the element's stage, to multiply whole steps.
  void separate_scales(Factor& factor) const {
    if (factor.block == 0) return;
    Stage scales = factor.stage;
    scales.stores.erase(scales.stores.begin());
    const Size steps = ceil_div(factor.depth().extent, product_.step);
    const Axis step{Size::index("step", steps), steps};
    scales.substitute({{factor.depth().variable.id(), product_.step * step.variable}});
    scales.axes.back() = step;
    scales.drop_unused();
    factor.scales = std::move(scales);
    factor.stage.stores.pop_back();
  }

  void choose_step() {
    const int64_t blocks = std::gcd(streamed_.block, held_.block);
    product_.step = std::gcd(blocks, longest_step);
  }

  bool choose_integers() {
    const auto streamed = whole_numbers(streamed_.stage[streamed_.stage.stores[0].value].dtype);
    const auto held = whole_numbers(held_.stage[held_.stage.stores[0].value].dtype);
    const Target& target = planning_.target;
    if (!streamed || !held || total_ == f64 || target.vector_bytes < 32) return false;
    if (!keeps_its_blocks(streamed_) || !keeps_its_blocks(held_)) return false;

    const int64_t range = streamed->greatest - streamed->least;
    product_.reach = static_cast<int>(INT16_MAX / (2 * range * held->magnitude()));
    const bool fits_bytes = range <= UINT8_MAX && held->least >= INT8_MIN && held->greatest <= INT8_MAX;
    product_.group = fits_bytes && (target.adds_quads || product_.reach > 0) ? 4 : 2;
    if (product_.method == Product::Method::Strips && product_.run < product_.group) {
      product_.group = 1;
      return false;
    }
    product_.offset = product_.group == 4 ? -streamed->least : 0;
    product_.unit = 1 / (streamed->multiplier * held->multiplier);
    choose_step();
    const auto convert = [&](Factor& factor, const WholeNumbers& numbers, DType dtype, int64_t offset) {
      separate_scales(factor);
      Stage& stage = factor.stage;
      ExprId& value = stage.stores[0].value;
      if (stage[value].dtype.is_float()) {
        value = with_constant(stage, Primitive::Mul, cast(stage, value, f32), numbers.multiplier);
        value = cast(stage, value, product_.group == 4 ? i8 : i16);
      }
      value = cast(stage, value, dtype);
      if (offset != 0) value = with_constant(stage, Primitive::Add, value, static_cast<double>(offset));
    };
    convert(streamed_, *streamed, product_.group == 4 ? u8 : i16, product_.offset);
    convert(held_, *held, product_.group == 4 ? i8 : i16, 0);
    return true;
  }

  /// For two factors of bf16, or of FP8 and its kin, which unscaled are normal numbers of bf16.
  bool choose_halves() {
    const auto is_narrow = [](const Factor& factor) {
      const DType dtype = factor.stage[factor.stage.stores[0].value].dtype;
      return dtype.bits() <= 8 && keeps_its_blocks(factor) &&
             (dtype.is_integer() ||
              (dtype.is_float() && dtype.format().exponent_bits <= 5 && std::abs(dtype.format().bias) <= 32));
    };
    const auto is_bf16 = [](const Factor& factor) {
      return factor.block == 0 && factor.stage[factor.stage.stores[0].value].dtype == bf16;
    };
    if (!planning_.target.adds_halves || total_ != f32 || product_.method != Product::Method::Panels ||
        !(std::ranges::all_of(product_.factors, is_narrow) || std::ranges::all_of(product_.factors, is_bf16)))
      return false;
    product_.group = 2;
    choose_step();
    for (Factor& factor : product_.factors) {
      separate_scales(factor);
      Stage& stage = factor.stage;
      ExprId& value = stage.stores[0].value;
      if (stage[value].dtype == bf16) continue;
      value = bitcast(stage, cast(stage, value, f32), u32);
      value = bitcast(stage, cast(stage, with_constant(stage, Primitive::ShiftRight, value, 16), u16), bf16);
    }
    return true;
  }

  void choose_floats() {
    // With few held lines, multiplying each streamed element by its scale would double the arithmetic.
    if (product_.method != Product::Method::Panels && streamed_.block != 0 && keeps_its_blocks(streamed_)) {
      product_.step = std::gcd(streamed_.block, product_.method == Product::Method::Dots
                                                    ? 2 * planning_.target.vector_bytes
                                                    : longest_step);
      separate_scales(streamed_);
    }
    for (Factor& factor : product_.factors) {
      Stage& stage = factor.stage;
      ExprId value = cast(stage, stage.stores[0].value, total_);
      if (stage.stores.size() > 1) value = map(stage, Primitive::Mul, {value, stage.stores[1].value});
      stage.stores.resize(1);
      stage.stores[0].value = value;
    }
  }

  void choose_patches() {
    SizeClasses& classes = planning_.classes;
    const Size& held = held_.lines().extent;
    const std::optional<int> few = classes.exactly(held, most_dots);
    product_.register_lines = few.value_or(most_dots);
    product_.held_tile = few.value_or(held_strip);
    // More sums hide the latency of adding, while a run of each still fits in the registers.
    const int in_band = Product::band_lines / planning_.target.lanes_of(total_.bytes());
    product_.register_vectors =
        std::max(1, (product_.register_lines == 1 && product_.run < 8 * product_.group ? 4 : 2) / in_band);

    const bool is_step = product_.group > 1 || (few && product_.step != 0);
    product_.patch = is_step ? product_.step : std::max<int64_t>(words_in_patch, product_.run);
    product_.has_edges =
        !classes.holds(SizeFact::equal(floor_mod(streamed_.lines().extent, Product::band_lines), 0)) ||
        !classes.holds(SizeFact::equal(floor_mod(streamed_.depth().extent, product_.patch), 0));
  }

  void choose_registers() {
    // Beside the sums, the registers must hold the held vectors and a spread element or two.
    const int sums = planning_.target.registers * (product_.group == 1 || streamed_.bits == 16 ? 3 : 2) / 4;
    if (product_.method == Product::Method::Panels) {
      product_.register_lines = std::min(sums / product_.register_vectors, 12);
    } else if (product_.held_tile <= 2 && streamed_.scales) {
      product_.register_lines = 2;  // A line's scaled sums make one chain.
    }
  }

  void choose_tiles() {
    const Target& target = planning_.target;
    // Whole vectors along the depth need no tail, whose masked decoding takes long to compile.
    const int64_t vector = 2 * target.vector_bytes;
    const Size depth = streamed_.depth().extent;
    if (planning_.classes.holds(SizeFact::equal(floor_mod(depth, vector), 0))) {
      for (Factor& factor : product_.factors)
        factor.stage.axes.back().extent = vector * floor_div(depth, vector);
    }

    const std::span batch(streamed_.stage.axes.begin(), streamed_.stage.axes.end() - 2);
    const Size& lines = streamed_.lines().extent;
    const Size held_tiles = ceil_div(held_.lines().extent, product_.held_tile);
    const Size shares = max(1, ceil_div(planning_.threads, count_of(batch) * held_tiles));
    const bool is_strips = product_.method == Product::Method::Strips;
    const Size tiles = shares * ceil_div(lines, shares * (is_strips ? streamed_strips : streamed_tile));
    const int64_t unit =
        is_strips ? Product::band_lines * product_.register_vectors : product_.register_lines;
    plan::Tiling tiling{.tile = unit * max(1, ceil_div(ceil_div(lines, tiles), unit)),
                        .begin = Size::variable("begin"),
                        .length = Size::variable("length"),
                        .granule = 1};
    tiling.work = count_of(batch) * lines * (held_.lines().extent + streamed_.stage.cost()) * (depth + 1);
    kernel_.tiling = tiling;
  }

  void lay_out_sums() {
    plan::Buffer& sums = plan_[product_.sums];
    const bool is_panels = product_.method == Product::Method::Panels;
    // An odd number of cache lines keeps the rows of a register tile in different sets. Strips need the room.
    Size& streamed = sums.shape[streamed_.dimension];
    Size& held = sums.shape[held_.dimension];
    if (product_.method == Product::Method::Strips) streamed = streamed + 3 * Product::band_lines;
    if (is_panels) held = held + 64 / total_.bytes();
    sums.order.end()[-2] = is_panels ? streamed_.dimension : held_.dimension;
    sums.order.back() = is_panels ? held_.dimension : streamed_.dimension;
    sums.lay_out(sums.order);
  }

  Planning& planning_;
  plan::Plan& plan_;
  plan::Kernel& kernel_;
  Product& product_;
  Factor& streamed_;
  Factor& held_;
  const DType total_;
};

}  // namespace

void schedule_products(Planning& planning) {
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    if (kernel.product) ProductScheduler(planning, kernel).run();
  });
}

}  // namespace nybble
