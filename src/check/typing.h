// The types of what lives in objects: data values, references, and closures that are chosen as the kernel
// runs.
//
// Such a type mentions only the sizes of the kernel's arguments, so it means the same in every routine. Any
// other size in it is `?`. Where a type cannot be known when its object is made, as for an empty list, it has
// holes. If code was built on a hole that fills later, or on a Python number that turns out to meet a dtype,
// the place that made the type learns the better one, and the check starts again.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "check/assumptions.h"
#include "check/reporter.h"
#include "check/sizes.h"
#include "nybble/solver.h"

namespace nybble::check {

/// How the sizes of two types may differ.
enum class Way : uint8_t {
  Join,   // Any that differ become `?`, as where paths meet.
  Meet,   // A `?` stays one, and the others must be equal.
  Fit,    // The second type may forget the first's.
  Exact,  // Not at all, as under a reference.
};

class Typing {
 public:
  Typing(const Reporter& reporter, Sizes& sizes, Assumptions& assumptions)
      : reporter_(reporter), sizes_(sizes), assumptions_(assumptions) {}

  types::Solver solver;
  /// Names the chain of calls that the checker is in, in the same way on every attempt.
  uint64_t path = 0;
  /// Whether different functions that meet become one closure object. Otherwise they conflict.
  bool boxes_functions = false;

  Type head(const Type& type) const { return solver.head(type); }
  bool is_hole(const Type& type) const { return head(type).as<types::Hole>() != nullptr; }
  /// In the user's sizes.
  Type as_written(const Type& type) const;
  std::string show(const Type& type) const { return as_written(type).to_string(); }
  /// An address that lasts as long as the attempt.
  const Type* keep(Type type) { return &kept_.emplace_back(std::move(type)); }

  /// Fills holes, and gives the type that covers both. Empty if there is none.
  std::optional<Type> relate(const Type& first, const Type& second, Way way);

  /// A place on the current path that makes a type.
  uint64_t site(uint64_t salt) const { return (path ^ salt) * 0x9e3779b97f4a7c15 + (path >> 31); }
  std::optional<Type> lesson(uint64_t site);
  Type record(uint64_t site, Type type);
  /// The site's lesson, or else the guess.
  Type at_site(uint64_t site, const Type& guess) { return record(site, lesson(site).value_or(guess)); }
  /// Restarts the check if `part` belongs to the type of some site.
  void widen(const Type& part, const Type& wider);
  /// Notes that code takes no value to have this type.
  void assume_empty(const Type& hole);
  /// Restarts the check if one such hole has been filled since.
  void confirm_empty();

 private:
  std::optional<Type> fill(const Type& hole, const Type& type);
  std::optional<Type> relate_tensors(const Type& a, const Type& b, Way way);
  std::optional<Type> relate_numbers(const Type& a, const Type& b);
  bool relate_all(std::vector<Type>& first, const std::vector<Type>& second, Way way);
  void learn(uint64_t site, const Type& type);

  const Reporter& reporter_;
  Sizes& sizes_;
  Assumptions& assumptions_;
  std::deque<Type> kept_;
  std::vector<std::pair<uint64_t, Type>> sites_;
  std::vector<std::pair<Type, std::vector<size_t>>> empty_holes_;  // With the sites that they were part of.
};

/// Whether a value of this type can reach a function or a reference.
bool holds_function_or_reference(const Type& type);
/// Of a Python number, or of a tensor with no axes.
std::optional<DType> scalar_dtype(const Type& type);

}  // namespace nybble::check
