// Kernels' results in a safetensors file. A `Quantized` keeps its parts' names and axes, so that a kernel or
// another tool can take them one by one, and the metadata of nybble's layout says how they join.
#include <fmt/format.h>

#include <algorithm>

#include "checkpoint/source.h"
#include "nybble/error.h"
#include "nybble/quantized.h"

namespace nybble::checkpoint {
namespace {

std::string shown(const std::string& name) { return name.empty() ? "result" : name; }

struct PartNames {
  explicit PartNames(const std::string& name) : prefix(name.empty() ? "" : name + ".") {}

  std::string prefix;
  std::string qdata = prefix + "qdata";
  std::string scale = prefix + "scale";
  std::string tensor_scale = prefix + "per_tensor_scale";
};

/// `find` gives the tensor of a name, if there is one.
std::optional<Value> joined(const auto& find, const std::string& name, const Value& format,
                            Quantized::Parts options) {
  const PartNames names(name);
  const std::optional<Tensor> qdata = find(names.qdata);
  const std::optional<Tensor> scale = find(names.scale);
  if (!qdata || !scale) return std::nullopt;
  if (const std::optional<Tensor> tensor_scale = find(names.tensor_scale))
    options.per_tensor_scale = *tensor_scale;
  return Quantized(*qdata, *scale, format, options);
}

Value joined(const auto& find, const OwnWeight& own, const Shard& shard) {
  std::string cause = "it lacks its qdata or its scale";
  try {
    if (auto value = joined(find, own.name, own.format->value, {.shape = own.shape, .axis = *own.axis}))
      return *value;
  } catch (const CallError& error) {
    cause = error.what();
  }
  refuse(shard.file->path(),
         fmt::format("tensor {} does not fit the metadata: {}", quote(shown(own.name)), cause));
}

auto finder(std::span<const NamedTensor> tensors) {
  return [tensors](const std::string& name) {
    const auto found = std::ranges::find(tensors, name, &NamedTensor::name);
    return found == tensors.end() ? std::nullopt : std::optional(aligned(found->tensor));
  };
}

}  // namespace

std::vector<NamedTensor> tensors_of(const NamedValue& result) {
  if (const auto* tensor = result.value.as<Tensor>()) return {{shown(result.name), *tensor}};
  const Quantized q(result.value);
  if (q.is_repacked())
    throw Error("a repacked layout may change between releases; return the weights that it was made from");
  const PartNames names(result.name);
  std::vector<NamedTensor> parts{{names.qdata, q.qdata()}, {names.scale, q.scale()}};
  if (const Tensor* scale = q.per_tensor_scale()) parts.push_back({names.tensor_scale, *scale});
  return parts;
}

void write_results(OutputFile& file, std::span<const NamedValue> results) {
  std::vector<NamedTensor> tensors;
  std::vector<OwnWeight> own;
  for (const NamedValue& result : results) {
    std::ranges::move(tensors_of(result), std::back_inserter(tensors));
    if (result.value.as<Tensor>()) continue;
    const Quantized q(result.value);
    own.push_back(
        {result.name, &Format::of(q.format()), {q.shape().begin(), q.shape().end()}, false, q.axis()});
  }
  write_tensors(file, tensors,
                own.empty() ? Metadata() : Metadata{{own_metadata_key, describe_own_weights(own)}});
}

std::vector<NamedValue> read_quantized_results(const std::filesystem::path& path) {
  Shard shard{path.filename(), std::make_shared<InputFile>(path)};
  Safetensors contents = view_safetensors(*shard.file);
  shard.metadata = std::move(contents.metadata);
  std::vector<NamedValue> values;
  for (const OwnWeight& own : parse_own_weights(shard)) {
    if (own.axis) values.push_back({own.name, joined(finder(contents.tensors), own, shard)});
  }
  return values;
}

std::optional<Value> join_parts(std::span<const NamedTensor> tensors, const std::string& name,
                                const Value& format) {
  return joined(finder(tensors), name, format, {});
}

Weight weight_of_parts(const OwnWeight& own, const Shard& shard, const StoredTensors& tensors,
                       std::vector<std::string>& parts) {
  const auto take = [&](const std::string& name) -> std::optional<Tensor> {
    const auto found = tensors.find(name);
    if (found == tensors.end()) return std::nullopt;
    parts.push_back(name);
    return aligned(found->second.part.tensor);
  };
  const Quantized q(joined(take, own, shard));
  const std::string name = shown(own.name);
  Weight weight = q.axis() >= -2
                      ? Weight::of({name, q})
                      : Weight{.name = name,
                               .shape = own.shape,
                               .elements = {q.qdata()},
                               .bytes = std::ssize(q.qdata().bytes()) + std::ssize(q.scale().bytes()),
                               .format = own.format,
                               .problem =
                                   "its blocks run along neither of its last two axes, so only `run` "
                                   "and `load` read it"};
  weight.shard = tensors.at(parts[0]).shard;
  weight.as_written = q;
  return weight;
}

}  // namespace nybble::checkpoint
