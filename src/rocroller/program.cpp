// A lowered expression as a module, and running it on an argument block.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstring>

#include "formats/complex.h"
#include "formats/scalar.h"
#include "nybble/error.h"
#include "rocroller/lower.h"
#include "rocroller/types.h"

namespace nybble::rocroller {
namespace {

constexpr std::string_view semantics =
#include "rocroller_semantics.inc"
    ;

/// The function, after those of `semantics` that it needs. Each of them calls only earlier ones.
std::string with_semantics(std::string source) {
  constexpr std::string_view start = "\n\n\ndef ";
  std::string_view rest = semantics.substr(0, semantics.size() - 1);
  for (size_t at = 0; (at = rest.rfind(start)) != std::string_view::npos; rest = rest.substr(0, at)) {
    const std::string_view definition = rest.substr(at + start.size());
    if (source.find(definition.substr(0, definition.find('(') + 1)) != std::string::npos) {
      source = fmt::format("def {}\n\n\n{}", definition, source);
    }
  }
  return "import nybble as ny\n\n\n" + source;
}

Tensor read_argument(const Input& input, std::span<const std::byte> block, F8Mode mode) {
  const auto* argument = input.leaf.as<CommandArgument>();
  if (argument == nullptr) throw CallError(fmt::format("the placeholder `{}` needs a value", input.name));
  if (is_mask(input.type))
    throw CallError(fmt::format("the mask `{}` needs a bool for each lane", input.name));
  const size_t size = input.type.bytes();
  if (argument->offset < 0 || argument->offset + size > block.size()) {
    throw CallError(fmt::format("`{}` is the {} bytes at offset {}, but the argument block has {}",
                                input.name, size, argument->offset, block.size()));
  }
  const int64_t count = input.type.element_count();
  const DType dtype = input.type.dtype(mode);
  const bool is_packed = dtype.bits() < 8;
  const Tensor value = Tensor::empty(dtype, std::span(&count, count > 1 ? 1 : 0), is_packed);
  std::memcpy(value.data(), block.data() + argument->offset, size);
  return is_packed ? value.copy() : value;
}

}  // namespace

Program::Program(const Expression& expression, const Settings& settings)
    : inputs_(inputs_of(expression, settings)), mode_(settings.f8_mode) {
  if (inputs_.size() > max_inputs) {
    throw CompileError(
        fmt::format("the expression has {} inputs, and the limit is {}", inputs_.size(), max_inputs));
  }
  Lowered lowered = lower(expression, inputs_, settings);
  type_ = lowered.type;
  source_ = with_semantics(std::move(lowered.function));
  kernel_ = Module::compile({source_, "<rocRoller expression>"}).kernel("expression");
}

Tensor Program::evaluate(std::span<const std::byte> argument_block, const Kernel::Bindings& values) const {
  std::vector<Argument> arguments;
  size_t used = 0;
  for (const Input& input : inputs_) {
    const auto given = values.find(input.name);
    used += given != values.end() ? 1 : 0;
    arguments.push_back(
        {given != values.end() ? given->second : read_argument(input, argument_block, mode_)});
  }
  if (used < values.size()) {
    const auto is_input = [&](const auto& value) {
      return std::ranges::count(inputs_, value.first, &Input::name) > 0;
    };
    throw CallError(fmt::format("the expression has no input `{}`; it has [{}]",
                                std::ranges::find_if_not(values, is_input)->first,
                                fmt::join(kernel_->parameters(), ", ")));
  }
  return kernel_->interpret(arguments).tensor();
}

std::string to_text(const Tensor& value, VariableType type) {
  const Tensor dense = value.contiguous();
  const DType dtype = value.dtype();
  const DType part = part_dtype(dtype);
  std::vector<std::string> elements;
  for (size_t at = 0; at < dense.bytes().size(); at += part.bytes()) {
    uint64_t code = 0;
    std::memcpy(&code, &dense.bytes()[at], part.bytes());
    elements.push_back(part.is_bool()      ? fmt::to_string(code != 0)
                       : type.is_pointer() ? fmt::format("{:#x}", code)
                                           : code_to_string(code, part));
  }
  return elements.size() == 1 ? elements[0] : fmt::format("[{}]", fmt::join(elements, ", "));
}

}  // namespace nybble::rocroller
