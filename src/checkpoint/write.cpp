// Writes a shard. Every size is known beforehand, so each slab goes straight to its place in the file.
#include <algorithm>
#include <cmath>

#include "checkpoint/kernels.h"
#include "checkpoint/plan.h"
#include "nybble/quantized.h"

namespace nybble::checkpoint {
namespace {

constexpr size_t copy_bytes = 8 << 20;

/// Bytes stand in for a dtype that safetensors, or the loaders of this layout, lack.
DType file_dtype(DType dtype) {
  const bool is_power_of_two = dtype.is_float() && dtype.format().mantissa_bits == 0;
  return safetensors_holds(dtype) && dtype.bits() >= 8 && !is_power_of_two
             ? dtype
             : DType::integer(8 * dtype.bytes(), false);
}

Shape element_shape(const Weight& weight, const Format& format, Packing packing) {
  Shape shape = weight.shape;
  shape.back() = format.qdata_length(weight.depth());
  if (packing == Packing::OffsetWords) shape.back() /= i32.bytes();
  if (packing == Packing::Blocks) {
    shape.back() = format.block.across(weight.depth());
    shape.push_back(format.qdata_length(format.block.length));
  }
  return shape;
}

Shape stored_scale_shape(const Weight& weight, Block block, ScaleShape form) {
  const Shape shape = weight.scale_shape(block);
  if (form == ScaleShape::Vector) return {shape[0]};
  return form == ScaleShape::Spaced ? Shape{shape[0], 1, shape[1], 1} : shape;
}

class ShardWriter {
 public:
  ShardWriter(const Plan& plan, OutputFile& file, Meter& meter) : plan_(plan), file_(file), meter_(meter) {}

  /// `offsets` are those of the step's slots.
  Deviation write(const Step& step, std::span<const int64_t> offsets) {
    if (step.action == Action::Copy) {
      copy(step.weight->elements, offsets[0]);
      return {};
    }
    return step.action == Action::Cast ? cast(step, offsets[0]) : encode(step, offsets);
  }

 private:
  void copy(const Part& part, int64_t offset) {
    for (std::span<const std::byte> rest = part.tensor.bytes(); !rest.empty();) {
      const std::span<const std::byte> piece = rest.first(std::min(rest.size(), copy_bytes));
      file_.write_at(offset, piece);
      part.release(piece);
      meter_.add(std::ssize(piece));
      offset += std::ssize(piece);
      rest = rest.subspan(piece.size());
    }
  }

  /// Writes a matrix as the rows of a larger one, from row `first`.
  void write_rows(int64_t offset, int64_t first, const Tensor& rows) {
    file_.write_at(offset + first * rows.shape()[1] * rows.dtype().bytes(), rows.contiguous().bytes());
  }

  template <class Number>
  void write_numbers(int64_t offset, const std::vector<Number>& numbers) {
    file_.write_at(offset, std::as_bytes(std::span(numbers)));
  }

  Deviation cast(const Step& step, int64_t offset) {
    const Weight& weight = *step.weight;
    Deviation deviation;
    for (const Slab slab : slabs_of({&weight})) {
      const Value values = weight.read(slab);
      const Tensor result = kernel("cast")(values, step.dtype).tensor();
      deviation += deviation_of(values, result);
      if (weight.is_transposed) {  // Then a slab is a whole matrix.
        const Tensor turned = viewed(result, step.dtype, {weight.depth(), slab.size()},
                                     {result.strides()[1], result.strides()[0]});
        write_rows(offset, slab.begin / weight.rows() * weight.depth(), turned);
      } else {
        write_rows(offset, slab.begin, result);
      }
      weight.release(slab);
      meter_.add(weight, slab);
    }
    return deviation;
  }

  double largest_in(const Weight& weight) {
    const auto [found, is_new] = largest_.try_emplace(&weight, 0);
    if (!is_new) return found->second;
    for (const Slab slab : slabs_of({&weight})) {
      const Value values = weight.read(slab);
      double largest = number_at(kernel("largest")(values).tensor());
      if (!std::isfinite(largest)) largest = number_at(kernel("largest_finite")(values).tensor());
      found->second = std::max(found->second, largest);
      weight.release(slab);
      meter_.add(0);
    }
    return found->second;
  }

  /// The one that the quantiser would find for all of the fused weights together.
  float shared_tensor_scale(const Step& step) {
    float largest = 0;
    for (const Weight* weight : step.fused)
      largest = std::max(largest, static_cast<float>(largest_in(*weight)));
    const Quantized stand_in = quantize(Tensor(f32, &largest, Shape{1, 1}), step.format->value);
    return static_cast<float>(number_at(*stand_in.per_tensor_scale()));
  }

  Deviation encode(const Step& step, std::span<const int64_t> offsets) {
    const Weight& weight = *step.weight;
    const Format& format = *step.format;
    const Encoding& encoding = *plan_.layout->encoding_for(format, weight.name);
    const bool is_move = step.action == Action::Move;
    std::vector<float> tensor_scales;
    if (format.has_tensor_scale)
      tensor_scales = is_move ? weight.tensor_scales : std::vector{shared_tensor_scale(step)};
    const Value tensor_scale = tensor_scales.empty() ? Value() : Value(double{tensor_scales[0]});
    const Value scaling_mode = plan_.scaling_mode.empty() ? Value() : Value(plan_.scaling_mode);

    Deviation deviation;
    for (const Slab slab : slabs_of({&weight}, &format)) {
      const Value values = weight.read(slab);
      const Quantized result(is_move ? values
                                     : kernel("quantize")(values, format.value, scaling_mode, tensor_scale));
      if (!is_move) deviation += deviation_of(values, result);
      const bool is_offset = encoding.packing == Packing::OffsetWords;
      write_rows(offsets[0], slab.begin,
                 is_offset ? with_signs_flipped(result.qdata(), format.element) : result.qdata());
      write_rows(offsets[1], weight.scale_rows(slab, format.block).begin, result.scale());
      weight.release(slab);
      meter_.add(weight, slab);
    }

    if (encoding.packing == Packing::OffsetWords) write_numbers(offsets[2], weight.shape);
    if (format.has_tensor_scale) write_numbers(offsets[2], as_stored(tensor_scales));
    if (plan_.keeps_input_scales) write_numbers(offsets[3], as_stored({*weight.input_scale}));
    return deviation;
  }

  std::vector<float> as_stored(std::vector<float> multipliers) const {
    for (float& each : multipliers) each = plan_.layout->divides ? 1 / each : each;
    return multipliers;
  }

  const Plan& plan_;
  OutputFile& file_;
  Meter& meter_;
  std::map<const Weight*, double> largest_;
};

}  // namespace

std::vector<Slot> slots_of(const Plan& plan, const Step& step) {
  const Weight& weight = *step.weight;
  if (!step.format)
    return {{weight.name, step.action == Action::Cast ? step.dtype : weight.elements.tensor.dtype(),
             weight.model_shape()}};
  const Format& format = *step.format;
  const Encoding& encoding = *plan.layout->encoding_for(format, weight.name);
  const auto named = [&](std::string_view suffix) { return part_name(weight.name, suffix); };
  std::vector<Slot> slots{{named(encoding.elements), file_dtype(stored_dtype(encoding, format)),
                           element_shape(weight, format, encoding.packing)},
                          {named(encoding.scales), file_dtype(format.scale),
                           stored_scale_shape(weight, format.block, encoding.scale_shape)}};
  if (encoding.packing == Packing::OffsetWords)
    slots.push_back({named(shape_suffix), i64, {std::ssize(weight.shape)}});
  const Shape one = plan.layout->divides ? Shape{1} : Shape{};
  const bool has_several = step.action == Action::Move && weight.tensor_scales.size() > 1;
  if (format.has_tensor_scale)
    slots.push_back({named(encoding.tensor_scale), f32, has_several ? Shape{weight.matrices()} : one});
  if (plan.keeps_input_scales) slots.push_back({named(encoding.input_scale), f32, one});
  return slots;
}

std::vector<Deviation> write_shard(const Plan& plan, const OutputShard& shard,
                                   const std::filesystem::path& folder, Meter& meter) {
  std::vector<Slot> slots;
  std::vector<size_t> first_slots;
  std::vector<OwnWeight> own;
  for (const Step& step : shard.steps) {
    first_slots.push_back(slots.size());
    std::ranges::move(slots_of(plan, step), std::back_inserter(slots));
    if (step.format)
      own.push_back({step.weight->name, step.format, step.weight->shape, step.weight->is_transposed});
  }
  Metadata metadata = shard.metadata;
  if (plan.layout->producer == Producer::Nybble) metadata[own_metadata_key] = describe_own_weights(own);

  OutputFile file(folder / shard.name);
  const std::vector<int64_t> offsets = start_safetensors(file, slots, metadata);
  ShardWriter writer(plan, file, meter);
  std::vector<Deviation> deviations;
  for (size_t i = 0; i < shard.steps.size(); i++)
    deviations.push_back(writer.write(shard.steps[i], std::span(offsets).subspan(first_slots[i])));
  file.commit();
  return deviations;
}

}  // namespace nybble::checkpoint
