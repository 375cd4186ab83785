// Reads a call's layouts into symbolic strides, and solves the entry checks for as few sizes as it can, so
// that equal extents are equal polynomials and contiguous offsets simplify.
#pragma once

#include <set>

#include "passes/passes.h"

namespace nybble {

class Specialisation {
 public:
  /// Adds the plan's inputs, entry checks and derived sizes.
  Specialisation(Planning& planning, const graph::Function& function, const ExampleCall& call);

  /// A size of the graph, in the plan's variables.
  Size resolve(const Size& size) const { return size.substitute(solved_); }
  Shape resolve(const Shape& shape) const { return substitute(shape, solved_); }
  void define(const graph::LetSize& let) { solved_[let.variable.id()] = resolve(let.value); }
  bool is_entry_check(const graph::Node& node) const { return entry_checks_.contains(&node); }

  Shape strides(const Shape& shape, const Layout& layout, bool of_result, size_t position);
  /// Reads a yes or no of the call, and keeps to the example's answer.
  bool flag(plan::Input::Field field, bool of_result, size_t position, bool example);

 private:
  void learn(const SizeFact& fact);
  void solve(const Size& variable, const Size& value);

  Planning& planning_;
  const graph::Function& function_;
  Substitution solved_;
  std::set<const graph::Node*> entry_checks_;
};

}  // namespace nybble
