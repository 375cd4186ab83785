#include "cli/inputs.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <string_view>

#include "cli/quantized_inputs.h"
#include "formats/text.h"
#include "nybble/checkpoint.h"
#include "nybble/error.h"
#include "nybble/quantized.h"

namespace nybble::cli {
namespace {

/// `PATH` or `PATH:DETAIL`.
struct FileWord {
  std::string path;
  std::optional<std::string_view> detail;
};

std::optional<FileWord> as_file(std::string_view word, std::string_view extension) {
  if (const size_t start = word.find(fmt::format("{}:", extension)); start != std::string_view::npos) {
    const size_t colon = start + extension.size();
    return FileWord{std::string(word.substr(0, colon)), word.substr(colon + 1)};
  }
  if (word.ends_with(extension)) return FileWord{std::string(word), {}};
  return {};
}

Value parse_constant(std::string_view word) {
  if (auto number = text::number<int64_t>(word)) return *number;
  if (auto number = text::number<uint64_t>(word)) return *number;
  if (auto number = text::number<double>(word)) return *number;
  if (word == "True" || word == "False") return word == "True";
  if (word == "None") return {};
  for (const DType dtype : DType::built_in()) {
    if (word == dtype.name()) return dtype;
  }
  if (text::is_word(word)) return std::string(word);
  throw Error(fmt::format("{:?} is not a .npy file, a .safetensors file, a number or a name", word));
}

/// Parentheses are required, so that 1,5 is never taken for a tuple when it was meant as a number.
Value parse_tuple(std::string_view items) {
  Tuple tuple;
  while (!items.empty()) {
    const size_t end = std::min(items.find(','), items.size());
    tuple.items.push_back(parse_constant(items.substr(0, end)));
    items.remove_prefix(std::min(items.find_first_not_of(' ', end + 1), items.size()));
  }
  return tuple;
}

/// What a parameter's annotation says of the files that fill it.
struct Declared {
  std::optional<DType> dtype;
  Value format;  // Of a `Quantized`.
};

Declared declared(const Kernel& kernel, std::string_view parameter) {
  try {
    const std::vector<Argument> examples = kernel.example_arguments(1);
    for (size_t i = 0; i < examples.size(); ++i) {
      const auto& [value, keyword] = examples[i];
      if (parameter != (keyword.empty() ? kernel.parameters()[i] : keyword)) continue;
      if (const auto* tensor = value.as<Tensor>()) return {.dtype = tensor->dtype()};
      if (value.as<Tuple>() != nullptr && Quantized::is(value.tuple()))
        return {.format = Quantized(value).format()};
    }
    return {};
  } catch (const CompileError&) {
    return {};  // The function is a template.
  }
}

std::string list_names(std::span<const NamedTensor> tensors) {
  constexpr size_t most = 8;
  std::vector<std::string> names;
  for (const NamedTensor& named : tensors.first(std::min(most, tensors.size()))) {
    names.push_back(fmt::format("{:?}", named.name));
  }
  if (tensors.size() > most) names.push_back(fmt::format("and {} more", tensors.size() - most));
  return names.empty() ? "no tensors" : fmt::format("{}", fmt::join(names, ", "));
}

/// The tensor or `Quantized` that the word names; or the only one; or, without a keyword, each tensor that is
/// named as a parameter is. `format` is that of the parameter in turn.
std::vector<Argument> load_safetensors(const FileWord& file, std::string_view keyword, const Value& format,
                                       const Kernel& kernel) {
  const std::vector<NamedTensor> tensors = read_safetensors(file.path);
  const auto find = [&](std::string_view name) {
    return std::ranges::find(tensors, name, &NamedTensor::name);
  };
  const auto named = file.detail ? find(*file.detail) : tensors.end();
  if (named != tensors.end() && format.is_none()) return {{named->tensor, keyword}};
  if (file.detail || !format.is_none()) {
    if (const auto result = find_result(file.path, tensors, file.detail.value_or(""), format))
      return {{*result, keyword}};
  }
  if (file.detail) {
    if (const auto weight = find_weight(file.path, *file.detail)) return {{*weight, keyword}};
    throw FileError(
        fmt::format("{}: it has no tensor {:?}; it holds {}", file.path, *file.detail, list_names(tensors)));
  }
  if (tensors.size() == 1) return {{tensors.front().tensor, keyword}};
  std::vector<Argument> arguments;
  for (const std::string& parameter : kernel.parameters()) {
    const auto found = find(parameter);
    if (found != tensors.end() && (keyword.empty() || keyword == parameter)) {
      arguments.push_back({found->tensor, parameter});
    }
  }
  if (!arguments.empty()) return arguments;
  if (const auto result = find_result(file.path, tensors, "", {})) return {{*result, keyword}};
  throw FileError(
      fmt::format("{0}: choose a tensor, as in {0}:NAME; it holds {1}", file.path, list_names(tensors)));
}

/// `FOLDER:NAME` or `FILE.gguf:NAME`. Empty for any other word.
std::optional<Value> load_from_checkpoint(std::string_view word) {
  const size_t colon = word.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string path(word.substr(0, colon));
  if (std::error_code ignored; !path.ends_with(".gguf") && !std::filesystem::is_directory(path, ignored))
    return std::nullopt;
  if (std::optional<Value> weight = find_weight(path, word.substr(colon + 1))) return weight;
  throw FileError(
      fmt::format("{}: it has no tensor {:?}; `nybble inspect` lists them", path, word.substr(colon + 1)));
}

}  // namespace

std::vector<Argument> read_arguments(const Kernel& kernel, std::span<const std::string> words) {
  std::vector<Argument> arguments;
  size_t position = 0;  // Positional arguments go before all others, wherever they were typed.
  const auto add = [&](const Argument& argument) {
    arguments.insert(
        argument.keyword.empty() ? arguments.begin() + std::ptrdiff_t(position++) : arguments.end(),
        argument);
  };
  for (std::string_view word : words) {
    std::string_view keyword;
    if (const size_t equals = word.find('=');
        equals != std::string_view::npos && text::is_word(word.substr(0, equals))) {
      keyword = word.substr(0, equals);
      word.remove_prefix(equals + 1);
    }
    const bool by_position = keyword.empty() && position < kernel.parameters().size();
    const std::string_view parameter = by_position ? kernel.parameters()[position] : keyword;
    if (const auto file = NpyName::parse(word)) {
      add({file->read(declared(kernel, parameter).dtype), keyword});
    } else if (const auto tensors = as_file(word, ".safetensors")) {
      std::ranges::for_each(load_safetensors(*tensors, keyword, declared(kernel, parameter).format, kernel),
                            add);
    } else if (const auto weight = load_from_checkpoint(word)) {
      add({*weight, keyword});
    } else if (word.starts_with('(') && word.ends_with(')')) {
      add({parse_tuple(word.substr(1, word.size() - 2)), keyword});
    } else {
      add({parse_constant(word), keyword});
    }
  }
  return arguments;
}

}  // namespace nybble::cli
