// Groups a checkpoint's tensors into weights, by the table of layouts. A weight whose parts are missing or do
// not fit is kept with its problem, so that `inspect` can show them all.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "checkpoint/kernels.h"
#include "checkpoint/source.h"

namespace nybble::checkpoint {
namespace {

constexpr auto calibration_suffixes =
    std::to_array<std::string_view>({".input_scale", ".input_global_scale", ".input_zero_point",
                                     ".output_scale", ".k_scale", ".v_scale", ".kv_scale"});

/// Tensors that change what a weight means, in ways that no `Quantized` can hold.
constexpr std::pair<std::string_view, std::string_view> foreign_parts[] = {
    {"_zero_point", "zero points"}, {"_g_idx", "reordered groups"}, {"^pre_quant_scale", "AWQ's scales"}};

/// Names that give away a layout that is not in the table.
constexpr std::pair<std::string_view, std::string_view> foreign_layouts[] = {
    {".qweight", "GPTQ or AWQ"},
    {".weight.absmax", "bitsandbytes"},
    {".SCB", "bitsandbytes"},
    {".trellis", "EXL3"}};

/// How much of an encoding the tensors bear out.
enum class Fit : uint8_t { NoScales, WrongDtype, WrongShape, Whole };

struct Candidate {
  Weight weight;
  Fit fit = Fit::NoScales;
  std::vector<std::string> parts{};
};

Shape squeezed(Shape shape) {
  std::erase(shape, 1);
  return shape;
}

class Matcher {
 public:
  Matcher(const Config& config, const StoredTensors& tensors, const Layout& layout)
      : config_(config), tensors_(tensors), layout_(layout) {}

  /// The best reading of a tensor as a weight's elements.
  std::optional<Candidate> match(const std::string& name, const Stored& stored) const {
    const DType dtype = stored.part.tensor.dtype();
    if ((dtype.bits() != 8 && dtype != i32) || stored.part.tensor.rank() < 2) return {};
    std::optional<Candidate> best;
    for (const Encoding& encoding : layout_.encodings) {
      if (encoding.format.empty() || !name.ends_with(encoding.elements)) continue;
      const Format& format = Format::parse(encoding.format);
      if (dtype != stored_dtype(encoding, format)) continue;
      Candidate next =
          start(name.substr(0, name.size() - encoding.elements.size()), stored, encoding, format);
      find_shape(next, encoding);
      add_scales(next, encoding);
      if (!best || next.fit > best->fit) best = std::move(next);
    }
    const bool is_named_as_weight =
        best && (best->weight.name.ends_with("weight") || best->weight.is_transposed);
    return best && (best->fit != Fit::NoScales || is_named_as_weight) ? best : std::nullopt;
  }

  Candidate match(const OwnWeight& own, const Shard& shard) const {
    if (own.axis) {
      std::vector<std::string> parts;
      Weight weight = weight_of_parts(own, shard, tensors_, parts);
      return {std::move(weight), Fit::Whole, parts};
    }
    const Encoding& encoding = layout_.encodings[0];
    const std::string name = part_name(own.name, encoding.elements);
    const auto found = tensors_.find(name);
    if (found == tensors_.end())
      refuse(shard.file->path(), fmt::format("it lacks tensor {}, which its metadata lists", quote(name)));
    Candidate candidate = start(own.name, found->second, encoding, *own.format);
    Weight& weight = candidate.weight;
    weight.shape = own.shape;
    weight.is_transposed = own.is_transposed;
    Shape expected = own.shape;
    expected.back() = own.format->qdata_length(weight.depth());
    const Tensor& stored = weight.elements.tensor;
    if (shape_of(stored) != expected || stored.element_bits() != 8 * own.format->qdata_dtype().bytes()) {
      weight.problem = fmt::format("its elements are {}, which does not suit its shape", stored.type());
    } else {
      set_rows(weight, expected.back());
    }
    add_scales(candidate, encoding);
    return candidate;
  }

 private:
  static Candidate start(const std::string& name, const Stored& stored, const Encoding& encoding,
                         const Format& format) {
    return {.weight = {.name = name,
                       .shape = shape_of(stored.part.tensor),
                       .elements = stored.part,
                       .shard = stored.shard,
                       .bytes = std::ssize(stored.part.tensor.bytes()),
                       .format = &format,
                       .packing = encoding.packing},
            .parts = {part_name(name, encoding.elements)}};
  }

  static void set_rows(Weight& weight, int64_t length) {
    Tensor& tensor = weight.elements.tensor;
    tensor = viewed(tensor, weight.format->qdata_dtype(), {weight.matrices() * weight.rows(), length});
  }

  static void complain(Candidate& candidate, const std::string& problem) {
    if (candidate.weight.problem.empty()) candidate.weight.problem = problem;
  }

  const Part* find(const Candidate& candidate, std::string_view suffix) const {
    const auto found = tensors_.find(part_name(candidate.weight.name, suffix));
    return found == tensors_.end() ? nullptr : &found->second.part;
  }

  /// Null, and a problem, if the part is missing.
  const Part* take(Candidate& candidate, std::string_view suffix, std::string_view what) const {
    const std::string name = part_name(candidate.weight.name, suffix);
    const Part* part = find(candidate, suffix);
    if (!part) {
      complain(candidate, fmt::format("missing {}: there is no tensor {}", what, quote(name)));
      return nullptr;
    }
    candidate.parts.push_back(name);
    candidate.weight.bytes += std::ssize(part->tensor.bytes());
    return part;
  }

  void find_shape(Candidate& candidate, const Encoding& encoding) const {
    Weight& weight = candidate.weight;
    Shape& shape = weight.shape;
    const int bits = weight.format->element.bits();
    int64_t length = shape.back() * weight.elements.tensor.dtype().bytes();
    if (encoding.packing == Packing::Blocks) {
      if (shape.size() < 3 || length != weight.format->qdata_length(weight.format->block.length))
        return complain(candidate, fmt::format("its blocks are {}", weight.elements.tensor.type()));
      shape.pop_back();
      length *= shape.back();
      weight.is_transposed = names_transposed_experts(weight.name);
    }
    shape.back() = length * 8 / bits;
    if (encoding.packing == Packing::OffsetWords) {
      const Part* stated = take(candidate, shape_suffix, "shape");
      const bool is_shape = stated && stated->tensor.dtype().is_native() &&
                            stated->tensor.dtype().is_integer() &&
                            stated->tensor.element_count() == std::ssize(shape);
      const double depth = is_shape ? number_at(stated->tensor, std::ssize(shape) - 1) : -1;
      const int64_t before_last_word = shape.back() - 32 / bits;
      if (depth < 0 || depth > shape.back() || depth <= before_last_word)
        return complain(candidate, "its words do not hold its stated shape in integers of 4 or 8 bits");
      shape.back() = static_cast<int64_t>(depth);
    }
    set_rows(weight, length);
  }

  /// The format that scales of plain floats imply, or else the nearest that they should have had.
  const Format& implied_format(const Weight& weight, const Tensor& scales) const {
    const Format& usual = *weight.format;
    std::vector<Block> blocks = config_.blocks;
    if (blocks.empty()) {
      blocks = {usual.block, {1, Block::whole}, {128, 128}, {1, 128}, {Block::whole, Block::whole}};
      const int64_t across = scales.rank() == 0 ? 0 : scales.shape().back();
      constexpr int64_t longest = 65536;
      if (across > 0 && weight.depth() % across == 0 && weight.depth() / across <= longest)
        blocks.push_back({1, weight.depth() / across});
    }
    const auto found = std::ranges::find_if(blocks, [&](Block block) {
      return squeezed(weight.scale_shape(block)) == squeezed(shape_of(scales));
    });
    const DType dtype = usual.scale.holds(scales.dtype()) ? usual.scale : scales.dtype();
    return Format::of(usual.element, dtype, found == blocks.end() ? blocks[0] : *found);
  }

  void add_scales(Candidate& candidate, const Encoding& encoding) const {
    Weight& weight = candidate.weight;
    const bool has_shape = weight.problem.empty();
    const Part* part = take(candidate, encoding.scales, "scales");
    if (weight.format->has_tensor_scale) add_tensor_scales(candidate, encoding);
    refuse_foreign_parts(candidate);
    if (!part) return;

    candidate.fit = Fit::WrongDtype;
    const Tensor& stored = part->tensor;
    DType dtype = stored.dtype();
    const DType wanted = weight.format->scale;
    const bool is_free = !encoding.format.empty() && wanted.bits() >= 16;
    // Beside 4-bit elements, bytes are MX scales unless a tensor scale says otherwise.
    const bool may_be_codes =
        !is_free && (!weight.format->has_tensor_scale || find(candidate, encoding.tensor_scale));
    if (may_be_codes && dtype == DType::integer(8 * wanted.bytes(), false)) dtype = wanted;
    const bool is_power_of_two = dtype.is_float() && dtype.format().mantissa_bits == 0;
    const bool is_plain_float =
        dtype.is_float() && f32.holds(dtype) &&
        (dtype.bits() >= 16 || (is_power_of_two && layout_.producer == Producer::DeepSeek));
    if (stored.is_packed() || (is_free ? !is_plain_float : dtype != wanted))
      return complain(candidate,
                      fmt::format("its scales are {}, which is no format of this layout", stored.type()));
    if (!has_shape) return;

    candidate.fit = Fit::WrongShape;
    if (is_free) weight.format = &implied_format(weight, stored);
    const Block block = weight.format->block;
    const Shape expected = weight.scale_shape(block);
    const int64_t down = block.down(weight.rows());
    if (squeezed(shape_of(stored)) != squeezed(expected)) {
      const int64_t tiles = weight.matrices() * ((down + 127) / 128) * ((expected.back() + 3) / 4);
      weight.has_swizzled_size = wanted.bits() == 8 && stored.element_count() == 512 * tiles;
      return complain(candidate,
                      fmt::format("its scales are {}, where {} needs [{}]{}", stored.type(),
                                  weight.format->spelling, fmt::join(expected, ", "),
                                  weight.has_swizzled_size ? "; that is the size of swizzled scales" : ""));
    }
    weight.scales = Part{viewed(stored, dtype, {weight.matrices() * down, expected.back()}), part->file};
    candidate.fit = Fit::Whole;
  }

  float multiplier(const Tensor& tensor, int64_t index) const {
    const auto stored = static_cast<float>(number_at(tensor, index));
    return layout_.divides ? 1 / stored : stored;
  }

  void add_tensor_scales(Candidate& candidate, const Encoding& encoding) const {
    Weight& weight = candidate.weight;
    const auto holds = [](const Part& part, int64_t count) {
      return part.tensor.dtype().is_float() && !part.tensor.is_packed() &&
             part.tensor.element_count() == count;
    };
    const Part* part = take(candidate, encoding.tensor_scale, "tensor scale");
    if (!part) return;
    if (!holds(*part, 1) && (weight.count() == 0 || !holds(*part, weight.matrices())))
      return complain(candidate, fmt::format("its tensor scale is {}, not one float", part->tensor.type()));
    for (int64_t i = 0; i < part->tensor.element_count(); i++)
      weight.tensor_scales.push_back(multiplier(part->tensor, i));
    part->release(part->tensor.bytes());
    const Part* input = encoding.input_scale.empty() ? nullptr : find(candidate, encoding.input_scale);
    if (input && holds(*input, 1)) {
      weight.input_scale = multiplier(input->tensor, 0);
      input->release(input->tensor.bytes());
    }
  }

  void refuse_foreign_parts(Candidate& candidate) const {
    for (const auto& [suffix, what] : foreign_parts) {
      if (!find(candidate, suffix)) continue;
      const Tensor& tensor = take(candidate, suffix, what)->tensor;
      const bool changes_nothing =
          suffix == "_zero_point" && tensor.dtype() != i32 &&
          std::ranges::count(tensor.bytes(), std::byte{0}) == std::ssize(tensor.bytes());
      if (!changes_nothing) complain(candidate, fmt::format("it has {}, which nybble does not decode", what));
    }
  }

  const Config& config_;
  const StoredTensors& tensors_;
  const Layout& layout_;
};

std::vector<Candidate> match_all(const Source& source, const StoredTensors& tensors, const Layout& layout) {
  const Matcher matcher(source.config, tensors, layout);
  std::vector<Candidate> found;
  if (layout.producer == Producer::Nybble) {
    for (const Shard& shard : source.shards) {
      for (const OwnWeight& own : parse_own_weights(shard)) found.push_back(matcher.match(own, shard));
    }
    return found;
  }
  for (const auto& [name, stored] : tensors) {
    if (auto candidate = matcher.match(name, stored)) found.push_back(std::move(*candidate));
  }
  return found;
}

/// The layout that explains the most, for a checkpoint with no config that names one.
const Layout& guess_layout(const Source& source, const StoredTensors& tensors) {
  for (const auto& [name, stored] : tensors) {
    for (const auto& [suffix, producer] : foreign_layouts) {
      if (name.ends_with(suffix))
        refuse(source.path, fmt::format("unknown layout: tensor {} is of {}", quote(name), producer));
    }
  }
  const Layout* best = &layout_of(Producer::Plain);
  int64_t best_score = 0;
  for (const Layout& layout : layouts()) {
    int64_t score = 0;
    // An 8-bit tensor under its own name and with no scales is no evidence: it may be plain.
    for (const Candidate& each : match_all(source, tensors, layout))
      score += 2 * static_cast<int>(each.fit) + int{each.parts[0] != each.weight.name};
    if (score > best_score) std::tie(best, best_score) = std::pair(&layout, score);
  }
  return *best;
}

Weight plain_weight(const Source& source, const StoredTensors& tensors, const std::string& name,
                    const Stored& stored) {
  const Tensor& tensor = stored.part.tensor;
  Weight weight{name, shape_of(tensor), stored.part, stored.shard, std::ssize(tensor.bytes())};
  const std::string& model = source.config.model_type;
  if (tensor.rank() == 3 && !tensor.is_packed() && names_transposed_experts(name) &&
      (model.empty() || model == "gpt_oss"))
    weight.transpose();
  if (source.layout->producer == Producer::Plain) return weight;
  weight.is_calibration = std::ranges::any_of(
      calibration_suffixes, [&](std::string_view suffix) { return name.ends_with(suffix); });
  for (const Encoding& encoding : source.layout->encodings) {
    for (const std::string_view suffix : {encoding.scales, encoding.tensor_scale}) {
      if (suffix.empty() || !name.ends_with(suffix)) continue;
      const std::string owner = name.substr(0, name.size() - suffix.size());
      if (!owner.ends_with("weight") && !names_transposed_experts(owner)) continue;
      // A model that was calibrated but not compressed has scales beside its plain weights.
      const auto found = tensors.find(owner);
      weight.is_calibration = found != tensors.end() && found->second.part.tensor.dtype().bits() >= 16;
      if (!weight.is_calibration)
        weight.problem = "these scales have no quantised weight that nybble decodes";
    }
  }
  return weight;
}

}  // namespace

void recognise(Source& source, const StoredTensors& tensors) {
  source.layout = source.config.layout ? source.config.layout : &guess_layout(source, tensors);
  std::set<std::string> taken;
  for (Candidate& candidate : match_all(source, tensors, *source.layout)) {
    taken.insert(candidate.parts.begin(), candidate.parts.end());
    source.weights.push_back(std::move(candidate.weight));
  }
  for (const auto& [name, stored] : tensors) {
    if (!taken.contains(name)) source.weights.push_back(plain_weight(source, tensors, name, stored));
  }
}

}  // namespace nybble::checkpoint
