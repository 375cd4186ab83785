#include "cli/commands.h"

#include <fmt/format.h>

#include "cli/inputs.h"
#include "cli/outputs.h"
#include "nybble/error.h"
#include "nybble/mapping.h"
#include "nybble/saving.h"

namespace nybble::cli {
namespace {

std::string_view specials_of(const FloatFormat& format) {
  switch (format.specials) {
    case Specials::Ieee: return "inf, NaN";
    case Specials::NanAllOnes: return "NaN";
    case Specials::NanNegativeZero: return "NaN in place of -0";
    case Specials::None: return "none";
  }
  throw InternalError("unknown kind of special values");
}

void print_float_formats() {
  constexpr std::string_view row = "{:<20}{:>5}{:>6}{:>10}{:>10}{:>6}{:>14}{:>14}{:>16}  {}\n";
  fmt::print(row, "float", "bits", "sign", "exponent", "mantissa", "bias", "largest", "least normal",
             "least positive", "special values");
  for (const DType dtype : DType::built_in()) {
    if (!dtype.is_float()) continue;
    const FloatFormat& format = dtype.format();
    const int least = format.min_exponent() - (format.has_zero ? format.mantissa_bits : 0);
    fmt::print(row, dtype.name(), dtype.bits(), int{format.is_signed}, format.exponent_bits,
               format.mantissa_bits, format.bias, fmt::format("{:g}", format.max_value()),
               fmt::format("2^{}", format.min_exponent()), fmt::format("2^{}", least),
               fmt::format("{}{}", specials_of(format), format.has_zero ? "" : "; no zero"));
  }
}

}  // namespace

void check(const std::string& file, const CheckOptions& options) {
  const Saved object = is_saved_path(file) ? load(file) : load_module(file);
  if (const auto* module = std::get_if<Module>(&object)) {
    for (const Kernel& kernel : module->kernels()) {
      for (const std::string& warning : kernel.warnings()) fmt::print(stderr, "{}\n", warning);
    }
  }
  std::string text;
  if (!options.emit.empty()) {
    text = dumps(object, options.emit == "yaml"   ? SavedAs::Yaml
                         : options.emit == "json" ? SavedAs::Json
                                                  : SavedAs::Source);
  } else if (const auto* module = std::get_if<Module>(&object)) {
    for (const Kernel& kernel : module->kernels()) text += kernel.name() + kernel.type() + "\n";
  } else if (const auto* kernel = std::get_if<Kernel>(&object)) {
    text = kernel->name() + kernel->type() + "\n";
  } else if (const auto* data_type = std::get_if<DataType>(&object)) {
    text = data_type->to_string() + "\n";
  } else {
    const auto* type = std::get_if<Type>(&object);
    text = (type != nullptr ? type->to_string() : std::get<Value>(object).description()) + "\n";
  }
  options.output.empty() ? fmt::print("{}", text) : serial::write_text(options.output, text);
}

void run(const Call& call, const RunOptions& options) {
  const Kernel kernel = load_module(call.file).kernel(call.entry);
  const std::vector<Argument> arguments = read_arguments(kernel, call.inputs);
  check_outputs(options.outputs);
  write_outputs(options.outputs, options.interpret ? kernel.interpret(arguments) : kernel.call(arguments));
}

void explain(const Call& call, const ExplainOptions& options) {
  const Kernel kernel = load_module(call.file).kernel(call.entry);
  const std::vector<Argument> arguments =
      call.inputs.empty() ? kernel.example_arguments(options.size) : read_arguments(kernel, call.inputs);
  const std::string text = kernel.explain(arguments, options.stage, options.target);
  fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

void list_formats() {
  print_float_formats();
  std::vector<std::string_view> others;
  for (const DType dtype : DType::built_in()) {
    if (!dtype.is_float()) others.push_back(dtype.name());
  }
  fmt::print("\nother dtypes: {}\n", fmt::join(others, " "));
}

}  // namespace nybble::cli
