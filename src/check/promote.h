// Which dtype operands meet in, and how they get there unasked.
#pragma once

#include <optional>
#include <string_view>

#include "check/context.h"
#include "formats/complex.h"

namespace nybble::check {

struct Element {
  DType dtype;
  bool is_weak = false;  // A Python number, or a size.

  bool operator==(const Element&) const = default;
};

/// Fails unless the value is numeric.
Element element_of(const Context& context, const Value& value);
const Shape& shape_of(const Context& context, const Value& value);

/// Empty if the two need a cast to meet.
std::optional<Element> common_element(Element a, Element b);
/// `verb` words the error: "cannot VERB a and b".
Element promote(const Context& context, Values operands, std::string_view verb);

/// Arithmetic on floats under 16 bits gives f32.
DType arithmetic_dtype(DType dtype);
/// The dtype that primitives compute in.
DType native_dtype(DType dtype);
bool fits(Integer value, DType dtype);

/// In its own dtype; for a Python number that is bool, i64, u64, f64 or complex128.
Tensor to_tensor(Context& context, const Value& value);
/// Into the dtype that `promote` chose. A Python integer, or each in a tensor of them, must be in its range.
Tensor convert(Context& context, const Value& value, DType dtype);

/// Applies a function of graph values to a real tensor, or to both parts of a complex one.
template <class Function>
Tensor each_part(Tensor tensor, const Function& function) {
  tensor.id = function(tensor.id);
  if (tensor.imaginary) tensor.imaginary = function(*tensor.imaginary);
  return tensor;
}

}  // namespace nybble::check
