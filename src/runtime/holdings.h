// The buffers and objects that one running call has made, so that a failure on any path, or a cycle through a
// reference, leaks none. Whatever came from outside it leaves uncounted.
#pragma once

#include <cstdint>
#include <vector>

#include "runtime/block.h"
#include "runtime/buffer.h"
#include "runtime/object.h"

namespace nybble::runtime {

class Holdings {
 public:
  Holdings() = default;
  Holdings(const Holdings&) = delete;
  Holdings& operator=(const Holdings&) = delete;
  ~Holdings();

  // As in `Context`.
  void* allocate(int64_t bytes);
  void adopt(void* data, int64_t bytes) { adopted_.push_back({data, bytes, 1}); }
  void retain(void* buffer);
  void release(void* buffer);
  void* make_unique(void* buffer, int64_t bytes);
  Object* construct(int64_t tag, int64_t objects, int64_t buffers, int64_t words);
  void retain(Object* object);
  void release(Object* object);
  void clear(Object* object);

  /// Empty unless the code holds a buffer of its own at this address.
  Buffer hand_over(void* data);
  /// Moves all that the object reaches out of the call, with one count for the caller. False if memory ran
  /// out, and the object must then only be released.
  bool hand_over(Object* root);

 private:
  /// A consumed argument, which has no header to count in.
  struct Adopted {
    void* data;
    int64_t bytes;
    int64_t references;
  };

  Adopted* find_adopted(void* data);
  bool is_own(const Object* object) const { return !is_immediate(object) && object->holder == this; }
  void unlink(Object* object);
  void drop(Object* object, Object*& dead);
  void drop_contents(Object* object, Object*& dead);
  void bury(Object* dead);
  void* share_outside(void* buffer);

  BlockList<&Block::peers> blocks_;
  Object* newest_ = nullptr;
  std::vector<Adopted> adopted_;
};

}  // namespace nybble::runtime
