#include <cmath>
#include <map>

#include "formats/scalar.h"
#include "passes/formats/formats.h"
#include "passes/formats/narrowing.h"
#include "passes/passes.h"

namespace nybble::formats {
namespace {

int64_t least_of(DType dtype) { return dtype.is_signed_integer() ? ~low_mask(dtype.bits() - 1) : 0; }
int magnitude_bits(DType dtype) { return dtype.bits() - (dtype.is_signed_integer() ? 1 : 0); }
int64_t greatest_of(DType dtype) { return dtype == u64 ? -1 : low_mask(magnitude_bits(dtype)); }

/// A whole number, still as a float.
Value round_whole(const Request& request, Value source) {
  const Value truncated = apply(Primitive::Trunc, source);
  const Value fraction = apply(Primitive::Abs, source - truncated);
  const auto away_if = [&](Value condition) {
    return select(condition, truncated + with_sign_of(source.like(1), source), truncated);
  };
  switch (request.mode.rounding) {
    case Rounding::NearestEven: return apply(Primitive::RoundEven, source);
    case Rounding::NearestAway: return away_if(fraction >= 0.5);
    case Rounding::Up: return apply(Primitive::Ceil, source);
    case Rounding::Down: return apply(Primitive::Floor, source);
    case Rounding::Odd:
      return away_if((fraction > 0) & equal(apply(Primitive::Trunc, truncated * 0.5) * 2, truncated));
    case Rounding::Stochastic:
      return away_if(fraction.convert(f64) * 0x1p32 >= (~request.random).convert(f64) + 1);
    case Rounding::TowardZero: break;
  }
  return source;
}

Value float_to_integer(const Request& request, Value source) {
  const DType to = request.to;
  Value whole = round_whole(request, source);
  whole = max(select(differ(whole, whole), 0, whole), least_of(to));
  if (to.bits() < 32) return min(whole, greatest_of(to)).convert(i32);
  // The greatest integer is not a float, but the one after it is.
  return select(whole >= std::ldexp(1.0, magnitude_bits(to)), greatest_of(to), whole.convert(to));
}

Value clamp_integer(Value source, DType to) {
  if (least_of(to) > least_of(source.dtype())) source = max(source, least_of(to));
  return magnitude_bits(to) < magnitude_bits(source.dtype()) ? min(source, greatest_of(to)) : source;
}

/// The same number in a native dtype.
Value widen(const Target& target, Value source) {
  const DType from = source.dtype();
  if (from.is_bool()) return source.convert(u8);
  if (from.is_native()) return source;
  if (from.is_float()) return decode(target, source);
  return from.is_signed_integer() ? (source.as(i8) ^ 8) - 8 : source.as(u8);
}

Value integer_to_float(const Request& request, Value source) {
  const DType from = source.dtype();
  if (from.bits() <= 16) return encode(request, source.convert(i32).convert(f32));
  if (request.to.is_native() && request.mode.rounding == Rounding::NearestEven)
    return source.convert(request.to);
  return encode(request, from.bits() == 32 ? source.convert(f64) : source);
}

Value lower_cast(const Request& request, Value source) {
  const DType to = request.to;
  if (source.dtype() == to && (to.is_bool() || to.is_integer())) return source;
  if (source.dtype() == bf16 && to.is_float()) {
    if (const Value code = encode_by_table(request, source)) return code;
  }
  source = widen(request.target, source);
  if (to.is_bool()) return differ(source, 0);
  if (to.is_float())
    return source.dtype().is_float() ? encode(request, source) : integer_to_float(request, source);

  const bool is_in_range = source.dtype().is_float() || request.mode.saturate;
  if (source.dtype().is_float()) {
    source = float_to_integer(request, source);
  } else if (request.mode.saturate) {
    source = clamp_integer(source, to);
  }
  if (!to.is_native()) return (source.convert(u8) & low_mask(to.bits())).as(to);
  // Narrowing by saturation is the cheaper instruction.
  const bool saturates = is_in_range && to.is_signed_integer() && source.dtype().is_signed_integer();
  return saturates ? saturate(request.target, source, to) : source.convert(to);
}

class CastLowering {
 public:
  explicit CastLowering(const Target& target) : target_(target) {}

  Value operator()(tile::Builder& builder, const tile::Instruction& instruction) {
    if (instruction.op == tile::Op::Map && instruction.primitive == Primitive::Fmod)
      return remainder({&builder, instruction.operands[0]}, {&builder, instruction.operands[1]});
    if (instruction.op != tile::Op::Cast) return {};
    Value source{&builder, instruction.operands[0]};
    const Value random = instruction.operands.size() > 1 ? Value{&builder, instruction.operands[1]} : Value{};
    if (const auto known = decoded_.find(source.id); known != decoded_.end()) source = known->second;
    const Request request{target_, instruction.type.dtype, instruction.mode, random,
                          !instruction.numbers.empty()};
    const Value result = lower_cast(request, source);
    // If the code is only decoded again, it is never made.
    if (source.dtype().is_float() && request.to.is_float() && !request.to.is_native() && !result.code()) {
      if (const Value rounded = round_in_place(request, widen(target_, source)))
        decoded_[result.id] = rounded;
    }
    return result;
  }

 private:
  const Target& target_;
  std::map<tile::Id, Value> decoded_;
};

}  // namespace
}  // namespace nybble::formats

namespace nybble {

void lower_formats(tile::Program& program) {
  for (tile::Function& function : program.functions) {
    formats::CastLowering lowering(program.target);
    function = rewrite(function, std::ref(lowering));
  }
}

}  // namespace nybble
