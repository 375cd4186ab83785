// Data values, closures and references, as generated code holds them.
//
// An object is a header and 8-byte words: the objects that it holds, then its tensors' buffers, then scalars
// and extents. So it can be freed knowing nothing of its type, and read knowing only which of its fields are
// objects and what rank the others have. Tensors are row-major and unpacked. A scalar is the low bytes of its
// word. A constructor without fields is no allocation, but its tag in an odd pointer.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

namespace nybble::runtime {

struct Object {
  std::atomic<int64_t> references;
  /// The running call that made it, or null once it is outside any. A call counts only its own objects: the
  /// caller keeps the others alive, so a call that fails has no count to give back.
  const void* holder;
  Object* newer;  // Among the holder's objects.
  Object* older;
  int64_t tag;  // The constructor's position; or a closure's code.
  uint32_t objects;
  uint32_t buffers;

  int64_t* words() { return reinterpret_cast<int64_t*>(this + 1); }
  const int64_t* words() const { return reinterpret_cast<const int64_t*>(this + 1); }
  Object*& object(size_t word) { return reinterpret_cast<Object**>(this + 1)[word]; }
  void*& buffer(size_t word) { return reinterpret_cast<void**>(this + 1)[word]; }
};

inline bool is_immediate(const Object* object) { return (reinterpret_cast<uintptr_t>(object) & 1) != 0; }
inline int64_t tag_of(const Object* object) {
  return is_immediate(object) ? reinterpret_cast<intptr_t>(object) >> 1 : object->tag;
}

/// Tuples and records are spread over fields, depth first. A complex tensor has a last axis of 2.
struct FieldShape {
  bool is_object;
  size_t rank;
};

struct ObjectLayout {
  /// The word of an object, a buffer or a scalar; and for a buffer, the first of its extents.
  struct Place {
    size_t value;
    size_t extents;
  };

  explicit ObjectLayout(std::span<const FieldShape> fields) {
    for (const auto& [is_object, rank] : fields) {
      objects += is_object ? 1 : 0;
      buffers += rank > 0 ? 1 : 0;
    }
    words = objects + buffers;
    size_t next_object = 0;
    size_t next_buffer = objects;
    for (const auto& [is_object, rank] : fields) {
      const size_t value = is_object ? next_object++ : rank > 0 ? next_buffer++ : words++;
      places.push_back({value, words});
      words += rank;
    }
  }

  size_t objects = 0;
  size_t buffers = 0;
  size_t words = 0;
  std::vector<Place> places;
};

/// Gives back one count. What that frees is freed in a loop, so a list of any length takes no stack.
struct ObjectDeleter {
  void operator()(Object* object) const noexcept;
};
/// One count of an object that is outside any call. Any thread may hold one.
using ObjectPtr = std::unique_ptr<Object, ObjectDeleter>;

/// With its words zero; the caller gives it one count of each object and buffer that it stores. Empty if the
/// memory cannot be had.
ObjectPtr allocate_object(int64_t tag, size_t objects, size_t buffers, size_t words) noexcept;
ObjectPtr share_object(Object* object) noexcept;
/// Gives back the counts that the object holds, and zeroes their words.
void empty_object(Object* object) noexcept;

}  // namespace nybble::runtime
