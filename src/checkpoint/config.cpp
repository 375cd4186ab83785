// The `quantization_config` of config.json, as each producer writes it.
#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/json.h"
#include "checkpoint/plan.h"

namespace nybble::checkpoint {
namespace {

namespace fs = std::filesystem;

constexpr const char* quantization_key = "quantization_config";
constexpr const char* older_quantization_key = "compression_config";

bool has_file(const fs::path& folder, const char* name) {
  std::error_code ignored;
  return !folder.empty() && fs::exists(folder / name, ignored);
}

Json config_in(const fs::path& folder) {
  return has_file(folder, config_name) ? read_object<Json>(folder / config_name) : Json::object();
}

/// A model of text and images may keep these keys with its text.
const Json& setting(const Json& config, const std::string& key) {
  const Json& outer = member(config, key);
  return outer.is_null() ? member(member(config, "text_config"), key) : outer;
}

void add_block(const Json& rows, const Json& length, std::vector<Block>& blocks) {
  const auto is_size = [](const Json& size) {
    return size.is_number_unsigned() && size >= 1 && size <= 65536;
  };
  if (is_size(rows) && is_size(length)) blocks.push_back({rows.get<int64_t>(), length.get<int64_t>()});
}

void add_block(const Json& pair, std::vector<Block>& blocks) {
  if (pair.is_array() && pair.size() == 2) add_block(pair[0], pair[1], blocks);
}

void read_compressed_tensors(const Json& quantization, const fs::path& path, std::vector<Block>& blocks) {
  if (!member(quantization, "transform_config").empty())
    refuse(path, "unknown layout: its weights are rotated, by compressed-tensors' transform_config");
  const std::string sparsity = text_at(member(quantization, "sparsity_config"), "format");
  for (const std::string& format : {sparsity, text_at(quantization, "format")}) {
    if (!format.empty() && format != "dense" && format != "mixed-precision" &&
        !format.ends_with("-quantized"))
      refuse(path, "unknown layout: compressed-tensors' format " + quote(format));
  }
  for (const Json& group : member(quantization, "config_groups")) {
    const Json& weights = member(group, "weights");
    const std::string strategy = text_at(weights, "strategy");
    if (strategy == "channel") blocks.push_back({1, Block::whole});
    if (strategy == "tensor") blocks.push_back({Block::whole, Block::whole});
    add_block(1U, member(weights, "group_size"), blocks);
    add_block(member(weights, "block_structure"), blocks);
  }
}

/// The modules that a loader would take to be quantised, and those that it would not.
struct Modules {
  std::vector<std::string> targets{"Linear"};
  std::vector<std::string> ignored;
};

Modules modules_of(const Plan& plan) {
  Modules modules;
  bool has_head = false;
  for (const OutputShard& shard : plan.shards) {
    for (const Step& step : shard.steps) {
      const std::string module = module_name(step.weight->name);
      const bool may_be_linear =
          step.weight->shape.size() == 2 && module != step.weight->name && step.role != Role::Embedding;
      if (step.format && step.role != Role::Linear) modules.targets.push_back(module);
      if (!step.format && may_be_linear) modules.ignored.push_back(module);
      has_head |= module == "lm_head";
    }
  }
  if (!has_head)
    modules.ignored.emplace_back("lm_head");  // A tied head is in the model but not in its files.
  return modules;
}

Json compressed_tensors_weights(const Format& format) {
  const Block block = format.block;
  const bool is_grouped = block.rows == 1 && block.length != Block::whole;
  Json weights{{"num_bits", format.element.bits()},
               {"type", format.element.is_float() ? "float" : "int"},
               {"symmetric", true},
               {"dynamic", false},
               {"strategy", format.has_tensor_scale ? "tensor_group"
                            : is_grouped            ? "group"
                            : block.rows == 1       ? "channel"
                                                    : "block"}};
  if (is_grouped) weights["group_size"] = block.length;
  if (block.rows != 1) weights["block_structure"] = {block.rows, block.length};
  if (format.scale.bits() == 8)
    weights["scale_dtype"] = format.has_power_of_two_scales() ? "torch.uint8" : "torch.float8_e4m3fn";
  return weights;
}

Json config_groups(const Plan& plan, const Modules& modules) {
  Json group{{"targets", modules.targets}, {"weights", compressed_tensors_weights(*plan.format)}};
  if (plan.keeps_input_scales) {
    group["input_activations"] = Json(group["weights"]);
    if (plan.layout->producer == Producer::CompressedTensors) group["input_activations"]["dynamic"] = "local";
  }
  return {{"group_0", group}};
}

std::string modelopt_algorithm(const Plan& plan) {
  const std::string scheme(plan.layout->encoding_for(*plan.format)->scheme);
  return plan.format->has_tensor_scale && !plan.keeps_input_scales ? "W4A16_" + scheme : scheme;
}

Json quantization_config(const Plan& plan) {
  const Modules modules = modules_of(plan);
  Json config{{"quant_method", plan.layout->quant_method}};
  switch (plan.layout->producer) {
    case Producer::CompressedTensors:
      config["format"] = plan.layout->encoding_for(*plan.format)->scheme;
      config["quantization_status"] = "compressed";
      config["config_groups"] = config_groups(plan, modules);
      config["config_groups"]["group_0"]["format"] = Json(config["format"]);
      config["ignore"] = modules.ignored;
      break;
    case Producer::ModelOpt:
      config["quant_algo"] = modelopt_algorithm(plan);
      config["config_groups"] = config_groups(plan, modules);
      config["ignore"] = modules.ignored;
      break;
    case Producer::DeepSeek:
      config["fmt"] = "e4m3";
      config["activation_scheme"] = "dynamic";
      config["weight_block_size"] = {plan.format->block.rows, plan.format->block.length};
      [[fallthrough]];
    case Producer::GptOss: config["modules_to_not_convert"] = modules.ignored; break;
    case Producer::Nybble: config["version"] = own_layout_version; break;
    case Producer::Plain:
    case Producer::Gguf: return nullptr;
  }
  return config;
}

Json modelopt_config(const Plan& plan) {
  Json quantization{{"quant_algo", modelopt_algorithm(plan)}, {"kv_cache_quant_algo", nullptr}};
  if (plan.format->block.length != Block::whole) quantization["group_size"] = plan.format->block.length;
  quantization["exclude_modules"] = modules_of(plan).ignored;
  // Servers know the layout by this name.
  return {{"producer", {{"name", "modelopt"}, {"written_by", "nybble"}}}, {"quantization", quantization}};
}

}  // namespace

Config read_config(const fs::path& folder) {
  const Json json = config_in(folder);
  const fs::path path = folder / config_name;
  Config config{.model_type = text_at(json, "model_type")};
  if (const Json& ties = setting(json, "tie_word_embeddings"); ties.is_boolean())
    config.ties_head = ties.get<bool>();
  for (const DType dtype : {f16, f32}) {
    const Json name = dtype.row()->spellings.numpy;
    if (setting(json, "dtype") == name || setting(json, "torch_dtype") == name) config.dtype = dtype;
  }

  const bool is_older = setting(json, quantization_key).is_null();
  const Json& quantization = setting(json, is_older ? older_quantization_key : quantization_key);
  std::string method = text_at(quantization, "quant_method");
  if (method.starts_with("modelopt") || (method.empty() && has_file(folder, modelopt_config_name)))
    method = "modelopt";
  if (method.empty()) {
    if (!member(quantization, "bits").is_null())
      refuse(path, "unknown layout: it is quantised, but names no quant_method");
    return config;
  }
  const auto found = std::ranges::find(layouts(), method, &Layout::quant_method);
  if (found == layouts().end()) {
    std::vector<std::string_view> known;
    for (const Layout& layout : layouts()) known.push_back(layout.name);
    refuse(path, fmt::format("unknown layout: its quant_method is {}, and nybble reads {}", quote(method),
                             fmt::join(known, ", ")));
  }
  config.layout = &*found;
  if (found->producer == Producer::CompressedTensors)
    read_compressed_tensors(quantization, path, config.blocks);
  if (found->producer == Producer::DeepSeek)
    add_block(member(quantization, "weight_block_size"), config.blocks);
  if (const Json& version = member(quantization, "version");
      found->producer == Producer::Nybble && version != own_layout_version) {
    refuse(path, fmt::format("it has version {} of nybble's layout, and this nybble reads version {}",
                             printable(version.dump()), own_layout_version));
  }
  return config;
}

std::map<std::string, std::string> config_files(const Plan& plan) {
  Json config = config_in(plan.source->folder);
  const auto clear = [&](Json& object) {
    object.erase(quantization_key);
    object.erase(older_quantization_key);
    for (const char* key : {"dtype", "torch_dtype"}) {
      if (plan.dtype && object.contains(key)) object[key] = plan.dtype->row()->spellings.numpy;
    }
  };
  clear(config);
  if (member(config, "text_config").is_object()) clear(config["text_config"]);
  if (Json quantization = quantization_config(plan); !quantization.is_null())
    config[quantization_key] = std::move(quantization);

  std::map<std::string, std::string> files;
  if (!config.empty() || has_file(plan.source->folder, config_name)) files[config_name] = file_text(config);
  if (plan.layout->producer == Producer::ModelOpt)
    files[modelopt_config_name] = file_text(modelopt_config(plan));
  return files;
}

}  // namespace nybble::checkpoint
