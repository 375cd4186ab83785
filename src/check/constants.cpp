#include "check/constants.h"

#include <fmt/core.h>

#include <cmath>
#include <cstring>

#include "check/boxes.h"
#include "check/movement.h"
#include "check/promote.h"
#include "check/scope.h"

namespace nybble::check {
namespace {

using syntax::Operator;

std::optional<Integer> as_integer(const Value& value) {
  if (const auto* truth = value.as<bool>()) return *truth ? 1 : 0;
  return value.is<Integer>() ? std::optional(*value.as<Integer>()) : std::nullopt;
}

std::optional<Size> as_size(const Value& value) {
  if (const auto* size = value.as<Size>()) return *size;
  const auto number = as_integer(value);
  // Larger numbers are hashes and masks, which are meant to wrap.
  if (!number || *number >= Integer{1} << 31 || *number <= -(Integer{1} << 31)) return std::nullopt;
  return static_cast<int64_t>(*number);
}

template <class Number>
std::optional<Value> compare(Operator op, Number a, Number b) {
  if (op == Operator::Equal) return a == b;
  if (op == Operator::NotEqual) return a != b;
  if (op == Operator::Less) return a < b;
  if (op == Operator::LessEqual) return a <= b;
  return std::nullopt;
}

void refuse_zero_divisor(const Context& context, Operator op, bool is_zero) {
  if (is_zero && (op == Operator::Div || op == Operator::FloorDiv || op == Operator::Mod)) {
    context.fail(ErrorCode::InvalidValue, "division by zero", "for an infinity, write ny.inf");
  }
}

std::optional<Value> fold_floats(const Context& context, Operator op, double a, double b) {
  refuse_zero_divisor(context, op, b == 0);
  if (op == Operator::Add) return a + b;
  if (op == Operator::Sub) return a - b;
  if (op == Operator::Mul) return a * b;
  if (op == Operator::Div) return a / b;
  if (op == Operator::Pow) return std::pow(a, b);
  return compare(op, a, b);
}

std::optional<Value> fold_integers(const Context& context, Operator op, Integer a, Integer b) {
  refuse_zero_divisor(context, op, b == 0);
  const auto check = [&](bool overflows) {
    if (overflows)
      context.fail(ErrorCode::Limit, "this integer needs more than 128 bits", "compute with floats");
  };
  Integer result = 0;
  if (op == Operator::Add) {
    check(__builtin_add_overflow(a, b, &result));
  } else if (op == Operator::Sub || (op == Operator::FloorDiv && b == -1)) {
    check(op == Operator::Sub ? __builtin_sub_overflow(a, b, &result)
                              : __builtin_sub_overflow(0, a, &result));
  } else if (op == Operator::Mul) {
    check(__builtin_mul_overflow(a, b, &result));
  } else if (op == Operator::FloorDiv || op == Operator::Mod) {
    const Integer remainder = b == -1 ? 0 : a % b;
    const bool rounded_up = remainder != 0 && (remainder < 0) != (b < 0);
    result = op == Operator::Mod ? remainder + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
  } else if (op == Operator::Pow && b >= 0) {
    for (result = 1; b > 0; b >>= 1) {
      check((b & 1) != 0 && __builtin_mul_overflow(result, a, &result));
      check(b > 1 && __builtin_mul_overflow(a, a, &a));
    }
  } else if (op == Operator::ShiftLeft || op == Operator::ShiftRight) {
    if (b < 0)
      context.fail(ErrorCode::InvalidValue, "a shift count cannot be negative", "shift the other way");
    if (op == Operator::ShiftRight) return a >> std::min<Integer>(b, 127);
    check(a != 0 && (b > 126 || __builtin_mul_overflow(a, Integer{1} << b, &result)));
  } else if (op == Operator::And || op == Operator::Or || op == Operator::Xor) {
    result = op == Operator::And ? a & b : op == Operator::Or ? a | b : a ^ b;
  } else if (op == Operator::Div || op == Operator::Pow) {
    return fold_floats(context, op, static_cast<double>(a), static_cast<double>(b));
  } else {
    return compare(op, a, b);
  }
  return result;
}

std::optional<Value> fold_sizes(Context& context, Operator op, const Size& a, const Size& b) {
  if (op == Operator::Add) return a + b;
  if (op == Operator::Sub) return a - b;
  if (op == Operator::Mul) return a * b;
  if (op == Operator::Equal) return context.test(SizeFact::equal(a, b));
  if (op == Operator::NotEqual) return context.test(SizeFact::differ(a, b));
  if (op == Operator::Less) return context.test(SizeFact::less(a, b));
  if (op == Operator::LessEqual) return context.test(SizeFact::at_most(a, b));
  if (const int64_t count = b.constant().value_or(-1); count >= 0 && count < 31) {
    if (op == Operator::ShiftLeft) return a * (int64_t{1} << count);
    if (op == Operator::ShiftRight) return floor_div(a, int64_t{1} << count);
  }
  if (op != Operator::FloorDiv && op != Operator::Mod) return std::nullopt;
  if (!b.constant() && !context.sizes.proves(SizeFact::at_most(0, b))) return std::nullopt;
  context.sizes.require(SizeFact::differ(b, 0), [&] {
    return Complaint{ErrorCode::InvalidValue, "integer division by zero", {"the divisor is {}", {b}}};
  });
  return op == Operator::Mod ? floor_mod(a, b) : floor_div(a, b);
}

void collect_elements(const Context& context, const Value& nested, std::span<const Size> shape,
                      std::vector<const Value*>& elements) {
  const TupleData* tuple = nested.as_tuple();
  if (shape.empty() ? tuple != nullptr : tuple == nullptr || shape[0] != std::ssize(tuple->items)) {
    context.fail(ErrorCode::ShapeMismatch, "the rows of this array differ in length",
                 "give each the same length");
  }
  if (shape.empty()) return elements.push_back(&nested);
  for (const Value& item : tuple->items) collect_elements(context, item, shape.subspan(1), elements);
}

Tensor from_array(Context& context, const ConstantArray& array) {
  const DType part = part_dtype(array.dtype);
  Shape shape(array.shape.begin(), array.shape.end());
  if (part != array.dtype) shape.emplace_back(2);
  check_rank(context, shape.size());
  if (shape.empty()) {
    uint64_t code = 0;
    std::memcpy(&code, array.bytes->data(), array.bytes->size());
    return {context.builder.constant(
        part, part.is_bool() ? uint64_t{code != 0} : code & (~uint64_t{0} >> (64 - part.bits())))};
  }
  const graph::Value id = context.builder.emit(graph::Table{array.bytes}, {}, {part, shape});
  return part != array.dtype ? deinterleave(context, id) : Tensor{id};
}

}  // namespace

std::optional<double> as_double(const Value& value) {
  if (const auto number = as_integer(value)) return static_cast<double>(*number);
  return value.is<double>() ? std::optional(*value.as<double>()) : std::nullopt;
}

std::optional<Value> fold(Context& context, Operator op, const Value& a, const Value& b) {
  if (const auto x = as_integer(a), y = as_integer(b); x && y) {
    const std::optional<Value> result = fold_integers(context, op, *x, *y);
    const bool is_logic = a.is<bool>() && b.is<bool>() && op >= Operator::And && op <= Operator::Xor;
    return is_logic ? context.truth(result.value()) : result;
  }
  if (const auto x = as_double(a), y = as_double(b); x && y) return fold_floats(context, op, *x, *y);
  if (const auto x = as_size(a), y = as_size(b); x && y) return fold_sizes(context, op, *x, *y);
  return std::nullopt;
}

Tensor table(Context& context, const Value& nested, DType dtype) {
  ConstantArray array{dtype, {}, nullptr};
  for (const TupleData* row = nested.as_tuple(); row != nullptr;
       row = row->items.empty() ? nullptr : row->items[0].as_tuple()) {
    array.shape.push_back(std::ssize(row->items));
  }
  std::vector<const Value*> elements;
  collect_elements(context, nested, Shape(array.shape.begin(), array.shape.end()), elements);
  auto bytes = std::make_shared<std::vector<std::byte>>();
  for (const Value* element : elements) {
    const Value number = context.constant(*element, "an element of this array");
    if (common_element({dtype}, element_of(context, number)) != Element{dtype}) {
      context.fail(ErrorCode::DTypeMismatch,
                   fmt::format("an array of {} cannot hold {}", dtype.name(), context.show(number)),
                   "choose another dtype, and cast the array");
    }
    each_part(convert(context, number, dtype), [&](graph::Value part) {
      const uint64_t code = context.builder.constant_code(part).value();
      const auto* first = reinterpret_cast<const std::byte*>(&code);
      bytes->insert(bytes->end(), first, first + part_dtype(dtype).bytes());
      return part;
    });
  }
  array.bytes = std::move(bytes);
  return from_array(context, array);
}

Value from_known(Context& context, const Known& known, const std::string& path) {
  return std::visit(
      Overloaded{
          [&](const Tuple& tuple) -> Value {
            std::vector<Value> items;
            for (const Known& item : tuple.items) items.push_back(from_known(context, item, path));
            return tuple_of(std::move(items), tuple.record);
          },
          [&](const ConstantArray& array) -> Value { return from_array(context, array); },
          [](const Callable& function) -> Value { return Closure{function->scope.get(), function->syntax}; },
          [&](const Unusable& object) -> Value { return foreign_object(path, object.description); },
          [](const TensorArgument&) -> Value { throw InternalError("a tensor argument outside a call"); },
          [](const DataArgument&) -> Value {
            return foreign_object("", "a data value, which must be passed as an argument");
          },
          [](const StandIn&) -> Value { throw InternalError("a stand-in outside a call"); },
          [&](const Caller& caller) -> Value {
            for (const Closure& closure : context.decorated) {
              const SourceFile& file = *closure.scope->tree->file;
              if (file.first_line == caller.first_line && file.name == caller.file) return closure;
            }
            throw NeedsCall{};
          },
          [](const auto& value) -> Value { return value; }},
      known.value);
}

std::optional<Known> to_known(const Value& value) {
  return std::visit(Overloaded{[](const TuplePtr& tuple) -> std::optional<Known> {
                                 Tuple result{{}, tuple->record};
                                 for (const Value& item : tuple->items) {
                                   const auto known = to_known(item);
                                   if (!known) return std::nullopt;
                                   result.items.push_back(*known);
                                 }
                                 return Known{std::move(result)};
                               },
                               []<class T>(const T& other) -> std::optional<Known> {
                                 if constexpr (is_alternative<T, decltype(Known::value)>) {
                                   return Known{decltype(Known::value)(std::in_place_type<T>, other)};
                                 } else {
                                   return std::nullopt;
                                 }
                               }},
                    value.variant);
}

}  // namespace nybble::check
