#include <cmath>

#include "passes/formats/formats.h"
#include "passes/gpu/emit/launch.h"

namespace nybble::gpu {
namespace {

using tile::Value;

/// Long division. Each difference is of two numbers within a factor of two, and so is exact.
Value remainder(Value a, Value b) {
  tile::Builder& builder = *a.builder;
  const Value divisor = apply(Primitive::Abs, b);
  const Value dividend = apply(Primitive::Abs, a);
  const Value is_defined = (dividend < HUGE_VAL) & (divisor > 0);
  const tile::Variable rest = builder.variable(dividend);
  builder.branch(is_defined & (divisor <= dividend), [&] {
    const tile::Variable multiple = builder.variable(divisor);
    builder.loop_while([&] { return multiple.get() * 2 <= dividend; },
                       [&] { multiple.set(multiple.get() * 2); });
    builder.loop_while([&] { return multiple.get() >= divisor; },
                       [&] {
                         const Value left = rest.get();
                         const Value part = multiple.get();
                         rest.set(select(part <= left, left - part, left));
                         multiple.set(part * 0.5);
                       });
  });
  return select(is_defined, formats::with_sign_of(rest.get(), a), std::nan(""));
}

Value replace(tile::Builder& builder, const tile::Instruction& instruction) {
  if (instruction.op != tile::Op::Map || instruction.primitive != Primitive::Fmod) return {};
  const Value a{&builder, instruction.operands[0]};
  const Value b{&builder, instruction.operands[1]};
  std::vector<Value> lanes;
  for (int lane = 0; lane < instruction.type.lanes; ++lane)
    lanes.push_back(remainder(a.lane(lane), b.lane(lane)));
  return builder.concatenate(lanes);
}

}  // namespace

void lower_remainders(tile::Program& device) {
  for (tile::Function& function : device.functions) function = rewrite(function, replace);
}

}  // namespace nybble::gpu
