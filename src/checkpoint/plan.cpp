#include "checkpoint/plan.h"

#include <fmt/format.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <set>

#include "nybble/error.h"

namespace nybble::checkpoint {
namespace {

using Steps = std::vector<Step>;

std::optional<DType> plain_dtype(const std::string& spelling) {
  for (const DType dtype : {bf16, f16, f32, f64}) {
    if (spelling == dtype.name() || spelling == dtype.row()->spellings.numpy) return dtype;
  }
  return {};
}

bool matches(const std::string& pattern, const Weight& weight) {
  // A module's own name, such as "lm_head" or "model.layers.0.mlp", stands for all that it holds.
  return std::ranges::any_of(
      std::array{pattern, pattern + ".*", "*." + pattern, "*." + pattern + ".*"},
      [&](const std::string& each) { return fnmatch(each.c_str(), weight.name.c_str(), 0) == 0; });
}

bool matches_any(const std::vector<std::string>& patterns, const Weight& weight) {
  return std::ranges::any_of(patterns, [&](const std::string& pattern) { return matches(pattern, weight); });
}

/// A pattern that matches nothing is most likely misspelt.
void check_patterns(const Source& source, const ConvertOptions& options, Plan& plan) {
  const auto is_idle = [&](const std::string& pattern) {
    return std::ranges::none_of(source.weights,
                                [&](const Weight& weight) { return matches(pattern, weight); });
  };
  for (const std::string& pattern : options.include) {
    if (is_idle(pattern)) throw Error(fmt::format("the pattern {} includes no tensor", quote(pattern)));
  }
  for (const std::string& pattern : options.exclude) {
    if (is_idle(pattern))
      plan.notes.push_back(fmt::format("The pattern {} excludes no tensor.", quote(pattern)));
  }
}

/// Why the options leave this weight. Empty if they choose it.
std::string reason_to_pass(const Step& step, const Plan& plan, const ConvertOptions& options) {
  const Weight& weight = *step.weight;
  if (!weight.holds_floats()) return "not floats";
  if (plan.format && step.role == Role::Vector) return std::string(reason_to_leave(step.role));
  if (matches_any(options.exclude, weight)) return "excluded";
  if (plan.format && weight.count() == 0) return "empty";
  if (!options.include.empty()) return matches_any(options.include, weight) ? "" : "not included";
  if (plan.format) return std::string(reason_to_leave(step.role));
  const bool was_kept_wide = plan.source->layout->producer != Producer::Plain && !weight.format &&
                             step.role == Role::Vector &&
                             weight.elements.tensor.dtype().bits() > plan.dtype->bits();
  return was_kept_wide ? "a vector that the quantised model kept wider" : "";
}

/// Why a layout that has the format cannot hold this weight in it. Empty if it can.
std::string obstacle(const Layout& layout, const Weight& weight, const Format& format) {
  if (layout.producer == Producer::Nybble) return "";
  const Encoding& encoding = *layout.encoding_for(format, weight.name);
  const bool transposes = encoding.packing == Packing::Blocks && names_transposed_experts(weight.name);
  if (weight.shape.size() < 2 || (weight.shape.size() > 2 && !layout.holds_stacks) ||
      weight.is_transposed != transposes)
    return fmt::format("the {} layout holds only the matrices of linear layers", layout.name);
  const auto fills = [](int64_t size, int64_t block) { return block == Block::whole || size % block == 0; };
  if (!encoding.is_ragged &&
      !(fills(weight.depth(), format.block.length) && fills(weight.rows(), format.block.rows)))
    return fmt::format("the {} layout needs whole blocks of {}", layout.name, format.block.length);
  return "";
}

const Layout& layout_named(const std::string& name) {
  std::vector<std::string_view> names;
  for (const Layout& layout : layouts()) {
    if (layout.name == name) return layout;
    if (layout.producer != Producer::Gguf) names.push_back(layout.name);
  }
  throw Error(fmt::format("unknown layout {}; use one of {}", quote(name), fmt::join(names, ", ")));
}

[[noreturn]] void refuse_pair(const Layout& layout, const std::string& spelling, const Format* format) {
  std::vector<std::string_view> others;
  for (const Layout& other : layouts()) {
    if (format ? other.encoding_for(*format) != nullptr : other.producer == Producer::Plain)
      others.push_back(other.name);
  }
  std::set<std::string_view> held;
  for (const Encoding& encoding : layout.encodings) {
    if (encoding.use != Use::ReadOnly) held.insert(encoding.format);
  }
  if (layout.producer == Producer::Plain) held = {"bf16", "f16", "f32", "f64"};
  const std::string offer =
      held.empty() ? "it is only read" : fmt::format("it holds {}", fmt::join(held, ", "));
  throw Error(fmt::format("the {} layout cannot be written in {}: {}. The layouts for {} are: {}",
                          layout.name, spelling, offer, spelling, fmt::join(others, ", ")));
}

/// Its experts are all that a gpt-oss model quantises.
bool is_gpt_oss_stack(const Step& step) {
  return step.format && step.weight->shape.size() > 2 &&
         (names_transposed_experts(step.weight->name) || step.weight->name.ends_with("_weight"));
}

const Layout& default_layout(const Format& format, const Steps& steps, std::vector<std::string>& notes) {
  const Layout& usual = layout_of(Producer::CompressedTensors);
  const Encoding* encoding = usual.encoding_for(format);
  const bool has_format = encoding && encoding->use == Use::Default;
  const auto is_stack = [](const Step& step) { return step.format && step.weight->shape.size() > 2; };
  if (has_format && std::ranges::none_of(steps, is_stack)) return usual;
  const Layout& gpt_oss = layout_of(Producer::GptOss);
  const bool suits_gpt_oss = gpt_oss.encoding_for(format) && std::ranges::any_of(steps, is_gpt_oss_stack);
  const Layout& layout = suits_gpt_oss ? gpt_oss : layout_of(Producer::Nybble);
  const std::string lack = has_format ? "compressed-tensors holds no stacks of experts"
                           : encoding ? "Only the latest compressed-tensors has " + format.spelling
                                      : "compressed-tensors lacks " + format.spelling;
  const std::string own =
      fmt::format("nybble's own layout, version {}, which other tools do not read", own_layout_version);
  notes.push_back(fmt::format("{}, so this is in {}.", lack, suits_gpt_oss ? "the gpt-oss layout" : own));
  return layout;
}

void choose_layout(Plan& plan, Steps& steps, const ConvertOptions& options) {
  if (!options.layout.empty()) {
    plan.layout = &layout_named(options.layout);
    const bool is_plain =
        plan.layout->producer == Producer::Plain || plan.layout->producer == Producer::Nybble;
    if (plan.format ? !plan.layout->encoding_for(*plan.format) : !is_plain)
      refuse_pair(*plan.layout, plan.format ? plan.format->spelling : options.format, plan.format);
  }
  if (!plan.format) {
    plan.layout = &layout_of(Producer::Plain);
    return;
  }
  if (!plan.layout) plan.layout = &default_layout(*plan.format, steps, plan.notes);
  const bool is_gpt_oss = plan.layout->producer == Producer::GptOss;
  const bool takes_only_experts =
      is_gpt_oss && options.include.empty() && std::ranges::any_of(steps, is_gpt_oss_stack);
  if (is_gpt_oss && std::ranges::none_of(steps, is_gpt_oss_stack))
    plan.notes.emplace_back("transformers reads this layout only for the experts of gpt-oss models.");
  for (Step& step : steps) {
    if (!step.format) continue;
    step.reason = takes_only_experts && !is_gpt_oss_stack(step)
                      ? "gpt-oss quantises only its experts"
                      : obstacle(*plan.layout, *step.weight, *step.format);
    if (!step.reason.empty()) step.format = nullptr;
  }
}

void choose_action(Step& step, const Plan& plan) {
  const Weight& weight = *step.weight;
  if (step.format) {
    step.action = weight.format == step.format && plan.scaling_mode.empty() ? Action::Move : Action::Quantize;
    return;
  }
  step.dtype = plan.dtype && (step.reason.empty() || weight.format) ? *plan.dtype : plan.source->config.dtype;
  if (weight.format || (step.reason.empty() && weight.elements.tensor.dtype() != step.dtype))
    step.action = Action::Cast;
  if (weight.format && !step.reason.empty()) step.reason += fmt::format("; decoded to {}", step.dtype.name());
}

void require_something_to_do(const Plan& plan, const Steps& steps) {
  if (!plan.format || std::ranges::any_of(steps, [](const Step& step) { return step.format; })) return;
  std::set<std::string> reasons;
  for (const Step& step : steps) reasons.insert(step.reason);
  throw Error(
      fmt::format("{}: no tensor would be quantised ({}); choose some with --include, or use --layout nybble",
                  printable(plan.source->path.string()), fmt::join(reasons, "; ")));
}

void share_tensor_scales(Steps& steps) {
  const auto needs_one = [](const Step& step) {
    return step.action == Action::Quantize && step.format->has_tensor_scale;
  };
  std::map<std::string, std::vector<const Weight*>> groups;
  for (const Step& step : steps) {
    if (needs_one(step)) groups[fused_name(step.weight->name)].push_back(step.weight);
  }
  for (Step& step : steps) {
    if (needs_one(step)) step.fused = groups[fused_name(step.weight->name)];
  }
}

/// Activations' scales stay right only while every weight keeps its bytes.
void settle_calibration(Plan& plan, const Steps& steps) {
  const auto keeps = [](const Step& step) {
    return !step.format || (step.action == Action::Move && step.weight->input_scale);
  };
  const Encoding* encoding = plan.format ? plan.layout->encoding_for(*plan.format) : nullptr;
  plan.keeps_input_scales = encoding && !encoding->input_scale.empty() && std::ranges::all_of(steps, keeps);
  int64_t dropped = std::ranges::count(plan.source->weights, true, &Weight::is_calibration);
  if (plan.keeps_input_scales)
    dropped -= std::ranges::count_if(steps, [](const Step& step) { return step.format; });
  if (dropped > 0)
    plan.notes.push_back(
        fmt::format("Dropped {} scales that calibration found for activations or the KV cache.", dropped));
}

void divide_into_shards(Plan& plan, Steps steps, const std::filesystem::path& destination) {
  const Source& source = *plan.source;
  plan.is_one_file = destination.extension() == ".safetensors";
  const size_t count = plan.is_one_file ? 1 : source.shards.size();
  const bool keeps_names = !source.folder.empty() && source.layout->producer != Producer::Gguf;
  for (size_t i = 0; i < count; i++) {
    const Shard& shard = source.shards[i];
    const std::string numbered =
        count == 1 ? "model.safetensors" : fmt::format("model-{:05}-of-{:05}.safetensors", i + 1, count);
    plan.shards.push_back({keeps_names && !plan.is_one_file ? shard.name : numbered, shard.metadata});
    plan.shards.back().metadata.erase(own_metadata_key);
    plan.shards.back().metadata.try_emplace("format", "pt");
  }
  std::set<std::string> names;
  for (Step& step : steps) {
    for (const Slot& slot : slots_of(plan, step)) {
      if (!names.insert(slot.name).second)
        throw Error(fmt::format("two tensors would be named {}", quote(slot.name)));
    }
    plan.shards[plan.is_one_file ? 0 : step.weight->shard].steps.push_back(std::move(step));
  }
  if (!steps.empty())
    std::erase_if(plan.shards, [](const OutputShard& shard) { return shard.steps.empty(); });
}

}  // namespace

Plan plan_conversion(const Source& source, const std::filesystem::path& destination,
                     const ConvertOptions& options) {
  Plan plan{.source = &source, .dtype = plain_dtype(options.format), .scaling_mode = options.scaling_mode};
  if (!plan.dtype) plan.format = &Format::parse(options.format);
  if (!plan.scaling_mode.empty()) {
    if (!plan.format || !plan.format->has_power_of_two_scales())
      throw Error(fmt::format("{} has no power-of-two scales for a scaling mode to choose", options.format));
    if (std::ranges::count(scaling_modes, plan.scaling_mode) == 0) {
      throw Error(fmt::format("unknown scaling mode {}; use one of {}", quote(plan.scaling_mode),
                              fmt::join(scaling_modes, ", ")));
    }
  }
  for (const Weight& weight : source.weights) source.require_readable(weight);
  check_patterns(source, options, plan);

  Steps steps;
  for (const Weight& weight : source.weights) {
    if (weight.is_calibration) continue;
    Step& step = steps.emplace_back(&weight, role_of(weight, source));
    step.reason = reason_to_pass(step, plan, options);
    if (step.reason.empty()) step.format = plan.format;
  }
  choose_layout(plan, steps, options);
  for (Step& step : steps) choose_action(step, plan);
  require_something_to_do(plan, steps);
  share_tensor_scales(steps);
  settle_calibration(plan, steps);
  if (source.layout->producer == Producer::Gguf)
    plan.notes.emplace_back(
        "The tensors keep GGUF's names and order of rows; its metadata is not carried over.");
  divide_into_shards(plan, std::move(steps), destination);
  return plan;
}

Plan plan_saving(const Source& source, const std::filesystem::path& destination, const std::string& layout) {
  Plan plan{.source = &source};
  Steps steps;
  std::set<const Format*> formats;
  for (const Weight& weight : source.weights) {
    steps.push_back(
        {&weight, role_of(weight, source), weight.format ? Action::Move : Action::Copy, f32, weight.format});
    if (weight.format) formats.insert(weight.format);
  }
  if (formats.size() == 1) plan.format = *formats.begin();
  const auto first_obstacle = [&]() -> std::string {
    if (formats.size() > 1 && plan.layout->producer != Producer::Nybble)
      return "only the nybble layout holds several formats";
    for (const Step& step : steps) {
      if (!step.format) continue;
      if (!plan.layout->encoding_for(*step.format))
        refuse_pair(*plan.layout, step.format->spelling, step.format);
      if (const std::string why = obstacle(*plan.layout, *step.weight, *step.format); !why.empty())
        return fmt::format("tensor {}: {}", quote(step.weight->name), why);
    }
    return "";
  };
  const Layout& own = layout_of(Producer::Nybble);
  if (!layout.empty()) {
    plan.layout = &layout_named(layout);
    if (plan.layout->producer == Producer::Gguf) throw Error("the gguf layout is only read");
    if (const std::string why = first_obstacle(); !why.empty()) throw Error(why);
  } else {
    plan.layout = plan.format ? &default_layout(*plan.format, steps, plan.notes) : &own;
    if (!first_obstacle().empty()) plan.layout = &own;
  }
  if (formats.empty()) plan.layout = &layout_of(Producer::Plain);
  divide_into_shards(plan, std::move(steps), destination);
  return plan;
}

}  // namespace nybble::checkpoint
