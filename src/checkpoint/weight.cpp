#include "checkpoint/weight.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "checkpoint/kernels.h"
#include "checkpoint/safetensors.h"
#include "nybble/error.h"
#include "nybble/process.h"
#include "nybble/quantized.h"

namespace nybble::checkpoint {
namespace {

/// With its quantised form, a slab stays in cache while its error is measured.
constexpr int64_t slab_elements = 1 << 21;
/// The height of a tile of swizzled scales, which `compare` looks for at the top of a slab.
constexpr int64_t tile_rows = 128;

Tensor rows_of(const Tensor& matrix, int64_t length, Slab slab) {
  return viewed(matrix, matrix.dtype(), {slab.size(), length}, {},
                slab.begin * length * matrix.element_bits() / 8);
}

Tensor rows_of(const Part& part, Slab slab) { return rows_of(part.tensor, part.tensor.shape()[1], slab); }

Tensor plain_rows(const Weight& weight, Slab slab) {
  const Tensor& stored = weight.elements.tensor;
  if (!weight.is_transposed) return rows_of(stored, weight.depth(), slab);
  const int64_t rows = weight.rows();
  const int64_t first = slab.begin / rows * rows * weight.depth() + slab.begin % rows;
  return viewed(stored, stored.dtype(), {slab.size(), weight.depth()}, {1, rows},
                first * stored.dtype().bytes());
}

struct Parts {
  Tensor qdata;
  Tensor scales;
};

/// As a `Quantized` has them.
Parts parts_of(const Weight& weight, Slab slab) {
  const Format& format = *weight.format;
  Tensor qdata = rows_of(weight.elements, slab);
  if (weight.packing == Packing::Gguf) {
    const Value parts = kernel("from_gguf")(qdata, format.value);
    return {parts.tuple().items[0].tensor(), parts.tuple().items[1].tensor()};
  }
  qdata =
      viewed(qdata, qdata.dtype(), {slab.size(), format.qdata_length(weight.depth())}, {qdata.shape()[1], 1});
  const Tensor scales = rows_of(*weight.scales, weight.scale_rows(slab, format.block));
  return {weight.packing == Packing::OffsetWords ? with_signs_flipped(qdata, format.element) : qdata,
          scales.dtype() == format.scale ? scales : kernel("cast")(scales, format.scale).tensor()};
}

Quantized assembled(const Weight& weight, Slab slab, const Parts& parts) {
  const Format& format = *weight.format;
  Shape shape = shape_of(parts.qdata);
  const int bits = std::min(format.element.bits(), 8);
  const bool is_full = std::exchange(shape.back(), weight.depth()) * 8 / bits == weight.depth();
  const Value tensor_scale = format.has_tensor_scale ? Value(double{weight.tensor_scale(slab)}) : Value();
  return {parts.qdata, parts.scales, format.value, {tensor_scale, is_full ? Shape() : shape}};
}

}  // namespace

Tensor viewed(const Tensor& tensor, DType dtype, const Shape& shape, const Shape& strides,
              int64_t byte_offset) {
  const Storage storage{.packed = tensor.is_packed() && dtype == tensor.dtype(), .read_only = true};
  return {dtype,  static_cast<std::byte*>(tensor.data()) + byte_offset, shape, strides, tensor.owner(),
          storage};
}

Weight Weight::of(const NamedValue& named) {
  if (const auto* tensor = named.value.as<Tensor>()) {
    const Tensor stored = as_stored(*tensor);
    return {.name = named.name,
            .shape = shape_of(stored),
            .elements = {stored},
            .bytes = std::ssize(stored.bytes())};
  }
  const auto* tuple = named.value.as<Tuple>();
  if (!tuple || !Quantized::is(*tuple))
    throw Error(
        fmt::format("{} is {}, not a tensor or a Quantized", quote(named.name), named.value.description()));
  const Quantized given(named.value);
  if (given.is_repacked() || given.axis() < -2)
    throw Error(fmt::format("{} is repacked, or its blocks run along neither of its last two axes",
                            quote(named.name)));
  const Quantized q = given.axis() == -1 ? given : given.transposed();
  const auto as_matrix = [](const Tensor& tensor) {
    Shape lines = shape_of(tensor);
    const int64_t length = std::exchange(lines.back(), 1);
    const int64_t count = Tensor(u8, nullptr, lines).element_count();
    return Part{viewed(tensor.contiguous(), tensor.dtype(), {count, length})};
  };
  Weight weight{.name = named.name,
                .shape = {q.shape().begin(), q.shape().end()},
                .elements = as_matrix(q.qdata()),
                .is_transposed = given.axis() == -2,
                .format = &Format::of(q.format()),
                .scales = as_matrix(q.scale())};
  weight.bytes = std::ssize(weight.elements.tensor.bytes()) + std::ssize(weight.scales->tensor.bytes());
  if (const Tensor* scale = q.per_tensor_scale())
    weight.tensor_scales = {static_cast<float>(number_at(scale->contiguous()))};
  return weight;
}

int64_t Weight::matrices() const {
  return shape.size() < 2 ? 1 : std::reduce(shape.begin(), shape.end() - 2, int64_t{1}, std::multiplies());
}

Shape Weight::model_shape() const {
  Shape held = shape;
  if (is_transposed) std::swap(held.back(), held[held.size() - 2]);
  return held;
}

Shape Weight::scale_shape(Block block) const {
  Shape counts = shape;
  counts.back() = block.across(depth());
  if (counts.size() > 1) counts[counts.size() - 2] = block.down(rows());
  return counts;
}

std::string Weight::type() const {
  if (!foreign_type.empty()) return foreign_type;
  return format ? format->spelling : std::string(elements.tensor.dtype().name());
}

void Weight::transpose() {
  std::swap(shape.back(), shape[shape.size() - 2]);
  is_transposed = !is_transposed;
}

Slab Weight::scale_rows(Slab slab, Block block) const {
  if (block.rows == 1 || slab.size() == 0) return slab;
  const auto scale_row = [&](int64_t row) {
    return row / rows() * block.down(rows()) + block.down(row % rows() + 1) - 1;
  };
  return {scale_row(slab.begin), scale_row(slab.end - 1) + 1};
}

float Weight::tensor_scale(Slab slab) const {
  return tensor_scales[tensor_scales.size() == 1 ? 0 : slab.begin / rows()];
}

Value Weight::read(Slab slab) const {
  return format ? assembled(*this, slab, parts_of(*this, slab)).value() : Value(plain_rows(*this, slab));
}

void Weight::release(Slab slab) const {
  elements.release((format ? rows_of(elements, slab) : plain_rows(*this, slab)).bytes());
  if (scales) scales->release(rows_of(*scales, scale_rows(slab, format->block)).bytes());
}

Value Weight::whole() const {
  if (!format) return aligned(elements.tensor);
  if (std::ranges::adjacent_find(tensor_scales, std::not_equal_to()) != tensor_scales.end()) {
    throw Error(
        fmt::format("tensor {} has a tensor scale for each expert, and a Quantized has only one; "
                    "convert it to f32 first",
                    quote(name)));
  }
  const Slab all{0, matrices() * rows()};
  const auto stacked = [&](const Tensor& matrix, int64_t height) {
    Shape parted = shape;
    parted.back() = matrix.shape()[1];
    if (parted.size() > 1) parted[parted.size() - 2] = height;
    return aligned(viewed(matrix.contiguous(), matrix.dtype(), parted));
  };
  const auto [qdata, scale] = parts_of(*this, all);
  const Quantized value =
      assembled(*this, all, {stacked(qdata, rows()), stacked(scale, format->block.down(rows()))});
  return is_transposed ? value.transposed() : value;
}

std::vector<Slab> slabs_of(std::initializer_list<const Weight*> weights, const Format* target) {
  const Weight& first = **weights.begin();
  if (first.count() == 0) return {};
  int64_t multiple = 1;
  bool is_by_matrix = false;
  const auto keep_together = [&](int64_t rows) {
    multiple = std::lcm(multiple, rows);
    is_by_matrix |= rows != 1;
  };
  if (target) keep_together(target->block.rows == Block::whole ? first.rows() : target->block.rows);
  for (const Weight* weight : weights) {
    if (weight->is_transposed) keep_together(first.rows());
    if (weight->rotary_head != 0) keep_together(weight->rotary_head);
    if (weight->elements.tensor.is_packed()) multiple = std::lcm(multiple, 8);
    if (weight->format && weight->format->block.rows > 1) keep_together(weight->format->block.rows);
    is_by_matrix |= weight->is_transposed || weight->tensor_scales.size() > 1 ||
                    (weight->format && weight->format->block.rows != 1);
  }
  if (first.depth() <= 4 * slab_elements / tile_rows) multiple = std::lcm(multiple, tile_rows);
  const int64_t step = std::max<int64_t>(slab_elements / first.depth() / multiple, 1) * multiple;
  const int64_t total = first.matrices() * first.rows();
  const int64_t period = is_by_matrix ? first.rows() : total;
  std::vector<Slab> slabs;
  for (int64_t top = 0; top < total; top += period) {
    for (int64_t row = 0; row < period; row += step)
      slabs.push_back({top + row, top + std::min(row + step, period)});
  }
  return slabs;
}

void Meter::add(int64_t bytes) {
  check_interrupt();
  done_ += bytes;
  if (progress_) progress_(done_, total_);
}

void Meter::add(const Weight& weight, Slab slab) {
  const auto bytes_before = [&](int64_t row) {
    const double share = static_cast<double>(row) / static_cast<double>(weight.matrices() * weight.rows());
    return static_cast<int64_t>(share * static_cast<double>(weight.bytes));
  };
  add(bytes_before(slab.end) - bytes_before(slab.begin));
}

}  // namespace nybble::checkpoint
