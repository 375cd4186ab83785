#include "api/instance_cache.h"

#include <algorithm>

#include "api/known.h"
#include "api/pairs.h"

namespace nybble {
namespace {

std::atomic<int64_t> instances_checked = 0;

std::vector<check::Argument> known_arguments(std::span<const Argument> arguments) {
  std::vector<check::Argument> known;
  for (const auto& [value, keyword] : arguments)
    known.push_back({std::string(keyword), known_argument(value)});
  return known;
}

void collect_dtypes(const check::Known& result, std::vector<DType>& dtypes) {
  if (const auto* tensor = std::get_if<check::TensorArgument>(&result.value)) dtypes.push_back(tensor->dtype);
  if (std::holds_alternative<check::DataArgument>(result.value)) dtypes.push_back(graph::object);
  if (const auto* tuple = std::get_if<check::Tuple>(&result.value)) {
    for (const check::Known& item : tuple->items) collect_dtypes(item, dtypes);
  }
}

uint64_t hash_of(std::span<const uint64_t> key) {
  uint64_t hash = 0;
  for (uint64_t word : key) hash = (hash + word) * 0x9e3779b97f4a7c15;  // 2^64 over the golden ratio.
  return hash;
}

}  // namespace

CachedInstance::CachedInstance(const check::Callable& function, std::span<const Argument> arguments,
                               const Leaves& leaves)
    : arguments_(known_arguments(arguments)),
      checked_(check::instantiate(function, arguments_)),
      key_(leaves.key.begin(), leaves.key.end()),
      native_(checked_.function) {
  for (const Value* constant : leaves.constants) constants_.push_back(known_argument(*constant));
  for (size_t leaf : checked_.fixed_leaves) fixed_values_.push_back(known_argument(*leaves.values[leaf]));
  collect_dtypes(checked_.result, result_dtypes_);
  if (auto packing = with_packed_results(*checked_.function))
    packing_ = std::make_unique<NativeFunction>(std::move(packing));
  instances_checked++;
}

bool CachedInstance::serves(const Leaves& leaves) const {
  if (!std::ranges::equal(key_, leaves.key)) return false;
  for (size_t i = 0; i < constants_.size(); i++) {
    if (!is_same(constants_[i], leaves.constants[i]->as<Constant>()->known())) return false;
  }
  for (size_t i = 0; i < fixed_values_.size(); i++) {
    if (!is_same(fixed_values_[i], known_argument(*leaves.values[checked_.fixed_leaves[i]]))) return false;
  }
  return true;
}

InstanceCache::~InstanceCache() {
  for (const CachedInstance* instance : buckets_) {
    while (instance) delete std::exchange(instance, instance->next_);
  }
}

const CachedInstance& InstanceCache::get(const check::Callable& function, std::span<const Argument> arguments,
                                         const Leaves& leaves) {
  auto& bucket = buckets_[hash_of(leaves.key) >> (64 - bucket_bits)];
  const CachedInstance* first = bucket.load(std::memory_order_acquire);
  std::unique_ptr<CachedInstance> made;
  do {
    for (const CachedInstance* instance = first; instance; instance = instance->next_) {
      if (instance->serves(leaves)) return *instance;
    }
    if (!made) made = std::make_unique<CachedInstance>(function, arguments, leaves);
    made->next_ = first;
  } while (!bucket.compare_exchange_strong(first, made.get()));
  return *made.release();
}

int64_t InstanceCache::instantiations() { return instances_checked; }

}  // namespace nybble
