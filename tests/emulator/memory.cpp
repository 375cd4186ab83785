#include "memory.h"

#include <string>

#include "ptx.h"

namespace emulator {
namespace {

/// No process can map these.
constexpr uint64_t first_address = uint64_t{1} << 62;
constexpr int offset_bits = 32;

constexpr uint32_t several_threads = UINT32_MAX;
/// Stands for a reader that no barrier lets a write pass.
constexpr uint32_t for_ever = UINT32_MAX - 1;

}  // namespace

bool Region::Touch::races_with(const Clock& clock, uint32_t other) const {
  if (time < clock.launch_start) return false;
  return time < clock.block_start || thread == for_ever || (time == clock.now && thread != other);
}

uint8_t* Region::at(uint64_t offset, size_t count) {
  if (offset > size() || count > size() - offset)
    throw Fault(std::to_string(count) + " bytes at " + std::to_string(offset) + " of " +
                std::to_string(size()));
  return bytes_.data() + offset;
}

const uint8_t* Region::read(uint64_t offset, size_t count, const Clock& clock, uint32_t thread,
                            bool is_constant) {
  const uint8_t* data = at(offset, count);
  history_.resize(size());
  for (uint64_t byte = offset; byte < offset + count; ++byte) {
    auto& [write, read] = history_[byte];
    if (is_constant ? write.time >= clock.launch_start : write.races_with(clock, thread))
      throw Fault("a read races with a write");
    if (!read.races_with(clock, thread) || is_constant) {
      read = {clock.now, is_constant ? for_ever : thread};
    } else if (read.thread != for_ever) {
      read.thread = several_threads;
    }
  }
  return data;
}

uint8_t* Region::write(uint64_t offset, size_t count, const Clock& clock, uint32_t thread) {
  uint8_t* data = at(offset, count);
  if (device < 0) return data;
  history_.resize(size());
  for (uint64_t byte = offset; byte < offset + count; ++byte) {
    auto& [write, read] = history_[byte];
    if (write.races_with(clock, thread) || read.races_with(clock, thread))
      throw Fault("a write races with another access");
    write = {clock.now, thread};
  }
  return data;
}

uint64_t Memory::reserve() {
  regions_.emplace_back();
  return first_address + ((regions_.size() - 1) << offset_bits);
}

Region& Memory::create(uint64_t address, size_t size, int device) {
  std::unique_ptr<Region>& region = regions_.at((address - first_address) >> offset_bits);
  live_bytes_ += size - (region ? region->size() : 0);
  region = std::make_unique<Region>(size);
  region->device = device;
  return *region;
}

void Memory::destroy(uint64_t address) {
  const auto [region, offset] = find(address);
  if (offset != 0) throw Fault("freeing from the middle of an allocation");
  live_bytes_ -= region->size();
  regions_[(address - first_address) >> offset_bits].reset();
}

std::pair<Region*, uint64_t> Memory::find(uint64_t address) {
  const uint64_t number = (address - first_address) >> offset_bits;
  if (number >= regions_.size()) throw Fault("not an address on a device");
  if (!regions_[number]) throw Fault("memory that is not allocated");
  return {regions_[number].get(), address & ((uint64_t{1} << offset_bits) - 1)};
}

}  // namespace emulator
