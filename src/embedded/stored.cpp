// `store` and `restore`. A value is its leaves in Futhark's binary format, one after another.
// A data value is its tag as an i64, and then its payload.
#include <cstring>

#include "embedded/context.h"
#include "runtime/object.h"

namespace nybble::embedded {
namespace {

struct Header {
  explicit Header(const nybble_leaf& leaf) : bytes{'b', 2, static_cast<char>(leaf.rank)} {
    std::memcpy(bytes + 3, leaf.primitive, 4);
  }
  char bytes[7];
};

constexpr nybble_leaf tag_leaf{.primitive = " i64", .bytes = 8};

/// The fields of a data value that are yet to be visited, depth first. A list may be too long to recurse on.
class Walk {
 public:
  Walk() = default;
  Walk(const Walk&) = delete;
  Walk& operator=(const Walk&) = delete;
  ~Walk() { std::free(places_); }

  /// False if memory ran out.
  bool enter(const nybble_type& type, const Cell& value) {
    const nybble_type& payload = payload_of(type, value);
    if (payload.leaf_count == 0) return true;
    if (count_ == capacity_) {
      capacity_ = 2 * capacity_ + 16;
      void* larger = std::realloc(places_, capacity_ * sizeof(Place));
      if (larger == nullptr) return false;
      places_ = static_cast<Place*>(larger);
    }
    places_[count_++] = {value.data, payload.leaves, payload.leaves + payload.leaf_count};
    return true;
  }

  /// The next field, and the value that has it; or null.
  const nybble_leaf* next(Cell& owner) {
    if (count_ == 0) return nullptr;
    Place& place = places_[count_ - 1];
    owner.data = place.object;
    if (place.next + 1 == place.end) count_--;
    return place.next++;
  }

 private:
  struct Place {
    void* object;
    const nybble_leaf* next;
    const nybble_leaf* end;
  };

  Place* places_ = nullptr;
  size_t count_ = 0;
  size_t capacity_ = 0;
};

/// Only counts, if it has nowhere to write.
class Writer {
 public:
  explicit Writer(void* bytes) : bytes_(static_cast<char*>(bytes)) {}

  size_t count() const { return count_; }

  /// False if memory ran out.
  bool write(const nybble_leaf& leaf, const Cell& cell) {
    bool is_whole = write_one(leaf, cell);
    Cell owner{};
    while (const nybble_leaf* field = is_whole ? walk_.next(owner) : nullptr)
      is_whole = write_one(*field, field_of(owner, *field));
    return is_whole;
  }

 private:
  bool write_one(const nybble_leaf& leaf, const Cell& cell) {
    if (leaf.data != nullptr) {
      const auto tag = static_cast<uint64_t>(runtime::tag_of(static_cast<runtime::Object*>(cell.data)));
      return write_one(tag_leaf, {.scalar = tag}) && walk_.enter(*leaf.data, cell);
    }
    put(Header(leaf).bytes, sizeof(Header));
    put(cell.shape, leaf.rank * sizeof(int64_t));
    put(leaf.rank == 0 ? &cell.scalar : cell.data, bytes_of(leaf, cell.shape));
    return true;
  }

  void put(const void* data, size_t size) {
    if (bytes_ != nullptr && size > 0) std::memcpy(bytes_ + count_, data, size);
    count_ += size;
  }

  char* bytes_;
  size_t count_ = 0;
  Walk walk_;
};

class Reader {
 public:
  Reader(Context& context, const nybble_type& type, const void* bytes)
      : context_(context), type_(type), next_(static_cast<const char*>(bytes)) {}

  Code read(const nybble_leaf& leaf, Cell& cell) {
    Code code = read_one(leaf, cell);
    Cell owner{};
    while (const nybble_leaf* field = code == success ? walk_.next(owner) : nullptr) {
      Cell value{};
      code = read_one(*field, value);
      if (code == success) set_field(owner, *field, value);
      value.release();
    }
    return code;
  }

  Code refuse() { return context_.fail(program_error, "these bytes are not a stored %s", type_.name); }

 private:
  Code read_object(const nybble_type& type, Cell& cell) {
    Cell tag{};
    if (const Code code = read_one(tag_leaf, tag)) return code;
    if (tag.scalar >= static_cast<uint64_t>(type.field_count)) return refuse();
    if (const Code code = make_object(context_, type, static_cast<int64_t>(tag.scalar), cell)) return code;
    return walk_.enter(type, cell) ? success : context_.no_memory();
  }

  Code read_one(const nybble_leaf& leaf, Cell& cell) {
    if (leaf.data != nullptr) return read_object(*leaf.data, cell);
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

  const char* take(size_t size) { return (next_ += size) - size; }

  Context& context_;
  const nybble_type& type_;
  const char* next_;
  Walk walk_;
};

}  // namespace

int store(void* context, const nybble_type* type, const void* value, void** bytes, size_t* count) {
  Context& self = Context::of(context);
  const Handle* handle = self.open(*type, value);
  if (handle == nullptr) return program_error;
  const auto write_to = [&](Writer& writer) {
    for (int leaf = 0; leaf < type->leaf_count; leaf++) {
      if (!writer.write(type->leaves[leaf], handle->cells[leaf])) return self.no_memory();
    }
    return success;
  };
  Writer counter(nullptr);
  if (const Code code = write_to(counter)) return code;
  if (count != nullptr) *count = counter.count();
  if (bytes == nullptr) return success;
  if (*bytes == nullptr) *bytes = std::malloc(counter.count() + 1);
  if (*bytes == nullptr) return self.no_memory();
  Writer writer(*bytes);
  return write_to(writer);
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
