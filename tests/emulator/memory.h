#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <vector>

namespace emulator {

/// Time moves on at each barrier and each block. Two accesses by different threads are ordered only if they
/// are in different launches, or in one block at different times.
struct Clock {
  uint32_t now = 0;
  uint32_t block_start = 0;
  uint32_t launch_start = 0;
};

/// Bytes, with who last touched each. New ones hold rubbish.
class Region {
 public:
  explicit Region(size_t size) : bytes_(size, 0xcd) {}

  size_t size() const { return bytes_.size(); }
  /// For the host's copies. Like the rest, it throws `Fault` for a range out of bounds.
  uint8_t* at(uint64_t offset, size_t count);

  /// `is_constant` is the promise that nothing in the launch writes there.
  const uint8_t* read(uint64_t offset, size_t count, const Clock& clock, uint32_t thread, bool is_constant);
  uint8_t* write(uint64_t offset, size_t count, const Clock& clock, uint32_t thread);

  int device = -1;  // Negative for host memory, which any device sees and any thread may write.

 private:
  struct Touch {
    uint32_t time = 0;
    uint32_t thread = 0;

    bool races_with(const Clock& clock, uint32_t other) const;
  };
  struct History {
    Touch write;
    Touch read;
  };

  std::vector<uint8_t> bytes_;
  std::vector<History> history_;
};

/// Device addresses are not the host's, and none is used twice, so a stray or stale one is caught.
class Memory {
 public:
  uint64_t reserve();
  Region& create(uint64_t address, size_t size, int device);
  void destroy(uint64_t address);
  /// The region, and the offset into it.
  std::pair<Region*, uint64_t> find(uint64_t address);
  size_t live_bytes() const { return live_bytes_; }

  Clock clock;

 private:
  std::vector<std::unique_ptr<Region>> regions_;
  size_t live_bytes_ = 0;
};

}  // namespace emulator
