#include "api/destinations.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>

#include "api/known.h"
#include "check/quantized.h"
#include "nybble/error.h"

namespace nybble {
namespace {

/// Such as "[1].scale". `part` is a value or a tensor inside `whole`.
std::optional<std::string> path_to(const void* part, const Value& whole) {
  if (part == &whole || part == whole.as<Tensor>()) return "";
  const auto* tuple = whole.as<Tuple>();
  for (size_t i = 0; tuple && i < tuple->items.size(); i++) {
    if (auto rest = path_to(part, tuple->items[i])) {
      return (tuple->record ? "." + tuple->record.fields().at(i) : fmt::format("[{}]", i)) + *rest;
    }
  }
  return std::nullopt;
}

bool is_broadcast(const Tensor& tensor) {
  for (size_t axis = 0; axis < tensor.rank(); axis++) {
    if (tensor.shape()[axis] > 1 && tensor.strides()[axis] == 0) return tensor.element_count() > 0;
  }
  return false;
}

bool may_overlap(const Tensor& a, const Tensor& b) {
  std::span<std::byte> first = a.bytes();
  std::span<std::byte> second = b.bytes();
  return std::less()(first.data(), second.data() + second.size()) &&
         std::less()(second.data(), first.data() + first.size());
}

bool has_format_of(const Tuple* given, const check::Tuple& quantized) {
  const auto agree = [&](size_t field) {
    return is_same(known_argument(given->items.at(field)), quantized.items[field]);
  };
  return given && given->record.get() == quantized.record && agree(check::quantized_field::format) &&
         agree(check::quantized_field::layout);
}

}  // namespace

bool may_overlap_itself(const Tensor& tensor) {
  auto step = [&](size_t axis) { return std::abs(tensor.strides()[axis]); };
  for (size_t axis = 0; axis < tensor.rank(); axis++) {
    int64_t reach = 0;
    for (size_t other = 0; other < tensor.rank(); other++) {
      if (other != axis && step(other) <= step(axis)) reach += step(other) * (tensor.shape()[other] - 1);
    }
    if (tensor.shape()[axis] > 1 && step(axis) <= reach) return true;
  }
  return false;
}

bool may_be_overwritten(const Leaves& arguments, size_t leaf, const Value& out) {
  const Tensor& tensor = arguments.values[leaf]->tensor();
  for (size_t other = 0; other < arguments.values.size(); other++) {
    const auto* neighbour = arguments.values[other]->as<Tensor>();
    if (other != leaf && neighbour != nullptr && may_overlap(tensor, *neighbour)) return false;
  }
  return !tensor.is_read_only() && !may_overlap_itself(tensor) && out.is_none();
}

Destinations::Destinations(const Value& out, const check::Instance& instance, const Leaves& arguments,
                           Arena& arena)
    : out_(out), function_(*instance.function), arguments_(arguments), slots_(&arena) {
  slots_.reserve(function_.body.results.size());
  match(out, instance.result);
  check_predicted_shapes();
}

void Destinations::match(const Value& out, const check::Known& result) {
  if (const auto* tuple = std::get_if<check::Tuple>(&result.value)) {
    const auto* given = out.as<Tuple>();
    if (is_quantized(tuple) && !out.is_none() && !has_format_of(given, *tuple))
      refuse(&out, "must be a Quantized with the result's format and axis");
    if (!out.is_none() && (!given || given->items.size() != tuple->items.size())) {
      refuse(&out,
             fmt::format("is {}, but the result is a tuple of {}", out.description(), tuple->items.size()));
    }
    for (size_t i = 0; i < tuple->items.size(); i++) match(given ? given->items[i] : out, tuple->items[i]);
    return;
  }
  const auto* type = std::get_if<check::TensorArgument>(&result.value);
  const auto* tensor = out.as<Tensor>();
  if (std::holds_alternative<check::DataArgument>(result.value)) {
    if (!out.is_none()) refuse(&out, "must be None: that result is a data value");
    slots_.push_back({graph::object, nullptr});
    return;
  }
  if (!type) {
    if (tensor || out.as<Tuple>()) refuse(&out, "has no tensor to hold: that result is a compile-time value");
    return;
  }
  slots_.push_back({type->dtype, tensor});
  if (out.is_none()) return;
  if (!tensor || tensor->dtype() != type->dtype) {
    refuse(&out,
           fmt::format("is {}, but the result is a tensor of {}", out.description(), type->dtype.name()));
  }
  if (tensor->is_read_only()) refuse(&out, "is read-only");
  if (is_broadcast(*tensor)) refuse(&out, "is a broadcast view, whose elements share memory");
}

void Destinations::check_predicted_shapes() {
  std::pmr::vector<std::span<const int64_t>> shapes(slots_.get_allocator());
  shapes.reserve(arguments_.views.size());
  for (const runtime::View& view : arguments_.views) shapes.emplace_back(view.shape, view.rank);
  SizeValues sizes = graph::entry_sizes(function_, shapes);

  for (size_t result = 0; result < slots_.size(); result++) {
    if (!slots_[result].tensor) continue;
    std::span<const Size> axes = function_.type(function_.body.results[result]).shape;
    if (slots_[result].dtype.kind() == DTypeKind::Complex) axes = axes.first(axes.size() - 1);
    std::pmr::vector<int64_t> shape(slots_.get_allocator());
    shape.reserve(axes.size());
    for (const Size& axis : axes) {
      if (auto size = axis.evaluate(sizes)) shape.push_back(*size);
    }
    if (shape.size() == axes.size()) {
      check_shape(result, shape);
    } else {
      all_shapes_checked_ = false;  // It depends on the data.
    }
  }
}

void Destinations::check_shape(size_t result, std::span<const int64_t> shape) const {
  const auto& [dtype, tensor] = slots_[result];
  if (std::ranges::equal(tensor->shape(), shape)) return;
  refuse(tensor, fmt::format("is {}, but the result is {}[{}]", tensor->type(), dtype.name(),
                             fmt::join(shape, ", ")));
}

bool Destinations::is_alone(size_t result) const {
  const Tensor& tensor = *slots_[result].tensor;
  auto overlaps = [&](const Tensor* other) { return other && may_overlap(tensor, *other); };
  for (size_t other = 0; other < slots_.size(); other++) {
    if (other != result && overlaps(slots_[other].tensor)) return false;
  }
  return !may_overlap_itself(tensor) && std::ranges::none_of(arguments_.values, overlaps, &Value::as<Tensor>);
}

void Destinations::offer(std::span<runtime::View> results) const {
  if (!all_shapes_checked_) return;
  for (size_t result = 0; result < slots_.size(); result++) {
    const Tensor* tensor = slots_[result].tensor;
    if (tensor && !tensor->is_packed() && is_alone(result)) describe_tensor(*tensor, results[result]);
  }
}

void Destinations::fill(std::span<Tensor> results) const {
  for (size_t result = 0; result < slots_.size(); result++) {
    if (slots_[result].tensor) check_shape(result, results[result].shape());
  }
  for (size_t result = 0; result < slots_.size(); result++) {
    const Tensor* tensor = slots_[result].tensor;
    if (!tensor) continue;
    if (results[result].owner()) tensor->assign(results[result]);
    results[result] = *tensor;
  }
}

void Destinations::refuse(const void* part, std::string_view problem) const {
  throw CallError(
      fmt::format("{}(): argument `out{}` {}", function_.name, path_to(part, out_).value_or(""), problem));
}

}  // namespace nybble
