// The parts of a value: attributes, subscripts and items.
#include <fmt/format.h>

#include <algorithm>

#include "check/builtins.h"
#include "check/constants.h"
#include "check/data.h"
#include "check/evaluator.h"
#include "check/indexing.h"
#include "check/promote.h"
#include "check/quantized.h"
#include "check/suggestions.h"

namespace nybble::check {
namespace {

/// Library functions that are also methods. Those named `_method_NAME` or `_property_NAME` need no entry.
constexpr std::string_view shared_methods[] = {
    "all", "any",  "argmax", "argmin", "astype", "clip",    "conj", "cumsum", "cumprod",  "max",  "mean",
    "min", "prod", "ravel",  "repeat", "round",  "squeeze", "std",  "sum",    "swapaxes", "take", "var"};

std::optional<Value> dtype_attribute(DType dtype, std::string_view name) {
  constexpr std::string_view kinds[] = {"bool", "int", "uint", "float", "complex", "handle"};
  if (name == "bits") return Integer{dtype.bits()};
  if (name == "itemsize") return Integer{dtype.bytes()};
  if (name == "kind") return std::string(kinds[static_cast<size_t>(dtype.kind())]);
  if (name == "name") return std::string(dtype.name());
  return std::nullopt;
}

std::optional<Value> tensor_attribute(Context& context, const Value& value, std::string_view name) {
  const Shape& shape = shape_of(context, value);
  if (name == "dtype") return element_of(context, value).dtype;
  if (name == "shape") return tuple_of(shape);
  if (name == "ndim") return Integer{std::ssize(shape)};
  if (name == "size") return element_count(shape);
  if (name != "real" && name != "imag") return std::nullopt;
  const Tensor tensor = to_tensor(context, value);
  if (name == "real") return Tensor{.id = tensor.id, .is_weak = tensor.is_weak};
  Builder& builder = context.builder;
  return Tensor{.id = tensor.imaginary ? *tensor.imaginary
                                       : builder.fill(builder.constant(context.dtype(tensor), 0), shape),
                .is_weak = tensor.is_weak};
}

Value tuple_element(Context& context, const Value& object, const Value& index) {
  const std::vector<Value>& items = object.as_tuple()->items;
  if (const auto* slice = index.as<Stride>(); slice != nullptr && !slice->is_range) {
    std::vector<Value> bounds;
    for (const Value& bound : slice->bounds->items)
      bounds.push_back(context.constant(bound, "a bound in a tuple"));
    const auto [start, step, length] =
        slice_of(context, {false, tuple_of(std::move(bounds))}, std::ssize(items));
    std::vector<Value> part;
    for (int64_t i = 0; i < length.constant(); ++i)
      part.push_back(items[static_cast<size_t>(start.constant().value() + i * step)]);
    return tuple_of(std::move(part));
  }
  const int64_t position = context.constant_integer(index, "an index into a tuple");
  if (position < -std::ssize(items) || position >= std::ssize(items)) {
    context.fail(ErrorCode::OutOfRange,
                 fmt::format("index {} is out of range for {}", position, context.show(object)),
                 fmt::format("its length is {}", items.size()));
  }
  return items[static_cast<size_t>(position < 0 ? position + std::ssize(items) : position)];
}

}  // namespace

Value Evaluator::attribute(const Value& object, std::string_view name) {
  std::vector<std::string> candidates;
  std::string way_out;
  if (const auto* import = object.as<Import>()) {
    if (auto member = module_member(import->module, name)) return std::move(*member);
    way_out = "in Python, `help(nybble)` lists the functions that kernels can call";
    if (import->module == "nybble") {
      candidates = Library::get().function_names();
      for (const DType dtype : DType::built_in()) candidates.emplace_back(dtype.name());
    } else if (module_member("nybble", name)) {
      way_out = fmt::format("use `ny.{}`", name);
    }
  } else if (object.is_numeric()) {
    if (auto found = tensor_attribute(context, object, name)) return std::move(*found);
    if (const auto property = library_member(fmt::format("_property_{}", name)))
      return call(*property, {{{}, object}});
    const bool is_shared = std::ranges::count(shared_methods, name) > 0;
    if (const auto method = library_member(is_shared ? std::string(name) : fmt::format("_method_{}", name))) {
      return Method{tuple_of({*method, object})};
    }
    candidates = {"dtype", "shape", "ndim", "size", "reshape", "transpose"};
    candidates.insert(candidates.end(), std::begin(shared_methods), std::end(shared_methods));
    way_out = "in Python, `help(nybble)` lists the functions that take a tensor";
    if (module_member("nybble", name)) {
      candidates.clear();
      way_out = fmt::format("use the function, as in `ny.{}(x)`", name);
    }
  } else if (object.is<Boxed>()) {
    if (auto found = object_attribute(context, object, name)) return std::move(*found);
    way_out = "take a data value apart with `match`, and read a reference with `.value`";
  } else if (const auto* former = object.as<FormerPtr>()) {
    return former_attribute(**former, name);
  } else if (const auto* dtype = object.as<DType>()) {
    if (auto found = dtype_attribute(*dtype, name)) return std::move(*found);
    way_out = "a dtype has `bits`, `itemsize`, `kind` and `name`; ny.finfo and ny.iinfo give its limits";
  } else if (const TupleData* tuple = object.as_tuple(); tuple != nullptr && tuple->record) {
    const std::vector<std::string>& fields = tuple->record->fields;
    const auto field = std::ranges::find(fields, name);
    if (field != fields.end()) return tuple->items[static_cast<size_t>(field - fields.begin())];
    candidates = fields;
    way_out = fmt::format("its fields are {}", fmt::join(fields, ", "));
    if (name == "_replace") return Method{tuple_of({tuple->record, object})};
    if (is_quantized(tuple)) {
      if (const auto property = library_member(fmt::format("_quantized_property_{}", name)))
        return call(*property, {{{}, object}});
      way_out = "ny.dequantize gives a tensor";
    }
  } else if (const auto* foreign = object.as<std::shared_ptr<const Foreign>>()) {
    const std::string path = fmt::format("{}.{}", (*foreign)->path, name);
    if (const std::optional<Evaluated>& evaluated = frame_->closure.scope->evaluated) {
      const auto found = evaluated->captured.find(path);
      if (found != evaluated->captured.end()) return from_known(context, found->second, path);
      return foreign_object(path);
    }
    return foreign_member(path);
  }
  if (frame_ != nullptr && frame_->closure.scope->is_library)
    element_of(context, object);  // It wanted a tensor.
  context.fail(ErrorCode::UnknownName, fmt::format("{} has no attribute `{}`", context.show(object), name),
               suggestion(name, candidates, way_out));
}

Value Evaluator::element(const Value& object, const Value& index) {
  if (object.is<Tensor>()) return subscript(context, *object.as<Tensor>(), index);
  if (is_quantized(object.as_tuple())) return call_library("_quantized_item", {object, index});
  const Values given = index.is<TuplePtr>() ? Values(index.as_tuple()->items) : Values(&index, 1);
  if (std::optional<Value> type = index_type(object, given)) return std::move(*type);
  if (object.is<TuplePtr>()) return tuple_element(context, object, index);
  if (object.is<Stride>()) return tuple_element(context, tuple_of(items_of(object)), index);

  // The rest are types.
  const std::vector<Value> parts = index.is<TuplePtr>() ? index.as_tuple()->items : std::vector{index};
  if (object.is<DType>() || object.is<DTypeVariable>()) {
    Annotation annotation{std::make_shared<const Known>(to_known(object).value()), {}};
    for (const Value& axis : parts) annotation.axes.push_back(to_known(axis).value_or(Known{Unusable{}}));
    declared(context, annotation);  // Checks the axes.
    return annotation;
  }
  if (same(object, quantized_class()) && !parts.empty())
    return call_library("_quantized_type", {parts[0], tuple_of(std::vector(parts.begin() + 1, parts.end()))});
  if (const auto* builtin = object.as<Builtin>();
      builtin != nullptr && (builtin->row->name == "tuple" || builtin->row->name == "list")) {
    const bool has_length =
        builtin->row->name == "tuple" && std::ranges::none_of(parts, &Value::is<Ellipsis>);
    if (!has_length) return None{};
    std::vector<Value> items;
    for (const Value& part : parts) items.push_back(unquoted(part));
    return tuple_of(std::move(items));
  }
  if (const auto* foreign = object.as<std::shared_ptr<const Foreign>>();
      foreign != nullptr && (*foreign)->path.starts_with("typing.")) {
    return None{};
  }
  context.expected("a tensor or a tuple to index", object);
}

std::vector<Value> Evaluator::items_of(const Value& iterable) {
  if (is_quantized(iterable.as_tuple()))
    context.expected("a tuple, a range or a tensor", iterable, "its parts are `.qdata` and `.scale`");
  if (const TupleData* tuple = iterable.as_tuple()) {
    count_copies(tuple->items.size());
    return tuple->items;
  }
  const auto* stride = iterable.as<Stride>();
  const bool is_range = stride != nullptr && stride->is_range;
  if (!is_range && (!iterable.is<Tensor>() || shape_of(context, iterable).empty())) {
    context.expected("a tuple, a range or a tensor with an axis", iterable);
  }
  const Progression positions =
      is_range ? range_of(context, *stride) : Progression{0, 1, shape_of(context, iterable)[0]};
  const int64_t length = context.constant_integer(positions.length, "the number of items");
  if (length > max_unrolled * 16) {
    context.fail(ErrorCode::Limit, fmt::format("{} items are too many to list at compile time", length),
                 fmt::format("the limit is {}; use a `for` statement or ny.arange", max_unrolled * 16));
  }
  std::vector<Value> items;
  for (int64_t i = 0; i < length; ++i) {
    const Step step(*this);
    items.push_back(is_range ? Value(positions.start + Size(i) * positions.step)
                             : element(iterable, Integer{i}));
  }
  return items;
}

}  // namespace nybble::check
