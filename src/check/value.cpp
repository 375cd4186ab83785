#include "check/value.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "nybble/error.h"

namespace nybble::check {
namespace {

bool same_items(const TuplePtr& a, const TuplePtr& b) {
  if (a == b) return true;
  return a && b && same_record(a->record.get(), b->record.get()) &&
         std::ranges::equal(a->items, b->items, same);
}

/// Every kind of value that can hold others, since they could otherwise nest and double with no limit.
const TupleData* parts_of(const Value& value) {
  if (const auto* packed = value.as<PackedPtr>()) return (*packed)->captures.get();
  if (const auto* closure = value.as<Closure>()) return closure->defaults.get();
  if (const auto* stride = value.as<Stride>()) return stride->bounds.get();
  if (const auto* method = value.as<Method>()) return method->function_and_receiver.get();
  return value.as_tuple();
}

void weigh(const Value& item, TupleData& tuple) {
  tuple.weight += 1 + (item.is<std::string>() ? item.as<std::string>()->size() / sizeof(Value) : 0);
  tuple.holds_closure |= item.holds_closure();
  if (const TupleData* inner = parts_of(item)) {
    tuple.weight += inner->weight;
    tuple.depth = std::max(tuple.depth, inner->depth + 1);
  }
  check_tuple_size(tuple.weight, tuple.depth);
}

}  // namespace

Value::Value(const Size& size) {
  if (const auto constant = size.constant()) {
    variant.emplace<Integer>(*constant);
  } else {
    variant.emplace<Size>(size);
  }
}

void check_tuple_size(size_t weight, size_t depth) {
  if (weight <= max_tuple_weight && depth <= max_tuple_depth) return;
  throw CompileError(
      fmt::format("a tuple may hold {} values, nested at most {} deep", max_tuple_weight, max_tuple_depth));
}

TuplePtr tuple_of(std::vector<Value> items, std::shared_ptr<const RecordClass> record) {
  TupleData tuple{std::move(items), std::move(record), 0, 1, false};
  for (const Value& item : tuple.items) weigh(item, tuple);
  return std::make_shared<TupleData>(std::move(tuple));
}

TuplePtr written_tuple(std::vector<Value> items) {
  TuplePtr tuple = tuple_of(std::move(items));
  const_cast<TupleData&>(*tuple).may_be_list = false;
  return tuple;
}

TuplePtr appended(TuplePtr tuple, Value item) {
  if (tuple.use_count() > 1) tuple = std::make_shared<TupleData>(*tuple);
  auto& own = const_cast<TupleData&>(*tuple);
  weigh(item, own);
  own.items.push_back(std::move(item));
  own.record = nullptr;
  own.may_be_list = true;
  return tuple;
}

TuplePtr tuple_of(const Shape& shape) { return tuple_of(std::vector<Value>(shape.begin(), shape.end())); }

Value foreign_object(std::string path, std::string description) {
  return std::make_shared<const Foreign>(Foreign{std::move(path), std::move(description)});
}

FormerPtr former(Former value) { return std::make_shared<const Former>(std::move(value)); }

bool same_record(const RecordClass* a, const RecordClass* b) {
  return a == b || (a != nullptr && b != nullptr && a->name == b->name && a->fields == b->fields);
}

bool same(const Value& a, const Value& b) {
  const auto compare = Overloaded{
      [](const Unbound& x, const Unbound& y) { return x.conflict == y.conflict; },
      [](double x, double y) { return std::bit_cast<uint64_t>(x) == std::bit_cast<uint64_t>(y); },
      [](const TuplePtr& x, const TuplePtr& y) { return same_items(x, y); },
      [](const Stride& x, const Stride& y) {
        return x.is_range == y.is_range && same_items(x.bounds, y.bounds);
      },
      [](const DTypeVariable& x, const DTypeVariable& y) { return x.name == y.name; },
      [](const Annotation& x, const Annotation& y) { return x.element == y.element; },
      [](const Closure& x, const Closure& y) {
        return x.function == y.function && x.outer == y.outer && same_items(x.defaults, y.defaults);
      },
      [](const PackedPtr& x, const PackedPtr& y) {
        return x->closure.function == y->closure.function && same_items(x->captures, y->captures);
      },
      [](const Boxed& x, const Boxed& y) { return x.id == y.id && (x.type.is(y.type) || x.type == y.type); },
      [](const FormerPtr& x, const FormerPtr& y) {
        return x == y || (x->kind == y->kind && x->tag == y->tag && x->name == y->name && !x->arguments &&
                          !y->arguments);
      },
      [](const Builtin& x, const Builtin& y) { return x.row == y.row; },
      [](const Method& x, const Method& y) {
        return same_items(x.function_and_receiver, y.function_and_receiver);
      },
      [](const Import& x, const Import& y) { return x.module == y.module; },
      []<class T>(const T& x, const T& y) {
        if constexpr (std::is_empty_v<T>) {
          return true;
        } else {
          return x == y;
        }
      }};
  return a.variant.index() == b.variant.index() &&
         std::visit([&]<class T>(const T& x) { return compare(x, *b.as<T>()); }, a.variant);
}

}  // namespace nybble::check
