#include "checkpoint/layouts.h"

#include <algorithm>

namespace nybble::checkpoint {
namespace {

using enum Packing;

// clang-format off
constexpr Encoding compressed_tensors[] = {
    {"nvfp4", "nvfp4-pack-quantized", Bytes, "_packed", "_scale", "_global_scale", "^input_global_scale"},
    {"mxfp4", "mxfp4-pack-quantized", Bytes, "_packed"},
    {.format = "mxfp6_e2m3", .scheme = "mxfp6-pack-quantized", .elements = "_packed", .use = Use::OnRequest},
    {"mxfp8", "mxfp8-quantized", Elements},
    {"fp8_row", "float-quantized", Elements},
    {"fp8_1x128", "float-quantized", Elements},
    {.format = "fp8_128x128", .scheme = "float-quantized", .packing = Elements, .is_ragged = true},
    {"int4_g32", "pack-quantized", OffsetWords, "_packed"},
    {.format = "i8:f32:all", .packing = OffsetWords, .elements = "_packed", .use = Use::ReadOnly},
    {.format = "i8:f32:all", .packing = Elements, .use = Use::ReadOnly},
};

constexpr Encoding modelopt[] = {
    {"nvfp4", "NVFP4", Bytes, "", "_scale", "_scale_2", "^input_scale"},
    {"mxfp8", "MXFP8", Elements},
    {.format = "fp8_row", .scheme = "FP8_PER_CHANNEL_PER_TOKEN", .packing = Elements,
     .scale_shape = ScaleShape::Vector},
    {.format = "fp8_128x128", .scheme = "FP8_PB_WO", .packing = Elements, .scale_shape = ScaleShape::Spaced},
};

constexpr Encoding gpt_oss[] = {
    {.format = "mxfp4", .packing = Blocks, .elements = ".blocks", .scales = ".scales", .stem = "_weight"},
    {.format = "mxfp4", .packing = Blocks, .elements = "_blocks", .scales = "_scales"},
};

constexpr Encoding deepseek[] = {
    {.format = "fp8_128x128", .packing = Elements, .scales = "_scale_inv", .is_ragged = true},
    {.format = "fp8_128x128", .packing = Elements, .scales = "^scale", .use = Use::ReadOnly},
    {.format = "fp8_128x128", .packing = Elements, .use = Use::ReadOnly},
};

constexpr Encoding own[] = {
    {.format = "", .elements = "_qdata", .tensor_scale = "_tensor_scale", .is_ragged = true},
};

constexpr Layout table[] = {
    {Producer::Plain, "plain"},
    {.producer = Producer::CompressedTensors, .name = "compressed-tensors", .quant_method = "compressed-tensors",
     .encodings = compressed_tensors, .divides = true},
    {Producer::ModelOpt, "modelopt", "modelopt", modelopt},
    {.producer = Producer::GptOss, .name = "gpt-oss", .quant_method = "mxfp4", .encodings = gpt_oss,
     .holds_stacks = true},
    {Producer::DeepSeek, "deepseek", "fp8", deepseek},
    {.producer = Producer::Nybble, .name = "nybble", .quant_method = "nybble", .encodings = own,
     .holds_stacks = true},
    {Producer::Gguf, "gguf"},
};
// clang-format on

}  // namespace

const Encoding* Layout::encoding_for(const Format& format, std::string_view weight) const {
  const auto found = std::ranges::find_if(encodings, [&](const Encoding& encoding) {
    return encoding.use != Use::ReadOnly && weight.ends_with(encoding.stem) &&
           (encoding.format.empty() || encoding.format == format.spelling);
  });
  return found == encodings.end() ? nullptr : &*found;
}

std::span<const Layout> layouts() { return table; }

const Layout& layout_of(Producer producer) { return *std::ranges::find(table, producer, &Layout::producer); }

std::string part_name(std::string_view weight, std::string_view suffix) {
  constexpr std::string_view leaf = "weight";
  if (suffix.starts_with('^')) {
    suffix.remove_prefix(1);
    if (weight.ends_with(leaf)) weight.remove_suffix(leaf.size());
  }
  return std::string(weight).append(suffix);
}

DType stored_dtype(const Encoding& encoding, const Format& format) {
  if (encoding.packing == Elements) return format.element;
  return encoding.packing == OffsetWords ? i32 : format.qdata_dtype();
}

bool names_transposed_experts(std::string_view name) {
  return name.ends_with("experts.gate_up_proj") || name.ends_with("experts.down_proj");
}

}  // namespace nybble::checkpoint
