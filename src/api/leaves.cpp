#include "api/leaves.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>

#include "formats/complex.h"
#include "nybble/error.h"

namespace nybble {

static_assert(Tensor::max_rank == runtime::max_rank);

void describe_tensor(const Tensor& tensor, runtime::View& view) {
  bool is_complex = tensor.dtype().kind() == DTypeKind::Complex;
  view.data = tensor.data();
  view.rank = tensor.rank();
  view.packed = tensor.is_packed();
  view.is_object = false;
  for (size_t axis = 0; axis < view.rank; axis++) {
    view.shape[axis] = tensor.shape()[axis];
    view.strides[axis] = tensor.strides()[axis] * (is_complex ? 2 : 1);
  }
  if (!is_complex) return;
  if (view.rank == runtime::max_rank) {
    throw CallError(fmt::format("a complex tensor has at most {} axes", runtime::max_rank - 1));
  }
  view.shape[view.rank] = 2;
  view.strides[view.rank++] = 1;
}

Tensor tensor_of(DType dtype, const runtime::View& view, std::shared_ptr<void> owner, Device device) {
  if (dtype.kind() != DTypeKind::Complex) {
    return {dtype,
            view.data,
            {view.shape, view.rank},
            {view.strides, view.rank},
            std::move(owner),
            {.device = device}};
  }
  size_t rank = view.rank - 1;
  if (view.strides[rank] != 1) {  // The parts lie apart, as they did in a real argument.
    Tensor parts = tensor_of(part_dtype(dtype), view, {}, device).copy();
    return {dtype, parts.data(), {view.shape, rank}, {}, parts.owner(), {.device = device}};
  }
  std::array<int64_t, runtime::max_rank> strides{};
  for (size_t axis = 0; axis < rank; axis++) strides[axis] = view.strides[axis] / 2;
  return {dtype, view.data, {view.shape, rank}, {strides.data(), rank}, std::move(owner), {.device = device}};
}

Leaves::Leaves(std::span<const Argument> arguments, Arena& arena)
    : values(&arena), views(&arena), key(&arena), constants(&arena) {
  values.reserve(arguments.size());
  views.reserve(arguments.size());
  key.reserve(8 * arguments.size());
  for (const Argument& argument : arguments) {
    add_text(argument.keyword);
    add(argument.value);
  }
}

void Leaves::add(const Value& value) {
  key.push_back(value.variant().index());
  if (const auto* tensor = value.as<Tensor>()) {
    uint64_t unit_axes = 1;  // The leading bit marks the rank.
    for (int64_t size : tensor->shape()) unit_axes = unit_axes << 1 | (size == 1 ? 1 : 0);
    key.push_back(unit_axes);
    key.push_back(reinterpret_cast<uintptr_t>(tensor->dtype().row()));
    values.push_back(&value);
    describe_tensor(*tensor, views.emplace_back());
  } else if (const auto* tuple = value.as<Tuple>()) {
    if (tuple->record && tuple->record.fields().size() != tuple->items.size()) {
      throw CallError(fmt::format("{} has {} fields, not {}", value.description(),
                                  tuple->record.fields().size(), tuple->items.size()));
    }
    key.push_back(tuple->items.size());
    key.push_back(reinterpret_cast<uintptr_t>(tuple->record.get().get()));
    for (const Value& item : tuple->items) add(item);
  } else if (const auto* dtype = value.as<DType>()) {
    key.push_back(reinterpret_cast<uintptr_t>(dtype->row()));
  } else if (const auto* text = value.as<std::string>()) {
    add_text(*text);
  } else if (const auto* data = value.as<Data>()) {
    values.push_back(&value);
    views.push_back({.data = data->object().get(), .is_object = true});
    add_type(value, data->type());
  } else if (value.as<Constant>()) {
    constants.push_back(&value);
  } else if (!value.is_none()) {
    std::visit([&](const auto& number) { add_number(value, &number, value.as<std::complex<double>>()); },
               value.variant());
  }
}

/// Each tensor with axes in the type is a leaf that gives its sizes, and has no elements.
void Leaves::add_type(const Value& data, const Type& given) {
  const Type type = types::expand(given);
  key.push_back(type.node().form.index() | type.node().weight << 8);
  if (type.as<types::GlobalVar>() != nullptr) key.push_back(reinterpret_cast<uintptr_t>(&type.node()));
  if (const auto* prim = type.as<types::Prim>())
    key.push_back(reinterpret_cast<uintptr_t>(prim->dtype.row()));
  if (const auto* record = type.as<types::Record>()) {
    add_text(record->name);
    for (const std::string& field : record->fields) add_text(field);
  }
  if (const auto* tensor = type.as<types::Tensor>(); tensor != nullptr && !tensor->axes.empty()) {
    values.push_back(&data);
    static const std::complex<double> zero;  // The interpreter reads every leaf.
    runtime::View& view = views.emplace_back(runtime::View{.data = const_cast<std::complex<double>*>(&zero)});
    uint64_t classes = 1;
    for (const types::Axis& axis : tensor->axes) {
      const auto* size = std::get_if<Size>(&axis);
      view.shape[view.rank++] = size != nullptr ? size->constant().value() : 0;
      classes = classes << 2 | (size == nullptr ? 2 : *size == 1 ? 1 : 0);
    }
    key.push_back(classes);
  }
  types::for_each_part(type, [&](const Type& part) { add_type(data, part); });
}

void Leaves::add_text(std::string_view text) {
  key.push_back(text.size());
  for (size_t start = 0; start < text.size(); start += 8) {
    std::memcpy(&key.emplace_back(), text.data() + start, std::min<size_t>(8, text.size() - start));
  }
}

void Leaves::add_number(const Value& value, const void* data, bool is_complex) {
  values.push_back(&value);
  views.push_back(
      {.data = const_cast<void*>(data), .rank = is_complex ? 1U : 0U, .shape = {2}, .strides = {1}});
}

}  // namespace nybble
