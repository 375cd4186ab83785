// Values of data types. Each is one object of the runtime's, and its payload is that of a constructor's
// record.
#include <algorithm>

#include "embedded/context.h"
#include "runtime/object.h"

namespace nybble::embedded {

using runtime::Object;

const nybble_type& payload_of(const nybble_type& type, const Cell& value) {
  return *type.fields[runtime::tag_of(static_cast<Object*>(value.data))].type;
}

Code make_object(Context& context, const nybble_type& type, int64_t tag, Cell& value) {
  const nybble_type& payload = *type.fields[tag].type;
  value.data = runtime::allocate_object(tag, payload.objects, payload.buffers, payload.words).release();
  if (value.data == nullptr) return context.no_memory();
  value.hold = Cell::Hold::Object;
  return success;
}

Cell field_of(const Cell& value, const nybble_leaf& leaf) {
  auto* object = static_cast<Object*>(value.data);
  if (leaf.data != nullptr) return {.data = object->object(leaf.word), .hold = Cell::Hold::Object};
  if (leaf.rank == 0) return {.scalar = static_cast<uint64_t>(object->words()[leaf.word])};
  Cell field{.data = object->buffer(leaf.word), .hold = Cell::Hold::Buffer};
  std::copy_n(object->words() + leaf.extents_word, leaf.rank, field.shape);
  return field;
}

void set_field(const Cell& value, const nybble_leaf& leaf, const Cell& field) {
  auto* object = static_cast<Object*>(value.data);
  if (leaf.data != nullptr) {
    object->object(leaf.word) = static_cast<Object*>(field.shared().data);
  } else if (leaf.rank > 0) {
    object->buffer(leaf.word) = field.shared().data;
    std::copy_n(field.shape, leaf.rank, object->words() + leaf.extents_word);
  } else {
    object->words()[leaf.word] = static_cast<int64_t>(field.scalar);
  }
}

int construct(void* context, const nybble_type* type, int tag, void* out, const void* const* fields) {
  Context& self = Context::of(context);
  const nybble_type& payload = *type->fields[tag].type;
  const Scoped<Cell> cells(payload.leaf_count + 1);
  if (!cells) return self.no_memory();
  Cell& value = cells[payload.leaf_count];
  if (const Code code = take_fields(self, payload, fields, cells.data())) return code;
  if (const Code code = make_object(self, *type, tag, value)) return code;
  for (int i = 0; i < payload.leaf_count; i++) {
    const nybble_leaf& leaf = payload.leaves[i];
    // An object counts references to all that it holds, so it cannot borrow.
    if (leaf.rank > 0 && cells[i].hold == Cell::Hold::Borrowed &&
        fill(self, leaf, cells[i], cells[i].data) != success)
      return out_of_memory;
    set_field(value, leaf, cells[i]);
  }
  return give_outputs(self, {&type, 1}, &value, &out);
}

int variant(void* context, const nybble_type* type, const void* value) {
  const Handle* handle = Context::of(context).open(*type, value);
  return handle != nullptr ? static_cast<int>(runtime::tag_of(static_cast<Object*>(handle->cells->data)))
                           : -1;
}

int destruct(void* context, const nybble_type* type, int tag, void* const* outputs, const void* value) {
  Context& self = Context::of(context);
  const Handle* handle = self.open(*type, value);
  if (handle == nullptr) return program_error;
  const nybble_type& payload = *type->fields[tag].type;
  if (const nybble_type& actual = payload_of(*type, *handle->cells); &actual != &payload)
    return self.fail(program_error, "this %s is %s, not %s", type->name, actual.name, payload.name);
  const Scoped<Cell> cells(payload.leaf_count);
  const Scoped<const nybble_type*> types(payload.field_count);
  if (!cells || !types) return self.no_memory();
  for (int i = 0; i < payload.leaf_count; i++)
    cells[i] = field_of(*handle->cells, payload.leaves[i]).shared();
  for (int i = 0; i < payload.field_count; i++) types[i] = payload.fields[i].type;
  return give_outputs(self, types.all(), cells.data(), outputs);
}

}  // namespace nybble::embedded
