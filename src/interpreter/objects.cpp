#include "interpreter/objects.h"

#include <algorithm>

namespace nybble::interpreter {
namespace {

runtime::ObjectLayout layout_of(std::span<const Array> fields) {
  std::vector<runtime::FieldShape> shapes;
  for (const Array& field : fields) shapes.push_back({field.dtype() == graph::object, field.shape().size()});
  return runtime::ObjectLayout(shapes);
}

void fill(runtime::Object* object, const runtime::ObjectLayout& layout, std::span<const Array> fields) {
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto [value, extents] = layout.places[i];
    if (fields[i].dtype() == graph::object) {
      object->object(value) = runtime::share_object(fields[i].object()).release();
    } else if (fields[i].shape().empty()) {
      object->words()[value] = static_cast<int64_t>(fields[i][0]);
    } else {
      runtime::View view{};
      object->buffer(value) = fields[i].write(view).release();
      std::ranges::copy(fields[i].shape(), object->words() + extents);
    }
  }
}

}  // namespace

Array construct(size_t tag, std::span<const Array> fields) {
  const runtime::ObjectLayout layout = layout_of(fields);
  Array object(
      runtime::allocate_object(static_cast<int64_t>(tag), layout.objects, layout.buffers, layout.words));
  fill(object.object(), layout, fields);
  return object;
}

void overwrite(const Array& reference, std::span<const Array> fields) {
  runtime::empty_object(reference.object());
  fill(reference.object(), layout_of(fields), fields);
}

std::vector<Array> open(const Array& object, const graph::Function& function,
                        std::span<const graph::Value> fields) {
  std::vector<runtime::FieldShape> shapes;
  for (const graph::Value field : fields)
    shapes.push_back({function.type(field).dtype == graph::object, function.type(field).rank()});
  const runtime::ObjectLayout layout(shapes);
  runtime::Object* source = object.object();
  std::vector<Array> arrays;
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto [value, extents] = layout.places[i];
    if (shapes[i].is_object) {
      arrays.emplace_back(runtime::share_object(source->object(value)));
      continue;
    }
    const void* bytes = shapes[i].rank > 0 ? source->buffer(value) : source->words() + value;
    const int64_t* shape = source->words() + extents;
    arrays.push_back(Array::read(function.type(fields[i]).dtype, Extents(shape, shape + shapes[i].rank),
                                 static_cast<const std::byte*>(bytes)));
  }
  return arrays;
}

}  // namespace nybble::interpreter
