#include "targets.h"

#include <unistd.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <sstream>

#include "nybble/checkpoint.h"
#include "nybble/checkpoint_tools.h"
#include "nybble/error.h"
#include "nybble/futhark.h"
#include "nybble/rocroller.h"
#include "nybble/saving.h"

namespace nybble::fuzz {
namespace {

namespace fs = std::filesystem;

void require(bool holds, const char* what) {
  if (!holds) throw InternalError(what);
}

/// For a step that may refuse, after which there are others to try.
bool attempt(const auto& step) {
  try {
    step();
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// For a step on what nybble itself wrote.
auto surely(const auto& step) {
  try {
    return step();
  } catch (const Error& error) {
    throw InternalError(std::string("what was written cannot be read: ") + error.what());
  }
}

/// Checks it for a call too, which a template has not been.
void use(const Kernel& kernel) {
  kernel.signature().to_string();
  if (attempt([&] { kernel.explain(kernel.example_arguments(64), "graph"); })) return;
  const Tensor matrix(f32, nullptr, std::array<int64_t, 2>{4, 64});
  attempt([&] { kernel.type(std::vector(kernel.parameters().size(), Argument{matrix})); });
}

void use(const Module& module) {
  for (const Kernel& kernel : module.kernels()) use(kernel);
}

void source(std::string_view bytes) { use(Module::compile({std::string(bytes)})); }

void saved(std::string_view bytes) {
  const Saved object = loads(bytes);
  if (const auto* module = std::get_if<Module>(&object)) use(*module);
  if (const auto* kernel = std::get_if<Kernel>(&object)) use(*kernel);
  const std::string text = dumps(object, bytes.starts_with('{') ? SavedAs::Json : SavedAs::Yaml);
  surely([&] { return loads(text); });
  attempt([&] { dumps(object, SavedAs::Source); });
}

void sizes(std::string_view bytes) {
  const std::string text(bytes);
  attempt([&] {
    source("from nybble import f32\ndef f(x: f32['m', 'n'], y: f32['" + text +
           "']): return y[1:], y[:len(x)]");
  });
  saved("nybble: 1\nend: true\nvariables: {m: {kind: size}, n: {kind: size}}\ntype: {tensor: f32, axes: ['" +
        text + "']}");
}

void spellings(std::string_view bytes) {
  const bool is_dtype = attempt([&] { DType::parse(bytes); });
  const bool is_dlpack = attempt([&] {
    const DataType type = DataType::parse(bytes);
    require(surely([&] { return DataType::parse(type.to_string()); }) == type, "a DLPack type changed");
  });
  if (!is_dtype && !is_dlpack) checkpoint::format_spelling(std::string(bytes));
}

void use(const rocroller::Expression& expression) {
  rocroller::to_formula(expression);
  const std::string text = rocroller::to_yaml(expression);
  require(surely([&] { return rocroller::from_yaml(text); }) == expression, "an expression changed");
  attempt([&] {
    std::array<uint8_t, 256> block{};
    std::iota(block.begin(), block.end(), 3);
    const rocroller::Program program(expression);
    rocroller::to_text(program.evaluate(std::as_bytes(std::span(block))), program.type());
  });
}

void expressions(std::string_view bytes) {
  const rocroller::File file = rocroller::parse_file(bytes);
  if (const auto* expression = std::get_if<rocroller::Expression>(&file)) return use(*expression);
  for (const rocroller::KernelMetadata& kernel : std::get<1>(file)) {
    for (const auto& [path, expression] : kernel.graph_expressions) use(expression);
  }
}

void manifest(std::string_view bytes) {
  const auto read = futhark::Manifest::parse(bytes);
  const std::string text = read.to_json();
  require(surely([&] { return futhark::Manifest::parse(text).to_json(); }) == text, "a manifest changed");
  futhark::cpp_bindings(read, "fuzzed");
}

const fs::path& folder() {
  static const struct Scratch {
    Scratch() { fs::create_directories(path); }
    ~Scratch() { fs::remove_all(path); }
    fs::path path = fs::temp_directory_path() / ("nybble-fuzz-" + std::to_string(getpid()));
  } scratch;
  return scratch.path;
}

/// No bytes mean no file.
fs::path file_of(const char* name, std::string_view bytes) {
  fs::path path = folder() / name;
  fs::remove(path);
  if (!bytes.empty()) std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

/// The sanitizer does not know where a mapped file ends, so the size is checked here.
void use(const Tensor& tensor, size_t file_size) {
  require(tensor.bytes().size() <= file_size, "a tensor is larger than its file");
  tensor.copy();
}

void npy(std::string_view bytes) { use(read_npy(file_of("x.npy", bytes), bf16), bytes.size()); }

void safetensors(std::string_view bytes) {
  for (const NamedTensor& each : read_safetensors(file_of("x.safetensors", bytes)))
    use(each.tensor, bytes.size());
}

void open_checkpoint(const fs::path& path) {
  const checkpoint::Inspection inspection = checkpoint::inspect(path);
  inspection.text();
  inspection.json();
  checkpoint::load(path);
}

void gguf(std::string_view bytes) { open_checkpoint(file_of("x.gguf", bytes)); }

/// From lines of a name, a dtype, its bits and the axes. Mutations would seldom keep a header's offsets
/// right.
std::string safetensors_of(const std::string& metadata, std::istream& lines) {
  constexpr uint64_t most_bits = 1 << 20;
  std::ostringstream header;
  header << R"({"__metadata__": )" << metadata;
  uint64_t end = 0;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::string name, dtype, shape;
    uint64_t bits = 0;
    words >> name >> dtype >> bits;
    for (uint64_t size = 0; words >> size; bits *= size)
      shape += (shape.empty() ? "" : ",") + std::to_string(size);
    header << ",\"" << name << R"(": {"dtype": ")" << dtype << R"(", "shape": [)" << shape
           << R"(], "data_offsets": [)" << end << ',';
    header << (end += bits % most_bits / 8) << "]}";
  }
  const std::string text = header.str() + '}';
  const uint64_t size = text.size();
  return std::string(reinterpret_cast<const char*>(&size), sizeof size) + text + std::string(end, '\x38');
}

/// A line each for the config, the index and the shard's metadata; and then the shard's tensors.
void checkpoint_folder(std::string_view bytes) {
  std::istringstream lines{std::string(bytes)};
  std::string config, index, metadata;
  for (std::string* line : {&config, &index, &metadata}) std::getline(lines, *line);
  file_of("config.json", config);
  file_of("model.safetensors.index.json", index);
  file_of("shard.safetensors", safetensors_of(metadata, lines));
  open_checkpoint(folder());
}

constexpr std::pair<const char*, Target> targets[] = {
    {"source", source},
    {"yaml", saved},
    {"json", saved},
    {"sizes", sizes},
    {"spellings", spellings},
    {"rocroller", expressions},
    {"manifest", manifest},
    {"npy", npy},
    {"safetensors", safetensors},
    {"gguf", gguf},
    {"checkpoint", checkpoint_folder},
};

}  // namespace

Target target_named(std::string_view name) {
  for (const auto& [known, target] : targets) {
    if (name == known) return target;
  }
  std::fputs("the targets are:", stderr);
  for (const auto& [known, target] : targets) std::fprintf(stderr, " %s", known);
  std::fputs("\n", stderr);
  std::exit(2);
}

bool run(Target target, std::string_view bytes) {
  return attempt([&] { target(bytes); });
}

}  // namespace nybble::fuzz
