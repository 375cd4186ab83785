// Matrix products: one tile of sums, and what the methods share.
#pragma once

#include "passes/emit/loops.h"

namespace nybble::emit {

void emit_product(Task& task);
void emit_panels(Task& task);
void emit_dots(Task& task);
void emit_strips(Task& task);

/// Visits one line of a factor's stage along a stretch of its last axis, with the value for each vector: zero
/// in the lanes past the end. `position` is where in the stretch the vector starts.
void for_each_in_line(Task& task, const plan::Stage& stage, Value line, const Size& first, const Size& length,
                      int lanes, const std::function<void(Value position, Value elements)>& visit);
/// The stage's value at a vector, with zeros past the end.
Value factor_at(const Body& body, const plan::Stage& stage, const Vector& vector);
/// Decodes a stretch of a line into scratch, followed by zeros up to a whole vector.
void decode_line(Task& task, const plan::Stage& stage, Value line, const Size& first, const Size& length,
                 int lanes, Value to);

/// The address of the vector's codes, if the stage looks its value up from consecutive nibbles.
Value nibbles_of(Task& task, const plan::Stage& stage, const Vector& vector);

/// `total + sum * scale`, where the scale may be unset.
Value add_scaled(Task& task, Value total, Value sum, Value scale);

/// The address of a sum, by its lines within the tile.
Value sum_address(Task& task, Value streamed_line, Value held_line);

/// A running sum of products, in each 32-bit lane or wider: of floats, or of the elements that share the
/// lane.
class ProductSum {
 public:
  /// Without a start it begins with the first product.
  explicit ProductSum(Task& task, Value start = {}) : task_(&task), total_(start) {}

  /// The elements of a group come as i32 words.
  void add(Value streamed, Value held);
  Value total();

 private:
  Task* task_;
  Value total_;
  Value narrow_;  // Products not yet widened from 16 bits.
  int pending_ = 0;
};

/// What the streamed factor's offset adds to a sum over these held words, negated.
Value offset_correction(Task& task, std::span<const Value> held);

}  // namespace nybble::emit
