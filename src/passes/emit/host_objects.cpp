// The host's steps on objects, and its calls. Arguments and results lie in words as an object's fields do.
#include <algorithm>
#include <cstddef>

#include "passes/emit/host.h"
#include "runtime/abi.h"

namespace nybble::emit {
namespace {

using plan::BufferId;
using runtime::Context;
using runtime::Object;

Value word(Value words, size_t position) { return offset(words, static_cast<int64_t>(8 * position)); }
Value words_of(Value object) { return offset(object, static_cast<int64_t>(sizeof(Object))); }
Value tag_field(Value object) { return offset(object, static_cast<int64_t>(offsetof(Object, tag))); }

}  // namespace

runtime::ObjectLayout Host::layout_of(Buffers fields) const {
  std::vector<runtime::FieldShape> shapes;
  for (BufferId field : fields) shapes.push_back({is_object(field), plan[field].shape.size()});
  return runtime::ObjectLayout(shapes);
}

void Host::store_fields(Value words, Buffers fields) {
  const runtime::ObjectLayout layout = layout_of(fields);
  for (size_t i = 0; i < fields.size(); ++i) {
    const plan::Buffer& field = plan[fields[i]];
    const auto [value, extents] = layout.places[i];
    builder.store(word(words, value),
                  field.storage == plan::Storage::Slot ? scalar(fields[i]) : pointer(fields[i]));
    for (size_t axis = 0; axis < field.shape.size(); ++axis)
      builder.store(word(words, extents + axis), size(field.shape[axis]));
  }
}

void Host::load_fields(Value words, Buffers fields, const Shape& new_sizes) {
  const runtime::ObjectLayout layout = layout_of(fields);
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto [value, extents] = layout.places[i];
    const tile::Variable place = cell(fields[i]);
    place.set(builder.load(place.type, word(words, value)));
    const Shape& shape = plan[fields[i]].shape;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      if (std::ranges::count(new_sizes, shape[axis]) > 0)
        bind(shape[axis], builder.load({i64}, word(words, extents + axis)));
    }
  }
}

void Host::retain_fields(Buffers fields) {
  for (BufferId field : fields) retain(field);
}

/// A closure that nothing calls has no code.
Value Host::code_of(size_t routine) {
  const auto found = routines_.find(routine);
  if (found == routines_.end()) return builder.index(0);
  return builder.add({.op = tile::Op::Task, .type = {handle}, .numbers = {found->second}}).as(i64);
}

void Host::operator()(const plan::Construct& step) {
  const runtime::ObjectLayout layout = layout_of(step.fields);
  if (layout.words == 0 && !step.is_closure) {
    cell(step.object).set(builder.index(static_cast<int64_t>(step.tag << 1 | 1)).as(handle));
    return;
  }
  const auto count = [&](size_t number) { return builder.index(static_cast<int64_t>(number)); };
  hold(step.object, service(handle, offsetof(Context, construct),
                            {step.is_closure ? code_of(step.tag) : count(step.tag), count(layout.objects),
                             count(layout.buffers), count(std::max<size_t>(layout.words, 1))}));
  retain_fields(step.fields);
  store_fields(words_of(pointer(step.object)), step.fields);
}

void Host::operator()(const plan::Overwrite& step) {
  retain_fields(step.fields);
  service(i64, offsetof(Context, clear_object), {pointer(step.object)});
  store_fields(words_of(pointer(step.object)), step.fields);
}

void Host::operator()(const plan::ReadTag& step) {
  const Value object = pointer(step.object);
  const tile::Variable tag = cell(step.tag);
  tag.set(object.as(i64) >> 1);
  builder.branch(equal(object.as(i64) & 1, 0), [&] { tag.set(builder.load({i64}, tag_field(object))); });
}

void Host::operator()(const plan::Open& step) {
  load_fields(words_of(pointer(step.object)), step.fields, step.new_sizes);
  retain_fields(step.fields);
}

void Host::operator()(const plan::Invoke& step) {
  const size_t count = std::max(layout_of(step.arguments).words, layout_of(step.results).words);
  const Value words = builder.local(static_cast<int64_t>(8 * count + 8));
  store_fields(words, step.arguments);
  const Value code =
      step.routine ? code_of(*step.routine) : builder.load({i64}, tag_field(pointer(step.arguments[0])));
  stop_on(service(i64, offsetof(Context, invoke), {code, builder.parameter(arguments), words}));
  load_fields(words, step.results, step.new_sizes);
}

/// It reads the entry's sizes from the call again, which costs less than passing them down.
void Host::emit_routine(const plan::Routine& routine) {
  for (const plan::Input& input : plan.inputs) {
    if (!input.of_result) bind(input.variable, read(input));
  }
  for (const auto& [variable, value] : plan.derived_sizes) bind(variable, size(value));
  load_fields(builder.parameter(results), routine.parameters, routine.new_sizes);
  emit(routine.body);
  store_fields(builder.parameter(results), routine.results);
  builder.effect(tile::Op::Return, {{builder.index(0)}});
}

}  // namespace nybble::emit
