#include "cli/libraries.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <filesystem>
#include <sstream>

#include "cli/signals.h"
#include "formats/text.h"
#include "nybble/futhark.h"
#include "nybble/mapping.h"
#include "nybble/saving.h"

namespace nybble::cli {
namespace {

using Path = std::filesystem::path;

std::map<std::string, int64_t> parse_sizes(const std::string& list) {
  std::map<std::string, int64_t> sizes;
  std::istringstream items(list);
  for (std::string item; std::getline(items, item, ',');) {
    const size_t equals = item.find('=');
    const auto size =
        equals != std::string::npos ? text::number<int64_t>(item.substr(equals + 1)) : std::nullopt;
    if (!size) throw Error(fmt::format("--sizes takes a list such as m=8,k=4096, not {:?}", list));
    sizes[item.substr(0, equals)] = *size;
  }
  return sizes;
}

void refuse_to_replace(const Path& input, const Path& output) {
  if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored))
    throw FileError(
        fmt::format("{}: the output would replace this input; choose another with -o", input.string()));
}

}  // namespace

void build(BuildCommand command) {
  if (command.output.empty()) command.output = Path(command.file).replace_extension();
  for (const char* extension : {".json", ".c", ".h", ".hpp"})
    refuse_to_replace(command.file, command.output + extension);
  for (const std::string& sizes : command.sizes) command.options.sizes.push_back(parse_sizes(sizes));
  if (command.newest_manifest) command.options.generation = futhark::Generation::Newest;
  const Module module = load_module(command.file);
  const CleanStop clean_stop;
  const BuildReport report = build_library(module.kernels(), command.output, command.options);
  for (const std::string& reason : report.skipped) fmt::print(stderr, "nybble: left out {}\n", reason);
  if (!command.is_quiet)
    fmt::print("exported {}\nwrote {}\n", fmt::join(report.entries, ", "), fmt::join(report.files, " "));
}

void bindgen(const BindgenCommand& command) {
  const Path manifest = command.manifest;
  const std::string text = futhark::cpp_bindings(
      futhark::Manifest::read(manifest), command.name.empty() ? manifest.stem().string() : command.name);
  if (command.output.empty()) return fmt::print("{}", text);
  refuse_to_replace(manifest, command.output);
  refuse_to_replace(Path(manifest).replace_extension(".json"), command.output);
  serial::write_text(command.output, text);
}

}  // namespace nybble::cli
