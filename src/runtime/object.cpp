#include "runtime/object.h"

#include <cstdlib>
#include <new>
#include <utility>

#include "runtime/buffer.h"

namespace nybble::runtime {
namespace {

/// Adds the object to the list of the dead if this was its last count.
void drop(Object* object, Object*& dead) {
  if (object == nullptr || is_immediate(object)) return;
  if (object->references.fetch_sub(1, std::memory_order_acq_rel) == 1)
    object->older = std::exchange(dead, object);
}

void drop_contents(Object* object, Object*& dead) {
  for (size_t word = 0; word < object->objects; ++word)
    drop(std::exchange(object->object(word), nullptr), dead);
  for (size_t word = object->objects; word < object->objects + object->buffers; ++word) {
    if (void* buffer = std::exchange(object->buffer(word), nullptr)) BufferDeleter{}(buffer);
  }
}

void bury(Object* dead) {
  while (Object* object = dead) {
    dead = object->older;
    drop_contents(object, dead);
    std::free(object);
  }
}

}  // namespace

void ObjectDeleter::operator()(Object* object) const noexcept {
  Object* dead = nullptr;
  drop(object, dead);
  bury(dead);
}

void empty_object(Object* object) noexcept {
  Object* dead = nullptr;
  drop_contents(object, dead);
  bury(dead);
}

ObjectPtr allocate_object(int64_t tag, size_t objects, size_t buffers, size_t words) noexcept {
  // NOLINTNEXTLINE(performance-no-int-to-ptr): it is never followed.
  if (words == 0) return ObjectPtr(reinterpret_cast<Object*>(tag << 1 | 1));
  void* memory = std::malloc(sizeof(Object) + words * sizeof(int64_t));
  if (memory == nullptr) return {};
  auto* object = new (memory) Object{.references = 1,
                                     .tag = tag,
                                     .objects = static_cast<uint32_t>(objects),
                                     .buffers = static_cast<uint32_t>(buffers)};
  for (size_t word = 0; word < words; ++word) object->words()[word] = 0;
  return ObjectPtr(object);
}

ObjectPtr share_object(Object* object) noexcept {
  if (!is_immediate(object)) object->references.fetch_add(1, std::memory_order_relaxed);
  return ObjectPtr(object);
}

}  // namespace nybble::runtime
