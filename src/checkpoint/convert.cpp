// Loading, saving and converting. A job is the request and a shard's number: planning is quick and gives the
// same plan everywhere, so each worker makes its own.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "checkpoint/destination.h"
#include "checkpoint/json.h"
#include "checkpoint/kernels.h"
#include "nybble/error.h"
#include "nybble/quantized.h"

namespace nybble::checkpoint {
namespace {

namespace fs = std::filesystem;
using Deviations = std::vector<Deviation>;
/// JSON has no infinity.
using DeviationBits = std::array<uint64_t, 3>;

int64_t bytes_read(const OutputShard& shard) {
  int64_t bytes = 0;
  for (const Step& step : shard.steps) bytes += step.weight->bytes;
  return bytes;
}

std::vector<Deviations> run_elsewhere(const Plan& plan, const fs::path& destination, const fs::path& staging,
                                      const ConvertOptions& options, Meter& meter) {
  LargeJson job{{"source", fs::absolute(plan.source->path).string()},
                {"destination", destination.string()},
                {"staging", staging.string()},
                {"format", options.format},
                {"layout", options.layout},
                {"include", options.include},
                {"exclude", options.exclude},
                {"scaling_mode", options.scaling_mode}};
  std::vector<std::string> jobs;
  for (size_t i = 0; i < plan.shards.size(); i++) {
    job["shard"] = i;
    jobs.push_back(job.dump(-1, ' ', true, LargeJson::error_handler_t::replace));
  }
  std::vector<Deviations> deviations(jobs.size());
  options.executor(jobs, [&](const std::string& text) {
    const LargeJson result = LargeJson::parse(text);
    const size_t shard = result.at("shard");
    deviations.at(shard).clear();
    for (const LargeJson& bits : result.at("deviations"))
      deviations[shard].push_back(std::bit_cast<Deviation>(bits.get<DeviationBits>()));
    meter.add(bytes_read(plan.shards[shard]));
  });
  for (size_t i = 0; i < jobs.size(); i++) {
    if (deviations[i].size() != plan.shards[i].steps.size())
      throw Error(fmt::format("the executor did not finish the shard {}", quote(plan.shards[i].name)));
  }
  return deviations;
}

Conversion report_of(const Plan& plan, const std::vector<Deviations>& deviations) {
  Conversion report{.format = plan.format ? plan.format->spelling : std::string(plan.dtype->name()),
                    .layout = std::string(plan.layout->name),
                    .notes = plan.notes};
  for (size_t i = 0; i < plan.shards.size(); i++) {
    for (size_t j = 0; j < deviations[i].size(); j++) {
      const Step& step = plan.shards[i].steps[j];
      if (std::isinf(deviations[i][j].worst))
        report.notes.push_back(
            fmt::format("Tensor {} has values that are not finite now.", quote(step.weight->name)));
      if (step.reason.empty()) {
        report.converted.push_back({step.weight->name, deviations[i][j]});
        report.deviation += deviations[i][j];
      } else {
        report.left.push_back({step.weight->name, step.reason});
      }
    }
  }
  std::ranges::sort(report.converted, is_naturally_before, &ConvertedTensor::name);
  std::ranges::sort(report.left, is_naturally_before, &LeftTensor::name);
  for (const Shard& shard : plan.source->shards)
    report.source_bytes += static_cast<int64_t>(shard.file->size());
  return report;
}

Weight weight_in_memory(const NamedValue& named) {
  if (const auto* tensor = named.value.as<Tensor>()) {
    const Tensor stored = as_stored(*tensor);
    return {.name = named.name,
            .shape = shape_of(stored),
            .elements = {stored},
            .bytes = std::ssize(stored.bytes())};
  }
  const auto* tuple = named.value.as<Tuple>();
  if (!tuple || !Quantized::is(*tuple))
    throw Error(
        fmt::format("{} is {}, not a tensor or a Quantized", quote(named.name), named.value.description()));
  const Quantized given(named.value);
  if (given.is_repacked() || given.axis() < -2)
    throw Error(fmt::format("{} is repacked, or its blocks run along neither of its last two axes",
                            quote(named.name)));
  const Quantized q = given.axis() == -1 ? given : given.transposed();
  const auto as_matrix = [](const Tensor& tensor) {
    Shape lines = shape_of(tensor);
    const int64_t length = std::exchange(lines.back(), 1);
    const int64_t count = Tensor(u8, nullptr, lines).element_count();
    return Part{viewed(tensor.contiguous(), tensor.dtype(), {count, length})};
  };
  Weight weight{.name = named.name,
                .shape = {q.shape().begin(), q.shape().end()},
                .elements = as_matrix(q.qdata()),
                .is_transposed = given.axis() == -2,
                .format = &Format::of(q.format()),
                .scales = as_matrix(q.scale())};
  weight.bytes = std::ssize(weight.elements.tensor.bytes()) + std::ssize(weight.scales->tensor.bytes());
  if (const Tensor* scale = q.per_tensor_scale())
    weight.tensor_scales = {static_cast<float>(number_at(scale->contiguous()))};
  return weight;
}

}  // namespace

std::vector<NamedValue> load(const fs::path& path) {
  const Source source = Source::open(path);
  source.require_readable();
  std::vector<NamedValue> values;
  for (const Weight& weight : source.weights) values.push_back({weight.name, weight.whole()});
  return values;
}

void save(std::span<const NamedValue> values, const fs::path& path, const SaveOptions& options) {
  Source source{.path = path, .layout = &layout_of(Producer::Plain), .shards = {Shard{}}};
  int64_t filled = 0;
  for (const NamedValue& named : values) {
    Weight& weight = source.weights.emplace_back(weight_in_memory(named));
    if (filled > 0 && filled + weight.bytes > options.shard_bytes) {
      source.shards.emplace_back();
      filled = 0;
    }
    weight.shard = source.shards.size() - 1;
    filled += weight.bytes;
  }
  Plan plan = plan_saving(source, path, options.layout);
  Destination destination(plan, path, options.force);
  Meter meter({}, 0);
  for (const OutputShard& shard : plan.shards) write_shard(plan, shard, destination.staging(), meter);
  destination.finish(plan.notes);
}

Conversion convert(const fs::path& source_path, const fs::path& path, const ConvertOptions& options) {
  const Source source = Source::open(source_path);
  const Plan plan = plan_conversion(source, path, options);
  Destination destination(plan, path, options.force);
  int64_t total = 0;
  for (const OutputShard& shard : plan.shards) total += bytes_read(shard);
  Meter meter(options.progress, total);
  meter.add(0);

  std::vector<Deviations> deviations;
  if (options.executor) {
    deviations = run_elsewhere(plan, path, destination.staging(), options, meter);
  } else {
    for (const OutputShard& shard : plan.shards)
      deviations.push_back(write_shard(plan, shard, destination.staging(), meter));
  }
  Conversion report = report_of(plan, deviations);
  report.path = path.string();
  report.bytes = destination.finish(report.notes);
  return report;
}

std::string run_job(const std::string& job) {
  const auto request = parse_object<LargeJson>(job, "the job");
  const auto texts = [&](const char* key) { return request.at(key).get<std::vector<std::string>>(); };
  const Source source = Source::open(text_at(request, "source"));
  const Plan plan = plan_conversion(source, text_at(request, "destination"),
                                    {text_at(request, "format"), text_at(request, "layout"), texts("include"),
                                     texts("exclude"), text_at(request, "scaling_mode")});
  const size_t shard = request.at("shard");
  if (shard >= plan.shards.size()) refuse(source.path, "it has changed since the conversion began");
  Meter meter({}, 0);
  std::vector<DeviationBits> deviations;
  for (const Deviation& each : write_shard(plan, plan.shards[shard], text_at(request, "staging"), meter))
    deviations.push_back(std::bit_cast<DeviationBits>(each));
  return LargeJson{{"shard", shard}, {"deviations", deviations}}.dump();
}

}  // namespace nybble::checkpoint
