#pragma once

#include <span>
#include <vector>

#include "interpreter/array.h"
#include "nybble/size.h"

namespace nybble::interpreter {

/// Visits every index of a shape in row-major order, and evaluates sizes at each.
class IndexWalk {
 public:
  /// `axes` are the variables that stand for the index; `known` has the others.
  IndexWalk(std::span<const Size> axes, Extents shape, std::span<const Size> sizes, const SizeValues& known);
  IndexWalk(const IndexWalk&) = delete;
  IndexWalk& operator=(const IndexWalk&) = delete;

  void next() { step_index(index_, shape_); }
  /// The arithmetic wraps.
  int64_t value(size_t size) const { return evaluate(sums_[size]); }
  /// The place in `array` that the sizes name, one for each of its axes.
  int64_t position_in(const Array& array) const;

 private:
  // A `Size` with its variables already looked up.
  struct Product;
  using Sum = std::vector<Product>;
  struct Factor {
    Atom::Kind kind;
    const int64_t* variable;
    Sum left;
    Sum right;
  };
  struct Product {
    int64_t coefficient;
    std::vector<Factor> factors;
  };

  Sum resolve(const Size& size, std::span<const Size> axes, const SizeValues& known) const;
  static int64_t evaluate(const Sum& sum);

  Extents shape_;
  Extents index_;
  std::vector<Sum> sums_;
};

}  // namespace nybble::interpreter
