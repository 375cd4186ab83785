// Reductions and scans, in the order of `ir/order.h`. Each fills a result that is not empty.
#pragma once

#include "interpreter/array.h"
#include "ir/primitive.h"

namespace nybble::interpreter {

void reduce(Primitive primitive, const Array& operand, size_t axis, Array& result);
void scan(Primitive primitive, const Array& operand, size_t axis, Array& result);

}  // namespace nybble::interpreter
