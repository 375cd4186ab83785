// What the readers and writers of every file format share.
#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "nybble/tensor.h"

namespace nybble::checkpoint {

static_assert(std::endian::native == std::endian::little, "files are read and written in place");

/// Throws `FileError`.
[[noreturn]] void refuse(const std::filesystem::path& path, std::string_view cause);

/// Text from a file, made fit for a message: in quotes, short, and with control characters escaped.
std::string quote(std::string_view text);
/// Text from a file, whole, with what a terminal would obey escaped.
std::string printable(std::string_view text);

inline std::span<const std::byte> bytes_of(std::string_view text) { return std::as_bytes(std::span(text)); }
std::string little_endian(uint64_t value, size_t size);

inline constexpr std::string_view partial_suffix = ".partial";
/// A new name for what is to replace `path`. It lies beside it, since a rename is atomic only within one file
/// system.
std::filesystem::path hidden_beside(const std::filesystem::path& path);
/// The file appears whole or not at all.
void write_text(const std::filesystem::path& path, std::string_view text);

/// The tensor, or a copy if its elements are misaligned.
Tensor aligned(const Tensor& tensor);

/// A regular file, mapped read-only. Every access is checked against its size.
class InputFile {
 public:
  explicit InputFile(std::filesystem::path path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return size_; }

  /// `what` names the part in the error if the file ends before it does.
  std::string_view text(uint64_t offset, uint64_t size, std::string_view what) const;
  uint64_t integer(uint64_t offset, size_t size, std::string_view what) const;

  /// Refuses a shape that no tensor can have.
  uint64_t bit_count(std::span<const int64_t> shape, int element_bits, std::string_view what) const;
  /// A dense read-only tensor that keeps the mapping alive. Its elements may be misaligned.
  Tensor view(uint64_t offset, DType dtype, std::span<const int64_t> shape, bool packed,
              std::string_view what) const;
  /// Lets the system take these mapped bytes out of the resident set. They can still be read.
  void release(std::span<const std::byte> bytes) const;
  /// `aligned(view(...))`.
  Tensor tensor(uint64_t offset, DType dtype, std::span<const int64_t> shape, bool packed,
                std::string_view what) const;

 private:
  std::filesystem::path path_;
  std::shared_ptr<void> mapping_;
  uint64_t size_ = 0;
};

}  // namespace nybble::checkpoint
