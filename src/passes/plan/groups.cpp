#include "passes/plan/groups.h"

#include <algorithm>
#include <bit>

#include "passes/lane_pattern.h"
#include "passes/plan/tiles.h"

namespace nybble {
namespace {

constexpr int64_t least_group = 16;

/// The sizes other than constants by which the axis is divided.
void find_divisors(const Size& position, VariableId axis, Shape& divisors) {
  for (const Term& term : position.terms()) {
    for (const AtomPtr& atom : term.factors) {
      if (atom->kind != Atom::Kind::FloorDiv || !atom->left.mentions(axis)) continue;
      if (!atom->right.constant()) divisors.push_back(atom->right);
      find_divisors(atom->left, axis, divisors);
    }
  }
}

Size with_divisor(const Size& position, const Size& divisor, int64_t value) {
  Size total;
  for (const Term& term : position.terms()) {
    Size product = term.coefficient;
    for (const AtomPtr& atom : term.factors) {
      product = product * (atom->kind != Atom::Kind::FloorDiv
                               ? Size(atom)
                               : floor_div(with_divisor(atom->left, divisor, value),
                                           atom->right == divisor ? value : atom->right));
    }
    total = total + product;
  }
  return total;
}

}  // namespace

bool fix_group_sizes(Planning& planning, plan::Factor& factor) {
  const bool runs_across = is_across(planning.plan, planning.classes, factor);
  const VariableId axis = (runs_across ? factor.lines() : factor.depth()).variable.id();
  const int lanes = planning.target.vector_bytes;
  for (plan::Expr& expr : factor.stage.body) {
    if (expr.kind != plan::Expr::Kind::Load) continue;
    Shape divisors;
    find_divisors(planning.plan.offset_of(expr.access), axis, divisors);
    if (divisors.empty()) continue;
    for (const Size& divisor : divisors) {
      const int64_t value = planning.classes.example(divisor).value_or(0);
      if (value < least_group || !std::has_single_bit<uint64_t>(value) ||
          !planning.classes.holds(SizeFact::equal(divisor, value)))
        return false;
      for (Size& index : expr.access.index) index = with_divisor(index, divisor, value);
    }
    if (!lane_pattern(planning.plan.offset_of(expr.access), axis, lanes * Size::variable("vector"), lanes))
      return false;
  }
  return true;
}

}  // namespace nybble
