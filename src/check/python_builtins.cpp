#include <algorithm>

#include "check/builtins.h"
#include "check/data.h"
#include "check/elementwise.h"
#include "check/evaluator.h"
#include "check/indexing.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

constexpr std::string_view other_builtins[] = {"bytes",   "callable", "dict",    "eval",  "exec",  "filter",
                                               "format",  "getattr",  "hasattr", "id",    "input", "iter",
                                               "next",    "object",   "open",    "print", "repr",  "set",
                                               "setattr", "sorted",   "super",   "type"};

Value length(Evaluator& evaluator, Values arguments) {
  Context& context = evaluator.context;
  const Value& value = arguments[0];
  if (is_quantized(value.as_tuple())) return evaluator.attribute(value, "shape").as_tuple()->items[0];
  if (const TupleData* tuple = value.as_tuple()) return Integer{std::ssize(tuple->items)};
  if (const auto* stride = value.as<Stride>())
    return context.sizes.greatest(range_of(context, *stride).length, 0);
  if (shape_of(context, value).empty()) context.expected("a tuple, a range or a tensor with an axis", value);
  return shape_of(context, value)[0];
}

Value range(Evaluator&, Values arguments) {
  if (arguments.size() == 1) return Stride{true, tuple_of({Integer{0}, arguments[0], Integer{1}})};
  return Stride{true,
                tuple_of({arguments[0], arguments[1], arguments.size() == 3 ? arguments[2] : Integer{1}})};
}

Value slice(Evaluator&, Values arguments) {
  if (arguments.size() == 1) return Stride{false, tuple_of({None{}, arguments[0], None{}})};
  return Stride{false, tuple_of({arguments[0], arguments[1], arguments.size() == 3 ? arguments[2] : None{}})};
}

Value list(Evaluator& evaluator, Values arguments) {
  return tuple_of(arguments.empty() ? std::vector<Value>{} : evaluator.items_of(arguments[0]));
}

Value tuple(Evaluator& evaluator, Values arguments) {
  return written_tuple(list(evaluator, arguments).as_tuple()->items);
}

Value number(Context& context, const Value& value, DType dtype) {
  if (!value.is_numeric() || !shape_of(context, value).empty())
    context.expected("a scalar", value, "cast a tensor with a dtype, as in ny.f32(x)");
  const Element element = element_of(context, value);
  if (element.is_weak && python_type_name(element.dtype) == python_type_name(dtype)) return value;
  return as_python_number(context, cast(context, value, element.dtype == u64 && dtype == i64 ? u64 : dtype));
}

Value to_int(Evaluator& evaluator, Values arguments) { return number(evaluator.context, arguments[0], i64); }

Value to_float(Evaluator& evaluator, Values arguments) {
  if (const auto* text = arguments[0].as<std::string>()) {
    constexpr double infinity = std::numeric_limits<double>::infinity();
    if (*text == "inf" || *text == "-inf") return *text == "inf" ? infinity : -infinity;
    if (*text == "nan") return std::numeric_limits<double>::quiet_NaN();
  }
  return number(evaluator.context, arguments[0], f64);
}

Value to_complex(Evaluator& evaluator, Values arguments) {
  Context& context = evaluator.context;
  if (arguments.size() == 1) return number(context, arguments[0], complex128);
  const Value parts[] = {number(context, arguments[0], f64), number(context, arguments[1], f64)};
  return make_complex(context, parts);
}

bool is_instance(const Context& context, const Value& value, const Value& type) {
  if (const TupleData* choices = type.as_tuple()) {
    return std::ranges::any_of(choices->items,
                               [&](const Value& choice) { return is_instance(context, value, choice); });
  }
  if (const auto* record = type.as<std::shared_ptr<const RecordClass>>()) {
    return value.is<TuplePtr>() && same_record(value.as_tuple()->record.get(), record->get());
  }
  if (!type.is<Builtin>()) context.expected("one of Python's types, or a record's class", type);
  const std::string_view name = type.as<Builtin>()->row->name;
  if (name == "tuple" || name == "list") return value.is<TuplePtr>() && !is_quantized(value.as_tuple());
  if (name == "str") return value.is<std::string>();
  if (!value.is_numeric() || !shape_of(context, value).empty()) return false;
  const auto [dtype, is_weak] = element_of(context, value);
  return (is_weak || dtype.is_bool()) && python_type_name(dtype) == name;
}

constexpr BuiltinRow builtins[] = {
    {"bool", 1, 1,
     [](Evaluator& evaluator, Values arguments) { return evaluator.context.truth(arguments[0]); }},
    {"complex", 1, 2, to_complex},
    {"float", 1, 1, to_float},
    {"int", 1, 1, to_int},
    {"isinstance", 2, 2,
     [](Evaluator& evaluator, Values arguments) -> Value {
       const Former* constructor = arguments[1].as_former(Former::Kind::Constructor);
       if (constructor != nullptr)
         return arguments[0].is<Boxed>() ? is_made_by(evaluator.context, arguments[0], *constructor) : false;
       return is_instance(evaluator.context, arguments[0], arguments[1]);
     }},
    {"len", 1, 1, length},
    {"list", 0, 1, list},
    {"range", 1, 3, range},
    {"slice", 1, 3, slice},
    {"str", 1, 1,
     [](Evaluator& evaluator, Values arguments) -> Value {
       return arguments[0].is<std::string>() ? arguments[0] : evaluator.context.show(arguments[0]);
     }},
    {"tuple", 0, 1, tuple},
};

}  // namespace

const BuiltinRow* find_python_builtin(std::string_view name) {
  const BuiltinRow* row = std::ranges::find(builtins, name, &BuiltinRow::name);
  return row != std::end(builtins) ? row : nullptr;
}

bool is_other_python_builtin(std::string_view name) { return std::ranges::count(other_builtins, name) > 0; }

std::optional<DType> dtype_of_python_type(const Value& value) {
  for (const DType dtype : {boolean, i64, f64, complex128}) {
    if (value.is<Builtin>() && value.as<Builtin>()->row->name == python_type_name(dtype)) return dtype;
  }
  return std::nullopt;
}

Value as_python_number(Context& context, const Value& value) {
  const auto* tensor = value.as<Tensor>();
  if (tensor == nullptr || !context.shape(*tensor).empty()) return value;
  const DType dtype = context.dtype(*tensor);
  if (dtype != i64 && dtype != u64 && dtype != f64 && dtype != complex128) return value;
  if (!tensor->imaginary && context.builder.constant_code(tensor->id))
    return context.constant(value, "a number");
  return Tensor{tensor->id, tensor->imaginary, true};
}

}  // namespace nybble::check
