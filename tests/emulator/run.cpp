// Each thread runs by itself for as long as it can: to a shuffle, a barrier or its end. Nothing keeps a warp
// in step, so code that counts on that fails.
#include <algorithm>
#include <cfenv>
#include <cstring>
#include <span>

#include "memory.h"
#include "ptx.h"

namespace emulator {
namespace {

constexpr unsigned warp = 32;
/// Where shared and local memory appear among generic addresses.
constexpr uint64_t shared_window = uint64_t{6} << 60;
constexpr uint64_t local_window = uint64_t{7} << 60;

struct Thread {
  std::vector<uint64_t> slots;
  Region local;
  const Instruction* next = nullptr;
};

class Block {
 public:
  Block(const Launch& launch, Memory& memory)
      : launch_(launch), kernel_(*launch.kernel), memory_(memory), clock_(memory.clock), shared_(0) {
    for (unsigned number = 0; number < launch.threads; ++number) {
      threads_.push_back({kernel_.slots, Region(0)});
      threads_.back().slots[thread_slot] = number;
    }
  }

  void run(unsigned number) {
    clock_.block_start = ++clock_.now;
    shared_ = Region(launch_.shared_bytes);
    shared_.device = kernel_.device;
    for (Thread& thread : threads_) {
      thread.slots[block_slot] = number;
      thread.local = Region(kernel_.local_bytes);
      thread.next = kernel_.body.data();
    }
    while (true) {
      for (size_t first = 0; first < threads_.size(); first += warp)
        run_warp(std::span(threads_).subspan(first, warp));
      if (meeting_place(threads_).code == Code::Ret) return;
      for (Thread& thread : threads_) ++thread.next;
      ++clock_.now;
    }
  }

 private:
  static const Instruction& meeting_place(std::span<const Thread> threads) {
    const Instruction& first = *threads[0].next;
    for (const Thread& thread : threads) {
      if (thread.next != &first && (first.code != Code::Ret || thread.next->code != Code::Ret))
        throw Fault("threads wait apart, at `" + first.text + "` and `" + thread.next->text + "`");
    }
    return first;
  }

  void run_warp(std::span<Thread> threads) {
    while (true) {
      for (Thread& thread : threads) advance(thread);
      const Instruction& shuffle = meeting_place(threads);
      if (shuffle.code != Code::Shfl) return;
      std::array<uint64_t, warp> taken{};
      for (unsigned lane = 0; lane < warp; ++lane) {
        const auto operand = [&](size_t i) {
          return static_cast<uint32_t>(threads[lane].slots[shuffle.slots[i]]);
        };
        if (!shuffle.has(Flag::Bfly) || operand(3) != warp - 1 || operand(4) != UINT32_MAX)
          throw Fault("the emulator lacks this form of " + shuffle.text);
        taken[lane] = threads[(lane ^ operand(2)) % warp].slots[shuffle.slots[1]];
      }
      for (unsigned lane = 0; lane < warp; ++lane) {
        threads[lane].slots[shuffle.slots[0]] = taken[lane];
        ++threads[lane].next;
      }
    }
  }

  void advance(Thread& thread) {
    try {
      while (step(thread, *thread.next)) {
      }
    } catch (const Fault& fault) {
      throw Fault(std::string(fault.what()) + ": `" + thread.next->text + "` in thread " +
                  std::to_string(thread.slots[thread_slot]) + " of block " +
                  std::to_string(thread.slots[block_slot]));
    }
  }

  /// False where the thread must wait.
  bool step(Thread& thread, const Instruction& instruction) {
    std::vector<uint64_t>& values = thread.slots;
    const std::vector<Slot>& slots = instruction.slots;
    if (instruction.guard >= 0 && ((values[instruction.guard] & 1) != 0) != instruction.runs_if) {
      ++thread.next;
      return true;
    }
    switch (instruction.code) {
      case Code::Bar:
      case Code::Shfl:
      case Code::Ret: return false;
      case Code::Bra: thread.next = &kernel_.body.at(instruction.offset); return true;
      case Code::Ld: load(thread, instruction); break;
      case Code::St: store(thread, instruction); break;
      case Code::Mov: move(values, instruction); break;
      case Code::Cvta: {
        const uint64_t window = window_of(instruction);
        values[slots[0]] = values[slots[1]] + (instruction.has(Flag::To) ? -window : window);
        break;
      }
      default: {
        const size_t last = slots.size() - 1;
        values[slots[0]] = compute(
            instruction, {values[slots[1]], values[slots[std::min<size_t>(2, last)]], values[slots[last]]});
      }
    }
    ++thread.next;
    return true;
  }

  /// Several sources are packed, and several destinations take the parts, low bits first.
  static void move(std::vector<uint64_t>& values, const Instruction& instruction) {
    const auto to = std::span(instruction.slots).first(instruction.destinations);
    const auto from = std::span(instruction.slots).subspan(instruction.destinations);
    const Type part{Type::Bits, instruction.type.bits / static_cast<int>(from.size())};
    uint64_t whole = 0;
    for (size_t i = 0; i < from.size(); ++i) whole |= part.wrap(values[from[i]]) << (i * part.bits);
    for (size_t i = 0; i < to.size(); ++i) values[to[i]] = whole >> (i * instruction.type.bits / to.size());
  }

  static uint64_t window_of(const Instruction& instruction) {
    return instruction.has(Flag::Shared) ? shared_window : instruction.has(Flag::Local) ? local_window : 0;
  }

  std::pair<Region*, uint64_t> locate(Thread& thread, const Instruction& access, Slot base, size_t bytes) {
    const uint64_t address = thread.slots[base] + access.offset + window_of(access);
    if (address % bytes != 0) throw Fault("a misaligned address");
    if (!access.has(Flag::Global) && address >= local_window) return {&thread.local, address - local_window};
    if (!access.has(Flag::Global) && address >= shared_window) return {&shared_, address - shared_window};
    const auto found = memory_.find(address);
    if (found.first->device >= 0 && found.first->device != kernel_.device)
      throw Fault("another device's memory");
    return found;
  }

  void load(Thread& thread, const Instruction& instruction) {
    const size_t each = instruction.type.bits / 8;
    const size_t bytes = each * instruction.destinations;
    const uint8_t* data = nullptr;
    if (instruction.has(Flag::Param)) {
      data = reinterpret_cast<const uint8_t*>(launch_.parameters.data()) +
             thread.slots[instruction.slots.back()] + instruction.offset;
    } else {
      const auto [region, offset] = locate(thread, instruction, instruction.slots.back(), bytes);
      data = region == &thread.local
                 ? region->at(offset, bytes)
                 : region->read(offset, bytes, clock_, thread.slots[thread_slot], instruction.has(Flag::Nc));
    }
    for (size_t i = 0; i < instruction.destinations; ++i) {
      uint64_t value = 0;
      std::memcpy(&value, data + i * each, each);
      thread.slots[instruction.slots[i]] = instruction.type.extend(value);
    }
  }

  void store(Thread& thread, const Instruction& instruction) {
    const size_t each = instruction.type.bits / 8;
    const auto values = std::span(instruction.slots).subspan(1);
    const auto [region, offset] = locate(thread, instruction, instruction.slots[0], each * values.size());
    uint8_t* data = region->write(offset, each * values.size(), clock_, thread.slots[thread_slot]);
    for (size_t i = 0; i < values.size(); ++i) std::memcpy(data + i * each, &thread.slots[values[i]], each);
  }

  const Launch& launch_;
  const Kernel& kernel_;
  Memory& memory_;
  Clock& clock_;
  Region shared_;
  std::vector<Thread> threads_;
};

/// A GPU does not share the caller's rounding mode, or its flushing of subnormals.
class DefaultFloatMode {
 public:
  DefaultFloatMode() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatMode() { std::fesetenv(&saved_); }
  DefaultFloatMode(const DefaultFloatMode&) = delete;
  DefaultFloatMode& operator=(const DefaultFloatMode&) = delete;

 private:
  std::fenv_t saved_{};
};

}  // namespace

void run(const Launch& launch, Memory& memory) {
  const DefaultFloatMode mode;
  memory.clock.launch_start = ++memory.clock.now;
  Block block(launch, memory);
  for (unsigned number = launch.blocks; number-- > 0;) block.run(number);
}

}  // namespace emulator
