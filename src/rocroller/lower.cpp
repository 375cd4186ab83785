#include "rocroller/lower.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <unordered_map>

#include "formats/scalar.h"
#include "nybble/error.h"
#include "rocroller/ops.h"
#include "rocroller/types.h"

namespace nybble::rocroller {
namespace {

using enum DataType;

/// A variable of the function.
struct Variable {
  std::string name;
  VariableType type;
  bool has_lanes = false;  // Its last axis holds the elements of packs, against which one value broadcasts.
};

struct Result : Variable {
  RegisterType register_type;
  bool is_from_placeholder;  // So it may be a register of many values, and not one value for each launch.
};

bool is_integer(VariableType type) { return !type.is_pointer() && type.dtype().is_integer(); }
bool is_truth(VariableType type) { return type.dtype().is_bool(); }
bool is_real(VariableType type) { return type.dtype().is_float(); }
bool is_complex(VariableType type) { return type.dtype().kind() == DTypeKind::Complex; }

/// The steps, each of which knows only its operands. They throw `CompileError` for types that have no
/// meaning.
class Steps {
 public:
  explicit Steps(F8Mode mode) : mode_(mode) {}

  const std::string& body() const { return body_; }
  std::string dtype(VariableType type) const { return fmt::format("ny.{}", type.dtype(mode_).name()); }

  template <class... Arguments>
  Variable let(VariableType type, bool has_lanes, fmt::format_string<Arguments...> text,
               Arguments&&... arguments) {
    Variable variable{fmt::format("_{}", ++count_), type, has_lanes || type.element_count() > 1};
    body_ +=
        fmt::format("    {} = {}\n", variable.name, fmt::format(text, std::forward<Arguments>(arguments)...));
    return variable;
  }

  static void require(bool holds, std::string_view what, VariableType found) {
    if (!holds) throw CompileError(fmt::format("this takes {}, not {}", what, found.to_string()));
  }

  /// Gives the operands that have no lanes a last axis of 1, if another has them. Returns whether one has.
  static bool align(std::span<Variable> operands) {
    if (std::ranges::none_of(operands, &Variable::has_lanes)) return false;
    for (Variable& operand : operands) {
      if (!operand.has_lanes) operand.name += "[..., None]";
      operand.has_lanes = true;
    }
    return true;
  }

  Variable constant(const Literal& literal) {
    const VariableType type = literal.type;
    if (type.is_pointer()) {
      return let(type, true, "ny.array([{}], ny.u32)",
                 fmt::join(std::span(literal.words).first(type.element_count()), ", "));
    }
    if (is_real(type)) return let(type, false, "_of_bits(ny.u64({:#x}), {})", literal.bits(), dtype(type));
    return let(
        type, false, "{}({})", dtype(type),
        is_truth(type) ? std::to_string(literal.bits()) : code_to_string(literal.bits(), type.dtype()));
  }

  /// As a C++ cast, to the type's element.
  Variable convert(const Variable& x, VariableType target) {
    const VariableType type = unpacked(target);
    if (unpacked(x.type) == type) return {x.name, type, x.has_lanes};
    require(!is_descriptor(x.type) && (!is_complex(x.type) || is_complex(type)), "a real number", x.type);
    if (is_truth(type)) return let(type, x.has_lanes, "ny.bool({})", x.name);
    if (!is_real(type) || type == Float || type == Double)
      return let(type, x.has_lanes, "{}({})", dtype(type), x.name);

    std::string wide = convert(x, Float).name;
    if (is_scale(type.data) && type != E8M0) wide = fmt::format("ny.abs({})", wide);
    if (type == Half) return let(type, x.has_lanes, "ny.f16({})", wide);
    if (type == BFloat16) return let(type, x.has_lanes, "_to_bfloat16({})", wide);
    if (type == E8M0) return let(type, x.has_lanes, "_of_bits(_unsigned({}) >> 23, {})", wide, dtype(type));
    if (row_of(type.data).bits < 8) return let(type, x.has_lanes, "_to_finite({}, {})", wide, dtype(type));
    return to_eight_bits({wide, Float, x.has_lanes}, type, "");
  }

  /// Finite values saturate, and the others keep to special codes.
  Variable to_eight_bits(const Variable& x, VariableType type, std::string_view options) {
    const FloatFormat format = type.dtype(mode_).format();
    const bool has_infinity = format.specials == Specials::Ieee;
    const uint64_t nan = has_infinity ? 0x7F : format.nan_code();
    return let(type, x.has_lanes, "_keep_specials({0}, ny.cast({0}, {1}, saturate=True{2}), {3:#x}, {4:#x})",
               x.name, dtype(type), options, has_infinity ? format.infinity_code() : nan, nan);
  }

  Variable binary(Op op, Variable left, Variable right) {
    Variable both[] = {std::move(left), std::move(right)};
    const bool lanes = align(both);
    const auto& [a, b] = both;
    for (const Variable& each : both) require(!is_descriptor(each.type), "numbers", each.type);
    if (is_comparison(op)) return compare(op, a, b);
    if (op >= Op::ShiftL && op <= Op::ArithmeticShiftR) return shift(op, a, b);
    if (op == Op::LogicalAnd || op == Op::LogicalOr) {
      return let(Bool, lanes, "ny.bool({}) {} ny.bool({})", a.name, row_of(op).symbol[0], b.name);
    }
    if (a.type.is_pointer() || b.type.is_pointer()) return move_pointer(op, a, b);

    const VariableType type = unpacked(promote(a.type, b.type));
    for (const Variable& each : both)
      require(unpacked(each.type) != E8M0, "numbers other than a scale", each.type);
    const bool is_integral = is_integer(type) || is_truth(type);
    require(is_integral || op <= Op::Multiply || op == Op::Divide, "integers", type);
    // C++ computes on bool as int, and on narrow floats as float.
    const VariableType working = is_truth(type) ? Int32 : is_real(type) && type != Double ? Float : type;
    const std::string x = convert(a, working).name, y = convert(b, working).name;
    const std::string_view function = op == Op::MultiplyHigh            ? "_multiply_high"
                                      : op == Op::Modulo                ? "ny.fmod"
                                      : op == Op::Divide && is_integral ? "_divide"
                                                                        : "";
    return convert(function.empty() ? let(working, lanes, "{} {} {}", x, row_of(op).symbol, y)
                                    : let(working, lanes, "{}({}, {})", function, x, y),
                   type);
  }

  Variable unary(Op op, const Variable& x) {
    const VariableType type = unpacked(x.type);
    const auto call = [&](std::string_view function, VariableType result) {
      return let(result, x.has_lanes, "{}({})", function, x.name);
    };
    switch (op) {
      case Op::Negate:
        if (type == E8M0)
          return let(type, x.has_lanes, "_of_bits(254 - _unsigned({}), {})", x.name, dtype(type));
        require(!type.is_pointer() && row_of(type.data).is_signed, "a signed number", type);
        if (is_real(type) && row_of(type.data).bits < 32) return flip_sign(x, type);
        return call("-", type);
      case Op::BitwiseNegate:
        require(is_integer(type) || is_mask(type), "an integer", type);
        return call("~", type);
      case Op::LogicalNot: return convert(call("~ny.bool", Bool), type);
      case Op::Exponential:
      case Op::Exponential2:
        require(type == Float, "a Float", type);
        // By way of f64 the result is nearly always the nearest, as the C library's is.
        return let(type, x.has_lanes, "ny.f32(ny.{}(ny.f64({})))", op == Op::Exponential ? "exp" : "exp2",
                   x.name);
      case Op::RandomNumber:
        require(type == UInt32 || type == UInt64, "an unsigned integer", type);
        return call("_random_number", type);
      case Op::MagicMultiple:
        require(type == UInt32 || type == Int32 || type == Int64, "a UInt32, an Int32 or an Int64", type);
        return call("_magic_multiple", type);
      case Op::MagicShifts:
        require(is_integer(type), "an integer", type);
        return let(Int32, x.has_lanes, "_magic_shifts(ny.u32({}))", x.name);
      case Op::MagicShiftAndSign:
        require(type == Int32 || type == Int64, "an Int32 or an Int64", type);
        return call("_magic_shift_and_sign", UInt32);
      default: throw InternalError("not a unary node");
    }
  }

  /// An expression for the tuple of a value's 32-bit words.
  static std::string words(const Variable& x) {
    require(!is_mask(x.type), "a value with bits of its own, which a lane of a mask lacks", x.type);
    return fmt::format("_words({}, {})", x.name, x.type.element_count());
  }

  /// `sources` are those of the words. Lanes that they did not pack stay.
  Variable of_words(const std::string& words, VariableType type, std::span<const Variable> sources) {
    require(!is_mask(type) && !is_unknown(type), "a type with bits of its own", type);
    const bool has_lanes = std::ranges::any_of(
        sources, [](const Variable& each) { return each.has_lanes && each.type.element_count() == 1; });
    return let(type, has_lanes, "_of_words({}, {}, {})", words, dtype(type), type.element_count());
  }

 private:
  Variable flip_sign(const Variable& x, VariableType type) {
    const DType element = type.dtype(mode_);
    // In a format without -0, flipping the bit would turn zero into NaN.
    if (element.format().specials == Specials::NanNegativeZero)
      return let(type, x.has_lanes, "{}(-{})", dtype(type), x.name);
    return let(type, x.has_lanes, "_of_bits(_unsigned({}) ^ {:#x}, {})", x.name, 1 << (element.bits() - 1),
               dtype(type));
  }

  Variable compare(Op op, const Variable& a, const Variable& b) {
    VariableType common = UInt64;
    if (is_complex(a.type)) {
      require(op >= Op::Equal, "real numbers", a.type);
      common = promote(a.type, b.type);
    } else if (is_real(a.type) || is_real(b.type)) {
      common = a.type == Double || b.type == Double ? Double : Float;
    } else if (!a.type.is_pointer() && !b.type.is_pointer()) {
      const auto widened = [](VariableType type) {
        return type.dtype().bits() < 32 ? Int32 : type == Raw32 ? UInt32 : type;
      };
      common = promote(widened(a.type), widened(b.type));
    }
    const std::string x = convert(a, common).name, y = convert(b, common).name;
    return let(Bool, a.has_lanes, "{} {} {}", x, row_of(op).symbol, y);
  }

  Variable shift(Op op, const Variable& a, const Variable& b) {
    const VariableType type = unpacked(a.type);
    require(is_integer(type), "an integer", type);
    require(is_integer(b.type) || is_truth(b.type), "an integer count", b.type);
    if (op != Op::LogicalShiftR) {
      return let(type, a.has_lanes, "{} {} {}({})", a.name, row_of(op).symbol, dtype(type), b.name);
    }
    return let(type, a.has_lanes, "{0}(ny.u{1}({2}) >> ny.u{1}({3}))", dtype(type), type.dtype().bits(),
               a.name, b.name);
  }

  Variable move_pointer(Op op, const Variable& a, const Variable& b) {
    const Variable& pointer = a.type.is_pointer() ? a : b;
    const Variable& other = a.type.is_pointer() ? b : a;
    require(op == Op::Add || (op == Op::Subtract && a.type.is_pointer()), "numbers", pointer.type);
    const int step = VariableType(pointer.type.data).bytes();
    require(step > 0, "a pointer to some type", pointer.type);
    // An address in LDS starts at zero.
    const std::string_view guard = pointer.type.pointer == PointerType::PointerGlobal ? "_not_null" : "";
    if (other.type.is_pointer()) {
      return let(Int64, a.has_lanes, "_divide(ny.i64({0}({1})) - ny.i64({0}({2})), ny.i64({3}))", guard,
                 a.name, b.name, step);
    }
    require(is_integer(other.type) || is_truth(other.type), "an integer", other.type);
    return let(pointer.type, a.has_lanes, "{}({}) {} {}({}) * {}", guard, pointer.name, row_of(op).symbol,
               dtype(pointer.type), other.name, step);
  }

  F8Mode mode_;
  std::string body_;
  int count_ = 0;
};

class Lowering {
 public:
  Lowering(std::span<const Input> inputs, const Settings& settings)
      : steps_(settings.f8_mode), wavefront_size_(settings.wavefront_size == 32 ? 32 : 64) {
    for (const Input& input : inputs) {
      if (is_unknown(input.type)) {
        refuse(input.leaf, fmt::format("`{}` has no type of its own, so it must be given one", input.name));
      }
      const int count = input.type.element_count();
      parameters_.push_back(fmt::format("{}: {}[...]", input.name, steps_.dtype(input.type)));
      const Variable variable = count == 1
                                    ? Variable{input.name, input.type}
                                    : steps_.let(input.type, true, "_pack({}, {}, False)", input.name, count);
      results_.emplace(input.leaf, Result{variable, type_of_input(input.leaf, input.type).register_type,
                                          input.leaf.op() != Op::CommandArgument});
    }
  }

  Lowered run(const Expression& root) {
    if (!root) throw CompileError("the null expression has no value");
    const Result& result = lower(root);
    return {fmt::format("def expression({}):\n{}    return {}\n", fmt::join(parameters_, ", "), steps_.body(),
                        result.name),
            result.type};
  }

 private:
  const Result& lower(const Expression& node) {
    if (const auto found = results_.find(node); found != results_.end()) return found->second;
    std::vector<const Result*> operands;
    for (const Expression& operand : node.operands()) {
      if (!operand) refuse(node, "an operand is null, and has no value");
      operands.push_back(&lower(operand));
    }
    return finish(node, operands);
  }

  // Apart from `lower`, which recurses, to keep its frame small.
  [[gnu::noinline]] const Result& finish(const Expression& node, std::span<const Result* const> operands) {
    std::vector<Variable> variables;
    std::vector<ResultType> types;
    bool is_from_placeholder = false;
    for (const Result* operand : operands) {
      variables.push_back(*operand);
      types.push_back({operand->register_type, operand->type});
      is_from_placeholder |= operand->is_from_placeholder;
    }
    ResultType type = type_of_node(node, types, wavefront_size_);
    if (node.op() == Op::MatrixMultiply || node.op() == Op::ScaledMatrixMultiply) type.type = types[2].type;
    try {
      Variable variable = apply(node, variables, type.type, is_from_placeholder);
      variable.type = type.type;
      return results_.emplace(node, Result{variable, type.register_type, is_from_placeholder}).first->second;
    } catch (const Error& error) {
      refuse(node, error.what());
    }
  }

  Variable apply(const Expression& node, std::vector<Variable>& in, VariableType type,
                 bool is_from_placeholder) {
    switch (const Op op = node.op()) {
      case Op::Literal:
      case Op::RegisterValue: return steps_.constant(*node.as<Literal>());
      case Op::KernelArgument:
        Steps::require(in[0].type == type, "an expression of type " + type.to_string(), in[0].type);
        return in[0];
      case Op::ToScalar: return in[0];
      case Op::AddShiftL: return steps_.binary(Op::ShiftL, steps_.binary(Op::Add, in[0], in[1]), in[2]);
      case Op::ShiftLAdd: return steps_.binary(Op::Add, steps_.binary(Op::ShiftL, in[0], in[1]), in[2]);
      case Op::MultiplyAdd: return steps_.binary(Op::Add, steps_.binary(Op::Multiply, in[0], in[1]), in[2]);
      case Op::Conditional: {
        Steps::require(is_truth(in[0].type) || is_integer(in[0].type), "a Bool or an integer", in[0].type);
        const bool lanes = Steps::align(in);
        return steps_.let(type, lanes, "ny.where(ny.bool({}), {}, {})", in[0].name, in[1].name, in[2].name);
      }
      case Op::Convert: {
        Variable elements = steps_.convert(in[0], type);
        if (type.element_count() == 1) return elements;
        return steps_.let(type, true, "_pack({}, {}, {})", elements.name, type.element_count(),
                          elements.has_lanes || is_from_placeholder ? "False" : "True");
      }
      case Op::SRConvertFP8:
      case Op::SRConvertBF8:
        Steps::require(in[0].type == Float, "a Float", in[0].type);
        Steps::require(is_integer(in[1].type), "an integer seed", in[1].type);
        Steps::align(in);
        return steps_.to_eight_bits(in[0], type,
                                    fmt::format(R"(, rounding="stochastic", seed={})", in[1].name));
      case Op::Reinterpret:
        Steps::require(in[0].type.bytes() == type.bytes(), fmt::format("a value of {} bytes", type.bytes()),
                       in[0].type);
        return steps_.of_words(Steps::words(in[0]), type, in);
      case Op::BitFieldExtract: return extract(*node.as<BitFieldExtract>(), in[0]);
      case Op::BitfieldCombine: return combine(*node.as<BitfieldCombine>(), in);
      case Op::Concatenate: {
        std::string words;
        for (const Variable& each : in) words += fmt::format("*{}, ", Steps::words(each));
        return steps_.of_words("(" + words + ")", type, in);
      }
      case Op::MatrixMultiply:
      case Op::ScaledMatrixMultiply: return multiply_matrices(in);
      default: return in.size() == 1 ? steps_.unary(op, in[0]) : steps_.binary(op, in[0], in[1]);
    }
  }

  static void require_field(uint64_t offset, uint64_t width, VariableType type) {
    if (offset + width <= 8U * type.bytes()) return;
    throw CompileError(fmt::format("{} bits from bit {} do not fit in {}", width, offset, type.to_string()));
  }

  Variable extract(const BitFieldExtract& field, const Variable& x) {
    const VariableType type = field.type;
    require_field(field.offset, field.width, x.type);
    require_field(0, field.width, type);
    Steps::require(type.bytes() <= std::min(x.type.bytes(), 8),
                   "a value as wide as the result, which has at most 64 bits", x.type);
    const bool is_signed = x.type.element_count() == 1 && x.type.dtype().is_signed_integer();
    return steps_.of_words(fmt::format("_extract({}, {}, {}, {})", Steps::words(x), field.offset, field.width,
                                       is_signed ? "True" : "False"),
                           type, {&x, 1});
  }

  Variable combine(const BitfieldCombine& field, std::span<const Variable> in) {
    require_field(field.source_offset, field.width, in[0].type);
    require_field(field.destination_offset, field.width, in[1].type);
    Steps::require(in[0].type.bytes() <= 8, "a source of at most 64 bits", in[0].type);
    const bool skips_source_mask = field.source_is_zero == true && in[0].type.bytes() <= 4;
    return steps_.of_words(fmt::format("_combine({}, {}, {}, {}, {}, {}, {})", Steps::words(in[0]),
                                       Steps::words(in[1]), field.source_offset, field.destination_offset,
                                       field.width, skips_source_mask ? "True" : "False",
                                       field.destination_is_zero == true ? "True" : "False"),
                           in[1].type, in);
  }

  Variable multiply_matrices(std::vector<Variable>& in) {
    for (const Variable& each : in) {
      Steps::require(is_real(each.type) || is_integer(each.type), "matrices of real numbers", each.type);
    }
    const VariableType type = in[2].type;
    const bool is_scaled = in.size() == 5;
    for (size_t side = 0; is_scaled && side < 2; side++) {
      // An integer scale is an E8M0 code, as the instruction reads it.
      const Variable& scale = in[3 + side];
      in[side] =
          steps_.let(Double, false, "_scaled({}, {}, {})", in[side].name,
                     is_integer(scale.type) ? fmt::format("_of_bits({}, {})", scale.name, steps_.dtype(E8M0))
                                            : scale.name,
                     side == 0 ? -1 : -2);
    }
    const VariableType accumulator = is_integer(type) ? Int32 : is_scaled || type == Double ? Double : Float;
    return steps_.convert(steps_.let(accumulator, false, "_multiply_matrices({}, {}, {}, {})", in[0].name,
                                     in[1].name, in[2].name, steps_.dtype(accumulator)),
                          type);
  }

  Steps steps_;
  int wavefront_size_;
  std::vector<std::string> parameters_;
  std::unordered_map<Expression, Result> results_;
};

}  // namespace

Lowered lower(const Expression& expression, std::span<const Input> inputs, const Settings& settings) {
  return Lowering(inputs, settings).run(expression);
}

}  // namespace nybble::rocroller
