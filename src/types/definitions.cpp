// What keeps the definitions of data types. A recursive type reaches its own definition, so counting alone
// would never free one. Instead they are kept here, until only they themselves refer to them.
#include <algorithm>
#include <deque>
#include <list>
#include <mutex>
#include <unordered_map>
#include <utility>

#include "nybble/type.h"
#include "types/kinds.h"

namespace nybble::types {

namespace {

/// What a name points to.
struct Definition : Type {
  explicit Definition(const Type& data) : Type(data) {}

  const Type& name() const { return as<Data>()->name; }

  /// Whether its name has led anyone here since the last sweep.
  mutable std::atomic<bool> was_reached = true;
};

/// Data types that may mention each other.
class Group {
 public:
  std::deque<Definition> definitions;

  /// Other threads copy and drop handles meanwhile. One that moves to a part cannot hide, as counts are read
  /// from the whole to its parts. One that moves from a name to its definition leaves a mark, so a group
  /// goes only if it was unused at two sweeps with no such move between them.
  bool is_garbage() {
    bool was_reached = false;
    for (const Definition& each : definitions) was_reached |= each.was_reached.exchange(false);
    const bool is_unused = !has_outside_handles();
    return std::exchange(was_unused_, is_unused) && is_unused && !was_reached;
  }

 private:
  struct Part {
    long inside_handles = 0;
    bool leads_to_name = false;
  };
  using Parts = std::unordered_map<const Node*, Part>;

  /// Whether the type leads to one of the names. Those that do go to `order`, parts first.
  bool visit(const Type& type, Parts& parts, std::vector<const Type*>& order) const {
    Part& part = parts[&type.node()];
    if (part.inside_handles++ > 0) return part.leads_to_name;
    const auto add = [&](const Type& inner) { part.leads_to_name |= visit(inner, parts, order); };
    for_each_part(type, add);
    if (const auto* data = type.as<Data>()) {
      add(data->name);
      for (const Constructor& constructor : data->constructors) add(constructor.owner);
    }
    if (type.as<GlobalVar>() != nullptr)
      part.leads_to_name = std::ranges::any_of(definitions, [&](auto& each) { return each.name().is(type); });
    if (part.leads_to_name) order.push_back(&type);
    return part.leads_to_name;
  }

  bool has_outside_handles() const {
    Parts parts;
    std::vector<const Type*> order;
    for (const Definition& each : definitions) visit(each, parts, order);
    return std::any_of(order.rbegin(), order.rend(), [&](const Type* type) {
      std::atomic_thread_fence(std::memory_order_acquire);
      return handle_count(*type) > parts.at(&type->node()).inside_handles;
    });
  }

  bool was_unused_ = false;
};

std::mutex groups_lock;

/// The latest first, so that a group goes before those that it mentions.
std::list<Group>& all_groups() {
  static auto& groups = *new std::list<Group>;  // Threads may outlive the program's statics.
  return groups;
}

/// Often enough to bound the garbage by what is in use, and seldom enough to cost each definition little.
void sweep_in_turn() {
  static size_t turns_left = 0;
  if (turns_left-- > 0) return;
  std::list<Group>& groups = all_groups();
  for (auto group = groups.begin(); group != groups.end();)
    group = group->is_garbage() ? groups.erase(group) : std::next(group);
  turns_left = 16 + groups.size() / 8;
}

}  // namespace

void define(std::span<const Type> definitions) {
  const std::scoped_lock guard(groups_lock);
  check_definitions(definitions);
  sweep_in_turn();
  Group& group = all_groups().emplace_front();
  for (const Type& type : definitions) {
    const Definition& kept = group.definitions.emplace_back(type);
    kept.name().as<GlobalVar>()->definition->store(&kept, std::memory_order_release);
  }
}

const Type* definition_of(const Type& type) {
  const auto* call = type.as<Call>();
  const auto* name = (call != nullptr ? call->callee : type).as<GlobalVar>();
  if (name == nullptr) return nullptr;
  const auto* found = static_cast<const Definition*>(name->definition->load(std::memory_order_acquire));
  if (found != nullptr && !found->was_reached) found->was_reached = true;
  return found;
}

std::vector<Type> definitions_named(std::string_view name) {
  const std::scoped_lock guard(groups_lock);
  std::vector<Type> found;
  for (const Group& group : all_groups()) {
    for (const Definition& each : group.definitions) {
      if (each.name().as<GlobalVar>()->name == name) found.push_back(*definition_of(each.name()));
    }
  }
  return found;
}

}  // namespace nybble::types
