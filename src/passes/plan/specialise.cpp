#include "passes/plan/specialise.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

namespace nybble {
namespace {

using Field = plan::Input::Field;

/// `c`, if the size is `variable % c` or its negative.
std::optional<int64_t> modulus_of(const Size& size, const Size& variable) {
  for (const Term& term : size.terms()) {
    const int64_t modulus = std::abs(term.coefficient);
    if (modulus < 2) continue;
    const Size remainder = floor_mod(variable, modulus);
    if (size == remainder || size == -remainder) return modulus;
  }
  return std::nullopt;
}

bool has_negative_term(const Size& size) {
  return std::ranges::any_of(size.terms(), [](const Term& term) { return term.coefficient < 0; });
}

}  // namespace

Specialisation::Specialisation(Planning& planning, const graph::Function& function, const ExampleCall& call)
    : planning_(planning), function_(function) {
  plan::Plan& plan = planning.plan;
  planning.threads = Size::variable("threads");
  plan.inputs.push_back({planning.threads, Field::Threads});
  for (size_t position = 0; position < function.extents.size(); ++position) {
    for (size_t axis = 0; axis < function.extents[position].size(); ++axis) {
      const Size& extent = function.extents[position][axis];
      plan.inputs.push_back({extent, Field::Extent, false, position, axis});
      planning.classes.set_example(extent, call.arguments[position].shape[axis]);
      if (planning.classes.holds(SizeFact::equal(extent, 1))) solve(extent, 1);
    }
  }

  // The checks run before the guards, so they are written in the extents alone.
  Substitution in_extents;
  for (const graph::Node& node : function.body.nodes) {
    if (const auto* let = std::get_if<graph::LetSize>(&node.operation)) {
      in_extents[let->variable.id()] = let->value.substitute(in_extents);
    }
    const auto* check = std::get_if<graph::CheckSize>(&node.operation);
    if (check == nullptr) continue;
    const SizeFact fact{check->fact.size.substitute(in_extents), check->fact.relation};
    const graph::Message message{check->message.text, substitute(check->message.sizes, in_extents)};
    const auto is_known = [&](const Size& size) { return planning.classes.example(size).has_value(); };
    if (!is_known(fact.size) || !std::ranges::all_of(message.sizes, is_known)) continue;
    entry_checks_.insert(&node);
    plan.entry_checks.push_back({fact, plan.add_failure(message, node.span)});
    learn({resolve(fact.size), fact.relation});
  }
}

void Specialisation::solve(const Size& variable, const Size& value) {
  const Substitution one{{variable.id(), value}};
  for (auto& [id, known] : solved_) known = known.substitute(one);
  solved_[variable.id()] = value;
}

void Specialisation::learn(const SizeFact& fact) {
  if (fact.relation != SizeFact::Relation::Zero) return;
  std::vector<Size> variables = fact.size.variables();
  // The later variable goes, so that the plan speaks of the first argument's sizes.
  std::ranges::sort(variables, std::greater{}, &Size::id);
  for (const Size& variable : variables) {
    if (const auto modulus = modulus_of(fact.size, variable)) {
      const Size quotient = Size::variable(fmt::format("({} // {})", variable.to_string(), *modulus));
      planning_.plan.derived_sizes.emplace_back(quotient, floor_div(variable, *modulus));
      planning_.classes.set_example(quotient, planning_.classes.example(variable).value() / *modulus);
      solve(variable, *modulus * quotient);
      return;
    }
    const std::optional<Size> coefficient = fact.size.coefficient_of(variable.id());
    if (coefficient != Size(1) && coefficient != Size(-1)) continue;
    const Size value = variable - *coefficient * fact.size;
    if (has_negative_term(value)) continue;
    solve(variable, value);
    return;
  }
}

bool Specialisation::flag(Field field, bool of_result, size_t position, bool example) {
  const Size variable = Size::variable(of_result ? fmt::format("out{}.given", position)
                                                 : function_.parameter_names[position] + ".packed");
  planning_.plan.inputs.push_back({variable, field, of_result, position});
  planning_.classes.set_example(variable, example ? 1 : 0);
  return planning_.classes.holds(SizeFact::differ(variable, 0));
}

Shape Specialisation::strides(const Shape& shape, const Layout& layout, bool of_result, size_t position) {
  std::vector<size_t> fastest_first;
  for (size_t axis = shape.size(); axis-- > 0;) {
    if (shape[axis] != 1) fastest_first.push_back(axis);
  }
  std::ranges::sort(fastest_first, {}, [&](size_t axis) {
    return std::pair(std::abs(layout.strides[axis]), shape.size() - axis);
  });

  SizeClasses& classes = planning_.classes;
  const std::string name = of_result ? fmt::format("out{}", position) : function_.parameter_names[position];
  Shape strides(shape.size());
  std::optional<size_t> previous;
  for (size_t axis : fastest_first) {
    Size& stride = strides[axis];
    stride = Size::signed_variable(fmt::format("{}.strides[{}]", name, axis));
    planning_.plan.inputs.push_back({stride, Field::Stride, of_result, position, axis});
    classes.set_example(stride, layout.strides[axis]);

    // Strides 2 and -1 come from complex parts, pairs and reversals, which shuffles serve well.
    const Shape usual = previous ? Shape{strides[*previous] * shape[*previous]} : Shape{1, 0, -1, 2};
    const auto match = std::ranges::find_if(
        usual, [&](const Size& candidate) { return classes.holds(SizeFact::equal(stride, candidate)); });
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
