// Values as the checker knows them.
#pragma once

#include "check/check.h"
#include "nybble/value.h"

namespace nybble {

/// A tensor is known by its type.
check::Known known_argument(const Value& value);
/// A tensor is known by a copy of its elements.
check::Known known_constant(const Value& value);

/// `tensor` gives the value of each `TensorArgument`, in order, and `data` of each `DataArgument`.
Value value_of(const check::Known& known, const std::function<Tensor(const check::TensorArgument&)>& tensor,
               const std::function<Data(const Type&)>& data = {});

/// Whether the checker could tell them apart.
bool is_same(const check::Known& a, const check::Known& b);

}  // namespace nybble
