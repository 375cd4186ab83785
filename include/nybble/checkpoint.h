// Tensors in files. Everything here throws `FileError`, naming the file and the cause.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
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
  void commit();

 private:
  std::filesystem::path path_;
  std::filesystem::path partial_;
  int descriptor_ = -1;
};

/// NumPy saves the dtypes of ml_dtypes as opaque bytes; `opaque_dtype` says what those are.
/// The tensor is read-only, and maps the file where it can.
NYBBLE_API Tensor read_npy(const std::filesystem::path& path, std::optional<DType> opaque_dtype = {});
NYBBLE_API void write_npy(OutputFile& file, const Tensor& tensor);

/// In the order of their data. The tensors are read-only, and map the file where they can.
NYBBLE_API std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path);
NYBBLE_API void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors);

}  // namespace nybble
