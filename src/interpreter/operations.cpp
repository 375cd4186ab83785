#include "interpreter/operations.h"

#include <array>

#include "formats/scalar.h"
#include "interpreter/combine.h"
#include "interpreter/contract.h"
#include "interpreter/index_walk.h"
#include "nybble/error.h"

namespace nybble::interpreter {
namespace {

using namespace graph;

/// One node at work. Every operation checks the shapes that it relies on, so that a wrong graph is
/// reported and never reads outside an array.
class Computation {
 public:
  Computation(const Function& function, const Node& node, std::span<const Array> operands,
              const SizeValues& sizes)
      : function_(function),
        node_(node),
        operands_(operands),
        sizes_(sizes),
        dtype_(function.type(node.results[0]).dtype) {
    for (const Size& extent : function.type(node.results[0]).shape) shape_.push_back(value_of(extent, sizes));
  }

  Array operator()(const Constant& constant) const {
    return tabulate([&](int64_t) { return constant.code; });
  }

  Array operator()(const Table& table) const { return Array::read(dtype_, shape_, table.bytes->data()); }

  Array operator()(const Index& index) const {
    IndexWalk walk(index.axes, shape_, {&index.value, 1}, sizes_);
    return tabulate([&](int64_t) {
      const uint64_t code = from_integer(walk.value(0), dtype_);
      walk.next();
      return code;
    });
  }

  Array operator()(const Map& map) const {
    const bool divides = fault_of(function_, node_).has_value();
    return elementwise([&](std::span<const uint64_t> codes) {
      if (divides && codes[1] == 0) fault();
      return evaluate(map.primitive, operands_.back().dtype(), codes);
    });
  }

  Array operator()(const Cast& cast) const {
    return elementwise([&](std::span<const uint64_t> codes) {
      const auto random = static_cast<uint32_t>(codes.size() > 1 ? codes[1] : 0);
      return cast_code(codes[0], operands_[0].dtype(), dtype_, cast.mode, random);
    });
  }

  Array operator()(const Bitcast&) const {
    return elementwise([&](std::span<const uint64_t> codes) { return codes[0] & low_bits(dtype_.bits()); });
  }

  Array operator()(const Reindex& reindex) const {
    IndexWalk walk(reindex.axes, shape_, reindex.source, sizes_);
    return tabulate([&](int64_t) {
      const uint64_t code = operands_[0][walk.position_in(operands_[0])];
      walk.next();
      return code;
    });
  }

  Array operator()(const Reshape&) const { return operands_[0].reshaped(shape_); }

  Array operator()(const Concatenate& join) const {
    int64_t length = 0;
    for (const Array& part : operands_) {
      require_shape(replace_axis(part.shape(), join.axis, {shape_[join.axis]}));
      length += part.shape()[join.axis];
    }
    require_shape(replace_axis(shape_, join.axis, {length}));
    Array result(dtype_, shape_);
    for (int64_t before = 0, next = 0; next < result.count(); ++before) {
      for (const Array& part : operands_) {
        const AroundAxis around(part.shape(), join.axis);
        for (int64_t i = around.position(before, 0, 0); i < around.position(before + 1, 0, 0); ++i)
          result.set(next++, part[i]);
      }
    }
    return result;
  }

  Array operator()(const Take& take) const {
    const Array& source = operands_[0];
    const Array& indices = operands_[1];
    require_shape(replace_axis(source.shape(), take.axis, indices.shape()));
    std::optional<AroundAxis> around;
    return tabulate([&](int64_t i) {
      if (!around) around.emplace(source.shape(), take.axis);
      const int64_t row = i / around->inner;
      int64_t index = to_integer(indices[row % indices.count()], indices.dtype());
      if (index < 0 && indices.dtype().is_signed_integer()) index += around->length;
      if (index < 0 || index >= around->length) fault();
      return source[around->position(row / indices.count(), index, i % around->inner)];
    });
  }

  Array operator()(const Update& update) const {
    require_shape(operands_[0].shape());
    Array result = operands_[0].clone();
    const Array& patch = operands_[1];
    IndexWalk walk(update.axes, patch.shape(), update.target, sizes_);
    for (int64_t i = 0; i < patch.count(); ++i, walk.next()) result.set(walk.position_in(result), patch[i]);
    return result;
  }

  Array operator()(const Pack&) const {
    const int bits = operands_[0].dtype().bits();
    const int64_t length = operands_[0].shape().back();
    require_shape(replace_axis(operands_[0].shape(), shape_.size() - 1,
                               {length / 8 * bits + (length % 8 * bits + 7) / 8}));
    return regroup_bits(bits, 8);
  }

  Array operator()(const Unpack&) const {
    require_shape(replace_axis(operands_[0].shape(), shape_.size() - 1, {shape_.back()}));
    return regroup_bits(8, dtype_.bits());
  }

  Array operator()(const Reduce& reduction) const {
    require_shape(replace_axis(operands_[0].shape(), reduction.axis, {}));
    Array result(dtype_, shape_);
    if (result.count() > 0) reduce(reduction.combine, operands_[0], reduction.axis, result);
    return result;
  }

  Array operator()(const Scan& running) const {
    require_shape(operands_[0].shape());
    Array result(dtype_, shape_);
    if (result.count() > 0) scan(running.combine, operands_[0], running.axis, result);
    return result;
  }

  Array operator()(const Contract& contraction) const {
    const size_t rank = shape_.size();
    const int64_t depth = operands_[0].shape().back();
    std::array<Factor, 2> factors{{{&operands_[0]}, {&operands_[1]}}};
    const Array* scales = operands_.data() + 2;
    for (size_t side = 0; side < 2; ++side) {
      Extents shape =
          replace_axis(replace_axis(shape_, rank - 1 - side, {}), rank - 2, {shape_[rank - 2 + side], depth});
      const int64_t block = contraction.blocks[side];
      bool fits = operands_[side].shape() == shape;
      if (block != 0) {
        factors[side] = {&operands_[side], scales++, block};
        shape.back() = (depth + block - 1) / block;
        fits = fits && factors[side].scales->shape() == shape;
      }
      if (!fits) throw InternalError("the factors of a contraction have the wrong shapes");
    }
    Array result(dtype_, shape_);
    if (result.count() > 0) contract(factors[0], factors[1], result);
    return result;
  }

  template <typename HostOperation>
  Array operator()(const HostOperation&) const {
    throw InternalError("a host operation computes no tensor");
  }

 private:
  static Extents replace_axis(Extents shape, size_t axis, const Extents& extents) {
    shape.insert(shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis)), extents.begin(), extents.end());
    return shape;
  }

  void require_shape(const Extents& shape) const {
    if (shape != shape_) throw InternalError("an operand's shape does not fit at " + node_.span.location());
  }

  [[noreturn]] void fault() const { fail(fault_of(function_, node_).value(), node_.span, sizes_); }

  /// Calls `element` for each position in turn.
  template <typename Element>
  Array tabulate(const Element& element) const {
    Array result(dtype_, shape_);
    for (int64_t i = 0; i < result.count(); ++i) result.set(i, element(i));
    return result;
  }

  template <typename Element>
  Array elementwise(const Element& element) const {
    for (const Array& operand : operands_) {
      if (!operand.shape().empty()) require_shape(operand.shape());
    }
    std::array<uint64_t, 3> codes{};
    return tabulate([&](int64_t i) {
      for (size_t k = 0; k < operands_.size(); ++k) codes[k] = operands_[k][i];
      return element(std::span(codes).first(operands_.size()));
    });
  }

  /// Reads each row as a stream of bits, low ones first and zeros past its end, and cuts it anew.
  Array regroup_bits(int from_bits, int to_bits) const {
    const Array& source = operands_[0];
    const int64_t length = source.shape().back();
    return tabulate([&](int64_t i) {
      const int64_t row = i / shape_.back();
      const int64_t first_bit = i % shape_.back() * to_bits;
      uint64_t stream = 0;
      for (int64_t k = first_bit / from_bits, shift = 0; k < length && shift < from_bits + to_bits;
           ++k, shift += from_bits) {
        stream |= source[row * length + k] << shift;
      }
      return stream >> first_bit % from_bits & low_bits(to_bits);
    });
  }

  const Function& function_;
  const Node& node_;
  std::span<const Array> operands_;
  const SizeValues& sizes_;
  DType dtype_;
  Extents shape_;
};

}  // namespace

Array compute(const Function& function, const Node& node, std::span<const Array> operands,
              const SizeValues& sizes) {
  return std::visit(Computation(function, node, operands, sizes), node.operation);
}

}  // namespace nybble::interpreter
