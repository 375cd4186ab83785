// `store` and `restore`. A value is its leaves in Futhark's binary format, one after another.
#include <cstring>

#include "embedded/context.h"

namespace nybble::embedded {
namespace {

struct Header {
  explicit Header(const nybble_leaf& leaf) : bytes{'b', 2, static_cast<char>(leaf.rank)} {
    std::memcpy(bytes + 3, leaf.primitive, 4);
  }
  char bytes[7];
};

/// Only counts, if it has nowhere to write.
class Writer {
 public:
  explicit Writer(void* bytes) : bytes_(static_cast<char*>(bytes)) {}

  size_t count() const { return count_; }

  void write(const nybble_leaf& leaf, const Cell& cell) {
    put(Header(leaf).bytes, sizeof(Header));
    put(cell.shape, leaf.rank * sizeof(int64_t));
    put(leaf.rank == 0 ? &cell.scalar : cell.data, bytes_of(leaf, cell.shape));
  }

 private:
  void put(const void* data, size_t size) {
    if (bytes_ != nullptr && size > 0) std::memcpy(bytes_ + count_, data, size);
    count_ += size;
  }

  char* bytes_;
  size_t count_ = 0;
};

class Reader {
 public:
  Reader(Context& context, const nybble_type& type, const void* bytes)
      : context_(context), type_(type), next_(static_cast<const char*>(bytes)) {}

  Code read(const nybble_leaf& leaf, Cell& cell) {
    // A byte at a time, so that it reads no further into foreign bytes than it must.
    for (const char expected : Header(leaf).bytes) {
      if (*next_++ != expected) return refuse();
    }
    const size_t shape_bytes = leaf.rank * sizeof(int64_t);
    std::memcpy(cell.shape, take(shape_bytes), shape_bytes);
    if (const Code code = check_shape(context_, leaf, cell.shape)) return code;
    if (leaf.rank > 0) return fill(context_, leaf, cell, take(bytes_of(leaf, cell.shape)));
    std::memcpy(&cell.scalar, take(leaf.bytes), leaf.bytes);
    return success;
  }

  Code refuse() { return context_.fail(program_error, "these bytes are not a stored %s", type_.name); }

 private:
  const char* take(size_t size) { return (next_ += size) - size; }

  Context& context_;
  const nybble_type& type_;
  const char* next_;
};

}  // namespace

int store(void* context, const nybble_type* type, const void* value, void** bytes, size_t* count) {
  Context& self = Context::of(context);
  const Handle* handle = self.open(*type, value);
  if (handle == nullptr) return program_error;
  const auto write_to = [&](void* place) {
    Writer writer(place);
    for (int leaf = 0; leaf < type->leaf_count; leaf++) writer.write(type->leaves[leaf], handle->cells[leaf]);
    return writer.count();
  };
  const size_t size = write_to(nullptr);
  if (count != nullptr) *count = size;
  if (bytes == nullptr) return success;
  if (*bytes == nullptr) *bytes = std::malloc(size + 1);
  if (*bytes == nullptr) return self.no_memory();
  write_to(*bytes);
  return success;
}

void* restore(void* context, const nybble_type* type, const void* bytes) {
  Context& self = Context::of(context);
  Reader reader(self, *type, bytes);
  const Scoped<Cell> cells(type->leaf_count);
  Code code = !cells ? self.no_memory() : bytes == nullptr ? reader.refuse() : success;
  for (int leaf = 0; code == success && leaf < type->leaf_count; leaf++)
    code = reader.read(type->leaves[leaf], cells[leaf]);
  return code == success ? self.make(*type, cells.data()) : nullptr;
}

}  // namespace nybble::embedded
