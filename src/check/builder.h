// Builds a graph, folding constants and reusing equal nodes as it goes. It trusts its operands' types: the
// rules that users can break are in elementwise.h, movement.h and indexing.h.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "check/facts.h"
#include "check/reporter.h"
#include "ir/graph.h"

namespace nybble::check {

constexpr size_t max_graph_values = size_t{1} << 20;

/// Gives the coordinates in an operand, from those in the result.
using IndexMap = std::function<Shape(const Shape& axes)>;

/// One new `Size::index` for each axis.
Shape index_variables(const Shape& shape);

class Builder {
 public:
  using Id = graph::Value;
  using Ids = std::vector<Id>;
  enum class RegionId : uint32_t {};

  explicit Builder(const Reporter& reporter);

  const graph::TensorType& type(Id value) const { return entry(value).type; }
  /// Null unless an operation of this kind makes the value.
  template <class Operation>
  const Operation* producer(Id value) const {
    const auto& operation = entry(value).operation;
    return operation ? std::get_if<Operation>(&*operation) : nullptr;
  }
  const Ids& inputs_of(Id value) const { return entry(value).inputs; }
  std::optional<uint64_t> constant_code(Id value) const;
  /// The size that an i64 scalar is known to equal.
  std::optional<Size> size_in(Id value) const;
  /// The function's parameters that the value is computed from.
  std::set<size_t> parameters_behind(Id value) const;

  Id constant(DType dtype, uint64_t code);
  Id boolean_constant(bool value) { return constant(boolean, value ? 1 : 0); }
  Id index(DType dtype, const Shape& shape, const std::function<Size(const Shape& axes)>& value);
  Id scalar(const Size& size, DType dtype = i64);
  Id map(Primitive primitive, Ids operands);
  Id cast(Id value, DType dtype, CastMode mode = {});
  Id bitcast(Id value, DType dtype);
  Id reindex(Id value, const Shape& shape, const IndexMap& source);
  /// A scalar in every element.
  Id fill(Id scalar, const Shape& shape);
  /// Any other operation with one result.
  Id emit(graph::Operation operation, Ids operands, graph::TensorType type);
  /// An operation with no result.
  void effect(graph::Operation operation, Ids operands = {});

  /// A value that nothing computes, for a graph that is only checked.
  Id placeholder(graph::TensorType type) { return add_value(std::move(type)); }
  Id construct(graph::Construct operation, Ids fields);
  std::optional<size_t> known_tag(Id object) const;
  Id read_tag(Id object);
  /// Takes the fields straight from the object's construction, if that is in sight and they cannot change.
  Ids open(Id object, graph::Open operation, std::vector<graph::TensorType> types);
  Ids invoke(graph::Invoke operation, Ids operands, std::vector<graph::TensorType> types);

  /// A variable for the type of a loop's parameter, or of a branch's or a loop's result.
  Size declare_size(Size variable);
  Size let_size(const Size& variable, const Size& value);
  /// An i64 scalar as a size: the one that it already has, or else `variable`.
  Size bind_size(const Size& variable, Id value);

  /// A bool scalar.
  Id test(const SizeFact& fact);
  /// Adds what follows about sizes if a bool scalar has this truth, and says whether that is all it means.
  bool facts_from(Id condition, bool truth, std::vector<SizeFact>& facts) const;
  void assume(const SizeFact& fact);
  const Facts& facts() const { return facts_; }

  /// Nodes go to the innermost open region. A closed one may be opened again.
  RegionId open_region();
  void reopen_region(RegionId id);
  void close_region();
  bool is_conditional() const { return open_.size() > 1; }
  size_t depth() const { return open_.size(); }
  bool is_visible(Id value) const;
  bool is_visible(const Size& size) const;
  /// Whether it depends on the function's own arguments alone.
  bool is_of_arguments(const Size& size) const;
  /// Of a closed region, which is then spent.
  std::vector<graph::Node> take_nodes(RegionId id) { return std::move(region(id).contents.nodes); }
  Id add_parameter(graph::TensorType type);
  void set_results(Ids results) { region(open_.back()).contents.results = std::move(results); }
  Ids branch(Id condition, RegionId then_region, RegionId else_region, std::vector<graph::TensorType> types);
  Ids loop(Ids operands, RegionId body, std::vector<graph::TensorType> types);

  /// Names the routine that nodes go to. It sees its own values and the function's parameters.
  RegionId routine{};
  static constexpr RegionId no_routine{UINT32_MAX};

  /// Opens the body of a routine, and sets aside the regions that are open until it ends.
  class RoutineScope {
   public:
    explicit RoutineScope(Builder& builder);
    RoutineScope(const RoutineScope&) = delete;
    RoutineScope& operator=(const RoutineScope&) = delete;
    ~RoutineScope();

    /// Keeps the body, in place of any earlier one of this number.
    void finish(size_t number, std::string name);

   private:
    Builder& builder_;
    RegionId routine_;
    std::vector<RegionId> open_;
    Facts facts_;
  };

  struct Checkpoint {
    size_t values, variables, open_regions, nodes, facts;
  };
  Checkpoint checkpoint() const;
  bool has_grown_since(const Checkpoint& checkpoint) const;
  void roll_back(const Checkpoint& checkpoint);

  /// The types and the outermost region. The builder is spent.
  graph::Function finish();

 private:
  struct Entry {
    graph::TensorType type;
    RegionId region;
    std::optional<graph::Operation> operation{};  // Empty for parameters, and results of control flow.
    Ids inputs{};
    std::optional<Size> bound_size{};
  };
  struct Region {
    graph::Region contents;
    std::vector<SizeFact> facts;
    bool is_open = false;
    RegionId routine{};
  };
  struct Variable {
    RegionId region;
    std::optional<Id> source;
  };
  /// The kind of operation, its attribute, the result's dtype and the operands.
  using Key = std::tuple<size_t, uint64_t, const DTypeRow*, Ids>;

  const Entry& entry(Id value) const { return values_[static_cast<size_t>(value)]; }
  Entry& entry(Id value) { return values_[static_cast<size_t>(value)]; }
  const Region& region(RegionId id) const { return regions_[static_cast<size_t>(id)]; }
  Region& region(RegionId id) { return regions_[static_cast<size_t>(id)]; }

  bool is_visible(RegionId id) const { return region(id).is_open && region(id).routine == routine; }
  Id add_value(graph::TensorType type);
  Id emit_once(graph::Operation operation, uint64_t attribute, Ids operands, graph::TensorType type);
  std::optional<SizeFact> fact_in(Primitive comparison, const Ids& operands, bool truth) const;
  std::optional<Id> simplify_select(Id condition, Id if_true, Id if_false);
  Ids emit_control(graph::Operation operation, Ids operands, const Ids& inputs,
                   std::vector<graph::TensorType> types);
  bool is_safe_to_speculate(RegionId id) const;

  const Reporter& reporter_;
  std::deque<Entry> values_;
  std::deque<Region> regions_;
  std::vector<RegionId> open_;
  Facts facts_;  // Of the open regions.
  std::map<VariableId, Variable> variables_;
  std::map<Key, Id> emitted_;
  std::map<std::pair<Size, const DTypeRow*>, Id> scalars_;
  std::map<size_t, graph::Node> routines_;
};

}  // namespace nybble::check
