// The builder's part in objects and routines.
#include <algorithm>

#include "check/builder.h"

namespace nybble::check {

Builder::Id Builder::construct(graph::Construct operation, Ids fields) {
  return emit(operation, std::move(fields), {graph::object, {}});
}

std::optional<size_t> Builder::known_tag(Id object) const {
  const auto* construction = producer<graph::Construct>(object);
  return construction != nullptr ? std::optional(construction->tag) : std::nullopt;
}

Builder::Id Builder::read_tag(Id object) {
  if (const auto tag = known_tag(object)) return scalar(static_cast<int64_t>(*tag));
  return emit_once(graph::ReadTag{}, 0, {object}, {i64, {}});
}

Builder::Ids Builder::open(Id object, graph::Open operation, std::vector<graph::TensorType> types) {
  if (types.empty()) return {};
  const auto has_type = [&](Id field, const graph::TensorType& wanted) {
    return is_visible(field) && type(field).dtype == wanted.dtype && type(field).rank() == wanted.rank();
  };
  if (!operation.is_mutable && known_tag(object) && std::ranges::equal(entry(object).inputs, types, has_type))
    return entry(object).inputs;
  return emit_control(operation, {object}, {}, std::move(types));
}

Builder::Ids Builder::invoke(graph::Invoke operation, Ids operands, std::vector<graph::TensorType> types) {
  return emit_control(operation, std::move(operands), {}, std::move(types));
}

// What is known of the arguments' sizes outside any branch is checked on entry, so it holds in a routine too.
Builder::RoutineScope::RoutineScope(Builder& builder)
    : builder_(builder),
      routine_(std::exchange(builder.routine, static_cast<RegionId>(builder.regions_.size()))),
      open_(std::exchange(builder.open_, {builder.open_.front()})),
      facts_(std::exchange(builder.facts_, {})) {
  for (const SizeFact& fact : builder.region(open_.front()).facts) {
    if (builder.is_of_arguments(fact.size)) builder.facts_.push(fact);
  }
  builder.open_region();
}

Builder::RoutineScope::~RoutineScope() {
  while (builder_.open_.size() > 1) builder_.close_region();
  builder_.routine = routine_;
  builder_.open_ = std::move(open_);
  builder_.facts_ = std::move(facts_);
}

void Builder::RoutineScope::finish(size_t number, std::string name) {
  graph::Routine body{number, std::move(name), std::move(builder_.region(builder_.routine).contents)};
  builder_.routines_.insert_or_assign(number, graph::Node{std::move(body), {}, {}, builder_.reporter_.span});
}

}  // namespace nybble::check
