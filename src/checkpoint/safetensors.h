// Safetensors files, for readers and writers that stream.
#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "checkpoint/file.h"
#include "nybble/checkpoint.h"

namespace nybble::checkpoint {

using Metadata = std::map<std::string, std::string>;

struct Safetensors {
  std::vector<NamedTensor> tensors;  // Views of the file, in the order of their data.
  Metadata metadata;
};

Safetensors view_safetensors(const InputFile& file);

/// A tensor that is yet to be written.
struct Slot {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;

  int64_t bits() const;
};

bool safetensors_holds(DType dtype);
/// Writes the header, and gives the offset in the file of each slot's bytes.
std::vector<int64_t> start_safetensors(OutputFile& file, std::span<const Slot> slots,
                                       const Metadata& metadata);
void write_tensors(OutputFile& file, std::span<const NamedTensor> tensors, const Metadata& metadata);
/// Row-major, and packed if its elements are narrower than a byte.
Tensor as_stored(const Tensor& tensor);

}  // namespace nybble::checkpoint
