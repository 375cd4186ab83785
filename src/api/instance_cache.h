#pragma once

#include <array>
#include <atomic>

#include "api/leaves.h"
#include "api/native_function.h"
#include "check/check.h"

namespace nybble {

/// A function checked for one kind of call, with its machine code.
class CachedInstance {
 public:
  CachedInstance(const check::Callable& function, std::span<const Argument> arguments, const Leaves& leaves);

  bool serves(const Leaves& leaves) const;
  const check::Instance& checked() const { return checked_; }
  /// Unlike the graph's, these may be complex.
  std::span<const DType> result_dtypes() const { return result_dtypes_; }
  NativeFunction& native() const { return native_; }
  /// Null unless it has results to pack: see `api/pairs.h`.
  NativeFunction* packing() const { return packing_.get(); }

 private:
  friend class InstanceCache;

  std::vector<check::Argument> arguments_;  // They keep alive what the key names by address.
  check::Instance checked_;
  std::vector<DType> result_dtypes_;
  std::vector<uint64_t> key_;
  std::vector<check::Known> constants_;
  std::vector<check::Known> fixed_values_;
  mutable NativeFunction native_;
  std::unique_ptr<NativeFunction> packing_;
  const CachedInstance* next_ = nullptr;
};

/// It only grows and has no lock, so calls never wait for another thread's check, and a fork cannot catch it
/// half changed. Threads that miss at the same time each check the function, and the first result is kept.
class InstanceCache {
 public:
  InstanceCache() = default;
  InstanceCache(const InstanceCache&) = delete;
  InstanceCache& operator=(const InstanceCache&) = delete;
  ~InstanceCache();

  const CachedInstance& get(const check::Callable& function, std::span<const Argument> arguments,
                            const Leaves& leaves);

  /// How many instances the process has checked.
  static int64_t instantiations();

 private:
  static constexpr int bucket_bits = 5;

  std::array<std::atomic<const CachedInstance*>, 1 << bucket_bits> buckets_{};
};

}  // namespace nybble
