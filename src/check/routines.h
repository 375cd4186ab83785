// The functions of a kernel that are called as it runs: recursive ones, and the code of closure objects.
#pragma once

#include <algorithm>
#include <deque>
#include <optional>
#include <vector>

#include "check/merge.h"

namespace nybble::check {

constexpr size_t max_routines = 4096;
/// Of one function inside itself, each for other types.
constexpr size_t max_nested_instances = 8;

struct Routine {
  enum class State : uint8_t { Waiting, Building, Built, Dropped };

  size_t number;
  const syntax::Function* function;
  Span span;
  uint64_t path;
  State state = State::Waiting;
  /// The function and its arguments, as a tuple; or for a closure object, the function alone. What is the
  /// same at every call is built in, and so are the kernel's own arguments.
  Join parameters{};
  /// Only a closure object's routine has one.
  std::optional<Type> type{};

  /// The others find their result by iterating, from a call that never returns.
  Join result{};
  bool returns = false;
  bool is_result_used = false;

  bool takes_unchanged(Context& context, const Value& arguments) const;
};

class Routines {
 public:
  Routine& add(const Context& context, const syntax::Function* function);

  /// The latest that satisfies the test, or null.
  template <class Test>
  Routine* find(const Test& test) {
    const auto found = std::find_if(all_.rbegin(), all_.rend(), test);
    return found != all_.rend() ? &*found : nullptr;
  }

  void mark_built(Routine& routine);

  struct Checkpoint {
    size_t added, built;
  };
  Checkpoint checkpoint() const { return {all_.size(), built_.size()}; }
  /// What was built since may call a routine whose signature has now changed.
  void roll_back(const Checkpoint& checkpoint);

 private:
  std::deque<Routine> all_;
  std::vector<Routine*> built_;
};

/// `Join::cover`, for values that go from one routine to another.
bool cover_across_routines(Context& context, Join& join, const Value& value);

}  // namespace nybble::check
