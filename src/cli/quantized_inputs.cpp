#include "cli/quantized_inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "nybble/checkpoint_tools.h"
#include "nybble/error.h"
#include "nybble/kernel.h"
#include "nybble/quantized.h"

namespace nybble::cli {
namespace {

const Tensor* find_part(std::span<const NamedTensor> tensors, std::string_view name, std::string_view part) {
  const std::string full = name.empty() ? std::string(part) : fmt::format("{}.{}", name, part);
  const auto found = std::ranges::find(tensors, full, &NamedTensor::name);
  return found != tensors.end() ? &found->tensor : nullptr;
}

bool is_format(std::string_view word) {
  const Value names = Kernel::library("block_format_names")();
  return std::ranges::any_of(names.tuple().items,
                             [&](const Value& name) { return *name.as<std::string>() == word; });
}

}  // namespace

std::optional<Value> join_parts(std::span<const NamedTensor> tensors, std::string_view choice,
                                const Value& declared) {
  const size_t last_word = choice.rfind(':') + 1;
  const bool names_format = is_format(choice.substr(last_word));
  const std::string_view name = names_format ? choice.substr(0, std::max<size_t>(last_word, 1) - 1) : choice;
  const Tensor* qdata = find_part(tensors, name, "qdata");
  const Tensor* scale = find_part(tensors, name, "scale");
  if (qdata == nullptr || scale == nullptr || (!names_format && declared.is_none())) return std::nullopt;
  const Tensor* tensor_scale = find_part(tensors, name, "per_tensor_scale");
  return Quantized(*qdata, *scale, names_format ? Value(std::string(choice.substr(last_word))) : declared,
                   {.per_tensor_scale = tensor_scale != nullptr ? Value(*tensor_scale) : Value()});
}

std::optional<Value> find_weight(const std::string& checkpoint, std::string_view name) {
  for (auto& [own_name, value] : checkpoint::load(checkpoint)) {
    if (own_name == name) return std::move(value);
  }
  return std::nullopt;
}

}  // namespace nybble::cli
