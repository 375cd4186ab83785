#include "check/boxes.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/closures.h"
#include "check/constants.h"
#include "check/declared.h"
#include "check/movement.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

/// As a field holds it: a complex tensor has a last axis of 2.
graph::TensorType field_type(Context& context, const Type& type) {
  const auto* tensor = type.as<types::Tensor>();
  const DType dtype = dtype_of(type);
  Shape shape;
  for (const types::Axis& axis : tensor != nullptr ? tensor->axes : std::vector<types::Axis>{}) {
    const auto* size = std::get_if<Size>(&axis);
    shape.push_back(size != nullptr ? *size : context.builder.declare_size(Size::variable("?")));
  }
  if (is_complex(dtype)) shape.emplace_back(2);
  return {part_dtype(dtype), std::move(shape)};
}

bool is_numeric(const Type& type) {
  return type.as<types::Prim>() != nullptr || type.as<types::Tensor>() != nullptr;
}

class Coercion {
 public:
  Coercion(Context& context, const Value& whole, const Type& type, const Subject& subject, Sizing sizing)
      : context_(context),
        typing_(context.typing),
        whole_(whole),
        type_(type),
        subject_(subject),
        sizing_(sizing) {}

  Value coerce(const Value& given, const Type& wanted) {
    Value value = refreshed(context_, given);
    if (const auto* boxed = value.as<Boxed>()) {
      if (!typing_.relate(boxed->type, wanted, Way::Fit)) mismatch(ErrorCode::WrongType);
      return refreshed(context_, Boxed{boxed->id, wanted});
    }
    if (typing_.is_hole(wanted)) typing_.relate(wanted, type_of(context_, value), Way::Fit);
    const Type type = typing_.head(wanted);
    if (is_numeric(type)) return to_number(value, type);
    if (type.as<types::Function>() != nullptr) return to_function(value, type);
    const std::vector<Type>* parts = items_of(type);
    const auto* record = type.as<types::Record>();
    if (parts == nullptr) mismatch(ErrorCode::WrongType);
    if (record != nullptr && !origin_of(*record).record) {
      if (!same(value, from_known(context_, origin_of(*record).constant, ""))) mismatch(ErrorCode::WrongType);
      return value;
    }
    const TupleData* tuple = value.as_tuple();
    if (tuple == nullptr || tuple->items.size() != parts->size() ||
        (record != nullptr && !same_record(origin_of(*record).record.get(), tuple->record.get()))) {
      mismatch(ErrorCode::WrongType);
    }
    std::vector<Value> items;
    for (size_t i = 0; i < parts->size(); ++i) items.push_back(coerce(tuple->items[i], (*parts)[i]));
    return tuple_of(std::move(items), tuple->record);
  }

 private:
  std::string what() const {
    return fmt::format("{} is {}, but must be {}", subject_(), context_.show(whole_), typing_.show(type_));
  }
  [[noreturn]] void mismatch(ErrorCode code, std::string_view way_out = {}) const {
    context_.fail(code, what(), way_out);
  }

  Value to_function(const Value& value, const Type& type) {
    if (!is_function(value)) mismatch(ErrorCode::WrongType);
    const types::Function& function = *type.as<types::Function>();
    if (!takes(value, function.parameters.size())) {
      mismatch(ErrorCode::Arguments, fmt::format("it cannot take {} argument{}", function.parameters.size(),
                                                 function.parameters.size() == 1 ? "" : "s"));
    }
    const Closure* closure = closure_in(value);
    if (closure == nullptr || !function.type_parameters.empty()) return value;
    if (closure->type == nullptr) return with_type(value, typing_.keep(type));
    if (!typing_.relate(*closure->type, type, Way::Fit)) mismatch(ErrorCode::WrongType);
    return value;
  }

  Value to_number(const Value& value, const Type& type) {
    if (!value.is_numeric()) mismatch(ErrorCode::WrongType);
    const auto* tensor = type.as<types::Tensor>();
    const Element wanted{dtype_of(type), tensor == nullptr};
    const Element element = element_of(context_, value);
    const size_t rank = tensor != nullptr ? tensor->axes.size() : 0;
    if (shape_of(context_, value).size() != rank) mismatch(ErrorCode::ShapeMismatch, "the ranks must match");
    if (element != wanted && (!element.is_weak || common_element(element, wanted) != wanted)) {
      if (wanted.is_weak) typing_.relate(type, type_of(context_, value), Way::Fit);  // It may learn better.
      mismatch(ErrorCode::DTypeMismatch, fmt::format("cast it to {}", wanted.dtype.name()));
    }
    if (element == wanted && rank == 0) return value;
    Tensor result = convert(context_, value, wanted.dtype);
    result.is_weak = wanted.is_weak;
    Shape shape = context_.shape(result);
    for (size_t axis = 0; axis < rank; ++axis) {
      const auto* size = std::get_if<Size>(&tensor->axes[axis]);
      if (size == nullptr) continue;
      if (sizing_ == Sizing::Loosened && !type.span().file &&
          !context_.sizes.proves_equal(shape[axis], *size)) {
        types::Tensor looser = *tensor;
        looser.axes[axis] = types::AnySize{};
        typing_.widen(type, looser);
      }
      context_.sizes.require_equal(shape[axis], *size, [&] {
        return Complaint{
            ErrorCode::ShapeMismatch,
            what(),
            {fmt::format("on axis {}, the sizes {{}} and {{}} must match", axis), {shape[axis], *size}}};
      });
      shape[axis] = *size;
    }
    return with_shape(context_, result, shape);
  }

  Context& context_;
  Typing& typing_;
  const Value& whole_;
  const Type& type_;
  const Subject& subject_;
  Sizing sizing_;
};

}  // namespace

Type record_type(const std::shared_ptr<const RecordClass>& record, std::vector<Type> items) {
  if (!record) return types::Tuple{std::move(items)};
  return types::Record{record->name, record->fields, std::move(items),
                       std::make_shared<const RecordOrigin>(RecordOrigin{record})};
}

Type constant_type(const Known& constant) {
  return types::Record{.name = to_string(constant),
                       .origin = std::make_shared<const RecordOrigin>(RecordOrigin{nullptr, constant})};
}

const RecordOrigin& origin_of(const types::Record& record) {
  static const RecordOrigin of_none{};
  if (record.origin) return *static_cast<const RecordOrigin*>(record.origin.get());
  if (record.items.empty()) return of_none;
  throw CallError(
      fmt::format("the record type {} has no class; declare it in source, or with RecordType", record.name));
}

DType dtype_of(const Type& type) {
  const auto* tensor = type.as<types::Tensor>();
  return (tensor != nullptr ? tensor->element : type).as<types::Prim>()->dtype;
}

const std::vector<Type>* items_of(const Type& type) {
  if (const auto* tuple = type.as<types::Tuple>()) return &tuple->items;
  return type.as<types::Record>() != nullptr ? &type.as<types::Record>()->items : nullptr;
}

Type type_of(Context& context, const Value& value) {
  if (const auto* boxed = value.as<Boxed>()) return boxed->type;
  if (is_python_number(context, value)) return types::Prim{element_of(context, value).dtype};
  if (value.is_numeric()) {
    std::vector<types::Axis> axes;
    for (const Size& size : shape_of(context, value))
      axes.push_back(context.builder.is_of_arguments(size) ? types::Axis(size) : types::AnySize{});
    return types::tensor(element_of(context, value).dtype, std::move(axes));
  }
  if (const TupleData* tuple = value.as_tuple()) {
    std::vector<Type> items;
    for (const Value& item : tuple->items) {
      const bool is_fixed = is_quantized(tuple) && items.size() >= quantized_field::format;
      items.push_back(is_fixed ? constant_type(to_known(item).value()) : type_of(context, item));
    }
    return record_type(tuple->record, std::move(items));
  }
  if (value.is<None>() || value.is<std::string>() || value.is<DType>())
    return constant_type(to_known(value).value());
  if (is_function(value)) return function_type(context, value);
  context.fail(ErrorCode::WrongType, fmt::format("{} exists only at compile time", context.show(value)),
               "a data value or a reference holds tensors, numbers, tuples, data, references and functions");
}

std::optional<Type> cover(Context& context, const Type& wanted, const Value& value) {
  Type type = context.typing.head(wanted);
  const std::optional<DType> dtype = scalar_dtype(type);
  if (dtype && is_python_number(context, value)) {
    const Element held{*dtype, type.as<types::Prim>() != nullptr};
    if (common_element(element_of(context, value), held) == held) return type;
  }
  const std::vector<Type>* parts = items_of(type);
  const TupleData* tuple = value.as_tuple();
  if (parts != nullptr && tuple != nullptr && tuple->items.size() == parts->size() && !is_quantized(tuple)) {
    size_t next = 0;
    bool fits = true;
    const Type both = types::map_parts(type, [&](const Type& part) {
      const std::optional<Type> item = cover(context, part, tuple->items[next++]);
      fits = fits && item;
      return item.value_or(part);
    });
    return fits ? std::optional(both) : std::nullopt;
  }
  if (type.as<types::Function>() != nullptr && is_function(value)) return type;
  return context.typing.relate(type_of(context, value), type, Way::Meet);
}

bool is_python_number(const Context& context, const Value& value) {
  return value.is_numeric() && element_of(context, value).is_weak && shape_of(context, value).empty();
}

bool is_opaque(const Context& context, const Value& value) {
  const auto* boxed = value.as<Boxed>();
  return boxed != nullptr && (context.typing.is_hole(boxed->type) ||
                              context.typing.head(boxed->type).as<types::Var>() != nullptr);
}

Value refreshed(Context& context, const Value& value) {
  const auto* boxed = value.as<Boxed>();
  if (boxed == nullptr) return value;
  const Type type = context.typing.head(boxed->type);
  return is_numeric(type) || items_of(type) != nullptr ? stand_in_for(context, type) : value;
}

Value stand_in_for(Context& context, const Type& type) {
  std::vector<graph::TensorType> types;
  add_field_types(context, type, types);
  Builder::Ids ids;
  for (graph::TensorType& each : types) ids.push_back(context.builder.placeholder(std::move(each)));
  std::span<const graph::Value> fields = ids;
  return from_fields(context, type, fields);
}

Value coerce(Context& context, const Value& value, const Type& type, const Subject& subject, Sizing sizing) {
  return Coercion(context, value, type, subject, sizing).coerce(value, type);
}

void add_fields(Context& context, const Value& given, const Type& wanted, Builder::Ids& fields) {
  const Value value = refreshed(context, given);
  const Type type = context.typing.head(wanted);
  if (const auto* boxed = value.as<Boxed>()) return fields.push_back(boxed->id);
  if (type.as<types::Function>() != nullptr) return fields.push_back(box_function(context, value, type));
  if (const std::vector<Type>* parts = items_of(type)) {
    for (size_t i = 0; i < parts->size(); ++i)
      add_fields(context, value.as_tuple()->items[i], (*parts)[i], fields);
    return;
  }
  const Tensor tensor = to_tensor(context, value);
  fields.push_back(tensor.imaginary ? interleave(context, tensor) : tensor.id);
}

std::optional<Type> find_empty_field(const Context& context, const Type& wanted) {
  const Type type = context.typing.head(wanted);
  if (type.as<types::Hole>() != nullptr) return context.is_definition ? std::nullopt : std::optional(type);
  const std::vector<Type>* parts = items_of(type);
  for (size_t i = 0; parts != nullptr && i < parts->size(); ++i) {
    if (std::optional<Type> hole = find_empty_field(context, (*parts)[i])) return hole;
  }
  return std::nullopt;
}

void add_field_types(Context& context, const Type& wanted, std::vector<graph::TensorType>& types) {
  const Type type = context.typing.head(wanted);
  if (const std::vector<Type>* parts = items_of(type)) {
    for (const Type& part : *parts) add_field_types(context, part, types);
  } else if (is_numeric(type)) {
    types.push_back(field_type(context, type));
  } else if (find_empty_field(context, type)) {
    context.typing.assume_empty(type);
    throw Unreachable{};
  } else {
    types.push_back({graph::object, {}});
  }
}

Value from_fields(Context& context, const Type& wanted, std::span<const graph::Value>& fields) {
  const Type type = context.typing.head(wanted);
  if (const std::vector<Type>* parts = items_of(type)) {
    const RecordOrigin* origin =
        type.as<types::Record>() != nullptr ? &origin_of(*type.as<types::Record>()) : nullptr;
    if (origin != nullptr && !origin->record) return from_known(context, origin->constant, "");
    std::vector<Value> items;
    for (const Type& part : *parts) items.push_back(from_fields(context, part, fields));
    return tuple_of(std::move(items), origin != nullptr ? origin->record : nullptr);
  }
  const graph::Value id = fields.front();
  fields = fields.subspan(1);
  if (!is_numeric(type)) return Boxed{id, type};
  Tensor result = is_complex(dtype_of(type)) ? deinterleave(context, id) : Tensor{id};
  result.is_weak = type.as<types::Tensor>() == nullptr;
  return result;
}

}  // namespace nybble::check
