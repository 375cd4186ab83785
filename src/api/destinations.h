// The `out` of a call.
#pragma once

#include "api/leaves.h"
#include "check/check.h"

namespace nybble {

/// False only if each axis steps over all that the finer ones reach.
bool may_overlap_itself(const Tensor& tensor);
/// Whether a consumed argument's own memory can be handed to generated code.
bool may_be_overwritten(const Leaves& arguments, size_t leaf, const Value& out);

/// Generated code writes straight into a tensor of `out` where nothing can go wrong by it. Every other result
/// goes to new memory, and is copied once all of `out` has been checked. So the call behaves as if it
/// computed its results and then assigned them in order.
class Destinations {
 public:
  /// Throws `CallError` unless `out` has the result's structure and dtypes, may be written, and has each
  /// shape that is known before the call.
  Destinations(const Value& out, const check::Instance& instance, const Leaves& arguments, Arena& arena);

  /// Sets the results that may be written in place.
  void offer(std::span<runtime::View> results) const;
  /// Takes the results of a call that succeeded, and puts the tensors of `out` in their place.
  void fill(std::span<Tensor> results) const;

  size_t size() const { return slots_.size(); }
  /// Null for a result that the caller has no place for.
  const Tensor* tensor(size_t result) const { return slots_[result].tensor; }

 private:
  struct Slot {
    DType dtype;
    const Tensor* tensor;  // Null for a result that the caller has no place for.
  };

  void match(const Value& out, const check::Known& result);
  void check_predicted_shapes();
  void check_shape(size_t result, std::span<const int64_t> shape) const;
  bool is_alone(size_t result) const;
  [[noreturn]] void refuse(const void* part, std::string_view problem) const;

  const Value& out_;
  const graph::Function& function_;
  const Leaves& arguments_;
  std::pmr::vector<Slot> slots_;  // One for each result.
  bool all_shapes_checked_ = true;
};

}  // namespace nybble
