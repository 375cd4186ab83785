// NumPy's .npy format: a magic string, a version, a Python dict that describes the array, and its elements.
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "checkpoint/file.h"
#include "formats/complex.h"
#include "nybble/checkpoint.h"

namespace nybble {
namespace {

using checkpoint::InputFile;
using checkpoint::quote;
using checkpoint::refuse;

constexpr std::string_view magic = "\x93NUMPY";
constexpr size_t data_alignment = 64;
constexpr uint64_t max_header_size = 1 << 20;  // NumPy's own reader stops at 10,000.

struct Header {
  std::string_view descriptor;
  bool column_major = false;
  std::vector<int64_t> shape;
};

/// Reads `{'descr': '<f4', 'fortran_order': False, 'shape': (3, 4), }`, with its keys in any order.
class HeaderParser {
 public:
  HeaderParser(const InputFile& file, std::string_view text) : file_(file), rest_(text) {}

  Header parse() {
    std::optional<std::string_view> descriptor;
    std::optional<bool> column_major;
    std::optional<std::vector<int64_t>> shape;
    each_item("{", "}", [&] {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        if (accept("[")) refuse(file_.path(), "it holds a structured array; save each field by itself");
        descriptor = string();
      } else if (key == "fortran_order") {
        column_major = accept("True");
        if (!*column_major) expect("False");
      } else if (key == "shape") {
        std::vector<int64_t>& sizes = shape.emplace();
        each_item("(", ")", [&] { sizes.push_back(integer()); });
      } else {
        refuse(file_.path(), fmt::format("the header has the unknown key {}", quote(key)));
      }
    });
    if (!descriptor || !column_major || !shape) {
      refuse(file_.path(), "the header needs all of descr, fortran_order and shape");
    }
    return {*descriptor, *column_major, std::move(*shape)};
  }

 private:
  [[noreturn]] void fail(std::string_view expected) const {
    const std::string_view found = rest_.substr(0, 20);
    refuse(file_.path(), fmt::format("the header is malformed: expected {} at {}", expected, quote(found)));
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size())); }

  bool accept(std::string_view token) {
    skip_spaces();
    if (!rest_.starts_with(token)) return false;
    rest_.remove_prefix(token.size());
    return true;
  }

  void expect(std::string_view token) {
    if (!accept(token)) fail(quote(token));
  }

  void each_item(std::string_view opening, std::string_view closing, const auto& read_item) {
    expect(opening);
    while (!accept(closing)) {
      read_item();
      if (!accept(",")) return expect(closing);
    }
  }

  std::string_view string() {
    skip_spaces();
    const bool opens = rest_.starts_with('\'') || rest_.starts_with('"');
    const size_t end = opens ? rest_.find(rest_.front(), 1) : std::string_view::npos;
    if (end == std::string_view::npos) fail("a string");
    return std::exchange(rest_, rest_.substr(end + 1)).substr(1, end - 1);
  }

  int64_t integer() {
    skip_spaces();
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    if (error != std::errc()) fail("a size");
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 wrote one after a long integer.
    return value;
  }

  const InputFile& file_;
  std::string_view rest_;
};

/// The dtypes that NumPy itself has, by their descriptors less the byte order.
std::array<std::pair<std::string_view, DType>, 14> numpy_dtypes() {
  return {{{"b1", boolean},
           {"i1", i8},
           {"i2", i16},
           {"i4", i32},
           {"i8", i64},
           {"u1", u8},
           {"u2", u16},
           {"u4", u32},
           {"u8", u64},
           {"f2", f16},
           {"f4", f32},
           {"f8", f64},
           {"c8", complex64},
           {"c16", complex128}}};
}

DType dtype_of(const InputFile& file, std::string_view descriptor, std::optional<DType> opaque_dtype) {
  const std::string_view code = descriptor.substr(descriptor.find_first_of("<>|=") == 0 ? 1 : 0);
  for (const auto& [known, dtype] : numpy_dtypes()) {
    if (code == known) return dtype;
  }
  if (code != "V1" && code != "V2" && code != "V4" && code != "f1") {
    refuse(file.path(),
           fmt::format("its dtype {} is not a number that nybble computes with", quote(descriptor)));
  }
  const int bytes = code[1] - '0';
  if (opaque_dtype && opaque_dtype->bytes() == bytes) return *opaque_dtype;
  refuse(file.path(),
         fmt::format("it does not record the dtype of its {}-byte elements{}; name it, as in {}:{}", bytes,
                     opaque_dtype ? fmt::format(", which cannot be {}", opaque_dtype->name()) : "",
                     file.path().filename().string(), bytes == 1 ? "float8_e4m3fn" : "bf16"));
}

std::string descriptor_of(DType dtype) {
  for (const auto& [code, known] : numpy_dtypes()) {
    if (dtype == known) return fmt::format("{}{}", dtype.bytes() == 1 ? '|' : '<', code);
  }
  return fmt::format("|V{}", dtype.bytes());
}

Tensor byte_swapped(const Tensor& tensor) {
  Tensor swapped = tensor.copy();
  const size_t width = part_dtype(tensor.dtype()).bytes();
  const std::span<std::byte> bytes = swapped.bytes();
  for (size_t start = 0; start < bytes.size(); start += width)
    std::ranges::reverse(bytes.subspan(start, width));
  return swapped;
}

Tensor transposed(const Tensor& tensor) {
  const std::vector<int64_t> shape(tensor.shape().rbegin(), tensor.shape().rend());
  const std::vector<int64_t> strides(tensor.strides().rbegin(), tensor.strides().rend());
  return {tensor.dtype(), tensor.data(),  shape,
          strides,        tensor.owner(), {.read_only = tensor.is_read_only()}};
}

}  // namespace

Tensor read_npy(const std::filesystem::path& path, std::optional<DType> opaque_dtype) {
  const InputFile file(path);
  if (file.size() < magic.size() || file.text(0, magic.size(), "the magic string") != magic) {
    refuse(path, "it is not a .npy file: it does not start with NumPy's magic string");
  }
  const uint64_t version = file.integer(magic.size(), 1, "the version");
  if (version < 1 || version > 3)
    refuse(path, fmt::format("its format version is {}; 1 to 3 are known", version));
  const size_t length_start = magic.size() + 2;
  const size_t length_size = version == 1 ? 2 : 4;
  const size_t header_start = length_start + length_size;
  const uint64_t header_size = file.integer(length_start, length_size, "the header's length");
  if (header_size > max_header_size)
    refuse(path,
           fmt::format("its header would take {} bytes, and the limit is {}", header_size, max_header_size));
  Header header = HeaderParser(file, file.text(header_start, header_size, "the header")).parse();

  const DType dtype = dtype_of(file, header.descriptor, opaque_dtype);
  if (header.column_major) std::ranges::reverse(header.shape);
  const uint64_t data_start = header_start + header_size;
  Tensor tensor = file.tensor(data_start, dtype, header.shape, false, "the array");
  if (const uint64_t extra = file.size() - data_start - tensor.bytes().size(); extra != 0) {
    refuse(path,
           fmt::format("{} bytes follow the array; the file is damaged, or holds more than one", extra));
  }
  if (header.descriptor.starts_with('>')) tensor = byte_swapped(tensor);
  return header.column_major ? transposed(tensor) : tensor;
}

std::optional<NpyName> NpyName::parse(std::string_view text) {
  constexpr std::string_view extension = ".npy";
  if (text.ends_with(extension)) return NpyName{text};
  const size_t colon = text.rfind(':');
  if (colon == std::string_view::npos || !text.substr(0, colon).ends_with(extension)) return {};
  return NpyName{text.substr(0, colon), DType::parse(text.substr(colon + 1))};
}

Tensor NpyName::read(std::optional<DType> opaque_dtype) const {
  if (!dtype) return read_npy(path, opaque_dtype);
  const Tensor stored = read_npy(path, dtype);
  if (stored.dtype() != dtype && !(stored.dtype().is_integer() && stored.dtype().bytes() == dtype->bytes())) {
    refuse(path, fmt::format("it holds {}, and only integers of the same width can be read as codes of {}",
                             stored.dtype().name(), dtype->name()));
  }
  return {*dtype, stored.data(), stored.shape(), stored.strides(), stored.owner(), {.read_only = true}};
}

void write_npy(OutputFile& file, const Tensor& tensor) {
  std::string header = fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}{}), }}",
                                   descriptor_of(tensor.dtype()), fmt::join(tensor.shape(), ", "),
                                   tensor.rank() == 1 ? "," : "");
  const std::string opening = std::string(magic) + checkpoint::little_endian(1, 2);
  header.append(-(opening.size() + 2 + header.size() + 1) % data_alignment, ' ').push_back('\n');
  file.write(checkpoint::bytes_of(opening + checkpoint::little_endian(header.size(), 2) + header));
  file.write(tensor.contiguous().bytes());
}

}  // namespace nybble
