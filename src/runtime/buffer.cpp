// Fresh pages cost more than most kernels: a 64 MiB copy takes three times as long into them as into reused
// memory. So freed buffers are kept by size class, and the one freed last, likeliest in cache, is used first.
#include "runtime/buffer.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <mutex>
#include <new>

#include "runtime/block.h"

namespace nybble::runtime {
namespace {

constexpr int64_t huge_page = int64_t{2} << 20;
constexpr int64_t min_mapped = int64_t{128} << 10;
constexpr int64_t min_huge = huge_page / 2;
constexpr int64_t max_bytes = int64_t{1} << 47;  // The address space.

int64_t round_up(int64_t value, int64_t power_of_two) { return (value + power_of_two - 1) & -power_of_two; }

/// There are four classes to each doubling.
struct SizeClass {
  static constexpr size_t count = 4 * std::bit_width(uint64_t{max_bytes});
  size_t index;
  int64_t capacity;

  static SizeClass of(int64_t bytes) {
    uint64_t last = std::max<uint64_t>(bytes, cache_line) - 1;
    size_t shift = std::bit_width(last) - 3;
    uint64_t steps = last >> shift;  // From 4 to 7.
    return {4 * shift + steps - 4, static_cast<int64_t>((steps + 1) << shift)};
  }
};

/// A mapped block's data starts on a page, with the header at the end of the page before. Starting just past
/// a page boundary, as inputs from malloc do, would make loads alias the stores before them.
struct Mapping {
  int64_t page = sysconf(_SC_PAGESIZE);
  int64_t alignment;
  int64_t length;

  explicit Mapping(int64_t capacity)
      : alignment(capacity >= min_huge ? huge_page : page), length(round_up(capacity, alignment)) {}

  void* map() const {
    void* reserved =
        mmap(nullptr, length + alignment, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserved == MAP_FAILED) return nullptr;
    int64_t address = reinterpret_cast<intptr_t>(reserved);
    int64_t lead = round_up(address + page, alignment) - address;
    char* data = static_cast<char*>(reserved) + lead;
    if (lead > page) munmap(reserved, lead - page);
    if (lead < alignment) munmap(data + length, alignment - lead);
    if (alignment == huge_page) madvise(data, length, MADV_HUGEPAGE);
    return Block::of(data);
  }

  void unmap(Block* block) const { munmap(static_cast<char*>(block->data()) - page, page + length); }
};

Block* create(SizeClass size) {
  void* memory = size.capacity >= min_mapped
                     ? Mapping(size.capacity).map()
                     : std::aligned_alloc(cache_line, sizeof(Block) + round_up(size.capacity, cache_line));
  return memory ? new (memory) Block{.capacity = size.capacity, .size_class = size.index} : nullptr;
}

void destroy(Block* block) {
  if (block->capacity >= min_mapped) {
    Mapping(block->capacity).unmap(block);
  } else {
    std::free(block);
  }
}

class Cache {
 public:
  Block* take(SizeClass size) {
    if (Block* block = reuse(size)) return block;
    Block* block = create(size);
    if (!block) {
      shrink_to(0);
      block = create(size);
    }
    if (block) {
      std::lock_guard lock(mutex_);
      count_taken(block);
    }
    return block;
  }

  void give(Block* block) {
    std::unique_lock lock(mutex_);
    counts_.live_bytes -= block->capacity;
    if (block->capacity > max_cached_bytes) {
      lock.unlock();
      destroy(block);
      return;
    }
    by_size_[block->size_class].push(block);
    by_age_.push(block);
    counts_.cached_bytes += block->capacity;
    bool is_full = counts_.cached_bytes > max_cached_bytes;
    lock.unlock();
    if (is_full) shrink_to(max_cached_bytes);
  }

  void shrink_to(int64_t bytes) {
    while (Block* block = evict(bytes)) destroy(block);
  }

  BufferCounts counts() {
    std::lock_guard lock(mutex_);
    return counts_;
  }

  std::mutex& mutex() { return mutex_; }

 private:
  Block* reuse(SizeClass size) {
    std::lock_guard lock(mutex_);
    Block* block = by_size_[size.index].newest;
    if (block) {
      unlink(block);
      count_taken(block);
    }
    return block;
  }

  Block* evict(int64_t limit) {
    std::lock_guard lock(mutex_);
    Block* block = counts_.cached_bytes > limit ? by_age_.oldest : nullptr;
    if (block) unlink(block);
    return block;
  }

  void unlink(Block* block) {
    by_size_[block->size_class].remove(block);
    by_age_.remove(block);
    counts_.cached_bytes -= block->capacity;
  }

  void count_taken(const Block* block) {
    counts_.allocations++;
    counts_.live_bytes += block->capacity;
  }

  std::mutex mutex_;
  std::array<BlockList<&Block::peers>, SizeClass::count> by_size_{};
  BlockList<&Block::age> by_age_;
  BufferCounts counts_{};
};

// It has no destructor, so buffers may be freed while the process exits.
constinit Cache cache;

// A child must not inherit the lock from a thread that it lacks.
[[gnu::constructor]] void hold_cache_across_fork() {
  auto unlock = [] { cache.mutex().unlock(); };
  pthread_atfork([] { cache.mutex().lock(); }, unlock, unlock);
}

bool is_possible(int64_t bytes) { return bytes >= 0 && bytes <= max_bytes; }

}  // namespace

void BufferDeleter::operator()(void* data) const noexcept {
  Block* block = Block::of(data);
  if (block->references.fetch_sub(1, std::memory_order_acq_rel) == 1) cache.give(block);
}

Buffer allocate_buffer(int64_t bytes) noexcept {
  Block* block = is_possible(bytes) ? cache.take(SizeClass::of(bytes)) : nullptr;
  if (!block) return {};
  block->references.store(1, std::memory_order_relaxed);
  return Buffer(block->data());
}

void* thread_scratch(int64_t bytes) noexcept {
  thread_local std::unique_ptr<Block, decltype([](Block* block) { destroy(block); })> scratch;
  if (!is_possible(bytes)) return nullptr;
  // One call's outsize scratch is not kept for the life of the thread.
  if (!scratch || scratch->capacity < bytes || scratch->capacity > 2 * bytes + 8 * huge_page) {
    scratch.reset(create(SizeClass::of(bytes)));
  }
  return scratch ? scratch->data() : nullptr;
}

void release_cached_buffers() noexcept { cache.shrink_to(0); }

BufferCounts buffer_counts() noexcept { return cache.counts(); }

}  // namespace nybble::runtime
