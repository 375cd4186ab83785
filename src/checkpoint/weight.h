// One tensor of a model, however it is stored, read a slab of rows at a time.
#pragma once

#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "checkpoint/file.h"
#include "checkpoint/layouts.h"
#include "nybble/checkpoint_tools.h"

namespace nybble::checkpoint {

using Shape = std::vector<int64_t>;

inline Shape shape_of(const Tensor& tensor) { return {tensor.shape().begin(), tensor.shape().end()}; }
/// The same memory, seen in another way.
Tensor viewed(const Tensor& tensor, DType dtype, const Shape& shape, const Shape& strides = {},
              int64_t byte_offset = 0);

/// A row-major tensor, and the file that it lies in, if any.
struct Part {
  Tensor tensor;
  std::shared_ptr<const InputFile> file{};

  void release(std::span<const std::byte> bytes) const {
    if (file) file->release(bytes);
  }
};

/// Rows of a weight, counted through all of its matrices.
struct Slab {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
};

struct Weight {
  std::string name;
  /// Matrices of [rows, depth], with blocks along the depth.
  Shape shape;
  /// A plain tensor as it is stored, or one row of bytes for each row of a quantised one.
  Part elements;
  size_t shard = 0;
  int64_t bytes = 0;
  bool is_transposed = false;   // Whether the model holds it with the last two axes exchanged.
  bool is_calibration = false;  // A scale for activations, and no part of the model itself.
  int64_t rotary_head = 0;      // If set, GGUF has interleaved the halves of each head of this many rows.

  const Format* format = nullptr;  // Null if it is plain.
  Packing packing = Packing::Bytes;
  std::optional<Part> scales{};        // A matrix. Its dtype may be narrower than the format's.
  std::vector<float> tensor_scales{};  // Multipliers: one, or one for each matrix.
  std::optional<float> input_scale{};  // A multiplier.

  std::string problem{};           // Why it cannot be read. Empty if it can.
  std::string foreign_type{};      // What it is, if that is nothing that nybble decodes.
  bool has_swizzled_size = false;  // The problem is that the scales have the size of padded tiles.

  Value as_written{};  // A `Quantized` that the file holds as just its parts, which is what `load` gives.

  /// From a tensor or a `Quantized` in memory. Throws `Error` for anything else.
  static Weight of(const NamedValue& named);

  int64_t depth() const { return shape.empty() ? 1 : shape.back(); }
  int64_t rows() const { return shape.size() < 2 ? 1 : shape[shape.size() - 2]; }
  int64_t matrices() const;
  bool holds_floats() const { return format != nullptr || elements.tensor.dtype().is_float(); }
  int64_t count() const { return matrices() * rows() * depth(); }
  Shape model_shape() const;
  Shape scale_shape(Block block) const;
  std::string type() const;
  /// Marks a plain tensor as transposed, or as not.
  void transpose();

  /// The rows of a matrix of scales that a slab uses.
  Slab scale_rows(Slab slab, Block block) const;
  float tensor_scale(Slab slab) const;
  /// A matrix: a `Tensor` or a `Quantized`.
  Value read(Slab slab) const;
  /// Keeps what has been read from adding up in the resident set.
  void release(Slab slab) const;
  /// In the model's shape.
  Value whole() const;
};

/// Slabs that suit these weights of one shape, and `target` if they are to be quantised.
std::vector<Slab> slabs_of(std::initializer_list<const Weight*> weights, const Format* target = nullptr);

/// Counts bytes towards a total.
class Meter {
 public:
  Meter(Progress progress, int64_t total) : progress_(std::move(progress)), total_(total) {}

  void add(int64_t bytes);
  void add(const Weight& weight, Slab slab);

 private:
  Progress progress_;
  int64_t total_;
  int64_t done_ = 0;
};

}  // namespace nybble::checkpoint
