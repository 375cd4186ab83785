// Data values to and from the objects of `runtime/object.h`.
#include "nybble/data.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <map>

#include "api/data_types.h"
#include "api/known.h"
#include "check/boxes.h"
#include "check/promote.h"
#include "formats/complex.h"
#include "formats/scalar.h"
#include "runtime/buffer.h"
#include "runtime/object.h"

namespace nybble {
namespace {

using check::dtype_of;
using runtime::Object;

Object* object_of(const Data& data) {
  if (!data.object())
    throw CallError(fmt::format("this {} has a type, but no value", data.type().to_string()));
  return static_cast<Object*>(data.object().get());
}

void add_shapes(const Type& given, std::vector<runtime::FieldShape>& shapes) {
  const Type type = types::expand(given);
  const auto* tensor = type.as<types::Tensor>();
  if (const std::vector<Type>* items = check::items_of(type)) {
    for (const Type& item : *items) add_shapes(item, shapes);
  } else if (tensor == nullptr && type.as<types::Prim>() == nullptr) {
    shapes.push_back({true, 0});
  } else {
    shapes.push_back(
        {false, (tensor != nullptr ? tensor->axes.size() : 0) + (is_complex(dtype_of(type)) ? 1 : 0)});
  }
}

runtime::ObjectLayout layout_of(std::span<const Type> fields) {
  std::vector<runtime::FieldShape> shapes;
  for (const Type& field : fields) add_shapes(field, shapes);
  return runtime::ObjectLayout(shapes);
}

/// A Python number, or with `is_imaginary` its other part.
uint64_t code_of(const Value& number, DType dtype, bool is_imaginary = false) {
  if (const auto* z = number.as<std::complex<double>>())
    return from_double(is_imaginary ? z->imag() : z->real(), dtype);
  if (is_imaginary) return 0;
  if (const auto* real = number.as<double>()) return from_double(*real, dtype);
  if (const auto* truth = number.as<bool>()) return *truth ? 1 : 0;
  const auto* large = number.as<uint64_t>();
  const check::Integer integer = large != nullptr ? check::Integer{*large} : *number.as<int64_t>();
  if (dtype.is_integer() && !check::fits(integer, dtype))
    throw CallError(fmt::format("{} does not fit in {}", integer, dtype.name()));
  return cast_code(static_cast<uint64_t>(integer), large != nullptr ? u64 : i64, dtype, {});
}

/// Fills the words of a new object, from values that are known to have these types.
class Writer {
 public:
  Writer(Object* object, const runtime::ObjectLayout& layout)
      : object_(object), next_(layout.places.data()) {}

  void write(const Value& value, const Type& given) {
    const Type type = types::expand(given);
    if (const std::vector<Type>* items = check::items_of(type)) {
      for (size_t i = 0; i < items->size(); ++i) write(value.tuple().items[i], (*items)[i]);
      return;
    }
    const auto [word, extents] = *next_++;
    if (const auto* data = value.as<Data>()) {
      object_->object(word) = runtime::share_object(object_of(converted(*data, type))).release();
      return;
    }
    const DType dtype = dtype_of(type);
    const DType part = part_dtype(dtype);
    const auto* tensor = value.as<Tensor>();
    const std::span<const int64_t> shape = tensor != nullptr ? tensor->shape() : std::span<const int64_t>();
    void* data = object_->words() + word;
    if (!shape.empty() || is_complex(dtype)) {
      data = object_->buffer(word) =
          runtime::allocate_buffer((tensor != nullptr ? tensor->element_count() : 1) * dtype.bytes())
              .release();
      if (data == nullptr) throw CallError("out of memory: there is no room for a data value");
      int64_t* last = std::ranges::copy(shape, object_->words() + extents).out;
      if (is_complex(dtype)) *last = 2;
    }
    if (tensor != nullptr) {
      const Tensor copy(dtype, data, shape);
      copy.assign(*tensor);
      return clean(copy);
    }
    for (int i = 0; i < (is_complex(dtype) ? 2 : 1); ++i) {
      const uint64_t code = code_of(value, part, i == 1);
      std::memcpy(static_cast<std::byte*>(data) + static_cast<ptrdiff_t>(i) * part.bytes(), &code,
                  part.bytes());
    }
  }

 private:
  /// Compiled code takes spare bits to be zero, except in the caller's own memory.
  static void clean(const Tensor& tensor) {
    const DType dtype = tensor.dtype();
    if (dtype.bytes() > 2 || (dtype.bits() == 8 * dtype.bytes() && !dtype.is_bool())) return;
    const std::span<std::byte> bytes = tensor.bytes();
    for (size_t i = dtype.bytes() - 1; i < bytes.size(); i += dtype.bytes()) {
      bytes[i] = dtype.is_bool() ? std::byte(bytes[i] != std::byte{} ? 1 : 0)
                                 : bytes[i] & std::byte(low_bits(dtype.bits()) >> 8 * (dtype.bytes() - 1));
    }
  }

  Object* object_;
  const runtime::ObjectLayout::Place* next_;
};

class Reader {
 public:
  Reader(const Data& data, const runtime::ObjectLayout& layout)
      : data_(data), object_(object_of(data)), next_(layout.places.data()) {}

  Value read(const Type& given) {
    const Type type = types::expand(given);
    if (const std::vector<Type>* items = check::items_of(type)) {
      const auto* record = type.as<types::Record>();
      if (record != nullptr && !check::origin_of(*record).record)
        return value_of(check::origin_of(*record).constant, {});
      Tuple tuple{.record = RecordType(record != nullptr ? check::origin_of(*record).record : nullptr)};
      for (const Type& item : *items) tuple.items.push_back(read(item));
      return tuple;
    }
    const auto [word, extents] = *next_++;
    if (type.as<types::Call>() != nullptr) return Data(type, runtime::share_object(object_->object(word)));
    const DType dtype = dtype_of(type);
    const auto* tensor = type.as<types::Tensor>();
    const size_t rank = tensor != nullptr ? tensor->axes.size() : 0;
    void* data = rank > 0 || is_complex(dtype) ? object_->buffer(word) : object_->words() + word;
    if (tensor != nullptr)
      return Tensor(dtype, data, {object_->words() + extents, rank}, {}, data_.object(), {.read_only = true});
    if (is_complex(dtype)) return *static_cast<const std::complex<double>*>(data);
    const int64_t bits = object_->words()[word];
    return dtype == f64   ? Value(std::bit_cast<double>(bits))
           : dtype == u64 ? Value(static_cast<uint64_t>(bits))
                          : Value(bits);
  }

 private:
  const Data& data_;
  Object* object_;
  const runtime::ObjectLayout::Place* next_;
};

Data assemble(const Type& type, size_t tag, std::span<const Value> fields, std::span<const Type> types) {
  const runtime::ObjectLayout layout = layout_of(types);
  runtime::ObjectPtr object =
      runtime::allocate_object(static_cast<int64_t>(tag), layout.objects, layout.buffers, layout.words);
  if (!object) throw CallError("out of memory: there is no room for a data value");
  Writer writer(object.get(), layout);
  for (size_t i = 0; i < fields.size(); ++i) writer.write(fields[i], types[i]);
  return {type, std::move(object)};
}

/// Widens each argument of the data type to hold what the field has in its place.
void find_arguments(const types::Data& data, const Type& declared, const Type& actual,
                    std::vector<Type>& arguments) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (data.parameters[i].is(declared))
      arguments[i] = common_type(arguments[i], actual).value_or(arguments[i]);
  }
  std::vector<Type> parts;
  types::for_each_part(actual, [&](const Type& part) { parts.push_back(part); });
  size_t next = 0;
  types::for_each_part(declared, [&](const Type& part) {
    if (next < parts.size()) find_arguments(data, part, parts[next++], arguments);
  });
}

Data construct(const Type& given, std::string_view name, std::span<const Value> fields) {
  const Type* definition = given.as<types::Data>() != nullptr
                               ? types::definition_of(given.as<types::Data>()->name)
                               : types::definition_of(given);
  if (definition == nullptr) throw CallError(given.to_string() + " is not a data type that has been defined");
  const types::Data& data = *definition->as<types::Data>();
  const auto constructor = std::ranges::find(data.constructors, name, &types::Constructor::name);
  const auto own_name = [&] { return fmt::format("{}.{}", data.name.to_string(), name); };
  if (constructor == data.constructors.end()) throw CallError("there is no constructor " + own_name());
  if (fields.size() != constructor->items.size())
    throw CallError(fmt::format("{} has the fields ({}), but got {} values", own_name(),
                                fmt::join(constructor->fields, ", "), fields.size()));

  std::vector<Type> actual;
  std::vector<Type> arguments;
  while (arguments.size() < data.parameters.size()) arguments.push_back(types::hole());
  for (size_t i = 0; i < fields.size(); ++i)
    find_arguments(data, constructor->items[i], actual.emplace_back(type_of(fields[i])), arguments);
  const Type type = given.as<types::Call>() != nullptr ? given : types::Call{data.name, std::move(arguments)};
  const auto tag = static_cast<size_t>(constructor - data.constructors.begin());
  const std::vector<Type> types = types::fields_of(type, tag);
  for (size_t i = 0; i < fields.size(); ++i) {
    if (common_type(types[i], actual[i]) == types[i]) continue;
    throw CallError(fmt::format("field `{}` of {} is {}, but must be {}", constructor->fields[i], own_name(),
                                actual[i].to_string(), types[i].to_string()));
  }
  return assemble(type, tag, fields, types);
}

/// Calls `visit` on each data value in a field, with the type that it must have, and takes what that returns.
Value map_data(const Value& value, const Type& type,
               const std::function<Data(const Data&, const Type&)>& visit) {
  if (const auto* data = value.as<Data>()) return visit(*data, type);
  const std::vector<Type>* items = check::items_of(type);
  if (items == nullptr || items->empty()) return value;
  Tuple tuple = value.tuple();
  for (size_t i = 0; i < items->size(); ++i)
    tuple.items[i] = map_data(tuple.items[i], types::expand((*items)[i]), visit);
  return tuple;
}

}  // namespace

// Children go first, from a stack, so a list of any length converts. What is shared stays shared.
Data converted(const Data& data, const Type& type) {
  if (!needs_conversion(data.type(), type)) return data;
  using Key = std::pair<const void*, size_t>;
  std::map<Key, Data> done;
  const auto key_of = [](const Data& each, const Type& wanted) {
    return Key(each.object().get(), wanted.hash());
  };
  std::vector<std::pair<Data, Type>> stack{{data, type}};
  while (!stack.empty()) {
    const auto [next, wanted] = stack.back();
    const size_t height = stack.size();
    std::vector<Value> fields = next.fields();
    const std::vector<Type> types = types::fields_of(wanted, next.tag());
    for (size_t i = 0; i < fields.size(); ++i) {
      fields[i] = map_data(fields[i], types::expand(types[i]), [&](const Data& child, const Type& own) {
        const auto found = done.find(key_of(child, own));
        if (found == done.end() && needs_conversion(child.type(), own)) stack.emplace_back(child, own);
        return found != done.end() ? found->second : child;
      });
    }
    if (stack.size() > height) continue;
    done.emplace(key_of(next, wanted), assemble(wanted, next.tag(), fields, types));
    stack.pop_back();
  }
  return done.at(key_of(data, type));
}

Data::Data(const Type& type, std::string_view constructor, std::span<const Value> fields)
    : Data(construct(type, constructor, fields)) {}

Data::Data(const Type& type, std::string_view constructor, std::initializer_list<Value> fields)
    : Data(construct(type, constructor, {fields.begin(), fields.size()})) {}

size_t Data::tag() const { return static_cast<size_t>(runtime::tag_of(object_of(*this))); }

const types::Constructor& Data::constructor() const {
  return types::definition_of(type_)->as<types::Data>()->constructors[tag()];
}

std::vector<Value> Data::fields() const {
  const std::vector<Type> types = types::fields_of(type_, tag());
  const runtime::ObjectLayout layout = layout_of(types);
  Reader reader(*this, layout);
  std::vector<Value> fields;
  fields.reserve(types.size());
  for (const Type& type : types) fields.push_back(reader.read(type));
  return fields;
}

}  // namespace nybble
