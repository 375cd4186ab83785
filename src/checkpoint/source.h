// A checkpoint that has been opened and checked. None of its tensors' data has been read yet.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>

#include "checkpoint/safetensors.h"
#include "checkpoint/weight.h"

namespace nybble::checkpoint {

inline constexpr const char* config_name = "config.json";
inline constexpr const char* modelopt_config_name = "hf_quant_config.json";
inline constexpr std::string_view index_suffix = ".safetensors.index.json";

struct Shard {
  std::string name;
  std::shared_ptr<const InputFile> file{};
  Metadata metadata{};
};

/// What the tools need of config.json.
struct Config {
  std::string model_type;
  std::optional<bool> ties_head;
  DType dtype = bf16;
  const Layout* layout = nullptr;  // Null if it names none.
  std::vector<Block> blocks;       // Those of its quantised weights, if it says.
};

struct Source {
  std::filesystem::path path;
  std::filesystem::path folder;  // Empty if one file was named.
  std::string index_name;
  bool is_array = false;  // Whether it is a .npy file.
  Config config;
  const Layout* layout = nullptr;
  std::vector<Shard> shards;
  std::vector<Weight> weights;  // With numbers in their names in rising order.

  static Source open(const std::filesystem::path& path);

  int64_t weight_bytes() const;
  /// Throws `FileError` if the weight has a problem.
  void require_readable(const Weight& weight) const;
};

/// Whether it names a safetensors file or an index that is not hidden.
bool is_weights_name(std::string_view name);
/// Whether it is also one that transformers would give a model's own weights, and not an adapter's.
bool is_model_weights_name(std::string_view name);

/// The names of the index and the safetensors shards that would be read from a folder, if any. Refuses a
/// folder in which only a guess would join the files.
std::vector<std::string> weight_files(const std::filesystem::path& folder);

struct Stored {
  Part part;
  size_t shard;
};

using StoredTensors = std::map<std::string, Stored, std::less<>>;

/// config.cpp. Refuses a layout that is not in the table.
Config read_config(const std::filesystem::path& folder);
/// recognise.cpp. Sets the layout, and makes weights of the tensors of safetensors files.
void recognise(Source& source, const StoredTensors& tensors);
/// own_layout.cpp. The weights that a shard's metadata describes, and the metadata for such weights.
struct OwnWeight {
  std::string name;
  const Format* format;
  Shape shape;
  bool is_transposed = false;
  /// If set, its tensors are a `Quantized`'s parts as they are, and the shape is that value's too.
  std::optional<int64_t> axis{};
};
std::vector<OwnWeight> parse_own_weights(const Shard& shard);
std::string describe_own_weights(std::span<const OwnWeight> weights);
/// results.cpp. For one that has an axis. The names of the tensors that it uses go into `parts`.
Weight weight_of_parts(const OwnWeight& own, const Shard& shard, const StoredTensors& tensors,
                       std::vector<std::string>& parts);
/// gguf.cpp. Adds the weights of all the shards.
bool is_gguf(const InputFile& file);
void read_gguf(Source& source);
/// What transformers calls a tensor of a GGUF file of Llama's family. Any other name is kept.
std::string transformers_name(const std::string& gguf_name);

/// "layers.2" comes before "layers.10".
bool is_naturally_before(std::string_view a, std::string_view b);

}  // namespace nybble::checkpoint
