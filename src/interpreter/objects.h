// The interpreter keeps its data values, closures and references as compiled code does, so either can read
// the other's.
#pragma once

#include <span>
#include <vector>

#include "interpreter/array.h"
#include "ir/graph.h"

namespace nybble::interpreter {

Array construct(size_t tag, std::span<const Array> fields);
void overwrite(const Array& reference, std::span<const Array> fields);
/// `fields` are values of the function, which give the dtypes and ranks.
std::vector<Array> open(const Array& object, const graph::Function& function,
                        std::span<const graph::Value> fields);

}  // namespace nybble::interpreter
