#include "nybble/saving.h"

#include <fmt/core.h>
#include <strings.h>

#include <algorithm>

#include "runtime/float_mode.h"
#include "serial/saved/model.h"

namespace nybble {
namespace {

Saved read(std::string_view text, const serial::Options& options) {
  const runtime::IeeeMode mode;
  return saved::from_file(serial::read<saved::File>(text, options));
}

}  // namespace

std::string dumps(const Saved& object, SavedAs form) {
  const runtime::IeeeMode mode;
  const saved::File file = saved::to_file(object);
  if (form == SavedAs::Source) return saved::to_source(file);
  return serial::write(file, {.syntax = form == SavedAs::Json ? serial::Syntax::Json : serial::Syntax::Yaml,
                              .name = "cannot save"});
}

Saved loads(std::string_view text, const std::string& name) {
  const size_t first = text.find_first_not_of("\xEF\xBB\xBF \t\r\n");
  const bool is_json = first != std::string_view::npos && text[first] == '{';
  return read(text, {.syntax = is_json ? serial::Syntax::Json : serial::Syntax::Yaml, .name = name});
}

bool is_saved_path(const std::string& path) {
  const char* suffix = path.c_str() + std::min(path.rfind('.'), path.size());
  return std::ranges::any_of(std::array{".yaml", ".yml", ".json"},
                             [&](const char* each) { return strcasecmp(suffix, each) == 0; });
}

void save(const Saved& object, const std::string& path) {
  if (!is_saved_path(path))
    throw FileError(fmt::format("{}: the name must end in .yaml, .yml or .json", path));
  const bool is_json = serial::options_for(path).syntax == serial::Syntax::Json;
  serial::write_text(path, dumps(object, is_json ? SavedAs::Json : SavedAs::Yaml));
}

Saved load(const std::string& path) { return read(serial::read_text(path), serial::options_for(path)); }

Module load_module(const std::string& path) {
  if (!is_saved_path(path)) return Module::compile({serial::read_text(path), path});
  const Saved object = load(path);
  if (const auto* module = std::get_if<Module>(&object)) return *module;
  if (const auto* kernel = std::get_if<Kernel>(&object)) return Module({*kernel});
  throw FileError(fmt::format("{}: it holds a type or a value, and no function", path));
}

}  // namespace nybble
