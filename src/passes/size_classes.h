// What the passes may know of run-time sizes.
//
// Code is compiled for one example call, but sizes stay run-time values. A pass that needs to know whether
// rows are short, or a stride is 1, asks `holds`, and the answer becomes a guard that the code tests on
// entry. So a size class is exactly the set of calls for which every decision would have been the same.
#pragma once

#include <vector>

#include "types/compare.h"
#include "types/size.h"

namespace nybble {

class SizeClasses {
 public:
  void set_example(const Size& variable, int64_t value) { examples_[variable.id()] = value; }
  std::optional<int64_t> example(const Size& size) const { return size.evaluate(examples_); }

  /// Whether the fact holds for the whole class. False, with no guard, if it turns on data.
  bool holds(const SizeFact& fact);
  bool at_most(const Size& size, int64_t limit) { return holds(SizeFact::at_most(size, limit)); }
  bool exceeds(const Size& size, int64_t limit) { return holds(SizeFact::less(limit, size)); }

  /// Roughly how far `position` moves for a step of `axis`. It ranks axes, and sets no guard.
  double slope(const Size& position, const Size& axis) const;

  const std::vector<SizeFact>& guards() const { return guards_; }

 private:
  SizeValues examples_;
  std::vector<SizeFact> guards_;
};

}  // namespace nybble
