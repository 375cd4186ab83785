// What the passes may know of run-time sizes.
//
// Code is compiled for one example call, but sizes stay run-time values. A pass that needs to know whether
// rows are short, or a stride is 1, asks `holds`, and the answer becomes a guard that the code tests on
// entry. So a size class is exactly the set of calls for which every decision would have been the same.
#pragma once

#include <vector>

#include "nybble/size.h"
#include "types/compare.h"

namespace nybble {

/// Code that is compiled ahead of time cannot add a class later, so it needs wider ones. They are sound
/// because no pass takes "no" for knowledge: it is also the answer for a size that turns on data.
enum class Guarding : uint8_t {
  EveryAnswer,
  Assumptions,  // Only a "yes" is guarded, so the class also takes calls that other code would serve better.
  LayoutAlone,  // Of the extents, only what can be proved holds. The class takes every size.
};

class SizeClasses {
 public:
  explicit SizeClasses(Guarding guarding = Guarding::EveryAnswer) : guarding_(guarding) {}

  void set_example(const Size& variable, int64_t value) { examples_[variable.id()] = value; }
  /// For a stride, or a flag such as whether a tensor is packed.
  void set_layout_example(const Size& variable, int64_t value);
  std::optional<int64_t> example(const Size& size) const { return size.evaluate(examples_); }

  /// Whether the fact holds for the whole class. False, with no guard, if it turns on data.
  bool holds(const SizeFact& fact);
  bool at_most(const Size& size, int64_t limit) { return holds(SizeFact::at_most(size, limit)); }
  bool exceeds(const Size& size, int64_t limit) { return holds(SizeFact::less(limit, size)); }
  /// The value of a size that has the same one, from 1 to `most`, in the whole class.
  std::optional<int> exactly(const Size& size, int most);

  /// Roughly how far `position` moves for a step of `axis`. It ranks axes, and sets no guard.
  double slope(const Size& position, const Size& axis) const;

  const std::vector<SizeFact>& guards() const { return guards_; }

 private:
  Guarding guarding_;
  SizeValues examples_;
  std::vector<VariableId> layout_variables_;
  std::vector<SizeFact> guards_;
};

}  // namespace nybble
