#include "check/assumptions.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

namespace nybble::check {
namespace {

constexpr size_t lessons_taken_singly = 4;

}  // namespace

bool is_polynomial(const Size& size) {
  return std::ranges::all_of(size.terms(), [](const Term& term) {
    return std::ranges::all_of(term.factors,
                               [](const AtomPtr& atom) { return atom->kind == Atom::Kind::Variable; });
  });
}

Size Assumptions::variable(const std::string& key, std::string name, SizeKind kind) {
  const auto [place, is_new] = variables_.try_emplace(key);
  if (is_new) {
    place->second = Size::variable(std::move(name));
    kinds_.emplace(place->second.id(), kind);
  }
  return place->second;
}

const Type& Assumptions::type_variable(const std::string& name) {
  return type_variables_.try_emplace(name, types::variable(name)).first->second;
}

void Assumptions::note_recursion(const syntax::Function& function, bool is_at_limit) {
  restart_if_stale();
  if (const auto failed = failed_routines_.find(&function); failed != failed_routines_.end()) {
    if (is_at_limit) throw syntax::Diagnostic(failed->second);
  } else if (routines_.emplace(&function, is_at_limit).second) {
    throw Restart{};
  }
}

void Assumptions::inline_again(const syntax::Function& function, const syntax::Diagnostic& fault) {
  restart_if_stale();
  if (routines_.at(&function)) return;
  routines_.erase(&function);
  failed_routines_.emplace(&function, fault);
  throw Restart{};
}

void Assumptions::forgive_routines() {
  for (const auto& failed : std::exchange(failed_routines_, {})) routines_.emplace(failed.first, true);
}

SizeKind Assumptions::kind_of(const Size& variable) const {
  const auto found = kinds_.find(variable.id());
  return found != kinds_.end() ? found->second : SizeKind::Hidden;
}

bool Assumptions::mentions(const Size& size, SizeKind kind) const {
  return std::ranges::any_of(size.variables(),
                             [&](const Size& variable) { return kind_of(variable) == kind; });
}

void Assumptions::solve(const Size& variable, const Size& value, const Span& reason) {
  if (!is_polynomial(value)) restart_if_stale();  // Stale bounds may have left it less simple than it is.
  if (kind_of(variable) == SizeKind::Named && as_written(value) != as_written(variable)) {
    conditions_.push_back(
        {fmt::format("{} == {}", as_written(variable).to_string(), as_written(value).to_string()),
         SizeFact::equal(as_written(variable), as_written(value))});
  }
  if (in_solutions_.contains(variable.id())) {
    const Substitution step{{variable.id(), value}};
    for (auto& [id, size] : solved_) size = size.substitute(step);
  }
  for (const Size& each : value.variables()) in_solutions_.insert(each.id());
  solved_.emplace(variable.id(), value);
  reasons_.emplace(variable.id(), reason);
  // An axis of 1 broadcasts, so what follows would ask for other things.
  if (solved_.size() <= lessons_taken_singly || value == 1) throw Restart{};
  is_stale = true;
}

void Assumptions::solve_as_multiple(const Size& variable, int64_t factor, const Span& reason) {
  Quotient quotient{variable, factor};
  if (const auto found = quotients_.find(variable.id()); found != quotients_.end()) {
    quotient = {found->second.whole, (Size(found->second.factor) * factor).constant().value_or(0)};
    const std::string weaker = quotient.whole.to_string() + " % ";
    std::erase_if(conditions_,
                  [&](const Condition& condition) { return condition.text.starts_with(weaker); });
  }
  const std::string whole = quotient.whole.to_string();
  const Size part = Size::variable(fmt::format("({} // {})", whole, quotient.factor));
  kinds_.emplace(part.id(), kind_of(variable));
  quotients_.emplace(part.id(), quotient);
  conditions_.push_back({fmt::format("{} % {} == 0", whole, quotient.factor),
                         SizeFact::equal(floor_mod(quotient.whole, quotient.factor), 0)});
  solve(variable, factor * part, reason);
}

std::optional<Span> Assumptions::reason_for(const Size& size) const {
  for (const Size& variable : size.variables()) {
    if (const auto found = reasons_.find(variable.id()); found != reasons_.end()) return found->second;
  }
  return std::nullopt;
}

Size Assumptions::example(const Size& size, int64_t free_size) const {
  const Size solved = resolve(size);
  Substitution values;
  for (const Size& variable : solved.variables()) {
    const auto found = quotients_.find(variable.id());
    values.emplace(variable.id(), ceil_div(free_size, found != quotients_.end() ? found->second.factor : 1));
  }
  return solved.substitute(values);
}

Size Assumptions::as_written(const Size& size) const {
  if (quotients_.empty()) return size;
  Size total;
  for (const Term& term : size.terms()) {
    int64_t coefficient = term.coefficient;
    Size product = 1;
    for (const AtomPtr& atom : term.factors) {
      const auto found = atom->kind == Atom::Kind::Variable ? quotients_.find(atom->id) : quotients_.end();
      if (found != quotients_.end()) {
        const int64_t shared = std::gcd(coefficient, found->second.factor);
        coefficient /= shared;
        product = product * floor_div(found->second.whole, found->second.factor / shared);
      } else if (atom->kind == Atom::Kind::Variable) {
        product = product * Size(atom);
      } else {
        const auto rebuild = atom->kind == Atom::Kind::Min   ? min
                             : atom->kind == Atom::Kind::Max ? max
                                                             : floor_div;
        product = product * rebuild(as_written(atom->left), as_written(atom->right));
      }
    }
    total = total + coefficient * product;
  }
  return total;
}

}  // namespace nybble::check
