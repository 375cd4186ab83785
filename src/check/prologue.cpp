#include "check/prologue.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "check/declared.h"

namespace nybble::check {
namespace {

class Prologue {
 public:
  Prologue(Context& context, std::span<const ArgumentAxis> axes, graph::Function& function)
      : context_(context), axes_(axes), function_(function), is_checked_(axes.size()) {}

  void name_extents() {
    for (size_t leaf = 0; leaf < function_.body.parameters.size(); ++leaf) {
      Shape& extents = function_.extents.emplace_back();
      while (extents.size() < function_.type(function_.body.parameters[leaf]).rank()) {
        extents.push_back(
            Size::variable(fmt::format("{}.shape[{}]", function_.parameter_names[leaf], extents.size())));
      }
    }
    for (const ArgumentAxis& axis : axes_) {
      Size& extent = function_.extents[axis.leaf][axis.position];
      const Size size = context_.assumptions.resolve(axis.written);
      // A variable takes the extent of its own axis, and not of one that was found to equal it.
      if (size == axis.written && size.as_variable() && defined_.insert(size.id()).second) extent = size;
      equations_.push_back({size, extent});
    }
  }

  void solve_variables() {
    const auto is_known = [&](const Size& variable) { return is_defined(variable); };
    solve_equations(equations_, is_known, [&](const Solution& solution) {
      const auto& [i, variable, value] = solution;
      const auto& [pattern, actual] = equations_[i];
      const std::optional<Size> factor = exact_div(pattern, variable);
      const std::string need = factor && factor->constant() ? "be a multiple of " + factor->to_string()
                                                            : "have the form " + context_.sizes.show(pattern);
      check(i, SizeFact::at_most(0, value), need, {});
      check(i, SizeFact::equal(pattern.substitute({{variable.id(), value}}), actual), need, {});
      nodes_.push_back({graph::LetSize{variable, value}, {}, {}, axes_[i].span});
      defined_.insert(variable.id());
      is_checked_[i] = true;
    });
  }

  void check_other_axes() {
    for (size_t i = 0; i < equations_.size(); ++i) {
      const auto& [pattern, actual] = equations_[i];
      context_.reporter.span = axes_[i].span;
      for (const Size& variable : pattern.variables()) {
        if (!is_defined(variable)) refuse_undetermined(context_, context_.sizes.show(variable));
      }
      if (is_checked_[i] || pattern == actual) continue;
      const std::string name = pattern.constant() ? "" : ", which is " + context_.sizes.show(pattern);
      check(i, SizeFact::equal(pattern, actual), "be {}" + name, {pattern});
    }
  }

  std::vector<Condition> hoist_preconditions() {
    const Assumptions& assumptions = context_.assumptions;
    std::vector<Condition> conditions = assumptions.conditions();
    std::vector<graph::Node> rest;
    for (graph::Node& node : function_.body.nodes) {
      const auto* check = std::get_if<graph::CheckSize>(&node.operation);
      const bool is_precondition =
          check != nullptr && is_defined(check->fact.size) &&
          std::ranges::all_of(check->message.sizes, [&](const Size& size) { return is_defined(size); });
      if (is_precondition && !assumptions.mentions(check->fact.size, SizeKind::Hidden)) {
        const SizeFact written{assumptions.as_written(check->fact.size), check->fact.relation};
        conditions.push_back({written.to_string(), written});
      }
      (is_precondition ? nodes_ : rest).push_back(std::move(node));
    }
    rest.insert(rest.begin(), nodes_.begin(), nodes_.end());
    function_.body.nodes = std::move(rest);
    return conditions;
  }

 private:
  bool is_defined(const Size& size) const {
    return std::ranges::all_of(size.variables(),
                               [&](const Size& variable) { return defined_.contains(variable.id()); });
  }

  /// A failure points at the operation that needed the size, or else at the annotation.
  void check(size_t i, const SizeFact& fact, const std::string& need, Shape sizes) {
    if (decide(fact) == Verdict::Proved) return;
    const ArgumentAxis& axis = axes_[i];
    sizes.insert(sizes.begin(), equations_[i].actual);
    const std::string text = fmt::format("argument `{}` has size {{}} on axis {}, but it must {}",
                                         function_.parameter_names[axis.leaf], axis.position, need);
    nodes_.push_back({graph::CheckSize{fact, {context_.reporter.attributed(text), std::move(sizes)}},
                      {},
                      {},
                      context_.assumptions.reason_for(axis.written).value_or(axis.span)});
  }

  Context& context_;
  std::span<const ArgumentAxis> axes_;
  graph::Function& function_;
  std::vector<Equation> equations_;  // One for each axis.
  std::vector<bool> is_checked_;
  std::set<VariableId> defined_;
  std::vector<graph::Node> nodes_;
};

}  // namespace

std::vector<Condition> add_prologue(Context& context, std::span<const ArgumentAxis> axes,
                                    graph::Function& function) {
  Prologue prologue(context, axes, function);
  prologue.name_extents();
  prologue.solve_variables();
  prologue.check_other_axes();
  return prologue.hoist_preconditions();
}

}  // namespace nybble::check
