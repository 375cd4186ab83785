// Where paths join, after a branch or at the head of a loop, each variable needs one type.
#pragma once

#include <map>
#include <optional>
#include <variant>
#include <vector>

#include "check/context.h"
#include "check/promote.h"

namespace nybble::check {

/// The least type that covers the values a variable has on several paths. What is the same on all of them
/// stays known; the rest travels through the graph. Sizes that differ become `?`.
/// Local closures must come packed.
class Join {
 public:
  explicit Join(Value first = Absent{}) : form_(std::move(first)) {}

  /// Becomes the type of one value, if that can travel.
  bool open(Context& context, const Value& value);
  /// Call this outside the path's region. It says whether the type had to grow.
  bool cover(Context& context, const Value& given, std::optional<graph::Value> condition);

  /// Adds the types of what travels, with new variables for `?`.
  void add_types(Context& context, std::vector<graph::TensorType>& types) const;
  /// Adds what travels of one path's value.
  void flatten(Context& context, const Value& given, Builder::Ids& ids) const;
  /// The joined value, taking what travelled from the front of `ids`.
  Value rebuild(std::span<const graph::Value>& ids) const;
  bool has_conflict() const { return conflict() != nullptr; }

 private:
  struct Slot {
    Element element;
    std::vector<std::optional<Size>> shape;
    bool covers_number;  // A Python number may stand for a tensor full of it.
  };
  struct Group {
    std::vector<Join> items;
    std::shared_ptr<const RecordClass> record;
    std::optional<Closure> closure{};  // If set, the items are its captures.
  };
  struct Box {
    Type type;
  };

  std::optional<bool> cover_slot(Context& context, const Value& value);
  std::optional<bool> cover_box(Context& context, const Value& value);
  bool cover_group(Context& context, const TupleData& tuple, std::optional<graph::Value> condition);
  bool settle_opaque(Context& context, Value& value);
  std::optional<Value> function() const;
  Type type(Context& context) const;
  std::string show(const Context& context) const;
  const Unbound* conflict() const;

  std::variant<Value, Slot, Group, Box> form_;
};

/// Whether the value can be used in the regions that are open.
bool is_visible(const Context& context, const Value& value);

struct Path {
  Builder::RegionId region;  // Closed.
  std::vector<Value> values;
  std::map<size_t, Value> packed{};  // Of those that hold closures, as they were at the path's end.
};
/// Emits the branch, and gives the joined values.
std::vector<Value> join_paths(Context& context, graph::Value condition, const Path& if_true,
                              const Path& if_false);

}  // namespace nybble::check
