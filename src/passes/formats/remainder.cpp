// C's `fmod`, by long division with digits of 20 bits. A digit times the divisor comes off exactly in one
// multiply-add, and most quotients have a single digit.
#include <cmath>

#include "passes/formats/formats.h"

namespace nybble::formats {

Value remainder(Value a, Value b) {
  constexpr double radix = 0x1p20;
  tile::Builder& builder = *a.builder;
  const Value divisor = apply(Primitive::Abs, b);
  const Value dividend = apply(Primitive::Abs, a);
  const Value is_defined = (dividend < HUGE_VAL) & (divisor > 0);
  const tile::Variable rest = builder.variable(select(is_defined, dividend, std::nan("")));
  builder.loop_while(
      [&] { return any(rest.get() >= divisor); },
      [&] {
        const Value left = rest.get();
        const tile::Variable place = builder.variable(divisor);
        const auto is_short = [&] { return place.get() * radix <= left; };
        builder.loop_while([&] { return any(is_short()); },
                           [&] { place.set(select(is_short(), place.get() * radix, place.get())); });
        const Value part = place.get();
        // Rounding may leave the digit one too large.
        const Value digit = apply(Primitive::Trunc, apply(Primitive::Div, left, part));
        const Value less = builder.map(Primitive::Fma, {apply(Primitive::Neg, digit), part, left});
        rest.set(select(left >= divisor, select(less < 0, less + part, less), left));
      });
  return with_sign_of(rest.get(), a);
}

}  // namespace nybble::formats
