// The safetensors format: the length of a JSON header, the header, and the tensors' bytes with no gaps.
#include "checkpoint/safetensors.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <tuple>
#include <utility>

#include "checkpoint/json.h"
#include "nybble/checkpoint.h"

namespace nybble::checkpoint {
namespace {

constexpr size_t length_size = 8;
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

std::vector<int64_t> sizes_at(const InputFile& file, const LargeJson& entry, const char* key,
                              std::string_view what) {
  const auto is_size = [](const LargeJson& item) {
    return item.is_number_unsigned() && std::in_range<int64_t>(item.get<uint64_t>());
  };
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array() || !std::all_of(list->begin(), list->end(), is_size)) {
    refuse(file.path(), fmt::format("{} needs \"{}\", a list of integers that are not negative", what, key));
  }
  return list->get<std::vector<int64_t>>();
}

Entry parse_entry(const InputFile& file, const std::string& name, const LargeJson& entry) {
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

std::vector<Entry> parse_header(const InputFile& file, std::string_view text, Metadata& metadata) {
  const auto header = parse_object<LargeJson>(text, file.path(), "the header");
  std::vector<Entry> entries;
  for (const auto& [name, entry] : header.get_ref<const LargeJson::object_t&>()) {
    if (name != metadata_key) {
      entries.push_back(parse_entry(file, name, entry));
    } else if (entry.is_object()) {
      for (const auto& [key, value] : entry.items()) {
        if (value.is_string()) metadata[key] = value;
      }
    }
  }
  std::ranges::sort(entries, {},
                    [](const Entry& entry) { return std::tie(entry.begin, entry.end, entry.name); });
  return entries;
}

const std::string_view* spelling_of(DType dtype) {
  static const std::vector<DType> dtypes = [] {
    std::vector<DType> parsed;
    for (const std::string_view spelling : dtype_spellings) parsed.push_back(DType::parse(spelling));
    return parsed;
  }();
  const auto found = std::ranges::find(dtypes, dtype);
  return found == dtypes.end() ? nullptr : &dtype_spellings[found - dtypes.begin()];
}

}  // namespace

bool safetensors_holds(DType dtype) { return spelling_of(dtype) != nullptr; }

int64_t Slot::bits() const {
  int64_t count = dtype.bits();
  for (const int64_t size : shape) count *= size;
  return count;
}

Safetensors view_safetensors(const InputFile& file) {
  const std::filesystem::path& path = file.path();
  const uint64_t header_size = file.integer(0, length_size, "the header's length");
  if (file.text(0, length_size, "the header's length") == "version ")
    refuse(path, "it is not a safetensors file, but a Git LFS pointer to one; run `git lfs pull`");
  if (header_size > max_json_bytes) {
    refuse(path,
           fmt::format("it is not a safetensors file: its header would take {} bytes, and the limit is {}",
                       header_size, max_json_bytes));
  }
  const uint64_t data_start = length_size + header_size;
  Safetensors contents;
  std::vector<NamedTensor>& tensors = contents.tensors;
  int64_t covered = 0;
  const std::string_view header = file.text(length_size, header_size, "the header");
  for (const Entry& entry : parse_header(file, header, contents.metadata)) {
    const std::string what = describe(entry.name);
    if (entry.begin < covered)
      refuse(path, fmt::format("{} overlaps {}", what, describe(tensors.back().name)));
    if (entry.begin > covered)
      refuse(path, fmt::format("{} unused bytes precede {}", entry.begin - covered, what));
    const bool packed = is_stored_packed(entry.dtype);
    tensors.push_back(
        {entry.name, file.view(data_start + entry.begin, entry.dtype, entry.shape, packed, what)});
    covered = entry.end;
  }
  if (const uint64_t extra = file.size() - data_start - covered; extra != 0) {
    refuse(path, fmt::format("{} unused bytes follow the last tensor", extra));
  }
  return contents;
}

std::vector<int64_t> start_safetensors(OutputFile& file, std::span<const Slot> slots,
                                       const Metadata& metadata) {
  // Wide elements go first, which keeps every tensor aligned without gaps.
  std::vector<size_t> order(slots.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) {
    return std::pair(-slots[i].dtype.bytes(), std::string_view(slots[i].name));
  });

  LargeJson header = LargeJson::object();
  if (!metadata.empty()) header[std::string(metadata_key)] = metadata;
  std::vector<int64_t> offsets(slots.size());
  int64_t end = 0;
  for (const size_t i : order) {
    const auto& [name, dtype, shape] = slots[i];
    if (name == metadata_key || header.contains(name))
      refuse(file.path(), fmt::format("the name of {} is already taken", describe(name)));
    if (!safetensors_holds(dtype)) {
      refuse(file.path(),
             fmt::format("{} is {}, which safetensors has no name for; write a .npy file, or bit-cast it",
                         describe(name), dtype.name()));
    }
    if (slots[i].bits() % 8 != 0) {
      refuse(file.path(), fmt::format("{} is {}[{}], which does not fill whole bytes as safetensors requires",
                                      describe(name), dtype.name(), fmt::join(shape, ", ")));
    }
    offsets[i] = std::exchange(end, end + slots[i].bits() / 8);
    header[name] = {{"dtype", *spelling_of(dtype)}, {"shape", shape}, {"data_offsets", {offsets[i], end}}};
  }
  std::string text = header.dump(-1, ' ', false, LargeJson::error_handler_t::replace);
  text.append(-text.size() % length_size, ' ');
  text.insert(0, little_endian(text.size(), length_size));
  file.write(bytes_of(text));
  file.resize(std::ssize(text) + end);
  for (int64_t& offset : offsets) offset += std::ssize(text);
  return offsets;
}

Tensor as_stored(const Tensor& tensor) {
  return is_stored_packed(tensor.dtype()) ? tensor.to({}).copy(true) : tensor.contiguous();
}

void write_tensors(OutputFile& file, std::span<const NamedTensor> tensors, const Metadata& metadata) {
  std::vector<Slot> slots;
  for (const auto& [name, tensor] : tensors)
    slots.push_back({name, tensor.dtype(), {tensor.shape().begin(), tensor.shape().end()}});
  const std::vector<int64_t> offsets = start_safetensors(file, slots, metadata);
  for (size_t i = 0; i < tensors.size(); i++) file.write_at(offsets[i], as_stored(tensors[i].tensor).bytes());
}

}  // namespace nybble::checkpoint

namespace nybble {

std::vector<NamedTensor> read_safetensors(const std::filesystem::path& path) {
  std::vector<NamedTensor> tensors = checkpoint::view_safetensors(checkpoint::InputFile(path)).tensors;
  for (NamedTensor& named : tensors) named.tensor = checkpoint::aligned(named.tensor);
  return tensors;
}

void write_safetensors(OutputFile& file, std::span<const NamedTensor> tensors) {
  checkpoint::write_tensors(file, tensors, {});
}

}  // namespace nybble
