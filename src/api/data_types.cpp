#include "api/data_types.h"

#include <fmt/core.h>

#include "api/known.h"
#include "check/boxes.h"
#include "check/promote.h"
#include "check/quantized.h"
#include "check/typing.h"

namespace nybble {
namespace {

std::vector<Type> parts_of(const Type& type) {
  std::vector<Type> parts;
  types::for_each_part(type, [&](const Type& part) { parts.push_back(part); });
  return parts;
}

std::optional<Type> common_number(const Type& a, const Type& b) {
  const std::optional<DType> first = check::scalar_dtype(a);
  const std::optional<DType> second = check::scalar_dtype(b);
  if (!first || !second) return std::nullopt;
  const check::Element ours{*first, a.as<types::Prim>() != nullptr};
  const check::Element theirs{*second, b.as<types::Prim>() != nullptr};
  const std::optional<check::Element> common = check::common_element(ours, theirs);
  return common == ours ? std::optional(a) : common == theirs ? std::optional(b) : std::nullopt;
}

std::optional<Type> common_tensor(const Type& a, const types::Tensor& other) {
  const types::Tensor& own = *a.as<types::Tensor>();
  if (own.element != other.element || own.axes.size() != other.axes.size()) return std::nullopt;
  size_t axis = 0;
  types::Tensor both = own;
  bool differs = false;
  for (types::Axis& each : both.axes) {
    const auto* ours = std::get_if<Size>(&each);
    const auto* theirs = std::get_if<Size>(&other.axes[axis++]);
    if (ours == nullptr || (theirs != nullptr && *ours == *theirs)) continue;
    each = types::AnySize{};
    differs = true;
  }
  return differs ? both : a;
}

}  // namespace

Type type_of(const Value& value) {
  if (const auto* data = value.as<Data>()) return data->type();
  if (const auto* tensor = value.as<Tensor>())
    return types::tensor(tensor->dtype(), {tensor->shape().begin(), tensor->shape().end()});
  if (value.as<bool>()) return types::tensor(boolean);
  if (value.as<int64_t>()) return types::Prim{i64};
  if (value.as<uint64_t>()) return types::Prim{u64};
  if (value.as<double>()) return types::Prim{f64};
  if (value.as<std::complex<double>>()) return types::Prim{complex128};
  if (const auto* tuple = value.as<Tuple>()) {
    const bool is_quantized = tuple->record.get() == check::quantized_class();
    std::vector<Type> items;
    for (const Value& item : tuple->items) {
      const bool is_fixed = is_quantized && items.size() >= check::quantized_field::format;
      items.push_back(is_fixed ? check::constant_type(known_constant(item)) : type_of(item));
    }
    return check::record_type(tuple->record.get(), std::move(items));
  }
  if (value.as<Constant>()) throw CallError("a data value cannot hold a function or a type outside a kernel");
  return check::constant_type(known_constant(value));
}

std::optional<Type> common_type(const Type& first, const Type& second) {
  Type a = types::expand(first);
  Type b = types::expand(second);
  if (a.is(b) || b.as<types::Hole>() != nullptr) return a;
  if (a.as<types::Hole>() != nullptr) return b;
  if (a.as<types::Prim>() != nullptr || b.as<types::Prim>() != nullptr) return common_number(a, b);
  if (a.node().form.index() != b.node().form.index()) return std::nullopt;
  if (const auto* tensor = b.as<types::Tensor>()) return common_tensor(a, *tensor);
  const auto* record = a.as<types::Record>();
  if (record != nullptr &&
      (record->name != b.as<types::Record>()->name || record->fields != b.as<types::Record>()->fields))
    return std::nullopt;
  const std::vector<Type> others = parts_of(b);
  if ((check::items_of(a) == nullptr && a.as<types::Call>() == nullptr) ||
      parts_of(a).size() != others.size())
    return std::nullopt;
  size_t next = 0;
  bool fits = true;
  const Type both = types::map_parts(a, [&](const Type& part) {
    const std::optional<Type> common = common_type(part, others[next++]);
    fits = fits && common;
    return common.value_or(part);
  });
  return fits ? std::optional(both) : std::nullopt;
}

bool needs_conversion(const Type& from, const Type& to) {
  if (from.is(to) || from.as<types::Tensor>() != nullptr) return false;
  if (const auto* number = from.as<types::Prim>()) return check::scalar_dtype(to) != number->dtype;
  const std::vector<Type> ours = parts_of(from);
  const std::vector<Type> theirs = parts_of(types::expand(to));
  for (size_t i = 0; i < ours.size() && i < theirs.size(); ++i) {
    if (needs_conversion(ours[i], theirs[i])) return true;
  }
  return false;
}

}  // namespace nybble
