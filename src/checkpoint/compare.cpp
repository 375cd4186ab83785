// Pairs the weights of two checkpoints, and measures each pair a slab at a time.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "checkpoint/causes.h"
#include "checkpoint/kernels.h"
#include "checkpoint/source.h"
#include "formats/scalar.h"
#include "nybble/error.h"
#include "nybble/quantized.h"

namespace nybble::checkpoint {
namespace {

/// Two 4-bit formats of one model are some 15 dB apart, and unrelated tensors -3 dB.
constexpr double default_threshold = 12;

/// Counts the codes of elements of up to 8 bits.
class CodeCounter {
 public:
  void add(std::string_view side, const Format* format, const Value& slab) {
    if (!format || format->element.bits() > 8) return;
    const Quantized q(slab);
    const int bits = format->element.bits();
    const bool is_pairs = bits == 4 && q.shape()[1] % 2 == 0;
    const Tensor codes = (bits == 8 || is_pairs ? q.qdata() : kernel("elements")(slab).tensor()).contiguous();
    Counts of_bytes{};
    for (const std::byte code : codes.bytes()) of_bytes[static_cast<size_t>(code)]++;
    Counts& counts = counts_[{side, format->spelling}];
    for (size_t code = 0; code < of_bytes.size(); code++) {
      counts[code & low_bits(bits)] += of_bytes[code];
      if (is_pairs) counts[code >> 4] += of_bytes[code];
    }
  }

  std::vector<CodeUse> uses() const {
    std::vector<CodeUse> uses;
    for (const auto& [key, counts] : counts_) {
      const Format& format = Format::parse(key.second);
      std::map<double, int64_t> by_value;  // In which the two zeros meet.
      for (uint64_t code = 0; code <= low_bits(format.element.bits()); code++) {
        const double value = std::ldexp(to_double(code, format.element), -format.fraction_bits);
        if (std::isfinite(value)) by_value[value == 0 ? 0 : value] += counts[code];
      }
      CodeUse& use = uses.emplace_back(std::string(key.first), format.spelling);
      for (const auto& [value, count] : by_value) {
        use.values.push_back(value);
        use.counts.push_back(count);
      }
    }
    return uses;
  }

 private:
  using Counts = std::array<int64_t, 256>;
  std::map<std::pair<std::string_view, std::string>, Counts> counts_;
};

struct Pair {
  std::optional<Weight> a;
  std::optional<Weight> b;
};

struct NaturalOrder {
  bool operator()(const std::string& a, const std::string& b) const { return is_naturally_before(a, b); }
};

/// A GGUF file's name is translated where the other side has only the translation.
std::map<std::string, Pair, NaturalOrder> paired(const Source& a, const Source& b) {
  std::map<std::string, Pair, NaturalOrder> pairs;
  const auto add = [&](const Source& source, const Source& other, std::optional<Weight> Pair::* side) {
    const auto other_has = [&](const std::string& name) {
      return std::ranges::binary_search(other.weights, name, is_naturally_before, &Weight::name);
    };
    for (Weight weight : source.weights) {
      if (weight.is_calibration) continue;
      const bool is_gguf = source.layout->producer == Producer::Gguf;
      if (is_gguf && !other_has(weight.name) && other_has(transformers_name(weight.name))) {
        weight.name = transformers_name(weight.name);
      } else {
        weight.rotary_head = 0;
      }
      const std::string name = weight.name;
      pairs[name].*side = std::move(weight);
    }
  };
  // NumPy's files give their array no name.
  if (a.weights.size() == 1 && b.weights.size() == 1 && (a.is_array || b.is_array))
    return {{(a.is_array ? b : a).weights[0].name, {a.weights[0], b.weights[0]}}};
  add(a, b, &Pair::a);
  add(b, a, &Pair::b);
  return pairs;
}

/// Empty if the two can be compared. A plain tensor can be read as its transpose, to suit the other.
std::string obstacle(Pair& pair) {
  for (const auto& [side, weight] : {std::pair{"A", &pair.a}, std::pair{"B", &pair.b}}) {
    if (!*weight) return fmt::format("missing from {}", side);
    if ((*weight)->has_swizzled_size)
      return fmt::format("swizzled scales in {}: {}", side, (*weight)->problem);
    if (!(*weight)->problem.empty()) return fmt::format("unreadable in {}: {}", side, (*weight)->problem);
  }
  Weight& a = *pair.a;
  Weight& b = *pair.b;
  if (a.model_shape() != b.model_shape())
    return fmt::format("the shapes differ: [{}] and [{}]", fmt::join(a.model_shape(), ", "),
                       fmt::join(b.model_shape(), ", "));
  if (a.is_transposed == b.is_transposed) return "";
  Weight& plain = a.format ? b : a;
  if (plain.format || plain.elements.tensor.is_packed()) return "their blocks run along different axes";
  plain.transpose();
  return "";
}

Sample sample_of(std::string_view side, const Weight& weight, const Value& slab) {
  if (weight.rotary_head == 0) return {side, slab, weight.format};
  return {side, kernel("with_heads_in_halves")(slab, weight.rotary_head / 2), nullptr};
}

void measure(const Weight& a, const Weight& b, ComparedTensor& result, CodeCounter& codes, Meter& meter) {
  Deviation total;
  std::optional<Slab> noisiest;
  double most_noise = 0;
  for (const Slab slab : slabs_of({&a, &b})) {
    const Value first = a.read(slab);
    const Value second = b.read(slab);
    codes.add("A", a.format, first);
    codes.add("B", b.format, second);
    const Deviation deviation = deviation_of(sample_of("A", a, first).slab, sample_of("B", b, second).slab);
    total += deviation;
    // Two scale rules can give the same values in different bytes.
    if (deviation.noise > most_noise || (!noisiest && a.format && a.format == b.format))
      std::tie(noisiest, most_noise) = std::pair(slab, deviation.noise);
    a.release(slab);
    b.release(slab);
    meter.add(a, slab);
  }
  result.deviation = total;
  if (!noisiest || !a.holds_floats() || !b.holds_floats()) return;
  const Sample first = sample_of("A", a, a.read(*noisiest));
  const Sample second = sample_of("B", b, b.read(*noisiest));
  if (a.shape.size() > 1) result.cause = find_fault(first, second);
  if (result.cause.empty() && std::isinf(total.worst)) result.cause = "NaN or infinity on one side only";
  if (result.cause.empty()) result.scale_rule = find_scale_rules(first, second);
  a.release(*noisiest);
  b.release(*noisiest);
}

}  // namespace

Comparison compare(const std::filesystem::path& path_a, const std::filesystem::path& path_b,
                   const CompareOptions& options) {
  if (options.threshold && std::isnan(*options.threshold))
    throw Error("the threshold must be a number of decibels");
  const Source a = Source::open(path_a);
  const Source b = Source::open(path_b);
  Comparison report{path_a.string(), path_b.string(), std::string(a.layout->name),
                    std::string(b.layout->name), options.threshold.value_or(default_threshold)};
  Meter meter(options.progress, a.weight_bytes());
  CodeCounter codes;
  for (auto& [name, pair] : paired(a, b)) {
    ComparedTensor& result =
        report.tensors.emplace_back(name, pair.a ? pair.a->type() : "", pair.b ? pair.b->type() : "");
    result.cause = obstacle(pair);
    if (!result.cause.empty()) {
      meter.add(pair.a ? pair.a->bytes : 0);
      continue;
    }
    measure(*pair.a, *pair.b, result, codes, meter);
    if (result.deviation->worst > 0) report.deviation += *result.deviation;
    result.passed =
        result.deviation->snr() >= report.threshold && (options.threshold || result.cause.empty());
  }
  report.code_use = codes.uses();
  report.passed = std::ranges::all_of(report.tensors, &ComparedTensor::passed);
  return report;
}

}  // namespace nybble::checkpoint
