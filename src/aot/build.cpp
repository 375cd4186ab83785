#include "nybble/build.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <deque>
#include <filesystem>

#include "aot/c_api.h"
#include "aot/c_source.h"
#include "aot/toolchain.h"
#include "futhark/text.h"
#include "nybble/checkpoint.h"
#include "nybble/futhark.h"
#include "runtime/float_mode.h"

namespace nybble {
namespace {

#if defined(__x86_64__)
constexpr std::string_view this_architecture = "x86_64";
#else
constexpr std::string_view this_architecture = "aarch64";
#endif

std::string architecture_of(std::string_view target) {
  if (target.empty()) return std::string(this_architecture);
  const bool is_for_linux = target.find("-linux") != std::string_view::npos && target.ends_with("-gnu");
  const std::string_view first = is_for_linux ? target.substr(0, target.find('-')) : target;
  if (first == "x86_64" || first == "x86-64") return "x86_64";
  if (first == "aarch64" || first == "arm64") return "aarch64";
  throw Error(
      fmt::format("cannot build for {:?}; the targets are x86_64 and aarch64, on Linux with glibc", target));
}

BuildOptions completed(BuildOptions options) {
  options.target = architecture_of(options.target);
  if (!futhark::is_identifier(options.prefix))
    throw Error(fmt::format("the prefix {:?} is not a name in C", options.prefix));
  if (options.compiler.find_first_not_of(" \t") != std::string::npos) return options;
  const char* chosen = std::getenv("CC");
  options.compiler = options.target != this_architecture    ? options.target + "-linux-gnu-gcc"
                     : chosen != nullptr && *chosen != '\0' ? chosen
                                                            : "cc";
  return options;
}

void check_stem(std::string stem) {
  std::ranges::replace_if(stem, [](char letter) { return letter == '.' || letter == '-'; }, '_');
  if (stem.empty() || !futhark::is_identifier("_" + stem))
    throw Error("a library's name may hold only ASCII letters, digits and the marks _ - and .");
}

void add_entries(aot::Interface& interface, std::span<const Kernel> kernels, const BuildOptions& options,
                 BuildReport& report) {
  for (const std::string& name : options.entries) {
    if (std::ranges::count(kernels, name, &Kernel::name) == 0)
      throw Error(fmt::format("there is no function '{}' to export", name));
  }
  for (const Kernel& kernel : kernels) {
    const std::string& name = kernel.name();
    if (options.entries.empty() ? name.starts_with('_') : std::ranges::count(options.entries, name) == 0)
      continue;
    if (std::ranges::count(report.entries, name) > 0)
      throw Error(fmt::format("two functions are called '{}'", name));
    try {
      interface.add(aot::Signature(std::get<check::Callable>(kernel.constant().known().value)));
      report.entries.push_back(name);
    } catch (const aot::Unexportable& reason) {
      report.skipped.push_back(fmt::format("{}: {}", name, reason.what()));
      if (!options.entries.empty()) throw Error("cannot export " + report.skipped.back());
    }
  }
  if (report.entries.empty())
    throw Error(fmt::format("there is no function to export{}{}", report.skipped.empty() ? "" : "\n  ",
                            fmt::join(report.skipped, "\n  ")));
}

void check_sizes(const aot::Interface& interface, const BuildOptions& options) {
  for (const auto& sizes : options.sizes) {
    for (const auto& size : sizes) {
      const auto has_it = [&](const aot::CEntry& entry) {
        return std::ranges::count(entry.signature.sizes(), size.first) > 0;
      };
      if (std::ranges::none_of(interface.entries, has_it))
        throw Error(fmt::format("no function has a size called '{}'", size.first));
      if (size.second < 1 || size.second > INT32_MAX)
        throw Error(fmt::format("the size '{}' must be from 1 to {}", size.first, INT32_MAX));
    }
  }
}

}  // namespace

BuildReport build_library(std::span<const Kernel> kernels, const std::string& path,
                          const BuildOptions& given) {
  const runtime::IeeeMode mode;
  const BuildOptions options = completed(given);
  const std::filesystem::path folder = std::filesystem::path(path).parent_path();
  const std::string stem = std::filesystem::path(path).filename();
  check_stem(stem);
  BuildReport report;
  aot::Interface interface(options.prefix, options.generation);
  add_entries(interface, kernels, options, report);
  check_sizes(interface, options);

  const futhark::Manifest manifest = interface.manifest();
  std::vector<std::pair<std::string, std::string>> files{
      {stem + ".c", aot::c_source(interface, stem, options)},
      {stem + ".h", aot::futhark_header(interface, stem)},
      {stem + "_dlpack.h", aot::dlpack_header(interface, stem)},
      {stem + ".hpp", futhark::cpp_bindings(manifest, stem)},
      {stem + ".json", manifest.to_json(options.generation)}};
  if (!options.sources_only) {
    aot::Binaries binaries = aot::compile_binaries(files[0].second, stem, options.compiler);
    files.emplace_back("lib" + stem + ".so", std::move(binaries.shared));
    files.emplace_back("lib" + stem + ".a", std::move(binaries.archive));
  }

  std::error_code ignored;  // Opening a file reports it.
  std::filesystem::create_directories(folder, ignored);
  std::deque<OutputFile> outputs;
  for (const auto& [name, bytes] : files) {
    report.files.push_back(folder / name);
    outputs.emplace_back(folder / name).write(std::as_bytes(std::span(bytes)));
  }
  for (OutputFile& output : outputs) output.commit();
  return report;
}

}  // namespace nybble
