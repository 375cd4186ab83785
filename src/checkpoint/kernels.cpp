#include "checkpoint/kernels.h"

#include <cmath>
#include <cstring>
#include <limits>

#include "formats/scalar.h"

namespace nybble::checkpoint {
namespace {

constexpr const char* source = R"(
import nybble as ny


def values(x, dtype=ny.f32):
    if isinstance(x, ny.Quantized):
        return dtype(ny.dequantize(x))
    if x.dtype.kind == "complex":
        return dtype(ny.concatenate([x.real, x.imag], -1))
    return dtype(x)


def cast(x, dtype):
    if isinstance(x, ny.Quantized) and dtype == ny.f16:
        return ny.dequantize(x, dtype)
    return dtype(ny.dequantize(x) if isinstance(x, ny.Quantized) else x)


def quantize(x, format, scaling_mode, tensor_scale):
    x = ny.dequantize(x) if isinstance(x, ny.Quantized) else x
    return ny.quantize(x, format, scaling_mode=scaling_mode, per_tensor_scale=tensor_scale)


def label(format):
    """Its name, if it has one."""
    return ny.quantize(ny.zeros((1, 1), ny.f32), format).format


def exclusive_or(qdata, mask):
    return qdata ^ mask


def from_gguf(rows, format):
    if isinstance(format, str):
        q = ny.from_gguf(rows, format)
        return q.qdata, q.scale
    blocks = rows.reshape(len(rows), rows.shape[1] // 34, 34)  # Q8_0
    scale = ny.u16(blocks[..., 0]) | (ny.u16(blocks[..., 1]) << 8)
    return blocks[..., 2:].reshape(len(rows), blocks.shape[1] * 32), ny.bitcast(scale, ny.f16)


def total(x):
    return ny.sum(ny.f64(ny.sum(x, -1)))


def summed(reference, difference):
    return total(reference * reference), total(difference * difference), ny.max(ny.abs(difference))


def deviation(a, b):
    a, b = values(a), values(b)
    return summed(a, a - b)


def careful_deviation(a, b):
    a, b = values(a, ny.f64), values(b, ny.f64)
    is_same = (a == b) | (ny.isnan(a) & ny.isnan(b))
    difference = ny.where(is_same, 0, ny.where(ny.isnan(a - b), ny.inf, a - b))
    return summed(ny.where(ny.isfinite(a), a, 0), difference)


def largest(x):
    x = x if not isinstance(x, ny.Quantized) and x.dtype.bits == 16 else values(x)
    return ny.max(ny.abs(x))


def largest_finite(x):
    x = ny.abs(values(x))
    return ny.max(ny.where(x < ny.inf, x, 0))


def count_not_finite(x):
    return ny.count_nonzero(~ny.isfinite(x if x.dtype == ny.f64 else values(x)))


def elements(q):
    dtype = ny.block_format(q.format).element
    return ny.unpack(q.qdata, dtype, q.shape[1]) if dtype.bits < 8 else ny.bitcast(q.qdata, dtype)


def in_blocks(x, format):
    block = ny.block_format(format).block
    length = block[1] if isinstance(block, tuple) else block
    if length is None:
        return x[:, None, :]
    count = (x.shape[1] + length - 1) // length
    padding = ny.zeros((len(x), count * length - x.shape[1]), x.dtype)
    return ny.concatenate([x, padding], -1).reshape(len(x), count, length)


def health(q, top, limit):
    """Counts of bad scales, negative scales, bad elements and saturated blocks."""
    scale, x = ny.f32(q.scale), ny.abs(ny.f32(elements(q)))
    at_top = ny.sum(ny.f32(in_blocks(x, q.format) >= top), -1)
    bad_scales, bad_elements = total(ny.f32(~ny.isfinite(scale))), total(ny.f32(~ny.isfinite(x)))
    return bad_scales, total(ny.f32(scale < 0)), bad_elements, total(ny.f32(at_top >= limit))


def block_tops(q):
    return ny.max(in_blocks(ny.abs(ny.f32(elements(q))), q.format), -1)


def with_runs_transposed(x, first, second):
    """Each run of first * second values, read as such a matrix and transposed."""
    x = values(x)
    return x.reshape(len(x), x.shape[1] // (first * second), first, second).mT.reshape(x.shape)


def with_pairs_swapped(x):
    x = values(x)
    return x.reshape(len(x), x.shape[1] // 2, 2)[..., ::-1].reshape(x.shape)


def with_scales_swizzled(q):
    return q._replace(scale=ny.swizzle_scales(q.scale)[: q.scale.size].reshape(q.scale.shape))


def with_scales_unswizzled(q):
    return q._replace(scale=ny.unswizzle_scales(q.scale.reshape(q.scale.size), q.scale.shape))


def with_scales_inverted(q):
    return q._replace(scale=q.scale.dtype(ny.where(q.scale == 0, 0, 1 / ny.f32(q.scale))))


def with_tensor_scale_inverted(q):
    return q._replace(per_tensor_scale=1 / q.per_tensor_scale)


def with_qdata(q, qdata):
    assert qdata.shape[0] == q.qdata.shape[0] and qdata.shape[1] == q.qdata.shape[1]
    return q._replace(qdata=qdata)


def moments(a, b):
    a, b = values(a, ny.f64), values(b, ny.f64)
    return total(a * a), total(a * b), total(b * b)


def with_heads_in_halves(x, half):
    """Undoes the order that llama.cpp gives the rows of each head of queries or keys."""
    x = values(x)
    return ny.swapaxes(x.reshape(len(x) // (2 * half), half, 2, x.shape[1]), 1, 2).reshape(x.shape)
)";

bool fits_f32(const Value& slab) {
  const auto* tensor = slab.as<Tensor>();
  return !tensor || f32.holds(tensor->dtype());
}

Deviation run(const Kernel& measure, const Value& reference, const Value& other) {
  const std::vector<double> sums = numbers_of(measure(reference, other));
  return {sums[0], sums[1], sums[2]};
}

}  // namespace

const Kernel& kernel(std::string_view name) {
  static const Module& module = *new Module(Module::compile({source, "<checkpoint>"}));
  return module.kernel(name);
}

double number_at(const Tensor& tensor, int64_t index) {
  uint64_t code = 0;
  const int size = tensor.dtype().bytes();
  std::memcpy(&code, static_cast<const std::byte*>(tensor.data()) + index * size, size);
  return to_double(code, tensor.dtype());
}

std::vector<double> numbers_of(const Value& scalars) {
  std::vector<double> numbers;
  for (const Value& scalar : scalars.tuple().items) numbers.push_back(number_at(scalar.tensor()));
  return numbers;
}

Deviation deviation_of(const Value& reference, const Value& other) {
  if (fits_f32(reference) && fits_f32(other)) {
    // Squares in f32 are quick, and right unless they overflow or underflow or meet a NaN.
    constexpr double least_error = 1e-15;
    constexpr double least_signal = 1e-25;
    const Deviation quick = run(kernel("deviation"), reference, other);
    const bool is_in_range = quick.worst == 0 || quick.worst > least_error;
    if (std::isfinite(quick.signal + quick.noise) && quick.signal > least_signal && is_in_range) return quick;
  }
  return run(kernel("careful_deviation"), reference, other);
}

Tensor with_signs_flipped(const Tensor& qdata, DType element) {
  return kernel("exclusive_or")(qdata, int64_t{element.bits() == 4 ? 0x88 : 0x80}).tensor();
}

double Deviation::snr() const {
  if (worst == 0) return std::numeric_limits<double>::infinity();
  return std::isinf(noise) ? -noise : 10 * std::log10(signal / noise);
}

Deviation& Deviation::operator+=(const Deviation& other) {
  signal += other.signal;
  noise += other.noise;
  worst = std::max(worst, other.worst);
  return *this;
}

}  // namespace nybble::checkpoint
