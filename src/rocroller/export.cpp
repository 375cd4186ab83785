// A checked scalar function as an expression with the same bits, NaN payloads aside. Where rocRoller's node
// differs from nybble's primitive (floor division, long shifts, overflow in casts), the difference is spelled
// out.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "check/check.h"
#include "formats/scalar.h"
#include "rocroller/types.h"
#include "runtime/float_mode.h"
#include "syntax/diagnostic.h"

namespace nybble::rocroller {
namespace {

Expression choose(const Expression& condition, const Expression& a, const Expression& b) {
  return {Op::Conditional, {condition, a, b}};
}
Expression less(const Expression& a, const Expression& b) { return {Op::LessThan, {a, b}}; }
Expression at_most(const Expression& a, const Expression& b) { return {Op::LessThanEqual, {a, b}}; }
Expression equal(const Expression& a, const Expression& b) { return {Op::Equal, {a, b}}; }
Expression differ(const Expression& a, const Expression& b) { return {Op::NotEqual, {a, b}}; }
Expression both(const Expression& a, const Expression& b) { return {Op::LogicalAnd, {a, b}}; }
Expression negation(const Expression& a) { return {Op::LogicalNot, {a}}; }
Expression reinterpret(const Expression& a, DataType type) { return {Op::Reinterpret, {a}, Target{type}}; }

class Exporter {
 public:
  explicit Exporter(const graph::Function& function) : function_(function), values_(function.types.size()) {
    const bool is_nanoo = std::ranges::any_of(function.types, [](const graph::TensorType& type) {
      return type.dtype.is_float() && type.dtype.format().specials == Specials::NanNegativeZero;
    });
    mode_ = is_nanoo ? F8Mode::NaNoo : F8Mode::Ocp;
  }

  Exported run() {
    int32_t offset = 0;
    for (size_t i = 0; i < function_.body.parameters.size(); i++) {
      const graph::Value parameter = function_.body.parameters[i];
      const VariableType type = type_of(scalar_dtype(parameter));
      offset = (offset + type.bytes() - 1) / type.bytes() * type.bytes();
      value(parameter) = CommandArgument{function_.parameter_names[i], type, offset};
      offset += type.bytes();
    }
    export_region(function_.body, {});
    return {value(function_.body.results[0]), mode_};
  }

 private:
  Expression& value(graph::Value id) { return values_[static_cast<size_t>(id)]; }

  [[noreturn]] void refuse(std::string_view cause, std::string_view way_out = {}) const {
    if (!span_.file) throw CompileError(fmt::format("cannot export {}: {}", function_.name, cause));
    throw syntax::Diagnostic(syntax::ErrorCode::Unsupported, span_, cause, way_out);
  }

  DType scalar_dtype(graph::Value id) const {
    if (function_.type(id).rank() > 0) refuse("a rocRoller expression computes on real scalars only");
    return function_.type(id).dtype;
  }

  DataType type_of(DType dtype) const {
    try {
      const DataType type = VariableType::of(dtype, mode_).data;
      if (type != DataType::E4M3) return type;
    } catch (const Error& error) {
      refuse(error.what());
    }
    refuse("rocRoller has either the OCP or the fnuz formats of 8 bits, and this uses both");
  }

  Expression of_code(uint64_t code, DType dtype) const {
    const DataType type = type_of(dtype);
    if (row_of(type).has_literals) return Literal::of_bits(type, code);
    return convert(literal(static_cast<int32_t>(to_integer(code, dtype))), type);
  }
  Expression number(double value, DType dtype) const { return of_code(from_double(value, dtype), dtype); }

  /// `reached` says whether the region runs; it is null at the top.
  void export_region(const graph::Region& region, const Expression& reached) {
    for (const graph::Node& node : region.nodes) {
      span_ = node.span;
      std::vector<Expression> in;
      for (const graph::Value operand : node.operands) in.push_back(value(operand));
      if (const auto* branch = std::get_if<graph::If>(&node.operation)) {
        export_region(branch->then_region, reached ? both(reached, in[0]) : in[0]);
        export_region(branch->else_region, reached ? both(reached, negation(in[0])) : negation(in[0]));
        for (size_t i = 0; i < node.results.size(); i++) {
          value(node.results[i]) =
              choose(in[0], value(branch->then_region.results[i]), value(branch->else_region.results[i]));
        }
        continue;
      }
      if (node.is<graph::Loop>())
        refuse("a rocRoller expression has no loops", "loop over a tuple, which unrolls");
      if (node.results.empty()) refuse("a rocRoller expression cannot check anything as it runs");
      const DType to = scalar_dtype(node.results[0]);
      const DType from = in.empty() ? to : scalar_dtype(node.operands.back());
      Expression& result = value(node.results[0]);
      if (const auto* constant = std::get_if<graph::Constant>(&node.operation)) {
        result = of_code(constant->code, to);
      } else if (const auto* map = std::get_if<graph::Map>(&node.operation)) {
        // rocRoller evaluates both branches, so one that is not taken must not divide by zero.
        if (reached && graph::fault_of(function_, node)) in[1] = choose(reached, in[1], number(1, from));
        result = primitive(map->primitive, in, from);
      } else if (const auto* cast = std::get_if<graph::Cast>(&node.operation)) {
        result = this->cast(in[0], scalar_dtype(node.operands[0]), to, cast->mode);
      } else if (node.is<graph::Bitcast>()) {
        result = reinterpret(in[0], type_of(to));
      } else {
        refuse("rocRoller has no node for this");
      }
    }
  }

  Expression primitive(Primitive primitive, const std::vector<Expression>& in, DType dtype) const {
    const Expression &a = in[0], &b = in.back();
    const auto zero = [&] { return number(0, dtype); };
    switch (primitive) {
      case Primitive::Add: return a + b;
      case Primitive::Sub: return a - b;
      case Primitive::Mul: return a * b;
      case Primitive::Div: return a / b;
      case Primitive::FloorDiv:
      case Primitive::Mod: return floor_division(primitive == Primitive::Mod, a, b, dtype);
      case Primitive::Neg: return dtype.kind() == DTypeKind::UInt ? zero() - a : -a;
      case Primitive::Abs:
        return dtype.kind() == DTypeKind::UInt ? a : choose(at_most(a, zero()), zero() - a, a);
      case Primitive::Min:
      case Primitive::Max: return extreme(primitive == Primitive::Max, a, b, dtype);
      case Primitive::Equal: return equal(a, b);
      case Primitive::NotEqual: return differ(a, b);
      case Primitive::Less: return less(a, b);
      case Primitive::LessEqual: return at_most(a, b);
      case Primitive::And: return dtype.is_bool() ? both(a, b) : a & b;
      case Primitive::Or: return dtype.is_bool() ? Expression(Op::LogicalOr, in) : a | b;
      case Primitive::Xor: return dtype.is_bool() ? differ(a, b) : a ^ b;
      case Primitive::Not: return dtype.is_bool() ? negation(a) : ~a;
      case Primitive::ShiftLeft:
      case Primitive::ShiftRight: return shift(primitive == Primitive::ShiftLeft, a, b, dtype);
      case Primitive::Select: return {Op::Conditional, in};
      case Primitive::Fma:
        refuse("this needs a fused multiply-add, and rocRoller's rounds twice on the host");
      case Primitive::Fmod:
      case Primitive::Sqrt:
      case Primitive::RoundEven:
      case Primitive::Floor:
      case Primitive::Ceil:
      case Primitive::Trunc:
      case Primitive::CountLeadingZeros:
      case Primitive::CountOnes: break;
    }
    refuse(fmt::format("this needs `{}`, for which rocRoller has no node", row_of(primitive).name));
  }

  Expression floor_division(bool wants_remainder, const Expression& a, const Expression& b,
                            DType dtype) const {
    const Expression remainder = a % b;
    Expression truncated = wants_remainder ? remainder : a / b;
    if (!dtype.is_signed_integer()) return truncated;
    const Expression zero = number(0, dtype);
    const auto* divisor = b.as<Literal>();
    const Expression is_inexact_and_negative = divisor != nullptr && to_integer(divisor->bits(), dtype) > 0
                                                   ? less(remainder, zero)
                                                   : both(differ(remainder, zero), less(a ^ b, zero));
    return choose(is_inexact_and_negative, wants_remainder ? remainder + b : truncated - number(1, dtype),
                  truncated);
  }

  Expression extreme(bool is_max, const Expression& a, const Expression& b, DType dtype) const {
    const Expression &if_less = is_max ? b : a, &if_greater = is_max ? a : b;
    if (!dtype.is_float()) return choose(less(a, b), if_less, if_greater);
    // What is left is a NaN or two zeros, and a sum gives the right one of those.
    const Expression sum = is_max ? a + b : -(-a - b);
    return choose(
        less(a, b), if_less,
        choose(less(b, a), if_greater, choose(both(equal(a, b), differ(a, number(0, dtype))), a, sum)));
  }

  Expression shift(bool is_left, const Expression& a, const Expression& count, DType dtype) const {
    const Expression shifted = is_left ? a << count : a >> count;
    const Expression emptied =
        is_left || !dtype.is_signed_integer() ? number(0, dtype) : a >> number(dtype.bits() - 1, dtype);
    const auto bits = static_cast<uint64_t>(dtype.bits());
    const Expression& source = count.op() == Op::Convert && dtype.bits() < 32 ? count.operands()[0] : count;
    if (const auto* known = source.as<Literal>()) return known->bits() < bits ? shifted : emptied;
    const DType as_unsigned = DType::integer(dtype.bits(), false);
    return choose(less(convert(count, type_of(as_unsigned)), of_code(bits, as_unsigned)), shifted, emptied);
  }

  Expression cast(const Expression& x, DType from, DType to, CastMode mode) const {
    const DataType type = type_of(to);
    const bool is_nearest = mode.rounding == Rounding::NearestEven;
    if (to.is_bool() || (to.holds(from) && !mode.saturate && (to.is_native() || from.is_bool())))
      return convert(x, type);
    if (to.is_integer() && !from.is_float() && !mode.saturate) return convert(x, type);
    if (to.is_integer() && from.is_float() && mode.rounding == Rounding::TowardZero)
      return to_saturated_integer(x, from, to);
    if (to.is_float() && to.is_native() && is_nearest && !mode.saturate) return convert(x, type);
    if (to.is_float() && !to.is_native() && !is_scale(type) && f32.holds(from)) {
      const Expression wide = from == f32 ? x : convert(x, DataType::Float);
      if (to == bf16 && mode.rounding == Rounding::TowardZero && !mode.saturate) return convert(wide, type);
      if (is_nearest) return to_narrow_float(wide, to, mode.saturate);
    }
    refuse(fmt::format("rocRoller has no such cast from {} to {}", from.name(), to.name()),
           "it converts to narrow floats from f32, to the nearest");
  }

  Expression to_saturated_integer(const Expression& x, DType from, DType to) const {
    const DType wide = from == f64 ? f64 : f32;
    const Expression y = from == wide ? x : convert(x, DataType::Float);
    const double limit = std::ldexp(1, to.bits() - (to.is_signed_integer() ? 1 : 0));
    const Expression inside = choose(equal(y, y), convert(y, type_of(to)), number(0, to));
    return choose(
        at_most(number(limit, wide), y), number(INFINITY, to),
        choose(at_most(y, number(to.is_signed_integer() ? -limit : 0, wide)), number(-INFINITY, to), inside));
  }

  Expression to_narrow_float(Expression x, DType to, bool saturate) const {
    const FloatFormat& format = to.format();
    const Expression largest = number(format.max_value(), f32), least = number(-format.max_value(), f32);
    if (format.specials == Specials::None) {
      x = choose(equal(x, x), x, largest);
    } else if (saturate) {
      x = choose(less(largest, x), largest, choose(less(x, least), least, x));
    } else if (to.bits() == 8) {
      // rocRoller saturates all that is finite, so what should overflow is made infinite first.
      const double half_step = std::ldexp(1, format.max_exponent() - format.mantissa_bits - 1);
      const auto midpoint = static_cast<float>(format.max_value() + half_step);
      const float limit = format.max_code() % 2 == 0 ? midpoint : std::nextafter(midpoint, 0.0F);
      x = choose(both(at_most(literal(-limit), x), at_most(x, literal(limit))), x, x * literal(INFINITY));
    }
    if (to == bf16) {
      // rocRoller truncates, so the rounding is added to the bits first.
      const Expression bits = reinterpret(x, DataType::UInt32);
      const Expression rounded = bits + literal(0x7FFFU) + (bits >> literal(16U) & literal(1U));
      x = choose(equal(x, x), reinterpret(rounded & literal(0xFFFF0000U), DataType::Float), x);
    }
    return convert(x, type_of(to));
  }

  const graph::Function& function_;
  std::vector<Expression> values_;
  F8Mode mode_;
  Span span_;
};

}  // namespace

Exported export_function(const Kernel& function) {
  const runtime::IeeeMode mode;
  const auto callable = std::get<check::Callable>(function.constant().known().value);
  const check::Instance instance = check::instantiate(callable, check::example_arguments(callable, 2));
  if (!std::holds_alternative<check::TensorArgument>(instance.result.value) ||
      !instance.fixed_leaves.empty()) {
    throw CompileError(
        fmt::format("cannot export {}: it must compute one scalar from scalars, but its type is {}",
                    function.name(), instance.signature));
  }
  return Exporter(*instance.function).run();
}

}  // namespace nybble::rocroller
