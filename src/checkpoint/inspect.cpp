// Reads every value of a checkpoint, and says what looks wrong.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "checkpoint/kernels.h"
#include "checkpoint/source.h"

namespace nybble::checkpoint {
namespace {

using Findings = std::vector<std::string>;

/// No trained weight is beyond the range of f16, and an inverted tensor scale puts them far beyond it.
constexpr double largest_plausible = 65504;

/// How many elements at the top of their range make a block saturated. A rightly scaled block of coarse
/// elements has several there; a long block of fine ones has hardly any.
double saturation_limit(const Weight& weight) {
  const Format& format = *weight.format;
  const int64_t length = format.block.length == Block::whole ? weight.depth() : format.block.length;
  const bool is_fine = format.element.bits() >= 8 && length >= 128 && !format.has_power_of_two_scales();
  return std::max(static_cast<double>(length) * (is_fine ? 0.25 : 0.75), 8.0);
}

Findings check_quantized(const Weight& weight, Meter& meter) {
  const Format& format = *weight.format;
  std::array<double, 4> counts{};
  double largest = 0;
  for (const Slab slab : slabs_of({&weight})) {
    const Value q = weight.read(slab);
    const std::vector<double> found =
        numbers_of(kernel("health")(q, format.largest_element(), saturation_limit(weight)));
    std::ranges::transform(counts, found, counts.begin(), std::plus());
    largest = std::max(largest, number_at(kernel("largest_finite")(q).tensor()));
    weight.release(slab);
    meter.add(weight, slab);
  }

  Findings findings;
  const auto [bad_scales, negative_scales, bad_elements, saturated] = counts;
  const int64_t runs = weight.matrices() * weight.rows() * format.block.across(weight.depth());
  const int64_t scales =
      weight.matrices() * format.block.down(weight.rows()) * format.block.across(weight.depth());
  if (bad_scales > 0)
    findings.push_back(fmt::format("{:.0f} of {} scales are NaN or infinite", bad_scales, scales));
  // GGUF's Q8_0 and some quantisers of integers choose a scale's sign on purpose.
  if (negative_scales > 0 && format.element.is_float())
    findings.push_back(fmt::format("{:.0f} of {} scales are negative", negative_scales, scales));
  if (bad_elements > 0) findings.push_back(fmt::format("{:.0f} elements are NaN or infinite", bad_elements));
  if (saturated > 0)
    findings.push_back(
        fmt::format("{:.0f} of {} blocks are saturated: their scales look too small", saturated, runs));
  const auto bad =
      std::ranges::find_if(weight.tensor_scales, [](float g) { return !std::isfinite(g) || g <= 0; });
  if (bad != weight.tensor_scales.end()) {
    findings.push_back("the tensor scale is " +
                       (std::isnan(*bad) ? "NaN" : fmt::format("{} as a multiplier", *bad)));
  } else if (largest > largest_plausible) {
    findings.push_back(fmt::format("values reach {:.3g}: the {} may be inverted", largest,
                                   format.has_tensor_scale ? "tensor scale" : "scales"));
  } else if (largest == 0 && weight.count() > 0 && findings.empty()) {
    findings.emplace_back("every value is zero");
  }
  return findings;
}

Findings check_plain(const Weight& weight, Meter& meter) {
  const DType dtype = weight.elements.tensor.dtype();
  double count = 0;
  for (const Slab slab : slabs_of({&weight})) {
    if (dtype.is_float()) count += number_at(kernel("count_not_finite")(weight.read(slab)).tensor());
    weight.release(slab);
    meter.add(weight, slab);
  }
  Findings findings;
  if (count > 0) findings.push_back(fmt::format("{:.0f} values are NaN or infinite", count));
  if (dtype.bits() == 8 && weight.shape.size() > 1 && weight.name.ends_with("weight"))
    findings.emplace_back("an 8-bit weight with no scales: they may be missing");
  return findings;
}

double bits_for_each(int64_t bytes, int64_t count) {
  return count == 0 ? 0 : 8 * static_cast<double>(bytes) / static_cast<double>(count);
}

}  // namespace

Inspection inspect(const std::filesystem::path& path, const Progress& progress) {
  const Source source = Source::open(path);
  Inspection report{
      .path = path.string(), .layout = std::string(source.layout->name), .bytes = source.weight_bytes()};
  for (const Shard& shard : source.shards) report.files.push_back(shard.name);
  Meter meter(progress, report.bytes);
  for (const Weight& weight : source.weights) {
    Findings findings{weight.problem};
    if (weight.problem.empty()) {
      findings = weight.format ? check_quantized(weight, meter) : check_plain(weight, meter);
    } else {
      meter.add(weight.bytes);
    }
    report.tensors.push_back({weight.name, weight.type(), weight.model_shape(), weight.bytes,
                              bits_for_each(weight.bytes, weight.count()), findings});
    report.weights += weight.count();
  }
  report.bits_per_weight = bits_for_each(report.bytes, report.weights);
  return report;
}

}  // namespace nybble::checkpoint
