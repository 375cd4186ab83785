#include "checkpoint/replacement.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "nybble/error.h"

namespace nybble::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Relative to a folder.
using Paths = std::vector<fs::path>;

/// These do not follow a link, which may lead to anything of the user's.
bool is_there(const fs::path& path) { return fs::exists(fs::symlink_status(path)); }
bool is_folder(const fs::path& path) { return fs::is_directory(fs::symlink_status(path)); }

/// The weights come first: without them, what is left cannot pass for a checkpoint.
Paths old_files(const Plan& plan, const fs::path& folder) {
  std::vector<std::string> names = weight_files(folder);
  // A reader takes a file of any name, but that may be an adapter or another model.
  const auto shows_checkpoint = [&](const std::string& name) {
    return name.ends_with(index_suffix) || is_model_weights_name(name) ||
           std::ranges::count(plan.shards, name, &OutputShard::name) > 0;
  };
  if (std::ranges::none_of(names, shows_checkpoint))
    refuse(folder, "it holds no checkpoint: no model*.safetensors, and no index");
  names.insert(names.end(), {config_name, modelopt_config_name});
  std::erase_if(
      names, [&](const std::string& name) { return !is_there(folder / name) || is_folder(folder / name); });
  return {names.begin(), names.end()};
}

/// Folders of one name are merged.
void list_arrivals(const fs::path& staging, const fs::path& folder, const fs::path& relative,
                   Paths& arrivals) {
  for (const fs::directory_entry& entry : fs::directory_iterator(staging / relative)) {
    const fs::path inner = relative / entry.path().filename();
    if (is_there(folder / inner) && is_folder(folder / inner) != entry.is_directory())
      refuse(folder / inner, "it is in the way, and no part of the old checkpoint; move it");
    if (is_folder(folder / inner)) {
      list_arrivals(staging, folder, inner, arrivals);
    } else {
      arrivals.push_back(inner);
    }
  }
}

/// Renames that are undone unless all succeed.
class Moves {
 public:
  Moves() = default;
  Moves(const Moves&) = delete;
  Moves& operator=(const Moves&) = delete;
  ~Moves() {
    std::error_code ignored;
    for (; !done_.empty(); done_.pop_back()) fs::rename(done_.back().second, done_.back().first, ignored);
  }

  void add(const fs::path& from, const fs::path& to) {
    fs::rename(from, to);
    done_.emplace_back(from, to);
  }
  void commit() { done_.clear(); }

 private:
  std::vector<std::pair<fs::path, fs::path>> done_;
};

}  // namespace

void require_replaceable(const Plan& plan, const fs::path& path) {
  if (plan.is_one_file ? !fs::is_regular_file(path) : !fs::is_directory(path))
    refuse(path, fmt::format("it is not a {}, and --force replaces only a checkpoint of the same kind",
                             plan.is_one_file ? "file" : "folder"));
  if (plan.is_one_file) return;
  Paths old;
  try {
    old = old_files(plan, path);
  } catch (const FileError& error) {
    throw FileError(
        fmt::format("{}; --force replaces only a checkpoint, so name another folder", error.what()));
  }
  // Readers prefer "model.safetensors" to all others. Any other name could be mixed up with what stays.
  if (plan.shards[0].name == "model.safetensors") return;
  for (const fs::directory_entry& entry : fs::directory_iterator(path)) {
    const fs::path name = entry.path().filename();
    const bool has_index = !plan.source->index_name.empty() || plan.shards.size() > 1;
    const bool is_rival = has_index ? name.string().ends_with(index_suffix) : is_weights_name(name.string());
    if (is_rival && name != plan.source->index_name && std::ranges::count(old, name) == 0)
      refuse(entry.path(),
             "it is no part of the old checkpoint, and would be read with the new one; move it");
  }
}

void replace_checkpoint(const Plan& plan, const fs::path& staging, const fs::path& folder,
                        std::vector<std::string>& notes) {
  Paths arrivals;
  list_arrivals(staging, folder, {}, arrivals);
  std::ranges::partition(arrivals, [&](const fs::path& path) {
    return std::ranges::count(plan.shards, path.string(), &OutputShard::name) == 0;
  });
  Paths leaving = old_files(plan, folder);
  std::ranges::copy(arrivals, std::back_inserter(leaving));

  // It lies in the staging folder, which is removed in the end.
  const fs::path bin = hidden_beside(staging / "old");
  std::set<std::string> kept;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    const fs::path name = entry.path().filename();
    if (!is_there(staging / name) && std::ranges::count(leaving, name) == 0)
      kept.insert(printable(name.string()));
  }
  fs::create_directory(bin);
  Moves moves;
  for (size_t i = 0; i < leaving.size(); i++) {
    if (is_there(folder / leaving[i])) moves.add(folder / leaving[i], bin / std::to_string(i));
  }
  for (const fs::path& path : arrivals) moves.add(staging / path, folder / path);
  moves.commit();
  if (!kept.empty())
    notes.push_back(
        fmt::format("Kept beside it, as no part of the old checkpoint: {}.", fmt::join(kept, ", ")));
}

}  // namespace nybble::checkpoint
