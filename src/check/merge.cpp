#include "check/merge.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/movement.h"

namespace nybble::check {
namespace {

size_t part_count(Element element) { return element.dtype.kind() == DTypeKind::Complex ? 2 : 1; }

bool is_python_number(const Context& context, const Value& value) {
  return element_of(context, value).is_weak && shape_of(context, value).empty();
}

}  // namespace

bool is_visible(const Context& context, const Value& value) {
  const Builder& builder = context.builder;
  const auto all_visible = [&](const TuplePtr& tuple) {
    return std::ranges::all_of(tuple->items, [&](const Value& item) { return is_visible(context, item); });
  };
  return std::visit(
      Overloaded{
          [&](const Tensor& tensor) {
            return builder.is_visible(tensor.id) && builder.is_visible(tensor.imaginary.value_or(tensor.id));
          },
          [&](const Size& size) { return builder.is_visible(size); }, all_visible,
          [&](const Stride& stride) { return all_visible(stride.bounds); },
          [&](const Method& method) { return all_visible(method.function_and_receiver); },
          [](const Closure& closure) { return closure.outer == nullptr; }, [](const auto&) { return true; }},
      value.variant);
}

const Unbound* Join::conflict() const {
  const auto* fixed = std::get_if<Value>(&form_);
  return fixed != nullptr ? fixed->as<Unbound>() : nullptr;
}

std::string Join::show(const Context& context) const {
  if (const auto* fixed = std::get_if<Value>(&form_)) return context.show(*fixed);
  if (const auto* group = std::get_if<Group>(&form_)) {
    return group->record ? group->record->name : fmt::format("a tuple of {}", group->items.size());
  }
  const Slot& slot = std::get<Slot>(form_);
  std::string axes;
  for (const auto& size : slot.shape)
    axes += (axes.empty() ? "[" : ", ") + (size ? context.sizes.show(*size) : "?");
  const DType dtype = slot.element.dtype;
  return fmt::format("{}{}{}", slot.element.is_weak ? python_type_name(dtype) : dtype.name(), axes,
                     axes.empty() ? "" : "]");
}

/// Becomes the type of one value, if that can travel.
bool Join::open(Context& context, const Value& value) {
  if (const TupleData* tuple = value.as_tuple()) {
    const bool is_outer = is_visible(context, value);
    Group group{{}, tuple->record};
    for (const Value& item : tuple->items) {
      group.items.emplace_back(is_outer ? item : Absent{}).cover(context, item, std::nullopt);
    }
    form_ = std::move(group);
    return true;
  }
  if (!value.is_numeric()) return false;
  Slot slot{element_of(context, value), {}, is_python_number(context, value)};
  for (const Size& size : shape_of(context, value)) {
    slot.shape.push_back(context.builder.is_visible(size) ? std::optional(size) : std::nullopt);
  }
  form_ = std::move(slot);
  return true;
}

/// Whether the slot grew; empty if it cannot cover the value.
std::optional<bool> Join::cover_slot(Context& context, const Value& value) {
  Slot& slot = std::get<Slot>(form_);
  if (!value.is_numeric()) return std::nullopt;
  const Element element = element_of(context, value);
  const auto common = element.is_weak || slot.element.is_weak || element == slot.element
                          ? common_element(slot.element, element)
                          : std::nullopt;
  if (!common) return std::nullopt;

  Slot grown{*common, slot.shape, slot.covers_number || is_python_number(context, value)};
  const Shape& shape = shape_of(context, value);
  if (slot.element.is_weak && slot.shape.empty()) grown.shape.assign(shape.begin(), shape.end());
  if (!is_python_number(context, value)) {
    if (shape.size() != grown.shape.size()) return std::nullopt;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      std::optional<Size>& size = grown.shape[axis];
      if (size && !(context.builder.is_visible(*size) && context.sizes.proves_equal(*size, shape[axis])))
        size.reset();
    }
  }
  if (grown.covers_number && !std::ranges::all_of(grown.shape, &std::optional<Size>::has_value))
    return std::nullopt;
  const bool has_grown = grown.element != slot.element || grown.shape != slot.shape;
  slot = std::move(grown);
  return has_grown;
}

bool Join::cover(Context& context, const Value& value, std::optional<graph::Value> condition) {
  if (value.is<Absent>() || conflict() != nullptr) return false;
  const auto give_up = [&](Value unbound) {
    form_ = std::move(unbound);
    return true;
  };
  const auto clash = [&](const Join& first) {
    const std::string description =
        fmt::format("{} on one path and {} on another", first.show(context), context.show(value));
    return give_up(Unbound{std::make_shared<const Conflict>(Conflict{description, condition})});
  };
  if (value.is<Unbound>()) return give_up(value);

  if (const auto* fixed = std::get_if<Value>(&form_)) {
    if (same(*fixed, value)) return false;
    const Join first = *this;
    if (!fixed->is<Absent>()) {
      if (!open(context, std::get<Value>(first.form_))) return clash(first);
      cover(context, value, condition);
    } else if (is_visible(context, value)) {
      form_ = value;
    } else if (!open(context, value)) {
      return clash(first);
    }
    return true;
  }
  if (std::holds_alternative<Slot>(form_)) {
    const std::optional<bool> has_grown = cover_slot(context, value);
    return has_grown ? *has_grown : clash(*this);
  }

  Group& group = std::get<Group>(form_);
  const TupleData* tuple = value.as_tuple();
  if (tuple == nullptr || tuple->items.size() != group.items.size() ||
      !same_record(tuple->record.get(), group.record.get())) {
    return clash(*this);
  }
  bool has_grown = false;
  for (size_t i = 0; i < group.items.size(); ++i) {
    has_grown |= group.items[i].cover(context, tuple->items[i], condition);
    if (const Unbound* unbound = group.items[i].conflict()) return give_up(*unbound);
  }
  return has_grown;
}

void Join::add_types(Context& context, std::vector<graph::TensorType>& types) const {
  if (const auto* group = std::get_if<Group>(&form_)) {
    for (const Join& item : group->items) item.add_types(context, types);
  } else if (const auto* slot = std::get_if<Slot>(&form_)) {
    Shape shape;
    for (const auto& size : slot->shape)
      shape.push_back(size ? *size : context.builder.declare_size(Size::variable("?")));
    types.insert(types.end(), part_count(slot->element), {part_dtype(slot->element.dtype), shape});
  }
}

void Join::flatten(Context& context, const Value& value, Builder::Ids& ids) const {
  if (const auto* group = std::get_if<Group>(&form_)) {
    for (size_t i = 0; i < group->items.size(); ++i) {
      group->items[i].flatten(context, value.is<Absent>() ? value : value.as_tuple()->items[i], ids);
    }
    return;
  }
  const auto* slot = std::get_if<Slot>(&form_);
  if (slot == nullptr) return;
  const DType dtype = slot->element.dtype;
  Builder& builder = context.builder;
  const Tensor tensor =
      convert(context, value.is<Absent>() ? Tensor{builder.constant(part_dtype(dtype), 0)} : value, dtype);
  const Shape& own = context.shape(tensor);
  Shape shape;
  for (const auto& size : slot->shape) shape.push_back(size.value_or(own.empty() ? 0 : own[shape.size()]));
  const Tensor shaped =
      reindex(context, tensor, shape, [&](const Shape& axes) { return own.empty() ? Shape{} : axes; });
  ids.push_back(shaped.id);
  if (shaped.imaginary) ids.push_back(*shaped.imaginary);
}

Value Join::rebuild(std::span<const graph::Value>& ids) const {
  if (const auto* group = std::get_if<Group>(&form_)) {
    std::vector<Value> items;
    for (const Join& item : group->items) items.push_back(item.rebuild(ids));
    const auto unbound = std::ranges::find_if(items, &Value::is<Unbound>);
    return unbound != items.end() ? *unbound : tuple_of(std::move(items), group->record);
  }
  const auto* slot = std::get_if<Slot>(&form_);
  if (slot == nullptr) return std::get<Value>(form_);
  const size_t parts = part_count(slot->element);
  const Tensor tensor{ids[0], parts == 2 ? std::optional(ids[1]) : std::nullopt, slot->element.is_weak};
  ids = ids.subspan(parts);
  return tensor;
}

std::vector<Value> join_paths(Context& context, graph::Value condition, const Path& if_true,
                              const Path& if_false) {
  std::vector<Value> values = if_true.values;
  std::vector<std::pair<size_t, Join>> joins;
  for (size_t i = 0; i < values.size(); ++i) {
    if (same(if_true.values[i], if_false.values[i])) continue;
    Join& join = joins.emplace_back(i, Join()).second;
    for (const Path* path : {&if_true, &if_false}) join.cover(context, path->values[i], condition);
  }
  for (const Path* path : {&if_true, &if_false}) {
    context.builder.reopen_region(path->region);
    Builder::Ids ids;
    for (const auto& [i, join] : joins) join.flatten(context, path->values[i], ids);
    context.builder.set_results(std::move(ids));
    context.builder.close_region();
  }
  std::vector<graph::TensorType> types;
  for (const auto& [i, join] : joins) join.add_types(context, types);
  const Builder::Ids results =
      context.builder.branch(condition, if_true.region, if_false.region, std::move(types));
  std::span<const graph::Value> rest = results;
  for (const auto& [i, join] : joins) values[i] = join.rebuild(rest);
  return values;
}

}  // namespace nybble::check
