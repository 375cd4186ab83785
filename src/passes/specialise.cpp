#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>

#include "passes/passes.h"
#include "passes/plan/limits.h"

namespace nybble {
namespace {

using graph::Node;

/// `c`, if the size is zero exactly when `c` divides the variable.
std::optional<Size> modulus_of(const Size& size, const Size& variable) {
  Shape moduli = size.variables();
  std::erase(moduli, variable);
  for (const Term& term : size.terms()) {
    if (std::abs(term.coefficient) > 1) moduli.emplace_back(std::abs(term.coefficient));
  }
  for (const Size& modulus : moduli) {
    for (const Size& remainder : {floor_mod(variable, modulus), floor_mod(-variable, modulus),
                                  modulus * ceil_div(variable, modulus) - variable}) {
      if (size == remainder || size == -remainder) return modulus;
    }
  }
  return std::nullopt;
}

bool has_negative_term(const Size& size) {
  return std::ranges::any_of(size.terms(), [](const Term& term) { return term.coefficient < 0; });
}

class Specialiser {
 public:
  Specialiser(Planning& planning, graph::Function& function)
      : plan_(planning.plan), classes_(planning.classes), function_(function) {}

  void run(const ExampleCall& call) {
    for (size_t position = 0; position < function_.extents.size(); ++position) {
      for (size_t axis = 0; axis < function_.extents[position].size(); ++axis) {
        const Size& extent = function_.extents[position][axis];
        plan_.inputs.push_back({extent, plan::Input::Field::Extent, false, position, axis});
        classes_.set_example(extent, call.arguments[position].shape[axis]);
        if (classes_.holds(SizeFact::equal(extent, 1))) solve(extent, 1);
      }
    }
    std::erase_if(function_.body.nodes, [&](const Node& node) { return take_entry_check(node); });
    for (const Node& node : function_.body.nodes) learn_padding(node);
    for (const Shape& extents : function_.extents) fix_short_axes(extents);
    for (const Node& node : function_.body.nodes) fix_short_depth(node);
    rewrite(function_.body);
    for (graph::TensorType& type : function_.types) type.shape = substitute(type.shape, solved_);
    auto place = function_.body.nodes.begin();
    for (const auto& [variable, value] : plan_.derived_sizes)
      place = function_.body.nodes.insert(place, {graph::LetSize{variable, value}}) + 1;
  }

 private:
  /// These run before the guards, so they are written in the extents alone.
  bool take_entry_check(const Node& node) {
    if (const auto* let = std::get_if<graph::LetSize>(&node.operation)) {
      in_extents_[let->variable.id()] = let->value.substitute(in_extents_);
    }
    const auto* check = std::get_if<graph::CheckSize>(&node.operation);
    if (check == nullptr) return false;
    const SizeFact fact{check->fact.size.substitute(in_extents_), check->fact.relation};
    const graph::Message message{check->message.text, substitute(check->message.sizes, in_extents_)};
    const auto is_known = [&](const Size& size) { return classes_.example(size).has_value(); };
    if (!is_known(fact.size) || !std::ranges::all_of(message.sizes, is_known)) return false;
    plan_.entry_checks.push_back({fact, plan_.add_failure(message, node.span)});
    if (fact.relation == SizeFact::Relation::Zero) learn_zero(fact.size.substitute(solved_));
    return true;
  }

  /// Padding up to whole blocks is usually empty, and then the blocks are a plain reshape.
  void learn_padding(const Node& node) {
    const auto* concatenate = std::get_if<graph::Concatenate>(&node.operation);
    if (concatenate == nullptr) return;
    const Size& declared = function_.type(node.operands.back()).shape[concatenate->axis];
    const Size padding = declared.substitute(in_extents_).substitute(solved_);
    const std::vector<Size> variables = padding.variables();
    if (variables.size() == 1 && modulus_of(padding, variables[0]) &&
        classes_.holds(SizeFact::equal(padding, 0))) {
      learn_zero(padding);
    }
  }

  /// A short axis of a large argument becomes a constant, if vectors or a reduction would run along it.
  void fix_short_axes(const Shape& extents) {
    for (const Size& declared : extents) {
      const Size extent = declared.substitute(solved_);
      const auto is_reduced = [&](const Node& node) {
        const auto* reduce = std::get_if<graph::Reduce>(&node.operation);
        return reduce != nullptr && function_.type(node.operands[0])
                                            .shape[reduce->axis]
                                            .substitute(in_extents_)
                                            .substitute(solved_) == extent;
      };
      if (extents.size() < 2 || !extent.as_variable()) continue;
      if (&declared != &extents.back() && std::ranges::none_of(function_.body.nodes, is_reduced)) continue;
      const Size margin = min(longest_unrolled - extent, element_count(extents) - worth_unrolling);
      if (classes_.holds(SizeFact::at_most(0, margin))) fix(extent);
    }
  }

  /// So does the depth of a product that is too shallow for a register tile, and then the length of its rows.
  void fix_short_depth(const Node& node) {
    const auto fix_if_short = [&](graph::Value value) {
      const Size extent = function_.type(value).shape.back().substitute(in_extents_).substitute(solved_);
      if (!classes_.at_most(extent, longest_unrolled)) return false;
      if (extent.as_variable()) fix(extent);
      return true;
    };
    if (node.is<graph::Contract>() && node.operands.size() == 2 && fix_if_short(node.operands[0]))
      fix_if_short(node.results[0]);
  }

  void fix(const Size& extent) {
    const std::optional<int64_t> length = classes_.example(extent);
    if (length && classes_.holds(SizeFact::equal(extent, *length))) solve(extent, *length);
  }

  void solve(const Size& variable, const Size& value) {
    const Substitution one{{variable.id(), value}};
    for (auto& [id, known] : solved_) known = known.substitute(one);
    solved_[variable.id()] = value;
  }

  void learn_zero(const Size& size) {
    std::vector<Size> variables = size.variables();
    // The later variable goes, so that the plan speaks of the first argument's sizes.
    std::ranges::sort(variables, std::greater{}, &Size::id);
    for (const Size& variable : variables) {
      if (const auto modulus = modulus_of(size, variable)) {
        const Size quotient =
            Size::variable(fmt::format("({} // {})", variable.to_string(), modulus->to_string()));
        plan_.derived_sizes.emplace_back(quotient, floor_div(variable, *modulus));
        classes_.set_example(quotient, classes_.example(floor_div(variable, *modulus)).value_or(0));
        solve(variable, *modulus * quotient);
        return;
      }
      const std::optional<Size> coefficient = size.coefficient_of(variable.id());
      if (coefficient != Size(1) && coefficient != Size(-1)) continue;
      const Size value = variable - *coefficient * size;
      if (has_negative_term(value)) continue;
      solve(variable, value);
      return;
    }
  }

  void resolve(Size& size) const { size = size.substitute(solved_); }
  void resolve(Shape& sizes) const { sizes = substitute(sizes, solved_); }

  void rewrite(graph::Region& region) {
    for (Node& node : region.nodes) {
      graph::Operation& operation = node.operation;
      if (auto* let = std::get_if<graph::LetSize>(&operation)) {
        solved_[let->variable.id()] = let->value.substitute(solved_);
      }
      if (auto* index = std::get_if<graph::Index>(&operation)) resolve(index->value);
      if (auto* reindex = std::get_if<graph::Reindex>(&operation)) resolve(reindex->source);
      if (auto* update = std::get_if<graph::Update>(&operation)) resolve(update->target);
      if (auto* assertion = std::get_if<graph::Assert>(&operation)) resolve(assertion->message.sizes);
      if (auto* check = std::get_if<graph::CheckSize>(&operation)) {
        resolve(check->fact.size);
        resolve(check->message.sizes);
      }
      for (graph::Region* inner : regions_of(node)) rewrite(*inner);
    }
    std::erase_if(region.nodes, [](const Node& node) { return node.is<graph::LetSize>(); });
  }

  plan::Plan& plan_;
  SizeClasses& classes_;
  graph::Function& function_;
  Substitution in_extents_;
  Substitution solved_;
};

}  // namespace

void specialise(Planning& planning) { Specialiser(planning, planning.function).run(planning.call); }

}  // namespace nybble
