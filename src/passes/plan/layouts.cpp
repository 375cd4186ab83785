#include "passes/plan/layouts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace nybble {

using Field = plan::Input::Field;

bool read_flag(Planning& planning, const CallTensor& tensor, Field field, bool example) {
  const Size variable = Size::variable(tensor.name + (field == Field::IsGiven ? ".given" : ".packed"));
  planning.plan.inputs.push_back({variable, field, tensor.of_result, tensor.position});
  planning.classes.set_layout_example(variable, example ? 1 : 0);
  planning.classes.holds(example ? SizeFact::differ(variable, 0) : SizeFact::equal(variable, 0));
  return example;
}

Shape read_strides(Planning& planning, const CallTensor& tensor, const Shape& shape, const Layout& layout) {
  std::vector<size_t> fastest_first;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] != 1) fastest_first.push_back(axis);
  }
  std::ranges::sort(fastest_first, {}, [&](size_t axis) {
    return std::pair(std::abs(layout.strides[axis]), shape.size() - axis);
  });

  SizeClasses& classes = planning.classes;
  Shape strides(shape.size());
  std::optional<size_t> previous;
  for (size_t axis : fastest_first) {
    Size& stride = strides[axis];
    stride = Size::signed_variable(fmt::format("{}.strides[{}]", tensor.name, axis));
    planning.plan.inputs.push_back({stride, Field::Stride, tensor.of_result, tensor.position, axis});
    classes.set_layout_example(stride, layout.strides[axis]);

    // Strides 2 and -1 come from complex parts, pairs and reversals, which shuffles serve well.
    const Shape usual = previous ? Shape{strides[*previous] * shape[*previous]} : Shape{1, 0, -1, 2};
    const auto match = std::ranges::find_if(usual, [&](const Size& candidate) {
      // A load with no stride leaves its loop, so there must be an element to load.
      return classes.holds(SizeFact::equal(stride, candidate)) &&
             (candidate != 0 || classes.holds(SizeFact::less(0, shape[axis])));
    });
    if (match != usual.end()) {
      stride = *match;
    } else if (previous) {
      // Keeps a call whose axes lie in another order from using these loops.
      const Size& faster = strides[*previous];
      classes.holds(SizeFact::at_most(max(faster, -faster), max(stride, -stride)));
    }
    if (stride != 0) previous = axis;
  }
  return strides;
}

}  // namespace nybble
