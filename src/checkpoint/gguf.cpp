// GGUF, versions 2 and 3: metadata, a list of tensors, and their aligned data.
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <tuple>

#include "checkpoint/json.h"
#include "checkpoint/kernels.h"
#include "checkpoint/source.h"

namespace nybble::checkpoint {
namespace {

/// Its elements come in groups of `length`, each of `bytes`.
struct GgmlType {
  uint32_t code;
  std::string_view name;
  int64_t length;
  int64_t bytes;
  std::string_view spelling{};  // A dtype if the length is 1, and otherwise a format. Empty if not decoded.
};

// clang-format off
constexpr GgmlType ggml_types[] = {
    {0, "F32", 1, 4, "f32"}, {1, "F16", 1, 2, "f16"}, {28, "F64", 1, 8, "f64"}, {30, "BF16", 1, 2, "bf16"},
    {24, "I8", 1, 1, "i8"}, {25, "I16", 1, 2, "i16"}, {26, "I32", 1, 4, "i32"}, {27, "I64", 1, 8, "i64"},
    {8, "Q8_0", 32, 34, "i8:f16:32"}, {39, "MXFP4", 32, 17, "mxfp4"}, {40, "NVFP4", 64, 36, "nvfp4"},
    {2, "Q4_0", 32, 18}, {3, "Q4_1", 32, 20}, {6, "Q5_0", 32, 22}, {7, "Q5_1", 32, 24},
    {10, "Q2_K", 256, 84}, {11, "Q3_K", 256, 110}, {12, "Q4_K", 256, 144}, {13, "Q5_K", 256, 176},
    {14, "Q6_K", 256, 210}, {15, "Q8_K", 256, 292}, {16, "IQ2_XXS", 256, 66}, {17, "IQ2_XS", 256, 74},
    {18, "IQ3_XXS", 256, 98}, {19, "IQ1_S", 256, 50}, {20, "IQ4_NL", 32, 18}, {21, "IQ3_S", 256, 110},
    {22, "IQ2_S", 256, 82}, {23, "IQ4_XS", 256, 136}, {29, "IQ1_M", 256, 56}, {34, "TQ1_0", 256, 54},
    {35, "TQ2_0", 256, 66}, {41, "Q1_0", 128, 18},
};

constexpr std::pair<std::string_view, std::string_view> model_names[] = {
    {"token_embd", "model.embed_tokens"}, {"output_norm", "model.norm"}, {"output", "lm_head"}};
constexpr std::pair<std::string_view, std::string_view> layer_names[] = {
    {"attn_q", "self_attn.q_proj"}, {"attn_k", "self_attn.k_proj"}, {"attn_v", "self_attn.v_proj"},
    {"attn_output", "self_attn.o_proj"}, {"attn_q_norm", "self_attn.q_norm"}, {"attn_k_norm", "self_attn.k_norm"},
    {"ffn_gate", "mlp.gate_proj"}, {"ffn_up", "mlp.up_proj"}, {"ffn_down", "mlp.down_proj"},
    {"attn_norm", "input_layernorm"}, {"ffn_norm", "post_attention_layernorm"}};
// clang-format on

// A damaged count or length would otherwise have gigabytes of weights read as the header.
constexpr uint64_t max_count = 1 << 20;
constexpr uint64_t max_name_bytes = 65535;  // The format's own limit for a key.

constexpr uint32_t string_type = 8;
constexpr uint32_t array_type = 9;
/// By the code of a metadata value's type.
constexpr uint64_t value_sizes[] = {1, 1, 2, 2, 4, 4, 4, 1, 0, 0, 8, 8, 8};

struct Keys {
  std::map<std::string, uint64_t> numbers;
  std::string architecture;

  uint64_t number(const std::string& key, uint64_t otherwise) const {
    const auto found = numbers.find(key);
    return found == numbers.end() ? otherwise : found->second;
  }
};

class Cursor {
 public:
  explicit Cursor(const InputFile& file) : file_(file) {}

  uint64_t offset() const { return offset_; }
  uint64_t integer(size_t size) {
    return file_.integer(std::exchange(offset_, offset_ + size), size, "the header");
  }
  std::string_view bytes(uint64_t size) {
    return file_.text(std::exchange(offset_, offset_ + size), size, "the header");
  }
  std::string_view string() { return bytes(integer(8)); }

  std::string name() {
    const std::string_view text = string();
    if (text.size() > max_name_bytes)
      refuse(file_.path(),
             fmt::format("a name in it has {} bytes, and the limit is {}", text.size(), max_name_bytes));
    return std::string(text);
  }
  uint64_t count(std::string_view what) {
    const uint64_t given = integer(8);
    if (given > max_count)
      refuse(file_.path(), fmt::format("it has {} {}, and the limit is {}", given, what, max_count));
    return given;
  }

  void read_key(Keys& keys) {
    const std::string key = name();
    const uint64_t type = value_type();
    if (key == "general.architecture" && type == string_type) {
      keys.architecture = name();
    } else if (value_sizes[type] != 0) {
      keys.numbers[key] = integer(value_sizes[type]);
    } else {
      skip(type, 0);
    }
  }

 private:
  uint64_t value_type() {
    const uint64_t type = integer(4);
    if (type >= std::size(value_sizes))
      refuse(file_.path(), fmt::format("its metadata has the unknown type {}", type));
    return type;
  }

  void skip(uint64_t type, int depth) {
    constexpr int max_depth = 16;
    if (depth > max_depth) refuse(file_.path(), fmt::format("its arrays nest more than {} deep", max_depth));
    if (type != array_type) {
      string();
      return;
    }
    const uint64_t item = value_type();
    const uint64_t count = std::min(integer(8), file_.size());
    if (value_sizes[item] != 0) {
      bytes(count * value_sizes[item]);
    } else {
      for (uint64_t i = 0; i < count; i++) skip(item, depth + 1);
    }
  }

  const InputFile& file_;
  uint64_t offset_ = 0;
};

struct Entry {
  uint64_t offset;
  std::string name;
  Shape shape;
  const GgmlType* type;
};

Entry read_entry(const InputFile& file, Cursor& cursor) {
  Entry entry{.name = cursor.name()};
  const std::string what = "tensor " + quote(entry.name);
  const auto written = [&](Json::error_handler_t bad_bytes) {
    return Json(entry.name).dump(-1, ' ', false, bad_bytes);
  };
  if (written(Json::error_handler_t::ignore) != written(Json::error_handler_t::replace))
    refuse(file.path(), fmt::format("the name of {} is not UTF-8", what));
  const uint64_t rank = cursor.integer(4);
  if (rank > Tensor::max_rank)
    refuse(file.path(), fmt::format("{} has {} axes, and the limit is {}", what, rank, Tensor::max_rank));
  for (uint64_t i = 0; i < rank; i++)
    entry.shape.insert(entry.shape.begin(), static_cast<int64_t>(cursor.integer(8)));
  file.bit_count(entry.shape, 256, what);
  const uint64_t code = cursor.integer(4);
  entry.type = std::ranges::find(ggml_types, code, &GgmlType::code);
  if (entry.type == std::end(ggml_types))
    refuse(file.path(), fmt::format("{} has the unknown type {}", what, code));
  entry.offset = cursor.integer(8);
  return entry;
}

Weight weight_of(const Shard& shard, const Entry& entry, uint64_t offset) {
  const InputFile& file = *shard.file;
  const GgmlType& type = *entry.type;
  const std::string what = "tensor " + quote(entry.name);
  if (type.length == 1)
    return {entry.name,
            entry.shape,
            {file.view(offset, DType::parse(type.spelling), entry.shape, false, what), shard.file}};
  Shape stored = entry.shape;
  if (stored.empty() || stored.back() % type.length != 0)
    refuse(file.path(),
           fmt::format("the rows of {} do not fill {}'s blocks of {}", what, type.name, type.length));
  stored.back() = stored.back() / type.length * type.bytes;
  Weight weight{entry.name, entry.shape, {file.view(offset, u8, stored, false, what), shard.file}};
  weight.elements.tensor =
      viewed(weight.elements.tensor, u8, {weight.matrices() * weight.rows(), stored.back()});
  weight.packing = Packing::Gguf;
  if (type.spelling.empty()) {
    weight.foreign_type = type.name;
    weight.problem =
        fmt::format("it is {}, and nybble decodes GGUF's floats, Q8_0, MXFP4 and NVFP4", type.name);
  } else {
    weight.format = &Format::parse(type.spelling);
  }
  return weight;
}

void read_shard(Source& source, size_t index, Keys& keys) {
  const Shard& shard = source.shards[index];
  const InputFile& file = *shard.file;
  if (!is_gguf(file)) refuse(file.path(), "it is not a GGUF file");
  Cursor cursor(file);
  cursor.bytes(4);
  if (const uint64_t version = cursor.integer(4); version != 2 && version != 3)
    refuse(file.path(),
           fmt::format("it has version {} of GGUF, and nybble reads 2 and 3, little-endian", version));
  const uint64_t tensor_count = cursor.count("tensors");
  keys.numbers.erase("general.alignment");
  for (uint64_t count = cursor.count("keys"); count > 0; count--) cursor.read_key(keys);
  std::vector<Entry> entries;
  while (entries.size() < tensor_count) entries.push_back(read_entry(file, cursor));
  const uint64_t alignment = keys.number("general.alignment", 32);
  if (!std::has_single_bit(alignment))
    refuse(file.path(), fmt::format("its alignment, {}, is no power of two", alignment));
  const uint64_t start = cursor.offset() + -cursor.offset() % alignment;

  std::ranges::sort(entries, {}, &Entry::offset);
  uint64_t covered = 0;
  for (const Entry& entry : entries) {
    if (entry.offset > file.size())
      refuse(file.path(),
             fmt::format("the file is truncated: tensor {} starts past its end", quote(entry.name)));
    Weight weight = weight_of(shard, entry, start + entry.offset);
    weight.shard = index;
    weight.bytes = std::ssize(weight.elements.tensor.bytes());
    if (entry.offset < covered && weight.bytes > 0) {
      refuse(file.path(), fmt::format("tensor {} overlaps tensor {}", quote(entry.name),
                                      quote(source.weights.back().name)));
    }
    covered = std::max(covered, entry.offset + weight.bytes);
    source.weights.push_back(std::move(weight));
  }
}

/// llama.cpp keeps NVFP4's tensor scale in a tensor beside the weight, and leaves out one that is 1.
void gather_tensor_scales(std::vector<Weight>& weights) {
  std::map<std::string, Weight*> by_name;
  for (Weight& weight : weights) by_name[weight.name] = &weight;
  const auto floats_beside = [&](const Weight& weight, std::string_view suffix) -> Weight* {
    const auto found = by_name.find(part_name(weight.name, suffix));
    return found != by_name.end() && found->second->type() == f32.name() ? found->second : nullptr;
  };
  for (Weight& weight : weights) {
    if (!weight.format || !weight.format->has_tensor_scale) continue;
    weight.tensor_scales = {1};
    if (Weight* input = floats_beside(weight, "^input_scale")) input->is_calibration = true;
    Weight* scale = floats_beside(weight, "^scale");
    if (!scale) continue;
    if (scale->count() != 1 && (scale->count() != weight.matrices() || weight.count() == 0)) {
      weight.problem = fmt::format("its tensor scale is {}, not one float", scale->elements.tensor.type());
      continue;
    }
    weight.tensor_scales.resize(scale->count());
    for (int64_t i = 0; i < scale->count(); i++)
      weight.tensor_scales[i] = static_cast<float>(number_at(scale->elements.tensor, i));
    weight.bytes += std::exchange(scale->bytes, -1);
  }
  std::erase_if(weights, [](const Weight& weight) { return weight.bytes < 0; });
}

void mark_rotary_heads(std::vector<Weight>& weights, const Keys& keys) {
  if (keys.architecture != "llama") return;
  const uint64_t heads = keys.number("llama.attention.head_count", 0);
  for (Weight& weight : weights) {
    const uint64_t count = weight.name.ends_with(".attn_q.weight") ? heads
                           : weight.name.ends_with(".attn_k.weight")
                               ? keys.number("llama.attention.head_count_kv", heads)
                               : 0;
    const auto rows = static_cast<uint64_t>(weight.rows());
    if (count > 0 && count <= rows && rows % (2 * count) == 0)
      weight.rotary_head = static_cast<int64_t>(rows / count);
  }
}

}  // namespace

bool is_gguf(const InputFile& file) { return file.size() >= 4 && file.text(0, 4, "the magic") == "GGUF"; }

void read_gguf(Source& source) {
  Keys keys;
  for (size_t i = 0; i < source.shards.size(); i++) read_shard(source, i, keys);
  gather_tensor_scales(source.weights);
  mark_rotary_heads(source.weights, keys);
}

std::string transformers_name(const std::string& gguf_name) {
  const size_t leaf = gguf_name.rfind('.');
  if (leaf == std::string::npos) return gguf_name;
  const std::string module = gguf_name.substr(0, leaf);
  for (const auto& [from, to] : model_names) {
    if (module == from) return std::string(to) + gguf_name.substr(leaf);
  }
  constexpr std::string_view block = "blk.";
  const size_t dot = module.find('.', block.size());
  if (!module.starts_with(block) || dot == std::string::npos) return gguf_name;
  for (const auto& [from, to] : layer_names) {
    if (module.substr(dot + 1) == from)
      return fmt::format("model.layers.{}.{}{}", module.substr(block.size(), dot - block.size()), to,
                         gguf_name.substr(leaf));
  }
  return gguf_name;
}

}  // namespace nybble::checkpoint
