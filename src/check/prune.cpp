#include "check/prune.h"

#include <algorithm>
#include <ranges>
#include <set>

#include "check/value.h"

namespace nybble::check {
namespace {

bool has_check(const graph::Node& node);

bool has_checks(const graph::Region& region) { return std::ranges::any_of(region.nodes, has_check); }

bool has_check(const graph::Node& node) {
  if (const auto* branch = std::get_if<graph::If>(&node.operation)) {
    return has_checks(branch->then_region) || has_checks(branch->else_region);
  }
  if (const auto* loop = std::get_if<graph::Loop>(&node.operation)) return has_checks(loop->body);
  return node.is<graph::CheckSize, graph::Assert, graph::Overwrite, graph::Invoke>();
}

class Pruner {
 public:
  explicit Pruner(const graph::Function& function) : function_(function), is_live_(function.types.size()) {
    for (const Shape& extents : function.extents) define(extents);
    find_definers(function.body);
  }

  void mark(const graph::Region& region) {
    for (const graph::Node& node : std::views::reverse(region.nodes)) {
      if (is_live(node)) mark(node);
    }
  }

  void use(graph::Value value) {
    if (is_live(value)) return;
    is_live_[static_cast<size_t>(value)] = true;
    ++live_count_;
    use(function_.type(value).shape);
  }

  void sweep(graph::Region& region) {
    std::erase_if(region.nodes, [&](const graph::Node& node) { return !is_live(node); });
    for (graph::Node& node : region.nodes) {
      const std::vector<graph::Value> results = node.results;
      // These lists end with one value for each result.
      const auto keep_live = [&](std::initializer_list<std::vector<graph::Value>*> lists) {
        for (std::vector<graph::Value>* list : lists) {
          auto kept = list->end() - static_cast<ptrdiff_t>(results.size());
          auto next = kept;
          for (const graph::Value result : results) {
            if (is_live(result)) *kept++ = *next;
            ++next;
          }
          list->erase(kept, list->end());
        }
      };
      if (auto* branch = std::get_if<graph::If>(&node.operation)) {
        keep_live({&node.results, &branch->then_region.results, &branch->else_region.results});
        sweep(branch->then_region);
        sweep(branch->else_region);
      } else if (auto* loop = std::get_if<graph::Loop>(&node.operation)) {
        keep_live({&node.results, &node.operands, &loop->body.parameters, &loop->body.results});
        sweep(loop->body);
      } else if (auto* routine = std::get_if<graph::Routine>(&node.operation)) {
        sweep(routine->body);
      }
    }
  }

 private:
  void define(std::span<const Size> sizes, std::optional<graph::Value> definer = std::nullopt) {
    for (const Size& size : sizes) {
      if (const auto variable = size.as_variable()) definers_.try_emplace(*variable, definer);
    }
  }

  /// A value stays if it defines a size that is used.
  void find_definers(const graph::Region& region) {
    for (const graph::Value value : region.parameters) define(function_.type(value).shape, value);
    for (const graph::Node& node : region.nodes) {
      if (const Size* variable = variable_set_by(node)) define({variable, 1});
      if (const auto* routine = std::get_if<graph::Routine>(&node.operation))
        routines_[routine->number] = &routine->body;
      for (const graph::Region* inner : regions_of(node)) find_definers(*inner);
      for (const graph::Value value : node.results) define(function_.type(value).shape, value);
    }
  }

  static const Size* variable_set_by(const graph::Node& node) {
    if (const auto* let = std::get_if<graph::LetSize>(&node.operation)) return &let->variable;
    const auto* bind = std::get_if<graph::BindSize>(&node.operation);
    return bind != nullptr ? &bind->variable : nullptr;
  }

  bool is_live(graph::Value value) const { return is_live_[static_cast<size_t>(value)]; }

  bool is_live(const graph::Node& node) const {
    if (const Size* variable = variable_set_by(node)) return used_sizes_.contains(variable->id());
    if (const auto* routine = std::get_if<graph::Routine>(&node.operation))
      return used_routines_.contains(routine->number);
    return std::ranges::any_of(node.results, [&](graph::Value value) { return is_live(value); }) ||
           has_check(node);
  }

  void use(std::span<const Size> sizes) {
    for (const Size& size : sizes) {
      for (const Size& variable : size.variables()) {
        if (!used_sizes_.insert(variable.id()).second) continue;
        const auto found = definers_.find(variable.id());
        if (found != definers_.end() && found->second) use(*found->second);
      }
    }
  }

  /// All its parameters and results stay, since its callers and closures must agree on them.
  void use_routine(size_t number) {
    const auto found = routines_.find(number);
    if (found == routines_.end() || !used_routines_.insert(number).second) return;
    for (const graph::Value value : found->second->parameters) use(value);
    for (const graph::Value value : found->second->results) use(value);
    mark(*found->second);
  }

  void mark(const graph::Node& node) {
    if (const auto* loop = std::get_if<graph::Loop>(&node.operation)) return mark_loop(node, loop->body);
    for (const graph::Value operand : node.operands) use(operand);
    for (const graph::Value result : node.is_indirect() ? node.results : std::vector<graph::Value>{})
      use(result);
    std::visit(Overloaded{[&](const graph::Index& index) { use({&index.value, 1}); },
                          [&](const graph::Reindex& reindex) { use(reindex.source); },
                          [&](const graph::Update& update) { use(update.target); },
                          [&](const graph::LetSize& let) { use({&let.value, 1}); },
                          [&](const graph::Assert& check) { use(check.message.sizes); },
                          [&](const graph::CheckSize& check) {
                            use({&check.fact.size, 1});
                            use(check.message.sizes);
                          },
                          [&](const graph::Invoke& invoke) {
                            if (invoke.routine) use_routine(*invoke.routine);
                          },
                          [&](const graph::Construct& construct) {
                            if (construct.is_closure) use_routine(construct.tag);
                          },
                          [&](const graph::If& branch) {
                            for (const graph::Region* side : {&branch.then_region, &branch.else_region}) {
                              for (size_t i = 0; i < node.results.size(); ++i) {
                                if (is_live(node.results[i])) use(side->results[i]);
                              }
                              mark(*side);
                            }
                          },
                          [](const auto&) {}},
               node.operation);
  }

  void mark_loop(const graph::Node& node, const graph::Region& body) {
    use(node.operands[0]);
    use(body.results[0]);
    for (size_t before = 0; before != live_count_;) {
      before = live_count_;
      for (size_t i = 0; i < node.results.size(); ++i) {
        if (!is_live(node.results[i]) && !is_live(body.parameters[i])) continue;
        for (const auto value :
             {node.results[i], node.operands[i + 1], body.parameters[i], body.results[i + 1]}) {
          use(value);
        }
      }
      mark(body);
    }
  }

  const graph::Function& function_;
  std::vector<bool> is_live_;
  size_t live_count_ = 0;
  std::set<VariableId> used_sizes_;
  std::map<VariableId, std::optional<graph::Value>> definers_;
  std::map<size_t, const graph::Region*> routines_;
  std::set<size_t> used_routines_;
};

}  // namespace

void prune(graph::Function& function) {
  Pruner pruner(function);
  for (const graph::Value result : function.body.results) pruner.use(result);
  for (const graph::Value parameter : function.body.parameters) pruner.use(parameter);
  pruner.mark(function.body);
  pruner.sweep(function.body);
}

}  // namespace nybble::check
