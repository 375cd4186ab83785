#include "futhark/symbols.h"

#include <set>

namespace nybble::futhark {

std::vector<std::string> symbols_of(const Manifest& manifest) {
  std::set<std::string> names;
  for (const auto& [name, entry] : manifest.entry_points) names.insert(entry.cfun);
  for (const auto& [key, definition] : manifest.types) {
    if (const auto* array = std::get_if<ArrayType>(&definition)) {
      names.insert({array->make, array->free, array->values, array->shape, array->new_raw, array->values_raw,
                    array->index});
      continue;
    }
    const auto& type = std::get<OpaqueType>(definition);
    const RecordForm record = type.record.value_or(RecordForm());
    const SumForm sum = type.sum.value_or(SumForm());
    const ArrayForm array = type.array.value_or(ArrayForm());
    names.insert({type.free, type.store, type.restore, record.make, sum.variant, array.index, array.shape,
                  array.make, array.set, array.zip});
    for (const Field& field : type.record ? record.fields : array.fields) names.insert(field.project);
    for (const Constructor& constructor : sum.variants)
      names.insert({constructor.construct, constructor.destruct});
  }
  names.erase("");
  return {names.begin(), names.end()};
}

Hardware hardware_of(const Manifest& manifest) {
  const std::string& backend = manifest.backend;
  if (backend == "c") return Hardware::OneCore;
  if (backend == "multicore" || backend == "ispc") return Hardware::Cores;
  return backend == "cuda" || backend == "hip" || backend == "opencl" ? Hardware::Device
                                                                      : Hardware::NotNative;
}

}  // namespace nybble::futhark
