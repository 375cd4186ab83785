// Each known fault has a repair. It is tried on either side, and named if the signal then rises clearly.
#include "checkpoint/causes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "checkpoint/kernels.h"
#include "checkpoint/weight.h"
#include "nybble/quantized.h"

namespace nybble::checkpoint {
namespace {

constexpr double clear_gain = 3;  // In dB.
constexpr double least_repaired = 6;
constexpr int64_t tile_rows = 128;
constexpr int64_t tile_columns = 4;

struct Repair {
  std::string_view fault;
  std::function<Value()> repaired;
};

Shape shape_of_slab(const Value& slab) {
  const auto* tensor = slab.as<Tensor>();
  if (tensor) return shape_of(*tensor);
  const Quantized q(slab);
  return {q.shape().begin(), q.shape().end()};
}

/// One band of swizzled tiles, which is enough to tell.
Sample top_of(Sample sample) {
  const Shape shape = shape_of_slab(sample.slab);
  if (shape[0] <= tile_rows) return sample;
  const auto top = [](const Tensor& tensor, int64_t rows) {
    return viewed(tensor, tensor.dtype(), {rows, tensor.shape()[1]},
                  {tensor.strides()[0], tensor.strides()[1]});
  };
  if (const auto* tensor = sample.slab.as<Tensor>())
    return {sample.side, top(*tensor, tile_rows), sample.format};
  const Quantized q(sample.slab);
  const Value tensor_scale = q.per_tensor_scale() ? Value(*q.per_tensor_scale()) : Value();
  sample.slab = Quantized(top(q.qdata(), tile_rows), top(q.scale(), sample.format->block.down(tile_rows)),
                          q.format(), {tensor_scale, {tile_rows, shape[1]}});
  return sample;
}

/// A plain side may have been decoded wrongly from 4 bits, so the repairs of order apply to it too.
std::vector<Repair> repairs_of(const Sample& sample) {
  const Value& slab = sample.slab;
  const Format* format = sample.format;
  const Shape shape = shape_of_slab(slab);
  std::vector<Repair> repairs;
  const auto add = [&](std::string_view fault, std::string_view function, auto... arguments) {
    repairs.push_back({fault, [=] { return kernel(function)(slab, arguments...); }});
  };
  if (!format || format->element.bits() == 4) {
    if (shape[1] % 2 == 0) add("swapped nibbles", "with_pairs_swapped");
    for (const int64_t half : {16, 8}) {
      if (shape[1] % (2 * half) != 0) continue;
      add("GGUF order: bytes in GGUF's nibble order are read as adjacent pairs", "with_runs_transposed", half,
          int64_t{2});
      add("GGUF order: bytes of adjacent pairs are read in GGUF's nibble order", "with_runs_transposed",
          int64_t{2}, half);
    }
  }
  if (!format) return repairs;
  const Quantized q(slab);
  if (q.scale().shape()[0] == tile_rows && q.scale().shape()[1] % tile_columns == 0) {
    add("swizzled scales: tiles of 128x4 are read as rows", "with_scales_unswizzled");
    add("swizzled scales: rows were unswizzled as if they were tiles of 128x4", "with_scales_swizzled");
  }
  if (format->has_tensor_scale)
    add("an inverted tensor scale: a divisor is read as a multiplier, or the reverse",
        "with_tensor_scale_inverted");
  if (format->scale.bits() >= 16)
    add("inverted scales: divisors are read as multipliers", "with_scales_inverted");
  if (format->element == i4 || format->element == i8) {
    repairs.push_back(
        {"offset integers are read as two's complement, or the reverse",
         [=] { return kernel("with_qdata")(q.value(), with_signs_flipped(q.qdata(), format->element)); }});
  }
  return repairs;
}

std::string constant_factor(const Sample& a, const Sample& b, double needed) {
  const std::vector<double> sums = numbers_of(kernel("moments")(a.slab, b.slab));
  const double factor = sums[1] / sums[0];
  const double unexplained = std::max(1 - factor * sums[1] / sums[2], 1e-15);
  const bool explains =
      std::abs(factor - 1) > 0.1 && -10 * std::log10(unexplained) > std::max(needed, 2 * least_repaired);
  return explains ? fmt::format(
                        "a constant factor: B is {:.3g} times A, as from a missing, inverted or wrong scale",
                        factor)
                  : "";
}

bool has_rule(const Sample& sample) {
  const Format* format = sample.format;
  return format && format->has_power_of_two_scales() && format->block.rows == 1 && !format->has_tensor_scale;
}

bool same_bytes(const Tensor& a, const Tensor& b) {
  const Tensor first = a.contiguous();
  const Tensor second = b.contiguous();
  return std::ranges::equal(first.bytes(), second.bytes());
}

/// With the values that were quantised at hand, each rule can simply be tried.
std::string rule_by_trial(const Sample& quantized, const Sample& plain) {
  const Quantized q(quantized.slab);
  std::vector<std::string_view> rules;
  bool has_same_elements = false;
  for (const std::string_view mode : scaling_modes) {
    const Quantized trial(kernel("quantize")(plain.slab, q.format(), std::string(mode), Value()));
    if (!same_bytes(trial.scale(), q.scale())) continue;
    rules.push_back(mode);
    has_same_elements |= same_bytes(trial.qdata(), q.qdata());
  }
  if (rules.empty() || rules.size() == std::size(scaling_modes)) return "";
  return fmt::format("{} follows {}{}", quantized.side, fmt::join(rules, " or "),
                     has_same_elements ? "" : ", with other rounding of its elements");
}

struct Blocks {
  Tensor scales;
  Tensor tops;  // Each block's largest element.

  explicit Blocks(const Value& slab)
      : scales(kernel("cast")(Quantized(slab).scale(), f32).tensor().contiguous()),
        tops(kernel("block_tops")(slab).tensor().contiguous()) {}
};

/// Without those values, the rule shows in the range of the blocks' largest elements. Only floor and even
/// have the same range, and they part where floor clips a value that the other side rounds up to a power of
/// two.
std::string rule_by_range(const Blocks& own, const Blocks& other, const Format& format) {
  const double largest = format.largest_element();
  const double power = std::exp2(std::floor(std::log2(largest)));
  double least = largest;
  double most = 0;
  bool clips = false;
  for (int64_t i = 0; i < own.tops.element_count(); i++) {
    const double top = number_at(own.tops, i);
    if (top < power / 2) continue;  // Too small for any scale.
    least = std::min(least, top);
    most = std::max(most, top);
    clips |= number_at(own.scales, i) < number_at(other.scales, i) && number_at(other.tops, i) >= power;
  }
  if (most <= power) return "ceil";
  if (least < power) return least <= largest / 2 ? "rceil" : "fit";
  const bool fit_is_even = format.element.format().specials != Specials::NanAllOnes;
  return clips ? "floor" : fit_is_even ? "fit or even" : "even";
}

std::string rules_of_pair(const Sample& a, const Sample& b) {
  const Blocks first(a.slab);
  const Blocks second(b.slab);
  bool differs = false;
  for (int64_t i = 0; i < first.scales.element_count(); i++) {
    const double ratio = number_at(first.scales, i) / number_at(second.scales, i);
    if (ratio != 1 && ratio != 2 && ratio != 0.5) return "";
    differs |= ratio != 1;
  }
  const std::string rule_a = rule_by_range(first, second, *a.format);
  const std::string rule_b = rule_by_range(second, first, *b.format);
  return differs && rule_a != rule_b ? fmt::format("A follows {}, and B {}", rule_a, rule_b) : "";
}

}  // namespace

std::string find_fault(const Sample& whole_a, const Sample& whole_b) {
  const Sample a = top_of(whole_a);
  const Sample b = top_of(whole_b);
  const double before = deviation_of(a.slab, b.slab).snr();
  // No fault of layout leaves this much of the signal.
  constexpr double beyond_faults = 30;
  if (before > beyond_faults) return "";
  double best = std::max(before + clear_gain, least_repaired);
  std::string found;
  // A fault of order can be undone on either side. It is laid to the quantised one, or else to B.
  for (const Sample* suspect : a.format && !b.format ? std::array{&a, &b} : std::array{&b, &a}) {
    for (const Repair& repair : repairs_of(*suspect)) {
      const Value repaired = repair.repaired();
      const double snr =
          (suspect == &a ? deviation_of(repaired, b.slab) : deviation_of(a.slab, repaired)).snr();
      if (!(snr > best)) continue;
      best = snr + clear_gain;
      const size_t colon = std::min(repair.fault.find(':'), repair.fault.size());
      found =
          fmt::format("{} in {}{}", repair.fault.substr(0, colon), suspect->side, repair.fault.substr(colon));
    }
  }
  return found.empty() ? constant_factor(a, b, best) : found;
}

std::string find_scale_rules(const Sample& a, const Sample& b) {
  const auto is_plain_float = [](const Sample& sample) {
    return !sample.format && sample.slab.tensor().dtype().is_float();
  };
  if (has_rule(b) && is_plain_float(a)) return rule_by_trial(b, a);
  if (has_rule(a) && is_plain_float(b)) return rule_by_trial(a, b);
  return has_rule(a) && a.format == b.format ? rules_of_pair(a, b) : "";
}

}  // namespace nybble::checkpoint
