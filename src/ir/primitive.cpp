#include "ir/primitive.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>
#include <type_traits>

#include "formats/scalar.h"
#include "nybble/error.h"

namespace nybble {
namespace {

using enum Primitive;

constexpr bool yes = true;
constexpr bool no = false;

// clang-format off
constexpr std::pair<Primitive, PrimitiveRow> table[] = {
  //                   name                   arity floats integers bool gives_bool commutes cost
  {Add,               {"add",                 2,    yes,   yes,     no,  no,        yes,     1}},
  {Sub,               {"sub",                 2,    yes,   yes,     no,  no,        no,      1}},
  {Mul,               {"mul",                 2,    yes,   yes,     no,  no,        yes,     1}},
  {Div,               {"div",                 2,    yes,   no,      no,  no,        no,      8}},
  {FloorDiv,          {"floor_div",           2,    no,    yes,     no,  no,        no,      40}},
  {Mod,               {"mod",                 2,    no,    yes,     no,  no,        no,      40}},
  {Fmod,              {"fmod",                2,    yes,   no,      no,  no,        no,      100}},
  {Neg,               {"neg",                 1,    yes,   yes,     no,  no,        no,      1}},
  {Abs,               {"abs",                 1,    yes,   yes,     no,  no,        no,      1}},
  {Min,               {"min",                 2,    yes,   yes,     no,  no,        yes,     3}},
  {Max,               {"max",                 2,    yes,   yes,     no,  no,        yes,     3}},
  {Sqrt,              {"sqrt",                1,    yes,   no,      no,  no,        no,      10}},
  {Fma,               {"fma",                 3,    yes,   no,      no,  no,        no,      1}},
  {RoundEven,         {"round_even",          1,    yes,   no,      no,  no,        no,      1}},
  {Floor,             {"floor",               1,    yes,   no,      no,  no,        no,      1}},
  {Ceil,              {"ceil",                1,    yes,   no,      no,  no,        no,      1}},
  {Trunc,             {"trunc",               1,    yes,   no,      no,  no,        no,      1}},
  {Equal,             {"equal",               2,    yes,   yes,     yes, yes,       yes,     1}},
  {NotEqual,          {"not_equal",           2,    yes,   yes,     yes, yes,       yes,     1}},
  {Less,              {"less",                2,    yes,   yes,     no,  yes,       no,      1}},
  {LessEqual,         {"less_equal",          2,    yes,   yes,     no,  yes,       no,      1}},
  {And,               {"and",                 2,    no,    yes,     yes, no,        yes,     1}},
  {Or,                {"or",                  2,    no,    yes,     yes, no,        yes,     1}},
  {Xor,               {"xor",                 2,    no,    yes,     yes, no,        yes,     1}},
  {Not,               {"not",                 1,    no,    yes,     yes, no,        no,      1}},
  {ShiftLeft,         {"shift_left",          2,    no,    yes,     no,  no,        no,      1}},
  {ShiftRight,        {"shift_right",         2,    no,    yes,     no,  no,        no,      1}},
  {CountLeadingZeros, {"count_leading_zeros", 1,    no,    yes,     no,  no,        no,      2}},
  {CountOnes,         {"count_ones",          1,    no,    yes,     no,  no,        no,      2}},
  {Select,            {"select",              3,    yes,   yes,     yes, no,        no,      1}},
};
// clang-format on
static_assert(std::size(table) == static_cast<size_t>(Select) + 1 &&
              std::ranges::is_sorted(table, {}, &std::pair<Primitive, PrimitiveRow>::first));

[[noreturn]] void undefined(Primitive primitive, DType dtype) {
  throw InternalError(fmt::format("{} is not defined on {}", row_of(primitive).name, dtype.name()));
}

template <typename Float>
uint64_t evaluate_float(Primitive primitive, DType dtype, std::span<const uint64_t> operands) {
  using Code = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  constexpr Code sign = Code{1} << (8 * sizeof(Code) - 1);
  const auto value = [&](size_t i) { return std::bit_cast<Float>(static_cast<Code>(operands[i])); };
  const auto code = [](Float result) { return std::bit_cast<Code>(result); };
  const Float a = value(0);
  const Float b = operands.size() > 1 ? value(1) : 0;
  switch (primitive) {
    case Add: return code(a + b);
    case Sub: return code(a - b);
    case Mul: return code(a * b);
    case Div: return code(a / b);
    case Fmod: return code(std::fmod(a, b));
    case Neg: return code(a) ^ sign;
    case Abs: return code(a) & ~sign;
    // Equal values differ at most in the sign of a zero.
    case Min: return a == b ? code(a) | code(b) : code(a < b || std::isnan(a) ? a : b);
    case Max: return a == b ? code(a) & code(b) : code(a > b || std::isnan(a) ? a : b);
    case Sqrt: return code(std::sqrt(a));
    case Fma: return code(std::fma(a, b, value(2)));
    case RoundEven: return code(std::nearbyint(a));
    case Floor: return code(std::floor(a));
    case Ceil: return code(std::ceil(a));
    case Trunc: return code(std::trunc(a));
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    case LessEqual: return a <= b;
    case FloorDiv:
    case Mod:
    case And:
    case Or:
    case Xor:
    case Not:
    case ShiftLeft:
    case ShiftRight:
    case CountLeadingZeros:
    case CountOnes:
    case Select: break;
  }
  undefined(primitive, dtype);
}

/// Computes in 128 bits, which hold every operand, quotient and shift of any integer dtype.
__int128 evaluate_integer(Primitive primitive, DType dtype, std::span<const uint64_t> operands) {
  const auto value = [&](uint64_t code) {
    return dtype.is_signed_integer() ? __int128{to_integer(code, dtype)} : __int128{code};
  };
  const __int128 a = value(operands.front());
  const __int128 b = value(operands.back());
  const auto floor_div = [&] { return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0); };
  const int count = b < 0 || b > dtype.bits() ? dtype.bits() : static_cast<int>(b);
  switch (primitive) {
    case Add: return a + b;
    case Sub: return a - b;
    case Mul: return operands[0] * operands[1];
    case FloorDiv: return b == 0 ? 0 : floor_div();
    case Mod: return b == 0 ? 0 : a - b * floor_div();
    case Neg: return -a;
    case Abs: return a < 0 ? -a : a;
    case Min: return std::min(a, b);
    case Max: return std::max(a, b);
    case Equal: return a == b;
    case NotEqual: return a != b;
    case Less: return a < b;
    case LessEqual: return a <= b;
    case And: return a & b;
    case Or: return a | b;
    case Xor: return a ^ b;
    case Not: return dtype.is_bool() ? a ^ 1 : ~a;
    case ShiftLeft: return a << count;
    case ShiftRight: return a >> count;
    case CountLeadingZeros: return dtype.bits() - static_cast<int>(std::bit_width(operands[0]));
    case CountOnes: return std::popcount(operands[0]);
    case Div:
    case Fmod:
    case Sqrt:
    case Fma:
    case RoundEven:
    case Floor:
    case Ceil:
    case Trunc:
    case Select: break;
  }
  undefined(primitive, dtype);
}

}  // namespace

const PrimitiveRow& row_of(Primitive primitive) { return table[static_cast<size_t>(primitive)].second; }

uint64_t evaluate(Primitive primitive, DType dtype, std::span<const uint64_t> operands) {
  if (primitive == Select) return operands[0] != 0 ? operands[1] : operands[2];
  if (dtype == f32) return evaluate_float<float>(primitive, dtype, operands);
  if (dtype == f64) return evaluate_float<double>(primitive, dtype, operands);
  if (!dtype.is_integer() && !dtype.is_bool()) undefined(primitive, dtype);
  return static_cast<uint64_t>(evaluate_integer(primitive, dtype, operands)) & low_bits(dtype.bits());
}

uint64_t identity_of(Primitive primitive, DType dtype) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (primitive == Add || primitive == Or) return 0;
  if (primitive == Mul) return from_double(1, dtype);
  if (primitive == And) return dtype.is_bool() ? 1 : low_bits(dtype.bits());
  // Into an integer dtype an infinity saturates.
  if (primitive == Min) return from_double(infinity, dtype);
  if (primitive == Max) return dtype.is_bool() ? 0 : from_double(-infinity, dtype);
  throw InternalError(fmt::format("{} has no identity", row_of(primitive).name));
}

}  // namespace nybble
