#include "cli/outputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <filesystem>
#include <set>
#include <vector>

#include "cli/signals.h"
#include "nybble/checkpoint_tools.h"
#include "nybble/error.h"
#include "nybble/quantized.h"

namespace nybble::cli {
namespace {

bool is_npy(const std::filesystem::path& path) { return path.extension() == ".npy"; }

using checkpoint::NamedValue;

/// A result that is known at compile time comes back as a number.
template <class Number>
bool add_number(std::vector<NamedValue>& results, const std::string& name, const Value& value, DType dtype) {
  const auto* number = value.as<Number>();
  if (number == nullptr) return false;
  const Tensor tensor = Tensor::empty(dtype, {});
  std::memcpy(tensor.data(), number, sizeof(Number));
  results.push_back({name, tensor});
  return true;
}

/// Names each tensor or `Quantized` by its path through tuples and records, such as "0" or "stats.mean".
void flatten(const Value& value, const std::string& name, std::vector<NamedValue>& results) {
  const auto* tuple = value.as<Tuple>();
  if (tuple != nullptr ? Quantized::is(*tuple) : value.as<Tensor>() != nullptr) {
    results.push_back({name, value});
  } else if (tuple != nullptr) {
    for (size_t i = 0; i < tuple->items.size(); ++i) {
      const std::string step = tuple->record ? tuple->record.fields()[i] : std::to_string(i);
      flatten(tuple->items[i], name.empty() ? step : fmt::format("{}.{}", name, step), results);
    }
  } else if (!add_number<bool>(results, name, value, boolean) &&
             !add_number<int64_t>(results, name, value, i64) &&
             !add_number<uint64_t>(results, name, value, u64) &&
             !add_number<double>(results, name, value, f64)) {
    throw Error(
        fmt::format("the kernel returns {}, which a file of tensors cannot hold", value.description()));
  }
}

}  // namespace

void check_outputs(std::span<const std::string> paths) {
  std::set<std::filesystem::path> seen;
  for (const std::filesystem::path path : paths) {
    if (!is_npy(path) && path.extension() != ".safetensors") {
      throw FileError(fmt::format("{}: an output's name must end in .npy or .safetensors", path.string()));
    }
    if (!seen.insert(absolute(path).lexically_normal()).second) {
      throw FileError(fmt::format("{}: it is given as an output twice", path.string()));
    }
    const OutputFile probe(path);
  }
}

void write_outputs(std::span<const std::string> paths, const Value& result) {
  const CleanStop clean_stop;
  std::deque<OutputFile> files(paths.begin(), paths.end());
  std::vector<NamedValue> results;
  flatten(result, "", results);
  std::vector<NamedTensor> tensors;
  for (const NamedValue& each : results)
    std::ranges::move(checkpoint::tensors_of(each), std::back_inserter(tensors));
  const bool together = files.size() == 1 && !is_npy(files.front().path());
  if (together) {
    checkpoint::write_results(files.front(), results);
  } else if (tensors.size() != files.size()) {
    throw Error(fmt::format(
        "the kernel returns {} tensors, but -o names {}; give one .safetensors file, or one -o for each",
        tensors.size(), files.size()));
  } else {
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (is_npy(files[i].path())) {
        write_npy(files[i], tensors[i].tensor);
      } else {
        write_safetensors(files[i], {&tensors[i], 1});
      }
    }
  }
  for (OutputFile& file : files) file.commit();
  for (size_t i = 0; i < tensors.size(); ++i) {
    const std::filesystem::path& path = files[together ? 0 : i].path();
    fmt::print("{}{} {}\n", path.string(), is_npy(path) ? "" : ":" + tensors[i].name,
               tensors[i].tensor.type());
  }
}

}  // namespace nybble::cli
