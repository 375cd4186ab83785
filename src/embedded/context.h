// The runtime of a built library: Futhark's C API over `src/runtime`.
//
// It is compiled without exceptions, and calls only the C library. So a library's one C file, into which its
// machine code is copied, links as Futhark's own does.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <mutex>
#include <span>

#include "embedded/tables.h"
#include "runtime/abi.h"
#include "runtime/parallel.h"

namespace nybble::embedded {

/// Futhark's codes.
enum Code : int { success = 0, program_error = 2, out_of_memory = 3 };

/// One leaf of a value. All zeros is empty.
struct Cell {
  enum class Hold : uint8_t { Borrowed, Buffer, Object };

  void* data;  // Row-major. Null for a scalar.
  Hold hold;
  uint64_t scalar;
  int64_t shape[runtime::max_rank];

  /// Another count of the same memory.
  Cell shared() const;
  void release();
};

/// Zeroed memory whose items are released with it. False if it could not be had.
template <class T>
class Scoped {
 public:
  explicit Scoped(size_t count) : items_(static_cast<T*>(std::calloc(count + 1, sizeof(T)))), count_(count) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() {
    for (T& item : all()) {
      if constexpr (requires { item.shared(); }) item.release();
      item.~T();
    }
    std::free(static_cast<void*>(items_));
  }

  explicit operator bool() const { return items_ != nullptr; }
  T& operator[](size_t i) const { return items_[i]; }
  T* data() const { return items_; }
  std::span<T> all() const { return {items_, items_ != nullptr ? count_ : 0}; }

 private:
  T* items_;
  size_t count_;
};

/// What a user's pointer points to. It outlives its value, so that a use after `free` can be reported.
struct Handle {
  const nybble_type* type;  // Null once freed.
  const class Context* context;
  Cell* cells;
  bool is_consumed;
  Handle* older;
  Handle* next_free;
};

class Context {
 public:
  Context() = default;
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  static Context& of(void* context) { return *static_cast<Context*>(context); }

  /// Keeps the message, unless an earlier one is unread. Gives `code`.
  [[gnu::format(printf, 3, 4)]] Code fail(Code code, const char* format, ...);
  Code no_memory() { return fail(out_of_memory, "out of memory"); }
  /// For the caller to `free`.
  char* take_error();

  /// With another count of each cell. Null, with an error, if memory ran out.
  Handle* make(const nybble_type& type, const Cell* cells);
  /// Null, with an error, unless it is a live value of this type.
  Handle* open(const nybble_type& type, const void* pointer, bool may_be_consumed = false);
  void retire(Handle* handle);

  runtime::HostPool threads;

 private:
  std::mutex mutex_;
  char* error_ = nullptr;
  Handle* newest_ = nullptr;
  Handle* first_free_ = nullptr;
  Handle* last_free_ = nullptr;
  int64_t free_count_ = 0;
};

// values.cpp

/// Negative for a shape that no array can have.
int64_t bytes_of(const nybble_leaf& leaf, const int64_t* shape);
/// Fails unless the leaf may have this shape.
Code check_shape(Context& context, const nybble_leaf& leaf, const int64_t* shape);
/// Gives an empty cell new memory for its shape, and copies `data` there unless that is null.
Code fill(Context& context, const nybble_leaf& leaf, Cell& cell, const void* data);
/// Fills the type's empty cells from what the user passed.
Code take_input(Context& context, const nybble_type& type, const void* input, Cell* cells);
/// Likewise from each of a record's fields.
Code take_fields(Context& context, const nybble_type& record, const void* const* fields, Cell* cells);
/// Writes a value of each type, made of the cells in turn; or, if it fails, none.
Code give_outputs(Context& context, std::span<const nybble_type* const> types, const Cell* cells,
                  void* const* outputs);

void* array_new(void* context, const nybble_type* type, const void* data, const int64_t* shape, int borrow);
int array_values(void* context, const nybble_type* type, const void* array, void* data);
void* array_data(void* context, const nybble_type* type, const void* array);
const int64_t* array_shape(void* context, const nybble_type* type, const void* array);
int array_index(void* context, const nybble_type* type, const void* array, void* out, const int64_t* index);
int release(void* context, const nybble_type* type, void* value);
int record_new(void* context, const nybble_type* type, void* out, const void* const* fields);
int project(void* context, const nybble_type* type, const void* record, int field, void* out);

// data.cpp

const nybble_type& payload_of(const nybble_type& type, const Cell& value);
/// Gives an empty cell an object whose fields are yet to be set.
Code make_object(Context& context, const nybble_type& type, int64_t tag, Cell& value);
/// Without a count of its own.
Cell field_of(const Cell& value, const nybble_leaf& leaf);
void set_field(const Cell& value, const nybble_leaf& leaf, const Cell& field);

int construct(void* context, const nybble_type* type, int tag, void* out, const void* const* fields);
int variant(void* context, const nybble_type* type, const void* value);
int destruct(void* context, const nybble_type* type, int tag, void* const* outputs, const void* value);

// stored.cpp

int store(void* context, const nybble_type* type, const void* value, void** bytes, size_t* count);
void* restore(void* context, const nybble_type* type, const void* bytes);

// entry.cpp and dlpack.cpp

int call(void* context, const nybble_entry* entry, void* const* outputs, const void* const* inputs);
int call_dlpack(void* context, const nybble_entry* entry, void* const* outputs, const void* const* inputs);

// processor.cpp

/// The best that this processor runs and `NYBBLE_CPU` allows.
int tier();
const char* instruction_set();

}  // namespace nybble::embedded
