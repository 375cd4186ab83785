// nybble's layout says in each file's metadata what the file holds, so that it needs no config.
#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/json.h"
#include "checkpoint/source.h"
#include "nybble/error.h"

namespace nybble::checkpoint {

std::vector<OwnWeight> parse_own_weights(const Shard& shard) {
  const auto text = shard.metadata.find(own_metadata_key);
  if (text == shard.metadata.end()) return {};
  const std::filesystem::path& path = shard.file->path();
  const auto description = parse_object<LargeJson>(text->second, path);
  if (const LargeJson& version = member(description, "version"); version != own_layout_version) {
    refuse(path, fmt::format("it has version {} of nybble's layout, and this nybble reads version {}",
                             printable(version.dump()), own_layout_version));
  }
  std::vector<OwnWeight> weights;
  for (const auto& [name, entry] : member(description, "weights").items()) {
    const std::string what = "tensor " + quote(name);
    const LargeJson& shape = member(entry, "shape");
    const bool is_transposed = member(entry, "transposed") == true;
    const auto is_size = [](const LargeJson& size) { return size.is_number_unsigned(); };
    if (!shape.is_array() || shape.size() < (is_transposed ? 2 : 1) ||
        !std::all_of(shape.begin(), shape.end(), is_size))
      refuse(path, what + " has no valid shape in the metadata");
    shard.file->bit_count(shape.get<Shape>(), 64, what);
    std::optional<int64_t> axis;
    if (const LargeJson& given = member(entry, "axis"); !given.is_null()) {
      if (!given.is_number_integer() || given.is_number_unsigned() || given >= 0 ||
          given < -static_cast<int64_t>(shape.size()))
        refuse(path, what + " has no valid axis in the metadata");
      axis = given.get<int64_t>();
    }
    try {
      weights.push_back(
          {name, &Format::parse(text_at(entry, "format")), shape.get<Shape>(), is_transposed, axis});
    } catch (const Error&) {
      refuse(path, fmt::format("{} has the unknown format {}", what, quote(text_at(entry, "format"))));
    }
  }
  return weights;
}

std::string describe_own_weights(std::span<const OwnWeight> weights) {
  LargeJson described = LargeJson::object();
  for (const auto& [name, format, shape, is_transposed, axis] : weights) {
    LargeJson& entry = described[name] = {{"format", format->spelling}, {"shape", shape}};
    if (axis) {
      entry["axis"] = *axis;
    } else {
      entry["transposed"] = is_transposed;
    }
  }
  return LargeJson{{"version", own_layout_version}, {"weights", described}}.dump();
}

}  // namespace nybble::checkpoint
