// Finds the files of a checkpoint, and checks them against each other.
#include "checkpoint/source.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "checkpoint/json.h"

namespace nybble::checkpoint {
namespace {

namespace fs = std::filesystem;

/// Hidden files are passed over: macOS writes a "._NAME" beside each file on a foreign disk.
std::vector<std::string> names_ending(const fs::path& folder, std::string_view suffix) {
  std::vector<std::string> names;
  std::error_code error;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    if (name.ends_with(suffix) && !name.starts_with('.')) names.push_back(name);
  }
  if (error) refuse(folder, "cannot read it: " + error.message());
  std::ranges::sort(names);
  return names;
}

/// For "model-00001-of-00003.gguf", all three names. Any other name stands alone.
std::vector<std::string> numbered_set(const std::string& name) {
  constexpr size_t pattern_size = std::string_view("-00001-of-00003").size();
  const fs::path path(name);
  const std::string stem = path.stem();
  if (stem.size() < pattern_size) return {name};
  const size_t start = stem.size() - pattern_size;
  const auto is_number = [&](size_t at) {
    return stem.find_first_not_of("0123456789", start + at) >= start + at + 5;
  };
  if (stem[start] != '-' || stem.compare(start + 6, 4, "-of-") != 0 || !is_number(1) || !is_number(10))
    return {name};
  const int count = std::stoi(stem.substr(start + 10));
  std::vector<std::string> names;
  for (int i = 1; i <= count; i++)
    names.push_back(
        fmt::format("{}-{:05}-of-{:05}{}", stem.substr(0, start), i, count, path.extension().string()));
  return std::ranges::count(names, name) > 0 ? names : std::vector{name};
}

std::map<std::string, std::string> read_index(const fs::path& path) {
  const auto index = read_object<LargeJson>(path);
  const LargeJson& listed = member(index, "weight_map");
  if (!listed.is_object() || listed.empty()) refuse(path, R"(it has no "weight_map" of tensors to shards)");
  std::map<std::string, std::string> shards;
  for (const auto& [tensor, shard] : listed.items()) {
    if (!shard.is_string()) refuse(path, fmt::format("the shard of tensor {} is not a name", quote(tensor)));
    const auto& name = shard.get_ref<const std::string&>();
    const fs::path normal = fs::path(name).lexically_normal();
    if (normal.is_absolute() || std::ranges::count(fs::path(name), fs::path("..")) > 0)
      refuse(path, fmt::format("the shard name {} leaves the folder", quote(name)));
    if (normal.has_parent_path() || normal.empty() || name.find('\0') != std::string::npos)
      refuse(path, fmt::format("the shard name {} is not that of a file beside the index", quote(name)));
    shards[tensor] = normal;
  }
  return shards;
}

/// As transformers does, it prefers "model.safetensors" and its index to any other.
std::string choose_index(const fs::path& folder) {
  const std::vector<std::string> indexes = names_ending(folder, index_suffix);
  std::string usual = "model" + std::string(index_suffix);
  if (std::ranges::count(names_ending(folder, ".safetensors"), "model.safetensors") > 0) return "";
  if (std::ranges::count(indexes, usual) > 0) return usual;
  if (indexes.size() > 1) refuse(folder, "it has several indexes; name one, such as " + quote(indexes[0]));
  return indexes.empty() ? "" : indexes[0];
}

std::vector<std::string> unindexed_shards(const fs::path& folder) {
  std::vector<std::string> names = names_ending(folder, ".safetensors");
  if (std::ranges::count(names, "model.safetensors") > 0) return {"model.safetensors"};
  const bool is_safetensors = !names.empty();
  if (!is_safetensors) names = names_ending(folder, ".gguf");
  if (names.empty()) refuse(folder, "it holds no .safetensors or .gguf file");
  std::vector<std::string> set = numbered_set(names[0]);
  if (std::ranges::includes(set, names)) return set;
  if (!is_safetensors) refuse(folder, "it holds several GGUF models; name one, such as " + quote(names[0]));
  return names;
}

void open_shards(Source& source, const fs::path& folder, const std::vector<std::string>& names) {
  for (const std::string& name : names) {
    if (std::error_code error; !fs::exists(folder / name, error) && !error)
      refuse(source.path, fmt::format("the shard {} is missing", quote(name)));
    source.shards.push_back({name, std::make_shared<InputFile>(folder / name)});
  }
}

StoredTensors read_shards(Source& source) {
  StoredTensors tensors;
  for (size_t i = 0; i < source.shards.size(); i++) {
    Shard& shard = source.shards[i];
    Safetensors contents = view_safetensors(*shard.file);
    shard.file->release(bytes_of(shard.file->text(0, 1, "the header")));
    shard.metadata = std::move(contents.metadata);
    for (const auto& [name, tensor] : contents.tensors) {
      const auto [found, is_new] = tensors.try_emplace(name, Stored{{tensor, shard.file}, i});
      if (!is_new) {
        refuse(source.path, fmt::format("tensor {} is in both {} and {}", quote(name),
                                        quote(source.shards[found->second.shard].name), quote(shard.name)));
      }
    }
  }
  return tensors;
}

Source open_array(const fs::path& path, const NpyName& name) {
  return {.path = path,
          .is_array = true,
          .layout = &layout_of(Producer::Plain),
          .shards = {{name.path.filename(), std::make_shared<InputFile>(name.path)}},
          .weights = {Weight::of({"array", name.read()})}};
}

}  // namespace

Source Source::open(const fs::path& path) {
  if (std::error_code ignored; !fs::is_directory(path, ignored)) {
    if (const std::optional<NpyName> name = NpyName::parse(path.string())) return open_array(path, *name);
  }
  Source source{.path = path};
  std::map<std::string, std::string> index;
  if (std::error_code ignored; fs::is_directory(path, ignored)) {
    if (fs::canonical(path, ignored).extension() == partial_suffix)
      refuse(path, "it is what an interrupted conversion left; delete it");
    source.folder = path;
    source.index_name = choose_index(path);
  } else if (path.string().ends_with(index_suffix)) {
    source.folder = path.has_parent_path() ? path.parent_path() : ".";
    source.index_name = path.filename();
  }

  if (!source.index_name.empty()) {
    index = read_index(source.folder / source.index_name);
    std::set<std::string> names;
    for (const auto& [tensor, shard] : index) names.insert(shard);
    open_shards(source, source.folder, {names.begin(), names.end()});
  } else if (!source.folder.empty()) {
    open_shards(source, source.folder, unindexed_shards(source.folder));
  } else if (is_gguf(InputFile(path))) {
    open_shards(source, path.parent_path(), numbered_set(path.filename()));
  } else {
    open_shards(source, path.parent_path(), {path.filename()});
  }

  if (is_gguf(*source.shards[0].file)) {
    source.layout = &layout_of(Producer::Gguf);
    read_gguf(source);
  } else {
    if (!source.folder.empty()) source.config = read_config(source.folder);
    const StoredTensors tensors = read_shards(source);
    for (const auto& [tensor, shard] : index) {
      if (!tensors.contains(tensor))
        refuse(source.folder / shard,
               fmt::format("it lacks tensor {}, which the index lists", quote(tensor)));
    }
    recognise(source, tensors);
  }
  std::ranges::sort(source.weights, is_naturally_before, &Weight::name);
  const auto twin = std::ranges::adjacent_find(source.weights, {}, &Weight::name);
  if (twin != source.weights.end()) refuse(path, fmt::format("tensor {} is stored twice", quote(twin->name)));
  return source;
}

int64_t Source::weight_bytes() const {
  int64_t total = 0;
  for (const Weight& weight : weights) total += weight.bytes;
  return total;
}

void Source::require_readable(const Weight& weight) const {
  if (!weight.problem.empty()) refuse(path, fmt::format("tensor {}: {}", quote(weight.name), weight.problem));
}

bool is_weights_name(std::string_view name) {
  return !name.starts_with('.') && (name.ends_with(".safetensors") || name.ends_with(index_suffix));
}

bool is_model_weights_name(std::string_view name) {
  return name.starts_with("model") && is_weights_name(name);
}

std::vector<std::string> weight_files(const fs::path& folder) {
  if (const std::string index = choose_index(folder); !index.empty()) {
    std::set<std::string> names{index};
    for (const auto& [tensor, shard] : read_index(folder / index)) {
      if (is_weights_name(shard)) names.insert(shard);
    }
    return {names.begin(), names.end()};
  }
  if (names_ending(folder, ".safetensors").empty()) return {};
  std::vector<std::string> names = unindexed_shards(folder);
  if (names != numbered_set(names[0])) refuse(folder, "it holds several .safetensors files and no index");
  return names;
}

bool is_naturally_before(std::string_view a, std::string_view b) {
  const auto take = [](std::string_view& text) {
    const size_t digits = std::min(text.find_first_not_of("0123456789"), text.size());
    const std::string_view token = text.substr(0, std::max<size_t>(digits, 1));
    text.remove_prefix(token.size());
    return std::pair(digits, token);
  };
  while (!a.empty() && !b.empty()) {
    if (const auto left = take(a), right = take(b); left != right) return left < right;
  }
  return a.size() < b.size();
}

}  // namespace nybble::checkpoint
