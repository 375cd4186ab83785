// Whole checkpoints, in any layout: load, save, inspect, convert and compare. docs/checkpoints.md has the
// rules. A bad file throws `FileError`, and a bad request `Error`, before anything is written.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nybble/checkpoint.h"
#include "nybble/export.h"
#include "nybble/value.h"

namespace nybble::checkpoint {

/// Told how many bytes of the input are done. It may throw, which cancels the work.
using Progress = std::function<void(int64_t done, int64_t total)>;

/// A `Tensor` or a `Quantized`, under the name that the unquantised model gives it.
struct NamedValue {
  std::string name;
  Value value;
};

/// The values are read-only, and map the files where the layout allows.
NYBBLE_API std::vector<NamedValue> load(const std::filesystem::path& path);

struct SaveOptions {
  std::string layout{};  // Empty chooses as `convert` does.
  int64_t shard_bytes = 5'000'000'000;
  bool force = false;
};

/// To a folder, or to one file if the path ends in ".safetensors".
NYBBLE_API void save(std::span<const NamedValue> values, const std::filesystem::path& path,
                     const SaveOptions& options = {});

/// The text that names a dtype or a `block_format` in options and reports.
NYBBLE_API std::string format_spelling(const Value& format);

// Kernels' results, as `nybble run` writes them. The name of one that stands alone is empty.

/// A tensor itself, or a `Quantized`'s parts as NAME.qdata, NAME.scale and any NAME.per_tensor_scale.
NYBBLE_API std::vector<NamedTensor> tensors_of(const NamedValue& result);
/// A safetensors file of those tensors, whose metadata has each `Quantized`'s format, shape and axis.
NYBBLE_API void write_results(OutputFile& file, std::span<const NamedValue> results);
/// Each `Quantized` that such a file holds.
NYBBLE_API std::vector<NamedValue> read_quantized_results(const std::filesystem::path& path);
/// The parts with that name, for a file that has no such metadata. Empty if it has none.
NYBBLE_API std::optional<Value> join_parts(std::span<const NamedTensor> tensors, const std::string& name,
                                           const Value& format);

// Inspecting

struct InspectedTensor {
  std::string name;
  std::string format;
  std::vector<int64_t> shape;
  int64_t bytes = 0;  // With its scales.
  double bits_per_weight = 0;
  std::vector<std::string> findings;
};

struct NYBBLE_API Inspection {
  std::string path;
  std::string layout;
  std::vector<std::string> files;
  std::vector<InspectedTensor> tensors;
  int64_t weights = 0;
  int64_t bytes = 0;
  double bits_per_weight = 0;

  std::string text() const;
  std::string json() const;
};

NYBBLE_API Inspection inspect(const std::filesystem::path& path, const Progress& progress = {});

// Converting

/// How far values are from their reference. A NaN or an infinity on one side only is an infinite error.
struct NYBBLE_API Deviation {
  double signal = 0;  // The sum of the reference's squares.
  double noise = 0;   // The sum of the differences' squares.
  double worst = 0;

  /// In decibels. Infinite if nothing differs.
  double snr() const;
  Deviation& operator+=(const Deviation& other);
};

/// Gives each job to `run_job`, in any order and on any machine that sees the same files, and calls
/// `finished` on this thread with each result. When it returns or throws, no job may still be running.
using Executor = std::function<void(const std::vector<std::string>& jobs,
                                    const std::function<void(const std::string&)>& finished)>;

struct ConvertOptions {
  std::string format;
  std::string layout{};
  /// Shell patterns for a tensor's name or its module's. `include` replaces the default choice.
  std::vector<std::string> include{};
  std::vector<std::string> exclude{};
  std::string scaling_mode{};
  bool force = false;
  Progress progress{};
  Executor executor{};
};

struct ConvertedTensor {
  std::string name;
  Deviation deviation;
};

struct LeftTensor {
  std::string name;
  std::string reason;
};

struct NYBBLE_API Conversion {
  std::string path;
  std::string format;
  std::string layout;
  std::vector<ConvertedTensor> converted;
  std::vector<LeftTensor> left;
  std::vector<std::string> notes;
  int64_t source_bytes = 0;
  int64_t bytes = 0;
  Deviation deviation;  // Of all that was converted.

  std::string text() const;
  std::string json() const;
};

NYBBLE_API Conversion convert(const std::filesystem::path& source, const std::filesystem::path& destination,
                              const ConvertOptions& options);
/// Writes one shard for an `Executor`.
NYBBLE_API std::string run_job(const std::string& job);

// Comparing

struct CompareOptions {
  /// The least SNR at which a tensor passes. Without it, 12 dB, and a tensor with a named fault fails too.
  std::optional<double> threshold{};
  Progress progress{};
};

struct ComparedTensor {
  std::string name;
  std::string format_a;  // Empty if that side lacks the tensor.
  std::string format_b;
  std::optional<Deviation> deviation;  // Empty if the two cannot be compared.
  std::string cause;                   // Why they differ, where that can be told.
  std::string scale_rule;              // Which rule made the scales, where that can be told.
  bool passed = false;
};

/// How often each value of an element occurs, in one side's tensors of one format.
struct CodeUse {
  std::string side;
  std::string format;
  std::vector<double> values;  // Rising.
  std::vector<int64_t> counts;
};

struct NYBBLE_API Comparison {
  std::string path_a;
  std::string path_b;
  std::string layout_a;
  std::string layout_b;
  double threshold = 0;
  std::vector<ComparedTensor> tensors;
  std::vector<CodeUse> code_use;
  Deviation deviation;  // Of the tensors that differ.
  bool passed = false;

  std::string text() const;
  std::string json() const;
  /// A page that needs no other file and runs no script.
  std::string html() const;
};

/// `a` is the reference.
NYBBLE_API Comparison compare(const std::filesystem::path& a, const std::filesystem::path& b,
                              const CompareOptions& options = {});

}  // namespace nybble::checkpoint
