// Python's operators: which rule each one takes for the kinds of value that it meets.
#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "check/boxes.h"
#include "check/builtins.h"
#include "check/constants.h"
#include "check/elementwise.h"
#include "check/evaluator.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using syntax::Operator;

constexpr size_t max_string_bytes = size_t{1} << 16;
/// Larger powers of a float would gather more than 4 ulps of rounding.
constexpr Integer max_multiplied_power = 4;

struct OperatorRule {
  Operator op;
  Primitive primitive;
  std::string_view verb;
  std::string_view for_complex{};  // Functions of the library's, for what no primitive does.
  std::string_view for_floats{};
};

constexpr OperatorRule rules[] = {
    {Operator::Add, Primitive::Add, "add", "_complex_add"},
    {Operator::Sub, Primitive::Sub, "subtract", "_complex_subtract"},
    {Operator::Mul, Primitive::Mul, "multiply", "_complex_multiply"},
    {Operator::Div, Primitive::Div, "divide", "_complex_divide"},
    {Operator::FloorDiv, Primitive::FloorDiv, "divide", {}, "_float_floor_divide"},
    {Operator::Mod, Primitive::Mod, "take the remainder of", {}, "_float_remainder"},
    {Operator::And, Primitive::And, "apply `&` to"},
    {Operator::Or, Primitive::Or, "apply `|` to"},
    {Operator::Xor, Primitive::Xor, "apply `^` to"},
    {Operator::ShiftLeft, Primitive::ShiftLeft, "apply `<<` to"},
    {Operator::ShiftRight, Primitive::ShiftRight, "apply `>>` to"},
    {Operator::Equal, Primitive::Equal, "compare", "_complex_equal"},
    {Operator::NotEqual, Primitive::NotEqual, "compare", "_complex_differ"},
    {Operator::Less, Primitive::Less, "compare"},
    {Operator::LessEqual, Primitive::LessEqual, "compare"},
};

Value weakened(const Value& value, bool is_weak, Context& context) {
  const auto* tensor = value.as<Tensor>();
  if (tensor == nullptr || context.dtype(*tensor).is_bool()) return value;
  const Tensor result{tensor->id, tensor->imaginary, is_weak};
  return is_weak ? as_python_number(context, result) : result;
}

Value power(Evaluator& evaluator, const Value& base, const Value& exponent) {
  Context& context = evaluator.context;
  const Value operands[] = {base, exponent};
  const auto [dtype, is_weak] = promote(context, operands, "raise to a power");
  const double known = as_double(exponent).value_or(std::numeric_limits<double>::quiet_NaN());
  const bool is_small = known >= 0 && known <= max_multiplied_power && known == static_cast<int>(known);
  if (base.is<Size>() && exponent.is<Integer>() && is_small) {
    return element_count(Shape(static_cast<size_t>(known), *base.as<Size>()));
  }
  // As NumPy does; both are correctly rounded.
  if (dtype.is_float() && known == 0.5)
    return apply(context, Primitive::Sqrt, {&base, 1}, "raise to a power");
  if (dtype.is_float() && known == -1) return evaluator.binary(Operator::Div, 1.0, base);
  Value result;
  if (is_small || (exponent.is<Integer>() && !dtype.is_float())) {
    result =
        evaluator.call_library("_constant_power", {convert(context, base, arithmetic_dtype(dtype)),
                                                   is_small ? Value(static_cast<Integer>(known)) : exponent});
  } else {
    result = evaluator.call_library(dtype.is_float() ? "pow" : "_integer_power",
                                    {convert(context, base, arithmetic_dtype(dtype)),
                                     convert(context, exponent, arithmetic_dtype(dtype))});
  }
  return weakened(result, is_weak, context);
}

Value on_numbers(Evaluator& evaluator, Operator op, const Value& a, const Value& b) {
  Context& context = evaluator.context;
  if (std::optional<Value> folded = fold(context, op, a, b)) return std::move(*folded);
  if (op == Operator::Pow) return power(evaluator, a, b);
  const auto* rule = std::ranges::find(rules, op, &OperatorRule::op);
  Value operands[] = {a, b};
  const auto [dtype, is_weak] = promote(context, operands, rule->verb);
  const std::string_view function = dtype.is_float()                     ? rule->for_floats
                                    : dtype.kind() == DTypeKind::Complex ? rule->for_complex
                                                                         : "";
  if (!function.empty()) {
    const DType common = arithmetic_dtype(dtype);
    return weakened(
        evaluator.call_library(function, {convert(context, a, common), convert(context, b, common)}), is_weak,
        context);
  }
  if (op == Operator::Div && (dtype.is_integer() || dtype.is_bool())) {
    for (Value& operand : operands) operand = weakened(convert(context, operand, f64), is_weak, context);
  }
  return apply(context, rule->primitive, operands, rule->verb);
}

/// Joins two truths by `&` or `|`.
Value combine(Evaluator& evaluator, Operator op, const Value& a, const Value& b) {
  const auto* known = a.as<bool>();
  if (known == nullptr) return b.is<bool>() ? combine(evaluator, op, b, a) : evaluator.binary(op, a, b);
  return *known == (op == Operator::And) ? b : a;
}

Value equals(Evaluator& evaluator, const Value& a, const Value& b) {
  const TupleData* first = a.as_tuple();
  const TupleData* second = b.as_tuple();
  if (first == nullptr || second == nullptr) {
    if (a.is<Tensor>() && second != nullptr) element_of(evaluator.context, b);
    if (b.is<Tensor>() && first != nullptr) element_of(evaluator.context, a);
    if (a.is<DType>() && b.is<std::string>()) return *a.as<DType>() == evaluator.context.dtype_named(b);
    return same(a, b);
  }
  Value all = first->items.size() == second->items.size();
  for (size_t i = 0; i < first->items.size() && !same(all, false); ++i) {
    const Value item = evaluator.binary(Operator::Equal, first->items[i], second->items[i]);
    all = combine(evaluator, Operator::And, all, evaluator.context.truth(item));
  }
  return all;
}

Value contains(Evaluator& evaluator, const Value& collection, const Value& item) {
  if (const auto* text = collection.as<std::string>()) {
    return text->find(evaluator.context.string(item, "part of a string")) != std::string::npos;
  }
  Value any = false;
  for (const Value& each : evaluator.items_of(collection)) {
    any = combine(evaluator, Operator::Or, any,
                  evaluator.context.truth(evaluator.binary(Operator::Equal, item, each)));
  }
  return any;
}

std::optional<Value> on_sequences(Context& context, Operator op, const Value& a, const Value& b) {
  if (op == Operator::Add && a.is<std::string>() && b.is<std::string>()) {
    return (*a.as<std::string>() + *b.as<std::string>()).substr(0, max_string_bytes);
  }
  if (op == Operator::Mul && !a.is<TuplePtr>() && b.is<TuplePtr>()) return on_sequences(context, op, b, a);
  const TupleData* tuple = a.as_tuple();
  if (tuple == nullptr) return std::nullopt;
  std::vector<Value> items;
  if (op == Operator::Add && b.is<TuplePtr>()) {
    items = tuple->items;
    items.insert(items.end(), b.as_tuple()->items.begin(), b.as_tuple()->items.end());
  } else if (op == Operator::Mul && b.is_numeric() && element_of(context, b) == Element{i64, true}) {
    int64_t count = context.constant_integer(b, "a count of repeats");
    check_tuple_size(tuple->weight * std::clamp<int64_t>(count, 0, max_tuple_weight + 1));
    for (; count > 0 && !tuple->items.empty(); --count) {
      items.insert(items.end(), tuple->items.begin(), tuple->items.end());
    }
  } else {
    return std::nullopt;
  }
  return tuple_of(std::move(items));
}

}  // namespace

Value Evaluator::binary(Operator op, const Value& a, const Value& b) {
  if (a.is<Boxed>() || b.is<Boxed>()) {
    if (is_opaque(context, a) || is_opaque(context, b)) throw NeedsCall{};
    if (!a.is<None>() && !b.is<None>()) {
      context.fail(ErrorCode::WrongType,
                   fmt::format("cannot apply `{}` to {} and {}", syntax::spelling_of(op), context.show(a),
                               context.show(b)),
                   "take a data value apart with `match`, and read a reference with `.value`");
    }
  }
  if (op == Operator::Greater) return binary(Operator::Less, b, a);
  if (op == Operator::GreaterEqual) return binary(Operator::LessEqual, b, a);
  if (op == Operator::IsNot) return unary(Operator::Not, binary(Operator::Is, a, b));
  if (op == Operator::NotIn) return unary(Operator::Not, binary(Operator::In, a, b));
  if (op == Operator::MatMul) return call_library("matmul", {a, b});
  if (op == Operator::In) return contains(*this, b, a);
  if (op == Operator::Is) {
    // `flag is True` must not depend on whether the flag is known yet.
    const auto is_flag = [&](const Value& value) {
      return value.is_numeric() && element_of(context, value).dtype.is_bool() &&
             shape_of(context, value).empty();
    };
    return is_flag(a) && is_flag(b) ? binary(Operator::Equal, a, b) : same(a, b);
  }
  if (a.is_numeric() && b.is_numeric()) return on_numbers(*this, op, a, b);
  if (op != Operator::Or && (is_quantized(a.as_tuple()) || is_quantized(b.as_tuple())) && !a.is<None>() &&
      !b.is<None>()) {
    context.fail(ErrorCode::WrongType,
                 fmt::format("cannot apply `{}` to {} and {}", syntax::spelling_of(op), context.show(a),
                             context.show(b)),
                 "ny.dequantize gives its values");
  }
  if (op == Operator::Equal) return equals(*this, a, b);
  if (op == Operator::NotEqual) return unary(Operator::Not, equals(*this, a, b));
  if (std::optional<Value> result = on_sequences(context, op, a, b)) return std::move(*result);
  // A union of types, as in `f32["n"] | None`, leaves the choice to the call.
  if (op == Operator::Or && !a.is_numeric() && !b.is_numeric()) return None{};
  context.fail(ErrorCode::WrongType,
               fmt::format("cannot apply `{}` to {} and {}", syntax::spelling_of(op), context.show(a),
                           context.show(b)),
               a.is<TuplePtr>() || b.is<TuplePtr>() ? "ny.array makes a tensor of a tuple"
                                                    : "it takes tensors and numbers");
}

Value Evaluator::unary(Operator op, const Value& value) {
  if (op == Operator::Not) {
    const Value truth = context.truth(value);
    return truth.is<bool>() ? Value(!*truth.as<bool>()) : unary(Operator::Invert, truth);
  }
  const auto [dtype, is_weak] = element_of(context, value);
  if (op == Operator::Plus) return value;
  if (value.is<Integer>() || value.is<Size>())
    return binary(Operator::Sub, Integer{op == Operator::Negate ? 0 : -1}, value);
  if (op == Operator::Invert)
    return value.is<bool>() ? Value(!*value.as<bool>())
                            : apply(context, Primitive::Not, {&value, 1}, "apply `~` to");
  if (const auto* number = value.as<double>()) return -*number;
  if (dtype.kind() == DTypeKind::Complex)
    return weakened(call_library("_complex_negate", {value}), is_weak, context);
  return apply(context, Primitive::Neg, {&value, 1}, "negate");
}

}  // namespace nybble::check
