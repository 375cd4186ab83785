// Tensors in files. Everything here throws `FileError`, naming the file and the cause.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/dtype.h"
#include "nybble/export.h"
#include "nybble/tensor.h"

namespace nybble {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// A file that appears whole or not at all. Until `commit`, whatever is at `path` stays as it was.
class NYBBLE_API OutputFile {
 public:
  explicit OutputFile(std::filesystem::path path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::filesystem::path& path() const { return path_; }
  void write(std::span<const std::byte> bytes);
  /// For a file whose parts are written in any order. It grows as needed.
  void write_at(int64_t offset, std::span<const std::byte> bytes);
  void resize(int64_t size);
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
  int64_t end_ = 0;  // Of what `write` has written.
  int64_t unflushed_ = 0;
};

/// NumPy saves the dtypes of ml_dtypes as opaque bytes; `opaque_dtype` says what those are.
/// The tensor is read-only, and maps the file where it can.
NYBBLE_API Tensor read_npy(const std::filesystem::path& path, std::optional<DType> opaque_dtype = {});

/// `x.npy`, or `x.npy:DTYPE`, which reads opaque bytes or integers of that width as the dtype's codes.
struct NYBBLE_API NpyName {
  std::filesystem::path path;
  std::optional<DType> dtype{};

  /// Empty for the name of anything else.
  static std::optional<NpyName> parse(std::string_view text);
  Tensor read(std::optional<DType> opaque_dtype = {}) const;
};

NYBBLE_API void write_npy(OutputFile& file, const Tensor& tensor);

/// In the order of their data. The tensors are read-only, and map the file where they can.
NYBBLE_API std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path);
NYBBLE_API void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors);

}  // namespace nybble
