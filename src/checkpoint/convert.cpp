// Loading, saving and converting. A job is the request and a shard's number: planning is quick and gives the
// same plan everywhere, so each worker makes its own.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "checkpoint/destination.h"
#include "checkpoint/json.h"
#include "nybble/error.h"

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

}  // namespace

std::vector<NamedValue> load(const fs::path& path) {
  const Source source = Source::open(path);
  std::vector<NamedValue> values;
  for (const Weight& weight : source.weights) {
    if (weight.as_written.is_none()) source.require_readable(weight);
    values.push_back({weight.name, weight.as_written.is_none() ? weight.whole() : weight.as_written});
  }
  return values;
}

void save(std::span<const NamedValue> values, const fs::path& path, const SaveOptions& options) {
  Source source{.path = path, .layout = &layout_of(Producer::Plain), .shards = {Shard{}}};
  int64_t filled = 0;
  for (const NamedValue& named : values) {
    Weight& weight = source.weights.emplace_back(Weight::of(named));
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
