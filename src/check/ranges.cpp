#include "check/ranges.h"

#include <algorithm>
#include <map>

#include "formats/scalar.h"

namespace nybble::check {
namespace {

using Id = graph::Value;

/// Past this many values an expression is taken to be anything, which keeps each question cheap.
constexpr size_t max_visits = 256;

bool only_moves(const Builder& builder, Id value) {
  return builder.producer<graph::Reindex>(value) != nullptr ||
         builder.producer<graph::Reshape>(value) != nullptr ||
         builder.producer<graph::Take>(value) != nullptr;
}

bool is_choice(const Builder& builder, Id value) {
  const auto* map = builder.producer<graph::Map>(value);
  return map != nullptr && map->primitive == Primitive::Select;
}

Integer number_of(uint64_t code, DType dtype) {
  return dtype.is_signed_integer() ? Integer{to_integer(code, dtype)} : Integer{code};
}

/// Of a function that rises or falls with each operand. It gives nothing where it would overflow.
std::optional<IntegerRange> at_corners(const IntegerRange& a, const IntegerRange& b, const auto& function) {
  std::optional<IntegerRange> range;
  for (const Integer x : {a.least, a.greatest}) {
    for (const Integer y : {b.least, b.greatest}) {
      const std::optional<Integer> corner = function(x, y);
      if (!corner) return std::nullopt;
      if (!range) range = {*corner, *corner};
      range = {std::min(range->least, *corner), std::max(range->greatest, *corner)};
    }
  }
  return range;
}

std::optional<Integer> product(Integer x, Integer y) {
  Integer result = 0;
  return __builtin_mul_overflow(x, y, &result) ? std::nullopt : std::optional(result);
}

/// The least power of two whose negation and predecessor enclose both ranges.
Integer enclosing_power(const IntegerRange& a, const IntegerRange& b) {
  Integer power = 1;
  while (power <= std::max({a.greatest, b.greatest, ~a.least, ~b.least})) power *= 2;
  return power;
}

/// Before any wrapping. An operation of one operand has it as both.
std::optional<IntegerRange> bounds(Primitive primitive, const IntegerRange& a, const IntegerRange& b) {
  using enum Primitive;
  const bool shifts_within = b.is_within({0, 63});
  if (primitive == Add) return {{a.least + b.least, a.greatest + b.greatest}};
  if (primitive == Sub) return {{a.least - b.greatest, a.greatest - b.least}};
  if (primitive == Mul) return at_corners(a, b, product);
  if (primitive == Neg) return {{-a.greatest, -a.least}};
  if (primitive == Not) return {{~a.greatest, ~a.least}};
  if (primitive == Abs) return {{0, std::max(-a.least, a.greatest)}};
  if (primitive == Min) return {{std::min(a.least, b.least), std::min(a.greatest, b.greatest)}};
  if (primitive == Max) return {{std::max(a.least, b.least), std::max(a.greatest, b.greatest)}};
  if (primitive == Mod && b.least > 0) return {{0, b.greatest - 1}};
  if (primitive == FloorDiv && b.least > 0)
    return at_corners(a, b, [](Integer x, Integer y) { return x / y - (x % y < 0 ? 1 : 0); });
  if (primitive == ShiftLeft && shifts_within)
    return at_corners(a, b, [](Integer x, Integer y) { return product(x, Integer{1} << y); });
  if (primitive == ShiftRight && shifts_within)
    return at_corners(a, b, [](Integer x, Integer y) { return x >> y; });
  if (primitive == And && (a.least >= 0 || b.least >= 0))
    return {{0, a.least < 0 ? b.greatest : b.least < 0 ? a.greatest : std::min(a.greatest, b.greatest)}};
  if (primitive != And && primitive != Or && primitive != Xor) return std::nullopt;
  const Integer power = enclosing_power(a, b);
  return {{a.least >= 0 && b.least >= 0 ? 0 : -power, power - 1}};
}

class Analysis {
 public:
  explicit Analysis(const Builder& builder) : builder_(builder) {}

  IntegerRange of(Id value) {
    IntegerRange anything = integer_range(builder_.type(value).dtype);
    if (const auto found = ranges_.find(value); found != ranges_.end()) return found->second;
    if (++visits_ > max_visits) return anything;
    const std::optional<IntegerRange> range = derive(value);
    return ranges_[value] = range && range->is_within(anything) ? *range : anything;
  }

 private:
  std::optional<IntegerRange> derive(Id value) {
    const DType dtype = builder_.type(value).dtype;
    const Builder::Ids& inputs = builder_.inputs_of(value);
    if (const auto code = builder_.constant_code(value)) {
      const Integer number = number_of(*code, dtype);
      return {{number, number, {number}}};
    }
    if (dtype.is_bool()) return {{0, 1, {0, 1}}};
    if (only_moves(builder_, value)) return of(inputs[0]);
    if (builder_.producer<graph::Cast>(value) != nullptr)
      return builder_.type(inputs[0]).dtype.is_float() ? std::nullopt : std::optional(of(inputs[0]));
    if (is_choice(builder_, value)) return of_choice(of(inputs[1]), of(inputs[2]));
    const auto* map = builder_.producer<graph::Map>(value);
    if (map == nullptr) return std::nullopt;
    const IntegerRange a = of(inputs.front());
    const IntegerRange b = of(inputs.back());
    std::optional<IntegerRange> range = bounds(map->primitive, a, b);
    // Two operands that vary may vary together, so that not every pair occurs.
    const bool is_first_fixed = a.least == a.greatest;
    if (!range || (inputs.size() > 1 && !is_first_fixed && b.least != b.greatest)) return range;
    for (const Integer example : is_first_fixed ? b.examples : a.examples) {
      const uint64_t codes[] = {
          from_integer(static_cast<int64_t>(is_first_fixed ? a.least : example), dtype),
          from_integer(static_cast<int64_t>(is_first_fixed ? example : b.least), dtype)};
      range->examples.push_back(number_of(evaluate(map->primitive, dtype, {codes, inputs.size()}), dtype));
    }
    return range;
  }

  /// The condition may rule out some values of a side that varies.
  static IntegerRange of_choice(const IntegerRange& a, const IntegerRange& b) {
    IntegerRange range{std::min(a.least, b.least), std::max(a.greatest, b.greatest)};
    for (const IntegerRange* side : {&a, &b}) {
      if (side->least == side->greatest) range.examples.push_back(side->least);
    }
    return range;
  }

  const Builder& builder_;
  std::map<Id, IntegerRange> ranges_;
  size_t visits_ = 0;
};

}  // namespace

IntegerRange integer_range(DType dtype) {
  if (dtype.is_bool()) return {0, 1};
  const Integer least = dtype.is_signed_integer() ? -(Integer{1} << (dtype.bits() - 1)) : 0;
  return {least, least + (Integer{1} << dtype.bits()) - 1};
}

IntegerRange integer_range(const Builder& builder, Id value) { return Analysis(builder).of(value); }

}  // namespace nybble::check
