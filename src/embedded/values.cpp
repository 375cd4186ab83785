// Arrays and records.
#include <algorithm>
#include <cinttypes>
#include <cstring>
#include <tuple>

#include "embedded/context.h"
#include "runtime/block.h"
#include "runtime/buffer.h"
#include "runtime/object.h"

namespace nybble::embedded {
namespace {

constexpr int64_t max_bytes = int64_t{1} << 55;

/// The one cell of an array; null after an error.
Cell* cell_of(void* context, const nybble_type* type, const void* array) {
  const Handle* handle = Context::of(context).open(*type, array);
  return handle != nullptr ? handle->cells : nullptr;
}

}  // namespace

Cell Cell::shared() const {
  if (hold == Hold::Buffer) runtime::Block::of(data)->references.fetch_add(1, std::memory_order_relaxed);
  if (hold == Hold::Object)
    std::ignore = runtime::share_object(static_cast<runtime::Object*>(data)).release();
  return *this;
}

void Cell::release() {
  if (hold == Hold::Buffer) runtime::BufferDeleter{}(data);
  if (hold == Hold::Object) runtime::ObjectDeleter{}(static_cast<runtime::Object*>(data));
  data = nullptr;
  hold = Hold::Borrowed;
}

int64_t bytes_of(const nybble_leaf& leaf, const int64_t* shape) {
  // An empty array still has strides, which its other axes must not overflow.
  int64_t bytes = leaf.bytes;
  for (const int64_t size : std::span(shape, leaf.rank)) {
    if (size < 0 || __builtin_mul_overflow(bytes, std::max<int64_t>(size, 1), &bytes) || bytes > max_bytes)
      return -1;
  }
  return std::count(shape, shape + leaf.rank, 0) > 0 ? 0 : bytes;
}

Code check_shape(Context& context, const nybble_leaf& leaf, const int64_t* shape) {
  if (bytes_of(leaf, shape) < 0)
    return context.fail(program_error, "an array's size is negative or too large");
  for (int axis = 0; leaf.extents != nullptr && axis < leaf.rank; axis++) {
    if (leaf.extents[axis] < 0 || leaf.extents[axis] == shape[axis]) continue;
    return context.fail(program_error, "a field has size %" PRId64 " on axis %d, but it must be %" PRId64,
                        shape[axis], axis, leaf.extents[axis]);
  }
  return success;
}

Code fill(Context& context, const nybble_leaf& leaf, Cell& cell, const void* data) {
  const int64_t bytes = bytes_of(leaf, cell.shape);
  cell.data = runtime::allocate_buffer(bytes).release();
  if (cell.data == nullptr) return context.no_memory();
  cell.hold = Cell::Hold::Buffer;
  if (data != nullptr) std::memcpy(cell.data, data, bytes);
  return success;
}

Code take_input(Context& context, const nybble_type& type, const void* input, Cell* cells) {
  if (type.kind == NYBBLE_SCALAR) {
    std::memcpy(&cells->scalar, input, type.leaves->bytes);
    return success;
  }
  const Handle* handle = context.open(type, input);
  if (handle == nullptr) return program_error;
  for (int leaf = 0; leaf < type.leaf_count; leaf++) cells[leaf] = handle->cells[leaf].shared();
  return success;
}

Code take_fields(Context& context, const nybble_type& record, const void* const* fields, Cell* cells) {
  for (int i = 0; i < record.field_count; i++) {
    const nybble_field& field = record.fields[i];
    if (field.axis >= 0) {
      cells[field.first_leaf].shape[field.axis] = *static_cast<const int64_t*>(fields[i]);
    } else if (const Code code = take_input(context, *field.type, fields[i], &cells[field.first_leaf])) {
      return code;
    }
  }
  for (int leaf = 0; leaf < record.leaf_count; leaf++) {
    if (const Code code = check_shape(context, record.leaves[leaf], cells[leaf].shape)) return code;
  }
  return success;
}

Code give_outputs(Context& context, std::span<const nybble_type* const> types, const Cell* cells,
                  void* const* outputs) {
  if (std::count(outputs, outputs + types.size(), nullptr) > 0)
    return context.fail(program_error, "the place for a result is a null pointer");
  const Scoped<Handle*> made(types.size());
  if (!made) return context.no_memory();
  const Cell* next = cells;
  for (size_t i = 0; i < types.size(); next += types[i++]->leaf_count) {
    if (types[i]->kind == NYBBLE_SCALAR) continue;
    made[i] = context.make(*types[i], next);
    if (made[i] != nullptr) continue;
    for (Handle* handle : made.all()) {
      if (handle != nullptr) context.retire(handle);
    }
    return out_of_memory;
  }
  for (size_t i = 0; i < types.size(); cells += types[i++]->leaf_count) {
    if (made[i] != nullptr) {
      *static_cast<void**>(outputs[i]) = made[i];
    } else {
      std::memcpy(outputs[i], &cells->scalar, types[i]->leaves->bytes);
    }
  }
  return success;
}

void* array_new(void* context, const nybble_type* type, const void* data, const int64_t* shape, int borrow) {
  Context& self = Context::of(context);
  const nybble_leaf& leaf = *type->leaves;
  if (check_shape(self, leaf, shape) != success) return nullptr;
  if (data == nullptr && bytes_of(leaf, shape) > 0) {
    self.fail(program_error, "the data of a new %s is a null pointer", type->name);
    return nullptr;
  }
  Cell cell{.data = const_cast<void*>(data)};
  std::copy_n(shape, leaf.rank, cell.shape);
  if ((borrow == 0 || data == nullptr) && fill(self, leaf, cell, data) != success) return nullptr;
  Handle* handle = self.make(*type, &cell);
  cell.release();
  return handle;
}

int array_values(void* context, const nybble_type* type, const void* array, void* data) {
  const Cell* cell = cell_of(context, type, array);
  if (cell == nullptr) return program_error;
  const int64_t bytes = bytes_of(*type->leaves, cell->shape);
  if (bytes == 0) return success;
  if (data == nullptr)
    return Context::of(context).fail(program_error, "the place for the values is a null pointer");
  std::memmove(data, cell->data, bytes);
  return success;
}

void* array_data(void* context, const nybble_type* type, const void* array) {
  const Cell* cell = cell_of(context, type, array);
  return cell != nullptr ? cell->data : nullptr;
}

const int64_t* array_shape(void* context, const nybble_type* type, const void* array) {
  // Clients do not test this result, so it is never null.
  static constexpr int64_t empty[runtime::max_rank] = {};
  const Cell* cell = cell_of(context, type, array);
  return cell != nullptr ? cell->shape : empty;
}

int array_index(void* context, const nybble_type* type, const void* array, void* out, const int64_t* index) {
  const Cell* cell = cell_of(context, type, array);
  if (cell == nullptr) return program_error;
  const nybble_leaf& leaf = *type->leaves;
  int64_t offset = 0;
  for (int axis = 0; axis < leaf.rank; axis++) {
    if (index[axis] < 0 || index[axis] >= cell->shape[axis]) {
      return Context::of(context).fail(program_error,
                                       "the index %" PRId64 " is out of range for axis %d, of size %" PRId64,
                                       index[axis], axis, cell->shape[axis]);
    }
    offset = offset * cell->shape[axis] + index[axis];
  }
  if (out == nullptr)
    return Context::of(context).fail(program_error, "the place for the element is a null pointer");
  std::memcpy(out, static_cast<const char*>(cell->data) + offset * leaf.bytes, leaf.bytes);
  return success;
}

int release(void* context, const nybble_type* type, void* value) {
  if (value == nullptr) return success;
  Handle* handle = Context::of(context).open(*type, value, /*may_be_consumed=*/true);
  if (handle == nullptr) return program_error;
  Context::of(context).retire(handle);
  return success;
}

int record_new(void* context, const nybble_type* type, void* out, const void* const* fields) {
  Context& self = Context::of(context);
  const Scoped<Cell> cells(type->leaf_count);
  if (!cells) return self.no_memory();
  if (const Code code = take_fields(self, *type, fields, cells.data())) return code;
  return give_outputs(self, {&type, 1}, cells.data(), &out);
}

int project(void* context, const nybble_type* type, const void* record, int field, void* out) {
  const Handle* handle = Context::of(context).open(*type, record);
  if (handle == nullptr) return program_error;
  const nybble_field& part = type->fields[field];
  const Cell* cells = &handle->cells[part.first_leaf];
  const Cell extent{.scalar = part.axis >= 0 ? static_cast<uint64_t>(cells->shape[part.axis]) : 0};
  return give_outputs(Context::of(context), {&part.type, 1}, part.axis >= 0 ? &extent : cells, &out);
}

}  // namespace nybble::embedded
