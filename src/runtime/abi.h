// What generated code knows of the world. It imports no symbol of nybble's: all comes through a `Context`.
#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::runtime {

constexpr size_t max_rank = 16;

/// A tensor in memory. Its dtype is in the function's type.
struct View {
  void* data;  // Element [0, ..., 0], at any alignment.
  size_t rank;
  int64_t shape[max_rank];
  int64_t strides[max_rank];  // In elements, of any sign.
  /// Whether elements of under 8 bits share bytes: the one at offset i then starts at bit i * bits, counted
  /// from the low bit of `data`. Otherwise each has a byte, whose spare high bits are ignored.
  bool packed;
  /// Whether `data` is a data value, of rank 0: see `runtime/object.h`.
  bool is_object;
};

/// 0 is success. A positive status is one more than an index into the program's failures.
using Status = int64_t;
constexpr Status out_of_memory = -1;
constexpr Status wrong_size_class = -2;  // Nothing was done: the caller needs another variant.
constexpr Status interrupted = -3;
constexpr Status too_deep = -4;

/// Of the calls that are made as the code runs.
constexpr int64_t max_call_depth = int64_t{1} << 21;
/// Of the loops in one host function, together.
constexpr int64_t turns_between_polls = 1024;

struct Context;
struct Object;

/// A recursive function, or the code of a closure. It sees the entry's arguments. `words` brings its own,
/// with their counts, and then takes its results.
using Routine = Status (*)(Context*, const View* arguments, int64_t* words);

/// Does the items in [begin, end). `scratch` is this thread's own, and 64-byte aligned.
using Task = Status (*)(const void* closure, int64_t begin, int64_t end, void* scratch);

struct Context {
  /// A 64-byte aligned buffer with a count of one, or null. Null too if `bytes` is negative, which stands
  /// for overflow. Whatever a failed call still holds is freed for it.
  void* (*allocate)(Context*, int64_t bytes);
  void (*retain)(Context*, void* buffer);
  void (*release)(Context*, void* buffer);
  /// Takes one count. Gives the buffer itself if that was the only one, else a copy, or null.
  void* (*make_unique)(Context*, void* buffer, int64_t bytes);
  /// Runs all `count` items and gives the largest status, or `out_of_memory`. `work` estimates the whole job
  /// in bytes moved, with arithmetic counted as the bytes that take as long; it decides how many threads
  /// help.
  Status (*parallel_for)(Context*, Task task, const void* closure, int64_t count, int64_t work,
                         int64_t scratch_bytes);

  int64_t threads;
  /// A kernel that moves more bytes than this cannot keep its result in cache, and streams its stores.
  int64_t cache_bytes;
  /// Gives 0, or `interrupted`. Loops ask once in `turns_between_polls`.
  Status (*poll)(Context*);
  /// The sizes in the message of the check that failed.
  int64_t failure_sizes[8];

  /// Lets a consumed argument's memory be used as a buffer with a count of one.
  void (*adopt)(Context*, void* data, int64_t bytes);
  /// An object with a count of one, or null. The code gives it a count of each object and buffer in it.
  Object* (*construct)(Context*, int64_t tag, int64_t objects, int64_t buffers, int64_t words);
  void (*retain_object)(Context*, Object*);
  void (*release_object)(Context*, Object*);
  /// Gives back the counts that a reference holds, before it is overwritten.
  void (*clear_object)(Context*, Object*);
  /// Calls the routine with room on the stack, or gives `too_deep`.
  Status (*invoke)(Context*, Routine routine, const View* arguments, int64_t* words);
};

/// Fills in each result. One whose `data` comes in non-null is a destination, which the code may use or
/// replace.
using Entry = Status (*)(Context*, const View* arguments, View* results);

}  // namespace nybble::runtime
