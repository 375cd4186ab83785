#include "checkpoint/destination.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "checkpoint/json.h"
#include "checkpoint/replacement.h"

namespace nybble::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Beside a model's safetensors, these hold the same weights again in other forms.
constexpr auto other_weights = std::to_array<std::string_view>(
    {"pytorch_model", "tf_model", "flax_model", "rust_model", "consolidated.", "model.onnx"});
constexpr auto other_weight_folders =
    std::to_array<std::string_view>({"original", "onnx", "metal", "openvino", "coreml"});

bool is_within(const fs::path& inner, const fs::path& outer) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

bool is_vacant(const fs::path& path) {
  return !fs::exists(path) || (fs::is_directory(path) && fs::is_empty(path));
}

template <class Work>
auto naming(const fs::path& path, Work work) {
  try {
    return work();
  } catch (const fs::filesystem_error& error) {
    refuse(error.path1().empty() || !error.path2().empty() ? path : error.path1(),
           "cannot write the checkpoint: " + error.code().message());
  }
}

void require_apart(const Source& source, const fs::path& path) {
  if (!source.folder.empty() && is_within(path, fs::canonical(source.folder)))
    refuse(path, "it is the source or lies in it, and the source is never changed");
  for (const Shard& shard : source.shards) {
    if (!shard.file) continue;
    const fs::path file = fs::absolute(shard.file->path());
    if (is_within(fs::canonical(file), path) || is_within(fs::canonical(file.parent_path()), path))
      refuse(path, "it is the source or holds it, and the source is never changed");
  }
}

}  // namespace

Destination::Destination(const Plan& plan, const fs::path& path, bool force) : plan_(plan), force_(force) {
  if (!plan.is_one_file) configs_ = config_files(plan);
  naming(path, [&] {
    path_ = fs::weakly_canonical(fs::absolute(path));
    if (!path_.has_filename()) path_ = path_.parent_path();
    require_apart(*plan.source, path_);
    if (!force && !is_vacant(path_)) refuse(path, "it exists; use --force to replace it");
    if (is_within(fs::current_path(), path_))
      refuse(path, "it holds the working folder, and cannot be replaced");
    if (path_.extension() == ".gguf" || path_.extension() == ".npy")
      refuse(path, "GGUF is only read, and so is .npy; name a folder or a .safetensors file");
    if (!is_vacant(path_)) require_replaceable(plan, path_);
    fs::create_directories(path_.parent_path());
    staging_ = hidden_beside(path_);
    fs::create_directory(staging_);
  });
}

Destination::~Destination() {
  std::error_code ignored;
  fs::remove_all(staging_, ignored);
}

void Destination::carry_files(const fs::path& relative, std::vector<std::string>& skipped) const {
  const Source& source = *plan_.source;
  for (const fs::directory_entry& entry : fs::directory_iterator(source.folder / relative)) {
    const std::string name = entry.path().filename();
    const fs::path inner = relative / name;
    const bool is_top = relative.empty();
    const bool is_rewritten = name == config_name || name == modelopt_config_name ||
                              name == source.index_name ||
                              std::ranges::count(source.shards, name, &Shard::name) > 0;
    if ((is_top && is_rewritten) || name.starts_with("._") || name == ".git" || name == ".cache") continue;
    const bool is_other_copy =
        std::ranges::any_of(other_weights, [&](std::string_view start) { return name.starts_with(start); }) ||
        std::ranges::count(other_weight_folders, name) > 0 || name.ends_with(".gguf") ||
        is_model_weights_name(name);
    if (!(is_top && is_other_copy) && entry.is_regular_file()) {
      fs::copy_file(entry.path(), staging_ / inner);
    } else if (!(is_top && is_other_copy) && entry.is_directory() && !entry.is_symlink()) {
      fs::create_directory(staging_ / inner);
      carry_files(inner, skipped);
    } else {
      skipped.push_back(printable(inner.string()));
    }
  }
}

void Destination::write_index() const {
  const std::string& kept_name = plan_.source->index_name;
  if (kept_name.empty() && plan_.shards.size() == 1) return;
  LargeJson shards = LargeJson::object();
  int64_t total = 0;
  for (const OutputShard& shard : plan_.shards) {
    for (const Step& step : shard.steps) {
      for (const Slot& slot : slots_of(plan_, step)) {
        shards[slot.name] = shard.name;
        total += slot.bits() / 8;
      }
    }
  }
  write_text(staging_ / (kept_name.empty() ? "model" + std::string(index_suffix) : kept_name),
             file_text(LargeJson{{"metadata", {{"total_size", total}}}, {"weight_map", shards}}));
}

void Destination::move_into_place(std::vector<std::string>& notes) const {
  if (!is_vacant(path_)) {
    if (!force_) refuse(path_, "it exists; use --force to replace it");
    require_replaceable(plan_, path_);
    if (!plan_.is_one_file) return replace_checkpoint(plan_, staging_, path_, notes);
  }
  if (plan_.is_one_file && fs::is_directory(path_)) fs::remove(path_);
  fs::rename(plan_.is_one_file ? staging_ / plan_.shards[0].name : staging_, path_);
}

int64_t Destination::finish(std::vector<std::string>& notes) {
  return naming(path_, [&] {
    int64_t bytes = 0;
    for (const OutputShard& shard : plan_.shards)
      bytes += static_cast<int64_t>(fs::file_size(staging_ / shard.name));
    if (plan_.is_one_file) {
      if (!plan_.source->folder.empty())
        notes.emplace_back("One file holds no config; name a folder to keep that.");
    } else {
      std::vector<std::string> skipped;
      if (!plan_.source->folder.empty()) carry_files({}, skipped);
      std::ranges::sort(skipped);
      if (!skipped.empty())
        notes.push_back(
            fmt::format("Not carried over, as other copies of the weights or not plain files: {}.",
                        fmt::join(skipped, ", ")));
      write_index();
      for (const auto& [name, text] : configs_) write_text(staging_ / name, text);
    }
    move_into_place(notes);
    return bytes;
  });
}

}  // namespace nybble::checkpoint
