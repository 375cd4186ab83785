#include "check/merge.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/closures.h"
#include "check/movement.h"

namespace nybble::check {
namespace {

size_t part_count(Element element) { return element.dtype.kind() == DTypeKind::Complex ? 2 : 1; }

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
          [&](const PackedPtr& packed) { return all_visible(packed->captures); },
          [&](const Boxed& boxed) { return builder.is_visible(boxed.id); },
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
  if (const auto* box = std::get_if<Box>(&form_)) return context.typing.show(box->type);
  if (const auto* group = std::get_if<Group>(&form_)) {
    if (group->closure) return context.show(*group->closure);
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

bool Join::open(Context& context, const Value& value) {
  if (const auto* boxed = value.as<Boxed>()) {
    form_ = Box{boxed->type};
    return true;
  }
  const auto* packed = value.as<PackedPtr>();
  if (const TupleData* tuple = packed != nullptr ? (*packed)->captures.get() : value.as_tuple()) {
    const bool is_outer = is_visible(context, value);
    Group group{{}, tuple->record};
    for (const Value& item : tuple->items) {
      group.items.emplace_back(is_outer ? item : Absent{}).cover(context, item, std::nullopt);
    }
    if (packed != nullptr) group.closure = (*packed)->closure;
    form_ = std::move(group);
    for (const Join& item : std::get<Group>(form_).items) {
      if (item.conflict() == nullptr) continue;
      form_ = Value(*item.conflict());
      break;
    }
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

/// A function that stands for the ones covered so far, if they are known.
std::optional<Value> Join::function() const {
  if (const auto* fixed = std::get_if<Value>(&form_))
    return is_function(*fixed) && !fixed->is<DType>() ? std::optional(*fixed) : std::nullopt;
  const auto* group = std::get_if<Group>(&form_);
  return group != nullptr && group->closure ? std::optional<Value>(*group->closure) : std::nullopt;
}

Type Join::type(Context& context) const {
  if (const std::optional<Value> known = function()) return function_type(context, *known);
  if (const auto* fixed = std::get_if<Value>(&form_)) return type_of(context, *fixed);
  if (const auto* box = std::get_if<Box>(&form_)) return box->type;
  if (const auto* group = std::get_if<Group>(&form_)) {
    std::vector<Type> items;
    for (const Join& item : group->items) items.push_back(item.type(context));
    return record_type(group->record, std::move(items));
  }
  const Slot& slot = std::get<Slot>(form_);
  if (slot.element.is_weak && slot.shape.empty()) return types::Prim{slot.element.dtype};
  std::vector<types::Axis> axes;
  for (const auto& size : slot.shape)
    axes.push_back(size && context.builder.is_of_arguments(*size) ? types::Axis(*size) : types::AnySize{});
  return types::tensor(slot.element.dtype, std::move(axes));
}

/// A value of unknown type takes that of the other side. Says whether the form changed.
bool Join::settle_opaque(Context& context, Value& value) {
  Typing& typing = context.typing;
  const auto* fixed = std::get_if<Value>(&form_);
  if (fixed != nullptr && (fixed->is<Absent>() || same(*fixed, value))) return false;
  const bool is_boxed = std::holds_alternative<Box>(form_) || (fixed != nullptr && fixed->is<Boxed>());
  if (const auto* boxed = value.as<Boxed>(); boxed != nullptr && typing.is_hole(boxed->type)) {
    typing.relate(boxed->type, type(context), Way::Join);
  } else if (is_boxed && typing.is_hole(type(context))) {
    typing.relate(type(context), type_of(context, value), Way::Join);
  }
  value = refreshed(context, value);
  if (!is_boxed) return false;
  const Value own = refreshed(context, Boxed{{}, type(context)});
  if (own.is<Boxed>()) return false;
  if (!open(context, own)) form_ = own;
  return true;
}

/// Whether the box grew; empty if it cannot cover the value.
std::optional<bool> Join::cover_box(Context& context, const Value& value) {
  Type& type = std::get<Box>(form_).type;
  const auto* boxed = value.as<Boxed>();
  if (boxed == nullptr) {
    const auto* function = context.typing.head(type).as<types::Function>();
    const bool fits = function != nullptr && is_function(value) && takes(value, function->parameters.size());
    return fits ? std::optional(false) : std::nullopt;
  }
  const std::optional<Type> both = context.typing.relate(boxed->type, type, Way::Join);
  if (!both) return std::nullopt;
  const types::Solver& solver = context.typing.solver;
  return solver.resolve(std::exchange(type, *both)) != solver.resolve(*both);
}

bool Join::cover_group(Context& context, const TupleData& tuple, std::optional<graph::Value> condition) {
  Group& group = std::get<Group>(form_);
  bool has_grown = false;
  for (size_t i = 0; i < group.items.size(); ++i) {
    has_grown |= group.items[i].cover(context, tuple.items[i], condition);
    if (const Unbound* unbound = group.items[i].conflict()) {
      form_ = Value(*unbound);
      return true;
    }
  }
  return has_grown;
}

bool Join::cover(Context& context, const Value& given, std::optional<graph::Value> condition) {
  if (given.is<Absent>() || conflict() != nullptr) return false;
  if (given.is<Unbound>()) {
    form_ = given;
    return true;
  }
  Value value = given;
  const bool has_settled = context.is_definition && settle_opaque(context, value);
  const auto clash = [&](const Join& first) {
    const bool is_of_functions = first.function() && (is_function(value) || value.is<Boxed>());
    const std::string description =
        fmt::format("{} on one path and {} on another", first.show(context), context.show(value));
    if (is_of_functions && (context.typing.boxes_functions || value.is<Boxed>())) {
      form_ = Box{value.is<Boxed>() ? value.as<Boxed>()->type : first.type(context)};
      if (cover_box(context, first.function().value()) && cover_box(context, value)) return true;
    }
    form_ = Unbound{std::make_shared<const Conflict>(Conflict{description, condition, is_of_functions})};
    return true;
  };

  if (const auto* fixed = std::get_if<Value>(&form_)) {
    if (same(*fixed, value)) return has_settled;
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
  if (!std::holds_alternative<Group>(form_)) {
    const std::optional<bool> has_grown =
        std::holds_alternative<Slot>(form_) ? cover_slot(context, value) : cover_box(context, value);
    return has_grown ? *has_grown || has_settled : clash(Join(*this));
  }

  const Group& group = std::get<Group>(form_);
  if (group.closure) {
    const auto* packed = value.as<PackedPtr>();
    const Join first = *this;
    if (packed == nullptr || (*packed)->closure.function != group.closure->function) return clash(first);
    const bool has_grown = cover_group(context, *(*packed)->captures, condition);
    return conflict() != nullptr ? clash(first) : has_grown;
  }
  const TupleData* tuple = value.as_tuple();
  if (tuple == nullptr || tuple->items.size() != group.items.size() ||
      !same_record(tuple->record.get(), group.record.get())) {
    return clash(*this);
  }
  return cover_group(context, *tuple, condition) || has_settled;
}

void Join::add_types(Context& context, std::vector<graph::TensorType>& types) const {
  if (const auto* group = std::get_if<Group>(&form_)) {
    for (const Join& item : group->items) item.add_types(context, types);
  } else if (std::holds_alternative<Box>(form_)) {
    types.push_back({graph::object, {}});
  } else if (const auto* slot = std::get_if<Slot>(&form_)) {
    Shape shape;
    for (const auto& size : slot->shape)
      shape.push_back(size ? *size : context.builder.declare_size(Size::variable("?")));
    types.insert(types.end(), part_count(slot->element), {part_dtype(slot->element.dtype), shape});
  }
}

void Join::flatten(Context& context, const Value& given, Builder::Ids& ids) const {
  if (const auto* box = std::get_if<Box>(&form_)) {
    if (given.is<Absent>()) return ids.push_back(context.builder.construct({0}, {}));
    if (const auto* boxed = given.as<Boxed>()) return ids.push_back(boxed->id);
    const Subject subject = [] { return "this function"; };
    return add_fields(context, coerce(context, given, box->type, subject), box->type, ids);
  }
  Value value = refreshed(context, given);
  if (const auto* group = std::get_if<Group>(&form_)) {
    if (const auto* packed = given.as<PackedPtr>()) value = (*packed)->captures;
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
  if (const auto* box = std::get_if<Box>(&form_))
    return Boxed{std::exchange(ids, ids.subspan(1))[0], box->type};
  if (const auto* group = std::get_if<Group>(&form_)) {
    std::vector<Value> items;
    for (const Join& item : group->items) items.push_back(item.rebuild(ids));
    const auto unbound = std::ranges::find_if(items, &Value::is<Unbound>);
    if (unbound != items.end()) return *unbound;
    const TuplePtr tuple = tuple_of(std::move(items), group->record);
    return group->closure ? Value(std::make_shared<const Packed>(Packed{*group->closure, tuple})) : tuple;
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
  const auto value_on = [](const Path* path, size_t i) -> const Value& {
    const auto packed = path->packed.find(i);
    return packed != path->packed.end() ? packed->second : path->values[i];
  };
  std::vector<std::pair<size_t, Join>> joins;
  for (size_t i = 0; i < values.size(); ++i) {
    if (same(if_true.values[i], if_false.values[i])) continue;
    Join& join = joins.emplace_back(i, Join()).second;
    for (const Path* path : {&if_true, &if_false}) join.cover(context, value_on(path, i), condition);
  }
  for (const Path* path : {&if_true, &if_false}) {
    context.builder.reopen_region(path->region);
    Builder::Ids ids;
    for (const auto& [i, join] : joins) join.flatten(context, value_on(path, i), ids);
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
