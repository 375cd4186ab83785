#pragma once

#include "interpreter/array.h"

namespace nybble::interpreter {

struct Factor {
  const Array* elements;
  const Array* scales = nullptr;
  int64_t block = 0;
};

/// Fills a result that is not empty. Floats are summed in order, in f64, and then rounded once.
void contract(const Factor& left, const Factor& right, Array& result);

}  // namespace nybble::interpreter
