// `ny.Quantized` is a record, so it travels through calls, branches and results as any tuple does. The
// library gives it its meaning; the checker only hands it the constructor, the attributes and the subscripts.
//
// The type `ny.Quantized["mxfp4", "m", "k"]` is the same record with types in place of its tensors.
#pragma once

#include <cstddef>
#include <memory>

#include "check/check.h"

namespace nybble::check {

namespace quantized_field {
/// `u8[*shape, 0]`: it takes no memory, and carries the logical shape, which packed bytes do not determine.
constexpr size_t extent = 0;
constexpr size_t qdata = 1;
constexpr size_t scale = 2;
constexpr size_t per_tensor_scale = 3;
/// This and what follows are compile-time values.
constexpr size_t format = 4;
/// `None` where blocks run along the last axis; a negative axis; or the name of a repacked layout.
constexpr size_t layout = 5;
constexpr size_t count = 6;
}  // namespace quantized_field

inline const std::shared_ptr<const RecordClass>& quantized_class() {
  static const auto record = std::make_shared<const RecordClass>(
      RecordClass{.name = "Quantized",
                  .fields = {"extent", "qdata", "scale", "per_tensor_scale", "format", "layout"},
                  .annotations = std::vector<Known>(quantized_field::count)});
  return record;
}

/// Of a tuple or a declared type, in any of their forms.
template <class Tuple>
bool is_quantized(const Tuple* tuple) {
  return tuple != nullptr && tuple->record == quantized_class();
}

}  // namespace nybble::check
