#include "passes/plan/placement.h"

#include <algorithm>
#include <set>

#include "passes/plan/limits.h"

namespace nybble {
namespace {

using graph::Node;
using graph::Value;

// Costs are in vector instructions. Passing a value through scratch takes a store and a load.
constexpr int cheap_to_repeat = 3;
constexpr int cheap_to_broadcast = 2;
constexpr int cheap_beside_memory = 48;  // A trip to main memory and back takes about this long.
constexpr int most_depth = 400;          // Bounds the recursion that inlines a value.
constexpr int reshape_depth = 130;       // Each reshape can multiply the terms of an index.

/// Who would compute a value if it were inlined.
struct Demand {
  static constexpr int several = -1;

  int reader = 0;  // Names a stage and an index into the value; 0 if there is none.
  bool is_broadcast = false;
  const graph::Region* region = nullptr;  // Null if there are several.

  void join(const Demand& other) {
    if (reader == 0) {
      *this = other;
      return;
    }
    if (reader != other.reader) reader = several;
    if (region != other.region) region = nullptr;
    is_broadcast = is_broadcast || other.is_broadcast;
  }
};

class Placer {
 public:
  Placer(const graph::Function& function, SizeClasses& classes)
      : function_(function), classes_(classes), facts_(function.types.size()) {}

  std::vector<Placement> run() && {
    measure(function_.body);
    for (Value result : function_.body.results) require(result, false);
    decide(function_.body);
    return {facts_.begin(), facts_.end()};
  }

 private:
  struct Facts : Placement {
    int cost = 0;  // Of all that would be inlined with it.
    int depth = 0;
    int users = 0;
    Demand demand;
  };

  Facts& operator[](Value value) { return facts_[static_cast<size_t>(value)]; }

  int own_cost(const Node& node) const {
    if (const auto* map = std::get_if<graph::Map>(&node.operation)) return row_of(map->primitive).cost;
    if (node.is<graph::Cast>()) {
      return plan::cast_cost(function_.type(node.operands[0]).dtype, function_.type(node.results[0]).dtype);
    }
    if (node.is<graph::Take>()) return 8;
    return node.is<graph::Unpack>() ? 2 : 0;
  }

  void measure(const graph::Region& region) {
    for (const Node& node : region.nodes) {
      for (const graph::Region* inner : regions_of(node)) measure(*inner);
      for (Value operand : node.operands) ++(*this)[operand].users;
      for (Value result : node.results) {
        Facts& facts = (*this)[result];
        facts.node = &node;
        facts.cost = own_cost(node);
        for (Value operand : node.operands) {
          facts.depth = std::max(facts.depth, (*this)[operand].depth);
          // A scalar is computed once, outside the loops of a tensor that uses it.
          if (function_.type(operand).rank() == 0 && function_.type(result).rank() > 0) continue;
          facts.cost = std::min(facts.cost + (*this)[operand].cost, 1 << 20);
        }
        // What costs more will be kept, and then only loaded.
        const auto* reindex = std::get_if<graph::Reindex>(&node.operation);
        if (reindex != nullptr && facts.cost > cheap_to_broadcast &&
            broadcasts(*reindex, function_.type(result).shape))
          facts.cost = 1;
        facts.depth += node.is<graph::Reshape>() ? reshape_depth : 1;
        facts.in_memory = facts.depth > most_depth || node.is_indirect() || node.is<graph::Consume>() ||
                          node.is<graph::Table, graph::Concatenate, graph::Update, graph::Pack, graph::Reduce,
                                  graph::Scan, graph::Contract, graph::If, graph::Loop>();
        if (facts.in_memory) facts.cost = facts.depth = 0;
      }
    }
  }

  void require(Value value, bool is_carried) {
    Facts& facts = (*this)[value];
    facts.is_used = facts.in_memory = true;
    facts.is_carried = facts.is_carried || is_carried;
  }

  void read(Value value, const Demand& demand) {
    (*this)[value].is_used = true;
    (*this)[value].demand.join(demand);
  }

  Demand new_reader(const graph::Region& region) { return {++readers_, false, &region}; }

  /// The same readers, at other indices.
  Demand moved(Demand demand, bool is_broadcast) {
    if (demand.reader != Demand::several) demand.reader = ++readers_;
    demand.is_broadcast = demand.is_broadcast || is_broadcast;
    return demand;
  }

  /// `Facts::cost` counts a node again for each path to it, which a polynomial makes many of.
  bool is_costly(Value value) {
    std::set<Value> seen;
    int cost = 0;
    for (std::vector<Value> left{value}; !left.empty() && cost <= cheap_beside_memory;) {
      const Value next = left.back();
      left.pop_back();
      const Facts& facts = (*this)[next];
      if (facts.cost <= 1 || !seen.insert(next).second) continue;
      cost += own_cost(*facts.node);
      left.insert(left.end(), facts.node->operands.begin(), facts.node->operands.end());
    }
    return cost > cheap_beside_memory;
  }

  bool is_worth_keeping(Value value, const graph::Region& region) {
    const Facts& facts = (*this)[value];
    if (facts.cost == 0 || facts.node->is<graph::Reindex>()) return false;
    // Kept in the shape that its readers see, a value can be computed in the loops of the first of them.
    if (facts.node->is<graph::Reshape>()) {
      const Facts& source = (*this)[facts.node->operands[0]];
      if (source.users > 1 || source.in_memory || !source.node->is<graph::Map, graph::Cast>() ||
          facts.demand.reader != Demand::several)
        return false;
    }
    if (facts.demand.region != &region) return true;
    const Shape& shape = function_.type(value).shape;
    const bool is_shared = facts.demand.reader == Demand::several;
    if (shape.empty()) return is_shared && is_costly(value);
    if (facts.demand.is_broadcast && facts.cost > cheap_to_broadcast) return true;
    if (!is_shared || facts.cost <= cheap_to_repeat) return false;
    // Kept, a row that is too long for scratch would go to memory and back.
    const Size rows = element_count(std::span(shape).first(shape.size() - 1));
    return is_costly(value) || fits_in_cache(classes_, shape.back(), rows);
  }

  static bool broadcasts(const graph::Reindex& reindex, const Shape& shape) {
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const auto uses_axis = [&](const Size& index) { return index.mentions(reindex.axes[axis].id()); };
      if (shape[axis] != 1 && std::ranges::none_of(reindex.source, uses_axis)) return true;
    }
    return false;
  }

  void pass_demand(const Node& node, const Demand& demand, const graph::Region& region) {
    const std::vector<Value>& operands = node.operands;
    if (const auto* reindex = std::get_if<graph::Reindex>(&node.operation)) {
      read(operands[0], moved(demand, broadcasts(*reindex, function_.type(node.results[0]).shape)));
    } else if (node.is<graph::Reshape, graph::Unpack>()) {
      read(operands[0], moved(demand, node.is<graph::Unpack>()));
    } else if (node.is<graph::Take>()) {
      // A vector is a table, read many times over. A matrix has a few of its rows picked.
      const bool is_table = function_.type(operands[0]).rank() == 1;
      read(operands[0], moved(demand, is_table));
      read(operands[1], moved(demand, !is_table));
    } else if (node.is<graph::Contract>()) {
      // Each tile of the result decodes its factors anew, which only a costly one would notice.
      for (Value operand : operands) {
        read(operand, {++readers_, is_costly(operand), &region});
      }
    } else if (node.is<graph::Update>()) {
      // The new elements may come from the old tensor, so they are computed before it changes.
      require(operands[0], true);
      if ((*this)[operands[1]].depth == 1 && (*this)[operands[1]].node->is<graph::Constant>()) {
        read(operands[1], demand);
      } else {
        require(operands[1], false);
      }
    } else {
      const bool are_apart = node.is<graph::Concatenate>() && !has_equal_pieces(function_, node);
      for (Value operand : operands) read(operand, are_apart ? new_reader(region) : demand);
    }
  }

  void decide(const graph::Region& region) {
    for (auto node = region.nodes.rbegin(); node != region.nodes.rend(); ++node) {
      if (node->is<graph::If, graph::Loop, graph::Assert, graph::BindSize>() || node->is_indirect()) {
        for (const graph::Region* inner : regions_of(*node)) {
          for (Value result : inner->results) require(result, true);
          decide(*inner);
        }
        for (Value operand : node->operands) require(operand, true);
      } else if (!node->results.empty() && (*this)[node->results[0]].is_used) {
        Facts& facts = (*this)[node->results[0]];
        facts.in_memory = facts.in_memory || is_worth_keeping(node->results[0], region);
        pass_demand(*node, facts.in_memory ? new_reader(region) : facts.demand, region);
      }
    }
  }

  const graph::Function& function_;
  SizeClasses& classes_;
  std::vector<Facts> facts_;
  int readers_ = 0;
};

}  // namespace

std::vector<Placement> place_values(const graph::Function& function, SizeClasses& classes) {
  return Placer(function, classes).run();
}

bool has_equal_pieces(const graph::Function& function, const Node& concatenation) {
  constexpr size_t most_pieces = 8;
  const std::vector<Value>& pieces = concatenation.operands;
  return pieces.size() <= most_pieces && std::ranges::all_of(pieces, [&](Value piece) {
           return function.type(piece) == function.type(pieces[0]);
         });
}

}  // namespace nybble
