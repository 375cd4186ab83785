// How each producer stores a quantised weight. layouts.cpp has the table, which readers and writers share.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoint/format.h"

namespace nybble::checkpoint {

enum class Packing : uint8_t {
  Bytes,        // As `Quantized::qdata`.
  Elements,     // The same bytes, under the element's dtype.
  Blocks,       // The same bytes, with an axis for the blocks of a row.
  OffsetWords,  // Integers with half their range added, in i32 words. Another tensor holds the shape.
  Gguf,         // Each block's scale, and then its elements.
};

enum class ScaleShape : uint8_t {
  Matrix,
  Vector,  // [rows]
  Spaced,  // [down, 1, across, 1]
};

enum class Use : uint8_t { Default, OnRequest, ReadOnly };

/// One format in one layout. A part's name is the weight's with a suffix; "^" first takes "weight" off.
struct Encoding {
  /// Empty for any. Where its scales are plain floats, a reader takes their dtype and block from the file.
  std::string_view format;
  std::string_view scheme{};  // What the config calls it.
  Packing packing = Packing::Bytes;
  std::string_view elements{};
  std::string_view scales = "_scale";
  std::string_view tensor_scale{};
  std::string_view input_scale{};  // The tensor scale that calibration found for the activations.
  ScaleShape scale_shape = ScaleShape::Matrix;
  bool is_ragged = false;   // Whether a row's last block may be short.
  std::string_view stem{};  // What a weight's name must end in to be written so.
  Use use = Use::Default;
};

enum class Producer : uint8_t { Plain, CompressedTensors, ModelOpt, GptOss, DeepSeek, Nybble, Gguf };

struct Layout {
  Producer producer;
  std::string_view name;
  std::string_view quant_method{};  // In config.json.
  std::span<const Encoding> encodings{};
  bool divides = false;  // Whether its tensor scales are divisors, which have one axis.
  bool holds_stacks = false;

  /// Null if it cannot write this format.
  const Encoding* encoding_for(const Format& format, std::string_view weight = {}) const;
};

std::span<const Layout> layouts();
const Layout& layout_of(Producer producer);

std::string part_name(std::string_view weight, std::string_view suffix);
inline constexpr std::string_view shape_suffix = "_shape";
/// The dtype of the tensor that holds the elements.
DType stored_dtype(const Encoding& encoding, const Format& format);

/// The key of the safetensors metadata in which nybble's layout describes a file's weights.
inline constexpr const char* own_metadata_key = "nybble";
inline constexpr int own_layout_version = 1;

/// Whether this is one of gpt-oss's stacks of experts, which transformers holds as [experts, depth, rows].
bool names_transposed_experts(std::string_view name);

}  // namespace nybble::checkpoint
