// The solver's half that runs constraints: a worklist, on which a constraint returns when a hole in it fills.
#include "nybble/solver.h"

#include <fmt/core.h>

#include <algorithm>

#include "types/compare.h"
#include "types/relations.h"

namespace nybble::types {

using Code = TypeError::Code;

class Solver::RuleReporter final : public Reporter {
 public:
  RuleReporter(Solver& solver, const Type& relation) : solver_(solver), relation_(relation) {}

  void unify(const Type& a, const Type& b) override { solver_.unify(a, b, relation_.span()); }
  void require(const SizeFact& fact) override {
    if (!solver_.settle(fact, relation_.span())) solver_.add({Fact{fact}, relation_.span()});
  }
  [[noreturn]] void fail(std::string message) override {
    throw TypeError(Code::Unsolved, relation_.as<Relation>()->name + ": " + message, relation_.span());
  }

 private:
  Solver& solver_;
  const Type& relation_;
};

void Solver::add(const Type& constraint) {
  if (constraint.as<Relation>() == nullptr && constraint.as<Fact>() == nullptr)
    throw TypeError(Code::WrongKind, constraint.to_string() + " is not a constraint", constraint.span());
  queue_.push_back(constraints_.size());
  constraints_.push_back({constraint});
}

void Solver::watch(const Type& type, size_t constraint) {
  const auto watch_size = [&](const Size& size) {
    for (const Size& variable : size.variables()) {
      if (const auto hole = size_holes_.find(variable.id()); hole != size_holes_.end())
        watch(hole->second, constraint);
    }
    return size;
  };
  if (type.as<Hole>() != nullptr) {
    const auto [first, last] = watchers_.equal_range(&type.node());
    if (std::none_of(first, last, [&](const auto& watcher) { return watcher.second == constraint; }))
      watchers_.emplace(&type.node(), constraint);
  }
  map_parts(
      type,
      [&](const Type& part) {
        watch(part, constraint);
        return part;
      },
      watch_size);
}

/// Whether the fact is proved, perhaps by filling the one hole in which it is linear.
bool Solver::settle(const SizeFact& written, const Span& span) {
  const SizeFact fact{resolve(written.size), written.relation};
  const Verdict verdict = decide(fact);
  if (verdict == Verdict::Refuted)
    throw TypeError(Code::ShapeMismatch, fmt::format("`{}` is false", written.to_string()), span);
  if (verdict == Verdict::Proved) return true;
  Shape holes = fact.size.variables();
  std::erase_if(holes, [&](const Size& variable) { return !size_holes_.contains(variable.id()); });
  if (fact.relation != SizeFact::Relation::Zero || holes.size() != 1) return false;
  const std::optional<Size> slope = fact.size.coefficient_of(holes[0].id());
  if (!slope || !slope->constant()) return false;
  const Size rest = *slope * holes[0] - fact.size;
  const Size value = *slope->constant() < 0 ? floor_div(-rest, -*slope) : floor_div(rest, *slope);
  sizes_.emplace(holes[0].id(), value);
  bind(size_holes_.at(holes[0].id()), tensor(boolean, {value}));
  return settle(written, span);  // A remainder may be left to require.
}

bool Solver::run(size_t constraint) {
  const Type current = resolve(constraints_[constraint].constraint);
  watch(current, constraint);
  if (const auto* fact = current.as<Fact>()) return settle(fact->fact, current.span());
  RuleReporter reporter(*this, current);
  const Relation& relation = *current.as<Relation>();
  const Rule rule = find_rule(relation.name);
  if (!rule) reporter.fail("no relation has this name");
  return rule(relation, reporter);
}

bool Solver::solve() {
  for (; !queue_.empty();) {
    const size_t next = queue_.front();
    queue_.pop_front();
    constraints_[next].is_queued = false;
    if (!constraints_[next].is_done) constraints_[next].is_done = run(next);
  }
  return std::ranges::all_of(constraints_, &Pending::is_done);
}

std::vector<Type> Solver::open_constraints() const {
  std::vector<Type> open;
  for (const Pending& pending : constraints_) {
    if (pending.is_done) continue;
    const Type constraint = resolve(pending.constraint);
    if (std::ranges::find(open, constraint) == open.end()) open.push_back(constraint);
  }
  return open;
}

void Solver::require_solved() {
  if (solve()) return;
  for (const Type& constraint : open_constraints()) {
    if (constraint.as<Relation>() == nullptr) continue;
    throw TypeError(Code::Unsolved, fmt::format("too little is known to solve {}", constraint.to_string()),
                    constraint.span());
  }
}

Solver::Instance Solver::instantiate(const Type& function, std::span<const Type> type_arguments,
                                     const Span& span) {
  const Type type = head(function);
  const auto* generic = type.as<Function>();
  if (generic == nullptr)
    throw TypeError(Code::Mismatch, resolve(type).to_string() + " is not a function", span);
  const size_t count = generic->type_parameters.size();
  if (type_arguments.size() > count) {
    throw TypeError(Code::Arity,
                    fmt::format("{} takes {} type argument{}, but got {}", type.to_string(), count,
                                count == 1 ? "" : "s", type_arguments.size()),
                    span);
  }
  Instance instance{Function{generic->parameters, generic->result},
                    {type_arguments.begin(), type_arguments.end()}};
  Replacements replacements;
  for (size_t i = 0; i < count; ++i) {
    if (i >= type_arguments.size()) {
      const Type& fresh =
          instance.type_arguments.emplace_back(hole(kind_of(generic->type_parameters[i]), span));
      if (const auto size = fresh.as<Hole>()->size.as_variable()) size_holes_.emplace(*size, fresh);
    }
    replacements.emplace_back(generic->type_parameters[i], instance.type_arguments[i]);
  }
  instance.function = substitute(resolve(instance.function), replacements);
  for (const Type& constraint : generic->constraints) {
    const Type own = substitute(constraint, replacements);
    add(std::visit([&](const auto& form) { return Type(form, span.file ? span : own.span()); },
                   own.node().form));
  }
  return instance;
}

Type Solver::call(const Type& function, std::vector<Type> arguments, const Span& span) {
  Type result = hole(Kind::Type, span);
  const Type use = Function{std::move(arguments), result};
  unify(head(function).as<Hole>() != nullptr ? function : instantiate(function, {}, span).function, use,
        span);
  solve();
  return resolve(result);
}

Type Solver::generalise(const Type& function) {
  solve();
  const Type type = head(function);
  if (type.as<Function>() == nullptr)
    throw TypeError(Code::Mismatch, type.to_string() + " is not a function");
  Function general = *type.as<Function>();
  const std::vector<Type> open = open_constraints();
  general.constraints.insert(general.constraints.end(), open.begin(), open.end());

  int count = 0;
  const auto next_name = [&] {
    while (true) {
      const int number = count++;
      std::string name =
          static_cast<char>('A' + number % 26) + (number < 26 ? "" : std::to_string(number / 26));
      const auto is_taken = [&](const Type& parameter) { return parameter.to_string() == name; };
      if (std::ranges::none_of(general.type_parameters, is_taken)) return name;
    }
  };
  const std::function<void(const Type&)> name_holes = [&](const Type& part) {
    const Type current = head(part);
    const auto* unfilled = current.as<Hole>();
    if (unfilled == nullptr) return for_each_part(current, name_holes);
    bind(current,
         general.type_parameters.emplace_back(variable(next_name(), unfilled->kind, current.span())));
  };
  name_holes(general);
  for (const auto& [id, unfilled] : size_holes_) {
    if (sizes_.contains(id)) continue;
    name_holes(unfilled);
    sizes_.emplace(id, general.type_parameters.back().as<Var>()->size);
  }
  constraints_.clear();
  queue_.clear();
  watchers_.clear();
  return resolve(Type(std::move(general), type.span()));
}

}  // namespace nybble::types
