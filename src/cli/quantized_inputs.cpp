#include "cli/quantized_inputs.h"

#include <fmt/format.h>

#include <algorithm>

#include "nybble/checkpoint_tools.h"
#include "nybble/error.h"
#include "nybble/kernel.h"
#include "nybble/quantized.h"

namespace nybble::cli {
namespace {

bool is_format(std::string_view word) {
  const Value names = Kernel::library("block_format_names")();
  return std::ranges::any_of(names.tuple().items,
                             [&](const Value& name) { return *name.as<std::string>() == word; });
}

}  // namespace

std::optional<Value> find_result(const std::string& path, std::span<const NamedTensor> tensors,
                                 std::string_view choice, const Value& declared) {
  const size_t last_word = choice.rfind(':') + 1;
  const bool names_format = is_format(choice.substr(last_word));
  const std::string name(names_format ? choice.substr(0, std::max<size_t>(last_word, 1) - 1) : choice);
  const Value format = names_format ? Value(std::string(choice.substr(last_word))) : declared;
  for (const auto& [own_name, value] : checkpoint::read_quantized_results(path)) {
    if (own_name != name) continue;
    const std::string held = checkpoint::format_spelling(Quantized(value).format());
    if (!format.is_none() && checkpoint::format_spelling(format) != held) {
      throw FileError(fmt::format("{}: its elements and scales are {}, not {}", path, held,
                                  checkpoint::format_spelling(format)));
    }
    return value;
  }
  return format.is_none() ? std::nullopt : checkpoint::join_parts(tensors, name, format);
}

std::optional<Value> find_weight(const std::string& checkpoint, std::string_view name) {
  for (auto& [own_name, value] : checkpoint::load(checkpoint)) {
    if (own_name == name) return std::move(value);
  }
  return std::nullopt;
}

}  // namespace nybble::cli
