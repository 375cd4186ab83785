#include "passes/emit/accumulator.h"

#include <algorithm>

namespace nybble::emit {
namespace {

/// Makes the bits of floats sort as signed integers, and back again.
Value flip_negatives(Value bits) {
  const int sign = bits.dtype().bits() - 1;
  return select(bits < 0, bits ^ ((uint64_t{1} << sign) - 1), bits);
}

}  // namespace

Accumulator::Accumulator(const plan::Stage& stage, const plan::Store& store)
    : store(store), dtype(stage[store.value].dtype), element_(dtype) {
  if (dtype.is_bool()) dtype = u8;
  if (!dtype.is_float() || (store.combine != Primitive::Max && store.combine != Primitive::Min)) return;
  const plan::Expr& source = stage[store.value];
  const bool is_magnitude = source.kind == plan::Expr::Kind::Map && source.primitive == Primitive::Abs;
  form_ = is_magnitude && store.combine == Primitive::Max ? Form::Magnitude : Form::SortKey;
  dtype = DType::integer(dtype.bits(), true);
}

/// NaNs sort at both ends. Adding this wraps those at the losing end round to the winning one.
int64_t Accumulator::nan_shift() const {
  const int64_t nans = (int64_t{1} << element_.format().mantissa_bits) - 1;
  return store.combine == Primitive::Max ? -nans : nans;
}

Value Accumulator::identity(tile::Builder& builder, int lanes) const {
  return enter(builder.constant({element_}, identity_of(store.combine, element_))).spread(lanes);
}

Value Accumulator::enter(Value element) const {
  if (form_ == Form::SortKey) return flip_negatives(element.as(dtype)) + nan_shift();
  return form_ == Form::Magnitude ? element.as(dtype) : element.convert(dtype);
}

Value Accumulator::terms(const Body& body, const Vector& vector) const {
  const Value entered = enter(body[store.value]);
  return vector.count ? select(vector.mask(dtype), entered, identity(*entered.builder, 1)) : entered;
}

Value Accumulator::leave(Value total) const {
  if (form_ == Form::SortKey) return flip_negatives(total - nan_shift()).as(element_);
  return element_.is_bool() ? differ(total, 0) : total.as(element_);
}

Value Accumulator::fold(Value partial, int lanes) const {
  for (int half = partial.lanes() / 2; half >= lanes; half /= 2) {
    partial = combine(partial.slice(0, half), partial.slice(half, half));
  }
  return partial;
}

std::vector<Accumulator> accumulators_of(const plan::Stage& stage) {
  std::vector<Accumulator> accumulators;
  for (const plan::Store& store : stage.stores) {
    if (store.reduces()) accumulators.emplace_back(stage, store);
  }
  return accumulators;
}

void for_each_leaf(tile::Builder& builder, Value count,
                   const std::function<void(Value leaf, Value top, Value bottom)>& body) {
  const Value leaves = max(count, 1);
  builder.loop(builder.index(0), leaves, 1, [&](Value leaf) {
    const Value next = leaf + 1;
    body(leaf, apply(Primitive::CountOnes, leaf),
         select(equal(next, leaves), 0, apply(Primitive::CountOnes, next) - 1));
  });
}

void for_each_level(Value top, Value bottom, const std::function<void(Value level)>& body) {
  top.builder->loop(top.like(0), top - bottom, 1, [&](Value step) { body(top - 1 - step); });
}

}  // namespace nybble::emit
