#include "api/pairs.h"

#include <algorithm>
#include <utility>

namespace nybble {
namespace {

bool is_paired(const graph::TensorType& type) {
  return type.rank() > 0 && type.dtype.name() == "float4_e2m1fn";
}

Tensor as_pairs(DType dtype, const Tensor& packed, int64_t length) {
  const Tensor bytes = packed.contiguous();
  std::vector<int64_t> shape(bytes.shape().begin(), bytes.shape().end());
  std::vector<int64_t> strides;
  for (const int64_t stride : bytes.strides()) strides.push_back(2 * stride);
  shape.back() = length;
  strides.back() = 1;
  const Tensor pairs(dtype, bytes.data(), shape, strides, bytes.owner(), {.packed = true});
  return length % 2 == 0 ? pairs : pairs.copy();
}

}  // namespace

std::shared_ptr<const graph::Function> with_packed_results(const graph::Function& function) {
  const std::vector<graph::Value>& results = function.body.results;
  if (std::ranges::none_of(results, [&](graph::Value result) { return is_paired(function.type(result)); }))
    return nullptr;
  auto packing = std::make_shared<graph::Function>(function);
  const auto add = [&](graph::Operation operation, std::vector<graph::Value> operands,
                       graph::TensorType type) {
    const graph::Value value = packing->add_value(std::move(type));
    packing->body.nodes.push_back({std::move(operation), std::move(operands), {value}});
    return value;
  };
  for (size_t i = 0; i < results.size(); ++i) {
    if (!is_paired(function.type(results[i]))) continue;
    Shape shape = function.type(results[i]).shape;
    const Size length = std::exchange(shape.back(), ceil_div(shape.back(), 2));
    packing->body.results[i] = add(graph::Pack{}, {results[i]}, {u8, shape});
    packing->body.results.push_back(add(graph::Index{{}, length}, {}, {i64, {}}));
  }
  return packing;
}

void view_as_pairs(const graph::Function& original, std::span<Tensor> results) {
  auto length = results.begin() + std::ssize(original.body.results);
  for (size_t i = 0; i < original.body.results.size(); ++i) {
    const graph::TensorType& type = original.type(original.body.results[i]);
    if (is_paired(type))
      results[i] = as_pairs(type.dtype, results[i], *static_cast<const int64_t*>(length++->data()));
  }
}

}  // namespace nybble
