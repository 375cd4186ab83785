// A `Quantized` as an input of `run` or `explain`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "nybble/checkpoint.h"
#include "nybble/value.h"

namespace nybble::cli {

/// A `Quantized` that `run` wrote to the file, for a choice of `[NAME][:FORMAT]`. `declared` is the
/// parameter's format, if it has one; a file without metadata needs the one or the other. Empty if there is
/// none.
std::optional<Value> find_result(const std::string& path, std::span<const NamedTensor> tensors,
                                 std::string_view choice, const Value& declared);

/// The tensor or `Quantized` that a checkpoint of any layout has under this name.
std::optional<Value> find_weight(const std::string& checkpoint, std::string_view name);

}  // namespace nybble::cli
