// Block-scaled tensors and matrix products. docs/quantisation.md and docs/products.md have the rules.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "nybble/export.h"
#include "nybble/value.h"

namespace nybble {

/// Narrow elements and their scales. Copies share the memory. It converts to the `Value` that kernels take.
class NYBBLE_API Quantized {
 public:
  struct Parts {
    /// A multiplier: a number or an f32 scalar. Only for the formats that have one.
    Value per_tensor_scale{};
    /// The logical shape. If empty, the bytes are taken to be full.
    std::vector<int64_t> shape{};
    int64_t axis = -1;
  };

  /// A kernel's result. Throws `CallError` if it is something else.
  explicit Quantized(Value value);
  /// Views raw tensors. `format` is a name or a `block_format`. Throws `CallError` if they do not fit it.
  Quantized(const Tensor& qdata, const Tensor& scale, const Value& format, const Parts& parts);
  Quantized(const Tensor& qdata, const Tensor& scale, const Value& format);

  static const RecordType& record();
  static bool is(const Tuple& tuple) { return tuple.record.get() == record().get(); }
  /// `ny.Quantized[format, axes...]`.
  static Constant type(const Value& format, std::span<const Value> axes);

  const Tensor& qdata() const;
  const Tensor& scale() const;
  /// Null if the format has none.
  const Tensor* per_tensor_scale() const;
  /// A name, or the `block_format` of a format that has none.
  const Value& format() const;
  std::span<const int64_t> shape() const;
  /// What the blocks run along, counted from the end: -1 is the last.
  int64_t axis() const;
  /// If so, the layout of `qdata` and `scale` is opaque.
  bool is_repacked() const;
  /// A view with the last two axes exchanged.
  Quantized transposed() const;

  const Value& value() const { return value_; }
  operator Value() const { return value_; }  // NOLINT: arguments convert, as in Python.

 private:
  Value value_;
};

/// A format of your own. `block` is one length or two.
NYBBLE_API Value block_format(DType element, DType scale, std::span<const int64_t> block,
                              bool has_tensor_scale = false);

/// The arguments of `ny.quantize`. An empty string is the default.
struct QuantizeOptions {
  int64_t axis = -1;
  std::string scaling_mode{};
  Value per_tensor_scale{};
  std::string rounding{};
  std::optional<uint64_t> seed{};
  std::string preset{};
};

NYBBLE_API Quantized quantize(const Tensor& x, const Value& format, const QuantizeOptions& options = {});
NYBBLE_API Tensor dequantize(const Quantized& q, DType dtype = f32);
NYBBLE_API Tensor fake_quantize(const Tensor& x, const Value& format, const QuantizeOptions& options = {});
NYBBLE_API Quantized repack(const Quantized& weights);

struct ProductOptions {
  /// A bias or an accumulator.
  std::optional<Tensor> addend{};
  std::optional<DType> dtype{};
  std::optional<DType> accumulate{};
};

/// Each operand is a `Tensor` or a `Quantized`.
NYBBLE_API Tensor matmul(const Value& a, const Value& b, const ProductOptions& options = {});
/// `x @ weights.T`.
NYBBLE_API Tensor linear(const Value& x, const Value& weights, const ProductOptions& options = {});

}  // namespace nybble
