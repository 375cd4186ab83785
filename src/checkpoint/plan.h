// What a conversion will do to each weight. Planning reads no data, and refuses all that can be foreseen.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "checkpoint/source.h"

namespace nybble::checkpoint {

/// What a tensor is for, as far as its name, its rank and the config tell.
enum class Role : uint8_t { Linear, Head, Experts, TiedHead, Embedding, Router, Conv1D, Vector, Other };

/// roles.cpp
Role role_of(const Weight& weight, const Source& source);
/// Why it is not quantised by default. Empty if it is.
std::string_view reason_to_leave(Role role);
/// Equal for the projections that servers fuse into one matrix.
std::string fused_name(const std::string& name);
/// "mlp.up" for "mlp.up.weight".
std::string module_name(const std::string& name);

enum class Action : uint8_t {
  Copy,      // Its bytes stay as they are.
  Cast,      // To a plain dtype.
  Move,      // It has the format already, so only the layout changes.
  Quantize,  // From its decoded values.
};

struct Step {
  const Weight* weight;
  Role role;
  Action action = Action::Copy;
  DType dtype = f32;                   // For a cast.
  const Format* format = nullptr;      // For a move or for quantising.
  std::vector<const Weight*> fused{};  // Those that share its tensor scale, with itself.
  std::string reason{};                // Why it does not get the format that was asked for.
};

struct OutputShard {
  std::string name;
  Metadata metadata{};
  std::vector<Step> steps{};
};

/// It points into its source.
struct Plan {
  const Source* source;
  const Layout* layout = nullptr;
  const Format* format = nullptr;  // Null for a plain dtype, and for several formats.
  std::optional<DType> dtype{};
  std::string scaling_mode{};
  bool keeps_input_scales = false;
  bool is_one_file = false;
  std::vector<OutputShard> shards{};
  std::vector<std::string> notes{};
};

Plan plan_conversion(const Source& source, const std::filesystem::path& destination,
                     const ConvertOptions& options);
/// Every weight keeps its format.
Plan plan_saving(const Source& source, const std::filesystem::path& destination, const std::string& layout);

/// write.cpp. The tensors that a step writes: elements, scales, and then any others.
std::vector<Slot> slots_of(const Plan& plan, const Step& step);
/// Gives the error of each step.
std::vector<Deviation> write_shard(const Plan& plan, const OutputShard& shard,
                                   const std::filesystem::path& folder, Meter& meter);

/// config.cpp. The text of config.json and its kin, by file name.
std::map<std::string, std::string> config_files(const Plan& plan);

}  // namespace nybble::checkpoint
