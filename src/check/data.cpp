#include "check/data.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/boxes.h"

namespace nybble::check {
namespace {

/// Finds a data type's arguments from the fields that a constructor is given. It reports nothing: what does
/// not fit is left for `coerce` to find.
class ArgumentFinder {
 public:
  ArgumentFinder(Context& context, const types::Data& data) : context_(context), data_(data) {
    for (size_t i = 0; i < data.parameters.size(); ++i) found_.push_back(context.typing.lesson(site(i)));
  }

  void visit(const Type& declared, const Value& value) {
    const TupleData* tuple = value.as_tuple();
    const std::vector<Type>* parts = items_of(declared);
    if (const auto* boxed = value.as<Boxed>()) {
      visit(declared, boxed->type);
    } else if (std::optional<Type>* argument = argument_for(declared)) {
      *argument =
          *argument ? cover(context_, **argument, value).value_or(**argument) : type_of(context_, value);
    } else if (tuple != nullptr && parts != nullptr && parts->size() == tuple->items.size()) {
      for (size_t i = 0; i < parts->size(); ++i) visit((*parts)[i], tuple->items[i]);
    }
  }

  Type finish() {
    types::Call call{data_.name};
    for (size_t i = 0; i < found_.size(); ++i)
      call.arguments.push_back(context_.typing.record(site(i), found_[i].value_or(types::hole())));
    return call;
  }

 private:
  uint64_t site(size_t parameter) const { return context_.typing.site(parameter + 1); }

  std::optional<Type>* argument_for(const Type& declared) {
    const auto place =
        std::ranges::find_if(data_.parameters, [&](const Type& each) { return each.is(declared); });
    return place != data_.parameters.end() ? &found_[place - data_.parameters.begin()] : nullptr;
  }

  void visit(const Type& declared, const Type& given) {
    if (std::optional<Type>* argument = argument_for(declared)) {
      *argument =
          *argument ? context_.typing.relate(given, **argument, Way::Meet).value_or(**argument) : given;
      return;
    }
    const Type actual = context_.typing.head(given);
    std::vector<Type> ours;
    std::vector<Type> theirs;
    types::for_each_part(declared, [&](const Type& part) { ours.push_back(part); });
    types::for_each_part(actual, [&](const Type& part) { theirs.push_back(part); });
    if (declared.node().form.index() != actual.node().form.index() || ours.size() != theirs.size()) return;
    for (size_t i = 0; i < ours.size(); ++i) visit(ours[i], theirs[i]);
  }

  Context& context_;
  const types::Data& data_;
  std::vector<std::optional<Type>> found_;
};

/// The value's type, which is the constructor's.
Type data_type_of(Context& context, const Value& value, const Former& constructor) {
  const auto* boxed = value.as<Boxed>();
  if (boxed != nullptr && context.typing.is_hole(boxed->type)) {
    types::Call call{constructor.data().name};
    while (call.arguments.size() < constructor.data().parameters.size())
      call.arguments.push_back(types::hole());
    context.typing.relate(boxed->type, call, Way::Exact);
  }
  const std::optional<Type> type =
      boxed != nullptr ? std::optional(context.typing.head(boxed->type)) : std::nullopt;
  const auto* call = type ? type->as<types::Call>() : nullptr;
  if (call == nullptr || !call->callee.is(constructor.data().name)) {
    const std::string name = constructor.data().name.to_string();
    context.fail(
        ErrorCode::Pattern,
        fmt::format("{}.{} cannot match {}", name, constructor.constructor().name, context.show(value)),
        fmt::format("it makes values of the data type {}, and no other", name));
  }
  return *type;
}

Type content_of(Context& context, const Value& reference) {
  const auto* boxed = reference.as<Boxed>();
  if (boxed != nullptr && context.typing.is_hole(boxed->type))
    context.typing.relate(boxed->type, types::Ref{types::hole()}, Way::Exact);
  const auto* ref = boxed != nullptr ? context.typing.head(boxed->type).as<types::Ref>() : nullptr;
  if (ref == nullptr)
    context.expected("a reference", reference, "make one with ny.Ref(x); a record has `_replace`");
  return ref->content;
}

Value open(Context& context, const Value& object, graph::Open operation, const Type& contents) {
  std::vector<graph::TensorType> types;
  add_field_types(context, contents, types);
  const Builder::Ids ids = context.builder.open(object.as<Boxed>()->id, operation, std::move(types));
  std::span<const graph::Value> rest = ids;
  return from_fields(context, contents, rest);
}

Builder::Ids content_fields(Context& context, const Value& content, const Type& type) {
  Builder::Ids fields;
  add_fields(context, coerce(context, content, type, [] { return "the reference's new value"; }), type,
             fields);
  return fields;
}

}  // namespace

Boxed make_data(Context& context, const Former& constructor, Values fields,
                const std::optional<Type>& given) {
  const types::Constructor& declared = constructor.constructor();
  ArgumentFinder finder(context, constructor.data());
  // Objects choose before Python numbers can.
  for (const bool of_objects : {true, false}) {
    for (size_t i = 0; !given && i < fields.size(); ++i) {
      if (fields[i].is<Boxed>() == of_objects) finder.visit(declared.items[i], fields[i]);
    }
  }
  const Type type = given ? *given : finder.finish();
  const std::vector<Type> types = types::fields_of(type, constructor.tag);
  Builder::Ids ids;
  for (size_t i = 0; i < fields.size(); ++i) {
    const Subject subject = [&] {
      return fmt::format("field `{}` of {}.{}", declared.fields[i], declared.owner.to_string(),
                         declared.name);
    };
    add_fields(context, coerce(context, fields[i], types[i], subject), types[i], ids);
  }
  return {context.builder.construct({constructor.tag}, std::move(ids)), type};
}

Value is_made_by(Context& context, const Value& value, const Former& constructor) {
  data_type_of(context, value, constructor);
  if (constructor.data().constructors.size() == 1) return true;
  Builder& builder = context.builder;
  const graph::Value tag = builder.read_tag(value.as<Boxed>()->id);
  return context.truth(
      Tensor{builder.map(Primitive::Equal, {tag, builder.scalar(static_cast<int64_t>(constructor.tag))})});
}

std::vector<Value> open_data(Context& context, const Value& value, const Former& constructor) {
  const Type type = data_type_of(context, value, constructor);
  if (context.builder.known_tag(value.as<Boxed>()->id).value_or(constructor.tag) != constructor.tag)
    throw Unreachable{};
  return open(context, value, {}, types::Tuple{types::fields_of(type, constructor.tag)}).as_tuple()->items;
}

Boxed make_reference(Context& context, const Value& content, const std::optional<Type>& given) {
  Typing& typing = context.typing;
  const Type type = given ? *given : types::Ref{typing.at_site(typing.site(1), type_of(context, content))};
  return {context.builder.construct({0}, content_fields(context, content, type.as<types::Ref>()->content)),
          type};
}

void write_reference(Context& context, const Value& reference, const Value& content) {
  Builder::Ids operands = content_fields(context, content, content_of(context, reference));
  operands.insert(operands.begin(), reference.as<Boxed>()->id);
  context.builder.effect(graph::Overwrite{}, std::move(operands));
}

std::optional<Value> object_attribute(Context& context, const Value& object, std::string_view name) {
  const Type type = context.typing.head(object.as<Boxed>()->type);
  if (name == "value" && (type.as<types::Ref>() != nullptr || type.as<types::Hole>() != nullptr))
    return open(context, object, {.is_mutable = true}, content_of(context, object));
  if (is_opaque(context, object)) throw NeedsCall{};
  const Type* definition = types::definition_of(type);
  if (definition == nullptr) return std::nullopt;
  const std::vector<types::Constructor>& all = definition->as<types::Data>()->constructors;
  const auto has_field = [&](const types::Constructor& each) {
    return std::ranges::count(each.fields, name) > 0;
  };
  if (std::ranges::count_if(all, has_field) != 1) return std::nullopt;
  const auto owner = std::ranges::find_if(all, has_field);
  const Former constructor{Former::Kind::Constructor, owner->owner, static_cast<size_t>(owner - all.begin())};
  if (const Value fits = is_made_by(context, object, constructor); !same(fits, true)) {
    const std::string text =
        fmt::format("only {}.{} has the field `{}`", owner->owner.to_string(), owner->name, name);
    context.builder.effect(graph::Assert{{context.reporter.attributed(text), {}}}, {context.condition(fits)});
  }
  return open_data(context, object,
                   constructor)[std::ranges::find(owner->fields, name) - owner->fields.begin()];
}

}  // namespace nybble::check
