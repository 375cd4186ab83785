// The safetensors format: the length of a JSON header, the header, and the tensors' bytes with no gaps.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <tuple>
#include <utility>

#include "checkpoint/file.h"
#include "nybble/checkpoint.h"

namespace nybble {
namespace {

using checkpoint::InputFile;
using checkpoint::quote;
using checkpoint::refuse;
using Json = nlohmann::json;

constexpr size_t length_size = 8;
constexpr uint64_t max_header_size = 100'000'000;  // The format's own limit.
constexpr std::string_view metadata_key = "__metadata__";

constexpr auto dtype_spellings = std::to_array<std::string_view>(
    {"BOOL",    "U8",          "I8",      "U16",     "I16",     "U32", "I32",     "U64",
     "I64",     "F16",         "BF16",    "F32",     "F64",     "C64", "F8_E4M3", "F8_E4M3FNUZ",
     "F8_E5M2", "F8_E5M2FNUZ", "F8_E8M0", "F6_E2M3", "F6_E3M2", "F4"});

bool is_stored_packed(DType dtype) { return dtype.bits() < 8; }

std::string describe(std::string_view name) { return "tensor " + quote(name); }

struct Entry {
  std::string name;
  DType dtype;
  std::vector<int64_t> shape;
  int64_t begin;
  int64_t end;
};

std::vector<int64_t> sizes_at(const InputFile& file, const Json& entry, const char* key,
                              std::string_view what) {
  const auto is_size = [](const Json& item) {
    return item.is_number_unsigned() && std::in_range<int64_t>(item.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    refuse(file.path(), fmt::format("{} needs \"{}\", a list of integers that are not negative", what, key));
  }
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const InputFile& file, const std::string& name, const Json& entry) {
  const std::string what = describe(name);
  const auto dtype_field = entry.find("dtype");
  if (dtype_field == entry.end() || !dtype_field->is_string())
    refuse(file.path(), what + " has no \"dtype\"");
  const auto& spelling = dtype_field->get_ref<const std::string&>();
  if (std::ranges::count(dtype_spellings, spelling) == 0) {
    refuse(file.path(), fmt::format("{} has the unknown dtype {}", what, quote(spelling)));
  }
  const DType dtype = DType::parse(spelling);
  std::vector<int64_t> shape = sizes_at(file, entry, "shape", what);
  const std::vector<int64_t> offsets = sizes_at(file, entry, "data_offsets", what);
  if (offsets.size() != 2 || offsets[0] > offsets[1]) {
    refuse(file.path(), what + " needs \"data_offsets\" to be a start and an end");
  }
  const uint64_t bits = file.bit_count(shape, dtype.bits(), what);
  if (bits % 8 != 0 || std::cmp_not_equal(bits / 8, offsets[1] - offsets[0])) {
    refuse(file.path(), fmt::format("{} is {}[{}], which does not fill the {} bytes that its offsets give it",
                                    what, dtype.name(), fmt::join(shape, ", "), offsets[1] - offsets[0]));
  }
  return {name, dtype, std::move(shape), offsets[0], offsets[1]};
}

std::vector<Entry> parse_header(const InputFile& file, std::string_view text) {
  Json header;
  try {
    header = Json::parse(text);
  } catch (const Json::exception& error) {
    refuse(file.path(), fmt::format("the header is not JSON: {}", error.what()));
  }
  if (!header.is_object()) refuse(file.path(), "the header is not a JSON object");
  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.get_ref<const Json::object_t&>()) {
    if (name != metadata_key) entries.push_back(parse_entry(file, name, entry));
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });
  return entries;
}

std::string_view spelling_of(const OutputFile& file, const NamedTensor& named) {
  const DType dtype = named.tensor.dtype();
  const auto* found = std::ranges::find(dtype_spellings, dtype, DType::parse);
  if (found == dtype_spellings.end()) {
    refuse(file.path(),
           fmt::format("{} is {}, which safetensors has no name for; write a .npy file, or bit-cast it",
                       describe(named.name), dtype.name()));
  }
  return *found;
}

}  // namespace

std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path) {
  const InputFile file(path);
  const uint64_t header_size = file.integer(0, length_size, "the header's length");
  if (header_size > max_header_size) {
    refuse(path,
           fmt::format("it is not a safetensors file: its header would take {} bytes, and the limit is {}",
                       header_size, max_header_size));
  }
  const uint64_t data_start = length_size + header_size;
  std::vector<NamedTensor> tensors;
  int64_t covered = 0;
  for (const Entry& entry : parse_header(file, file.text(length_size, header_size, "the header"))) {
    const std::string what = describe(entry.name);
    if (entry.begin < covered)
      refuse(path, fmt::format("{} overlaps {}", what, describe(tensors.back().name)));
    if (entry.begin > covered)
      refuse(path, fmt::format("{} unused bytes precede {}", entry.begin - covered, what));
    const bool packed = is_stored_packed(entry.dtype);
    tensors.push_back(
        {entry.name, file.tensor(data_start + entry.begin, entry.dtype, entry.shape, packed, what)});
    covered = entry.end;
  }
  if (const uint64_t extra = file.size() - data_start - covered; extra != 0) {
    refuse(path, fmt::format("{} unused bytes follow the last tensor", extra));
  }
  return tensors;
}

void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors) {
  // Wide elements go first, which keeps every tensor aligned without gaps.
  std::vector<NamedTensor> ordered(tensors.begin(), tensors.end());
  std::ranges::sort(ordered, {}, [](const NamedTensor& t) {
    return std::pair(-t.tensor.dtype().bytes(), std::string_view(t.name));
  });

  Json header = Json::object();
  int64_t offset = 0;
  for (const NamedTensor& named : ordered) {
    const Tensor& tensor = named.tensor;
    const int64_t bits = tensor.element_count() * tensor.dtype().bits();
    if (named.name == metadata_key || header.contains(named.name)) {
      refuse(file.path(), fmt::format("the name of {} is already taken", describe(named.name)));
    }
    header[named.name] = {{"dtype", spelling_of(file, named)},
                          {"shape", std::vector(tensor.shape().begin(), tensor.shape().end())},
                          {"data_offsets", {offset, offset + bits / 8}}};
    if (bits % 8 != 0) {
      refuse(file.path(), fmt::format("{} is {}, which does not fill whole bytes as safetensors requires",
                                      describe(named.name), tensor.type()));
    }
    offset += bits / 8;
  }
  std::string text = header.dump(-1, ' ', false, Json::error_handler_t::replace);
  text.append(-text.size() % length_size, ' ');
  file.write(checkpoint::bytes_of(checkpoint::little_endian(text.size(), length_size) + text));
  for (const auto& [name, tensor] : ordered) {
    file.write((is_stored_packed(tensor.dtype()) ? tensor.copy(true) : tensor.contiguous()).bytes());
  }
}

}  // namespace nybble
