#include "check/closures.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "check/builtins.h"
#include "check/evaluator.h"
#include "check/routines.h"

namespace nybble::check {
namespace {

/// A variable of an enclosing function: how many levels out from the closure's own `outer`, and its slot.
using Place = std::pair<int, size_t>;

std::set<Place> places_of(const syntax::Function& function) {
  std::set<Place> places;
  for (const auto& [name, depth] : function.captures) {
    if (name->slot != syntax::Name::global) places.emplace(name->hops - depth, name->slot);
  }
  return places;
}

Frame& frame_at(Frame* frame, int levels) {
  for (; levels > 0; --levels) frame = frame->closure.outer;
  return *frame;
}

struct Arity {
  size_t least;
  size_t most;
};

Arity arity_of(const Value& function) {
  using Kind = syntax::Parameter::Kind;
  if (const Closure* closure = closure_in(function)) {
    Arity arity{0, 0};
    for (const syntax::Parameter& parameter : closure->function->parameters) {
      if (parameter.kind == Kind::Variadic) return {arity.least, SIZE_MAX};
      if (parameter.kind == Kind::KeywordOnly) break;
      arity = {arity.least + (parameter.default_value == nullptr ? 1 : 0), arity.most + 1};
    }
    return arity;
  }
  if (const auto* builtin = function.as<Builtin>())
    return {builtin->row->least_arguments, builtin->row->most_arguments};
  if (const auto* record = function.as<std::shared_ptr<const RecordClass>>())
    return {(*record)->fields.size() - (*record)->defaults.size(), (*record)->fields.size()};
  if (const Former* former = function.as_former(Former::Kind::Constructor)) {
    const size_t count = former->constructor().items.size();
    return {count, count};
  }
  return function.is<Method>() ? Arity{0, SIZE_MAX} : Arity{1, 1};
}

Value pack_within(const Value& value, std::vector<const Closure*>& enclosing) {
  if (!value.holds_closure()) return value;
  std::vector<Value> items;
  if (const TupleData* tuple = value.as_tuple()) {
    for (const Value& item : tuple->items) items.push_back(pack_within(item, enclosing));
    return tuple_of(std::move(items), tuple->record);
  }
  const Closure& closure = *value.as<Closure>();
  for (size_t i = enclosing.size(); i-- > 0;) {
    if (enclosing[i]->function == closure.function && enclosing[i]->outer == closure.outer)
      return Recur{static_cast<int>(enclosing.size() - 1 - i)};
  }
  if (enclosing.size() == max_tuple_depth)
    throw CompileError(fmt::format("closures may capture each other at most {} deep", max_tuple_depth));
  enclosing.push_back(&closure);
  const auto add = [&](const Value& item) {
    items.push_back(item.is<Unbound>() || item.is<Absent>() ? Recur{Recur::unbound}
                                                            : pack_within(item, enclosing));
  };
  for (const auto& [levels, slot] : places_of(*closure.function))
    add(frame_at(closure.outer, levels).slots[slot]);
  for (const Value& item : closure.defaults->items) add(item);
  enclosing.pop_back();
  return std::make_shared<const Packed>(Packed{closure, tuple_of(std::move(items))});
}

class Unpacker {
 public:
  explicit Unpacker(std::deque<Frame>& frames) : frames_(frames) {}

  Closure unpack(const Packed& packed) {
    Closure closure = packed.closure;
    closure.outer = copy_of(closure.outer);
    // The defaults are shared with the copies that `Recur` makes, so they are filled in place.
    const auto defaults = std::make_shared<TupleData>(*closure.defaults);
    closure.defaults = defaults;
    enclosing_.push_back(closure);
    auto next = packed.captures->items.begin();
    for (const auto& [levels, slot] : places_of(*closure.function))
      frame_at(closure.outer, levels).slots[slot] = restore(*next++);
    for (Value& item : defaults->items) item = restore(*next++);
    enclosing_.pop_back();
    return closure;
  }

 private:
  Frame* copy_of(const Frame* frame) {
    if (frame == nullptr) return nullptr;
    Frame& copy =
        frames_.emplace_back(Frame{frame->closure, std::vector<Value>(frame->slots.size()), frame->types});
    copy.is_captured = true;
    copy.closure.outer = copy_of(frame->closure.outer);
    return &copy;
  }

  Value restore(const Value& value) {
    if (const auto* recur = value.as<Recur>()) {
      const auto levels = static_cast<size_t>(recur->levels);
      return levels < enclosing_.size() ? Value(enclosing_[enclosing_.size() - 1 - levels]) : Unbound{};
    }
    if (const auto* packed = value.as<PackedPtr>()) return unpack(**packed);
    const TupleData* tuple = value.as_tuple();
    if (tuple == nullptr) return value;
    std::vector<Value> items;
    for (const Value& item : tuple->items) items.push_back(restore(item));
    return tuple_of(std::move(items), tuple->record);
  }

  std::deque<Frame>& frames_;
  std::vector<Closure> enclosing_;
};

}  // namespace

const Closure* closure_in(const Value& value) {
  const auto* packed = value.as<PackedPtr>();
  return packed != nullptr ? &(*packed)->closure : value.as<Closure>();
}

bool is_function(const Value& value) {
  return closure_in(value) != nullptr || value.is<Builtin>() || value.is<Method>() || value.is<DType>() ||
         value.is<std::shared_ptr<const RecordClass>>() ||
         value.as_former(Former::Kind::Constructor) != nullptr ||
         value.as_former(Former::Kind::Ref) != nullptr;
}

bool takes(const Value& function, size_t count) {
  const auto [least, most] = arity_of(function);
  return least <= count && count <= most;
}

Value with_type(const Value& closure, const Type* type) {
  Closure typed = *closure_in(closure);
  typed.type = type;
  if (closure.is<Closure>()) return typed;
  return std::make_shared<const Packed>(Packed{typed, (*closure.as<PackedPtr>())->captures});
}

Type function_type(Context& context, const Value& function) {
  const Closure* closure = closure_in(function);
  if (closure != nullptr && closure->type != nullptr) return *closure->type;
  std::vector<Type> parameters;
  while (parameters.size() < arity_of(function).least) parameters.push_back(types::hole());
  const auto salt = reinterpret_cast<uintptr_t>(closure != nullptr ? closure->function : nullptr);
  return context.typing.at_site(context.typing.site(salt + context.reporter.span.begin),
                                types::Function{std::move(parameters), types::hole()});
}

Value pack_closures(const Value& value) {
  std::vector<const Closure*> enclosing;
  return pack_within(value, enclosing);
}

Closure unpack(const Packed& packed, std::deque<Frame>& frames) { return Unpacker(frames).unpack(packed); }

graph::Value box_function(Context& context, const Value& function, const Type& type) {
  const Value packed = pack_closures(function);
  const Closure* closure = closure_in(packed);
  Routines& routines = *context.routines;
  // A function that stores itself must get its own routine again, or there would be no end of them.
  const Routine* routine = routines.find([&](const Routine& other) {
    return other.type && other.state == Routine::State::Building && closure != nullptr &&
           other.function == closure->function && other.takes_unchanged(context, packed) &&
           context.typing.relate(*other.type, type, Way::Exact);
  });
  if (routine == nullptr) {
    Routine& added = routines.add(context, closure != nullptr ? closure->function : nullptr);
    added.type = type;
    cover_across_routines(context, added.parameters, packed);
    if (added.parameters.has_conflict()) {
      context.fail(ErrorCode::NotConstant,
                   fmt::format("{} cannot be stored or chosen as the kernel runs", context.show(function)),
                   "it captures a slice or a method of a tensor; capture the tensor instead");
    }
    routine = &added;
  }
  Builder::Ids captures;
  routine->parameters.flatten(context, packed, captures);
  return context.builder.construct({routine->number, true}, std::move(captures));
}

}  // namespace nybble::check
