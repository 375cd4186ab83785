#include "check/facts.h"

#include <algorithm>
#include <set>

namespace nybble::check {
namespace {

constexpr size_t taken_at_each_end = 16;
constexpr size_t most_taken = 64;

}  // namespace

void Facts::push(const SizeFact& fact) {
  for (const Size& variable : fact.size.variables()) places_[variable.id()].push_back(facts_.size());
  facts_.push_back(fact);
}

void Facts::pop(size_t count) {
  for (; count > 0; --count) {
    for (const Size& variable : facts_.back().size.variables()) places_[variable.id()].pop_back();
    facts_.pop_back();
  }
}

std::vector<SizeFact> Facts::about(const Size& size) const {
  if (facts_.size() <= taken_at_each_end) return facts_;  // The prover passes over those of other sizes.
  std::set<size_t> taken;
  std::set<VariableId> seen;
  Shape linked{size};
  for (size_t next = 0; next < linked.size() && taken.size() < most_taken; ++next) {
    for (const Size& variable : linked[next].variables()) {
      if (!seen.insert(variable.id()).second) continue;
      if (const auto& extent = variable.terms()[0].factors[0]->extent) linked.push_back(*extent);
      const auto found = places_.find(variable.id());
      if (found == places_.end()) continue;
      const std::vector<size_t>& places = found->second;
      for (size_t i = 0; i < std::min(places.size(), taken_at_each_end) && taken.size() < most_taken; ++i) {
        for (const size_t place : {places[i], places[places.size() - 1 - i]}) {
          if (taken.insert(place).second) linked.push_back(facts_[place].size);
        }
      }
    }
  }
  std::vector<SizeFact> facts;
  for (const size_t place : taken) facts.push_back(facts_[place]);
  return facts;
}

}  // namespace nybble::check
