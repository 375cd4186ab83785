#include "checkpoint/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <random>
#include <system_error>
#include <utility>

#include "nybble/checkpoint.h"
#include "nybble/error.h"
#include "nybble/process.h"

namespace nybble::checkpoint {
namespace {

[[noreturn]] void refuse_with_errno(const std::filesystem::path& path, std::string_view action) {
  const std::error_code code(errno, std::generic_category());
  refuse(path, fmt::format("cannot {}: {}", action, code.message()));
}

struct Descriptor {
  int number;
  ~Descriptor() {
    if (number >= 0) close(number);
  }
};

}  // namespace

void refuse(const std::filesystem::path& path, std::string_view cause) {
  throw FileError(fmt::format("{}: {}", printable(path.string()), cause));
}

std::filesystem::path hidden_beside(const std::filesystem::path& path) {
  return path.parent_path() / fmt::format(".nybble-{:08x}{}", std::random_device()(), partial_suffix);
}

void write_text(const std::filesystem::path& path, std::string_view text) {
  OutputFile file(path);
  file.write(bytes_of(text));
  file.commit();
}

std::string quote(std::string_view text) {
  constexpr size_t longest = 120;
  return fmt::format("{:?}{}", text.substr(0, longest), text.size() > longest ? "..." : "");
}

std::string printable(std::string_view text) {
  const std::string quoted = fmt::format("{:?}", text);
  return quoted.substr(1, quoted.size() - 2);
}

Tensor aligned(const Tensor& tensor) {
  if (reinterpret_cast<uintptr_t>(tensor.data()) % tensor.dtype().bytes() == 0) return tensor;
  Tensor copy = Tensor::empty(tensor.dtype(), tensor.shape());
  std::ranges::copy(tensor.bytes(), static_cast<std::byte*>(copy.data()));
  return copy;
}

std::string little_endian(uint64_t value, size_t size) {
  return {reinterpret_cast<const char*>(&value), size};
}

InputFile::InputFile(std::filesystem::path path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a pipe would wait for its writer.
  const Descriptor file{open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  struct stat status{};
  if (file.number < 0 || fstat(file.number, &status) != 0) refuse_with_errno(path_, "read it");
  if (!S_ISREG(status.st_mode)) refuse(path_, "it is not a regular file");
  if (status.st_size == 0) refuse(path_, "the file is empty");
  size_ = status.st_size;
  void* data = mmap(nullptr, size_, PROT_READ, MAP_PRIVATE, file.number, 0);
  if (data == MAP_FAILED) refuse_with_errno(path_, "map it");
  mapping_.reset(data, [size = size_](void* mapped) { munmap(mapped, size); });
}

std::string_view InputFile::text(uint64_t offset, uint64_t size, std::string_view what) const {
  if (offset > size_ || size > size_ - offset) {
    refuse(path_,
           fmt::format("the file is truncated: {} needs {} bytes from offset {}, but the file has {} in all",
                       what, size, offset, size_));
  }
  return {static_cast<const char*>(mapping_.get()) + offset, size};
}

uint64_t InputFile::integer(uint64_t offset, size_t size, std::string_view what) const {
  uint64_t value = 0;
  std::memcpy(&value, text(offset, size, what).data(), size);
  return value;
}

uint64_t InputFile::bit_count(std::span<const int64_t> shape, int element_bits, std::string_view what) const {
  if (shape.size() > Tensor::max_rank) {
    refuse(path_, fmt::format("{} has {} axes, and the limit is {}", what, shape.size(), Tensor::max_rank));
  }
  int64_t bits = element_bits;
  for (const int64_t size : shape) {
    // An empty tensor still has strides, which its other axes must not overflow.
    if (size < 0 || __builtin_mul_overflow(bits, std::max<int64_t>(size, 1), &bits)) {
      refuse(path_, fmt::format("{} has the impossible shape [{}]", what, fmt::join(shape, ", ")));
    }
  }
  return std::ranges::count(shape, 0) > 0 ? 0 : bits;
}

Tensor InputFile::view(uint64_t offset, DType dtype, std::span<const int64_t> shape, bool packed,
                       std::string_view what) const {
  const uint64_t bits = bit_count(shape, packed ? dtype.bits() : 8 * dtype.bytes(), what);
  const std::string_view data = text(offset, (bits + 7) / 8, what);
  return {dtype, const_cast<char*>(data.data()), shape, {}, mapping_, {.packed = packed, .read_only = true}};
}

Tensor InputFile::tensor(uint64_t offset, DType dtype, std::span<const int64_t> shape, bool packed,
                         std::string_view what) const {
  return aligned(view(offset, dtype, shape, packed, what));
}

void InputFile::release(std::span<const std::byte> bytes) const {
  if (bytes.empty()) return;
  // A fault maps its neighbours too, up to a huge page of them.
  constexpr uint64_t margin = 2 << 20;
  auto* const start = static_cast<std::byte*>(mapping_.get());
  const uint64_t offset = bytes.data() - start;
  const uint64_t first = offset / margin * margin;
  const uint64_t last = std::min(size_, (offset + bytes.size() + margin - 1) / margin * margin);
  madvise(start + first, last - first, MADV_DONTNEED);
}

}  // namespace nybble::checkpoint

namespace nybble {

using checkpoint::refuse_with_errno;

OutputFile::OutputFile(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;  // Opening the file reports whatever is wrong with its folder.
  const auto status = std::filesystem::status(path_, ignored);
  if (exists(status) && !is_regular_file(status)) checkpoint::refuse(path_, "it is not a regular file");
  partial_ = checkpoint::hidden_beside(path_);
  const auto mode = exists(status) ? static_cast<mode_t>(status.permissions()) : 0666;
  descriptor_ = open(partial_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  if (descriptor_ < 0) refuse_with_errno(path_, "write it");
}

OutputFile::~OutputFile() {
  close(descriptor_);
  if (!partial_.empty()) unlink(partial_.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  write_at(end_, bytes);
  end_ += std::ssize(bytes);
}

void OutputFile::write_at(int64_t offset, std::span<const std::byte> bytes) {
  unflushed_ += std::ssize(bytes);
  while (!bytes.empty()) {
    check_interrupt();
    constexpr size_t longest_write = 64 << 20;
    const ssize_t written = pwrite(descriptor_, bytes.data(), std::min(bytes.size(), longest_write), offset);
    if (written < 0 && errno != EINTR) refuse_with_errno(path_, "write it");
    offset += std::max<ssize_t>(written, 0);
    bytes = bytes.subspan(std::max<ssize_t>(written, 0));
  }
  // The disk then works beside the program, and `commit` has little left to wait for.
  constexpr int64_t flush_interval = 32 << 20;
  if (unflushed_ >= flush_interval) {
    sync_file_range(descriptor_, 0, 0, SYNC_FILE_RANGE_WRITE);
    unflushed_ = 0;
  }
}

void OutputFile::resize(int64_t size) {
  if (ftruncate(descriptor_, size) != 0) refuse_with_errno(path_, "write it");
}

void OutputFile::commit() {
  if (fsync(descriptor_) != 0 || rename(partial_.c_str(), path_.c_str()) != 0)
    refuse_with_errno(path_, "write it");
  partial_.clear();
}

}  // namespace nybble
