// Calls that are made as the kernel runs.
#include "check/routines.h"

#include <fmt/core.h>

#include "check/boxes.h"
#include "check/closures.h"
#include "check/evaluator.h"

namespace nybble::check {
namespace {

using State = Routine::State;

/// Thrown to the routine's builder when a recursive call has widened its parameters.
struct Widened {
  const Routine* routine;
};

/// So many instances of a function may nest before the functions passed to it stop being built in.
constexpr size_t instances_before_boxing = 3;

std::string name_of(const Routine& routine) {
  return routine.function != nullptr ? std::string(routine.function->name) : "a function";
}

Builder::Ids add_parameters(Builder& builder, std::vector<graph::TensorType> types) {
  Builder::Ids ids;
  for (graph::TensorType& type : types) ids.push_back(builder.add_parameter(std::move(type)));
  return ids;
}

}  // namespace

bool cover_across_routines(Context& context, Join& join, const Value& value) {
  const Override from_outside(context.builder.routine, Builder::no_routine);
  return join.cover(context, value, std::nullopt);
}

bool Routine::takes_unchanged(Context& context, const Value& arguments) const {
  const size_t mark = context.typing.solver.mark();
  Join trial = parameters;
  const bool is_unchanged =
      !cover_across_routines(context, trial, arguments) && context.typing.solver.mark() == mark;
  context.typing.solver.undo(mark);
  return is_unchanged;
}

Routine& Routines::add(const Context& context, const syntax::Function* function) {
  if (all_.size() == max_routines) {
    context.fail(ErrorCode::Instantiation,
                 fmt::format("the kernel needs more than {} instances of its functions", max_routines),
                 "make fewer closures, or make them in a loop that is not unrolled");
  }
  return all_.emplace_back(Routine{all_.size(), function, context.reporter.span, context.typing.path});
}

void Routines::mark_built(Routine& routine) {
  routine.state = State::Built;
  built_.push_back(&routine);
}

void Routines::roll_back(const Checkpoint& checkpoint) {
  for (; built_.size() > checkpoint.built; built_.pop_back()) built_.back()->state = State::Waiting;
  for (size_t i = checkpoint.added; i < all_.size(); ++i) all_[i].state = State::Dropped;
}

Routine& Evaluator::choose_routine(const syntax::Function& function, const Value& arguments) {
  const auto is_instance = [&](const Routine& routine, State state) {
    return routine.function == &function && routine.state == state && !routine.type;
  };
  size_t nested = 0;
  routines_.find([&](const Routine& routine) {
    nested += is_instance(routine, State::Building) ? 1 : 0;
    return false;
  });
  const Override boxing(context.typing.boxes_functions, nested >= instances_before_boxing);
  Routine* found = routines_.find([&](Routine& routine) {
    if (is_instance(routine, State::Built)) return routine.takes_unchanged(context, arguments);
    if (!is_instance(routine, State::Building)) return false;
    const size_t mark = context.typing.solver.mark();
    Join wider = routine.parameters;
    const bool has_grown = cover_across_routines(context, wider, arguments);
    if (wider.has_conflict()) {
      context.typing.solver.undo(mark);
      return false;
    }
    routine.parameters = std::move(wider);
    if (has_grown) throw Widened{&routine};
    return true;
  });
  if (found != nullptr) return *found;
  if (nested == max_nested_instances) {
    context.fail(ErrorCode::Instantiation,
                 fmt::format("`{}` calls itself with ever larger types", function.name),
                 "each type needs code of its own; keep what grows in a recursive data type");
  }
  Routine& routine = routines_.add(context, &function);
  cover_across_routines(context, routine.parameters, arguments);
  if (routine.parameters.has_conflict()) {
    context.fail(ErrorCode::NotConstant,
                 fmt::format("an argument of the recursive `{}` exists only at compile time", function.name),
                 "pass tensors, numbers, tuples, data and functions, but not slices or methods");
  }
  build_routine(routine);
  return routine;
}

/// Returns whether the result was found to be wider than a recursive call took it to be.
bool Evaluator::build_recursive_body(Routine& routine) {
  Builder& builder = context.builder;
  std::vector<graph::TensorType> types;
  routine.parameters.add_types(context, types);
  const Builder::Ids ids = add_parameters(builder, std::move(types));
  std::span<const graph::Value> rest = ids;
  const Value arguments = routine.parameters.rebuild(rest);
  const std::vector<Value>& items = arguments.as_tuple()->items;
  Frame& frame = new_frame(items[0].is<Closure>() ? *items[0].as<Closure>()
                                                  : unpack(**items[0].as<PackedPtr>(), frames_));
  std::ranges::copy(std::span(items).subspan(1), frame.slots.begin());
  conform_parameters(frame);
  routine.is_result_used = false;
  const Value result = pack_closures(run(frame));

  const Override boxing(context.typing.boxes_functions, true);
  const bool has_grown = cover_across_routines(context, routine.result, result) || !routine.returns;
  routine.returns = true;
  if (routine.result.has_conflict()) {
    std::span<const graph::Value> none;
    require_bound(routine.result.rebuild(none), fmt::format("the result of `{}`", name_of(routine)));
  }
  Builder::Ids results;
  routine.result.flatten(context, result, results);
  builder.set_results(std::move(results));
  return has_grown && routine.is_result_used;
}

void Evaluator::build_closure_body(Routine& routine) {
  Builder& builder = context.builder;
  const types::Function signature = *context.typing.head(routine.type.value()).as<types::Function>();
  const graph::Value self = builder.add_parameter({graph::object, {}});
  Arguments arguments;
  for (const Type& parameter : signature.parameters) {
    std::vector<graph::TensorType> types;
    add_field_types(context, parameter, types);
    const Builder::Ids ids = add_parameters(builder, std::move(types));
    std::span<const graph::Value> rest = ids;
    arguments.push_back({{}, from_fields(context, parameter, rest)});
  }
  std::vector<graph::TensorType> types;
  routine.parameters.add_types(context, types);
  const Builder::Ids captures = builder.open(self, {}, std::move(types));
  std::span<const graph::Value> rest = captures;
  const Value result = call(routine.parameters.rebuild(rest), std::move(arguments));
  const Subject subject = [&] { return fmt::format("the result of `{}`", name_of(routine)); };
  Builder::Ids results;
  add_fields(context, coerce(context, result, signature.result, subject, Sizing::Loosened), signature.result,
             results);
  builder.set_results(std::move(results));
}

void Evaluator::build_routine(Routine& routine) {
  const Override on_its_path(context.typing.path, routine.path);
  const Override at_its_place(context.reporter.span, routine.span);
  const Override boxing(context.typing.boxes_functions, context.assumptions.boxes_functions);
  const Override not_batched(context.is_batching, false);
  const Override from_the_top(activations_, {});
  const Routines::Checkpoint checkpoint = routines_.checkpoint();
  routine.state = State::Building;
  for (bool is_stale = true; is_stale;) {
    routines_.roll_back(checkpoint);
    Builder::RoutineScope scope(context.builder);
    try {
      is_stale = false;
      routine.type ? build_closure_body(routine) : void(is_stale = build_recursive_body(routine));
    } catch (const Unreachable&) {
      context.end_path();
    } catch (const Widened& widened) {
      is_stale = true;
      if (widened.routine == &routine) continue;
      routine.state = routine.type ? State::Waiting : State::Dropped;
      throw;
    } catch (const Diagnostic&) {
      routines_.roll_back(checkpoint);
      routine.state = State::Dropped;
      throw;
    }
    if (!is_stale) scope.finish(routine.number, name_of(routine));
  }
  routines_.mark_built(routine);
}

Value Evaluator::call_routine(Frame& frame) {
  const syntax::Function& function = *frame.closure.function;
  std::vector<Value> items{frame.closure};
  items.insert(items.end(), frame.slots.begin(), frame.slots.begin() + std::ssize(function.parameters));
  const Value arguments = pack_closures(tuple_of(std::move(items)));
  Routine* routine = nullptr;
  try {
    routine = &choose_routine(function, arguments);
  } catch (const Diagnostic& fault) {
    // The recursion may end at compile time after all, and need its arguments then.
    context.assumptions.inline_again(function, fault);
    throw;
  }
  Builder::Ids operands;
  routine->parameters.flatten(context, arguments, operands);
  routine->is_result_used = true;
  std::vector<graph::TensorType> types;
  routine->result.add_types(context, types);
  const Builder::Ids results =
      context.builder.invoke({routine->number}, std::move(operands), std::move(types));
  if (!routine->returns) throw Unreachable{};
  std::span<const graph::Value> rest = results;
  return routine->result.rebuild(rest);
}

void Evaluator::build_closures() {
  const auto is_ready = [&](const Routine& routine) {
    return routine.type && routine.state == State::Waiting &&
           !find_empty_field(
               context, types::Tuple{context.typing.head(*routine.type).as<types::Function>()->parameters});
  };
  while (Routine* routine = routines_.find(is_ready)) build_routine(*routine);
}

Value Evaluator::call_object(const Boxed& callee, const Arguments& arguments) {
  Typing& typing = context.typing;
  if (typing.is_hole(callee.type)) {
    std::vector<Type> parameters;
    while (parameters.size() < arguments.size()) parameters.push_back(types::hole());
    typing.relate(callee.type, types::Function{std::move(parameters), types::hole()}, Way::Exact);
  }
  if (typing.head(callee.type).as<types::Function>() == nullptr) context.expected("a function", callee);
  if (std::ranges::any_of(arguments, [](const Argument& argument) { return !argument.keyword.empty(); })) {
    if (context.is_definition) throw NeedsCall{};
    context.fail(ErrorCode::Arguments, "a function that is chosen as the kernel runs takes no keywords",
                 "pass them by position");
  }
  const Type type = typing.head(callee.type);
  const bool is_generic = !type.as<types::Function>()->type_parameters.empty();
  const types::Function signature =
      *(is_generic ? typing.solver.instantiate(type).function : type).as<types::Function>();
  if (signature.parameters.size() != arguments.size()) {
    context.fail(ErrorCode::Arguments,
                 fmt::format("a function of the type {} takes {} argument{}, but got {}", typing.show(type),
                             signature.parameters.size(), signature.parameters.size() == 1 ? "" : "s",
                             arguments.size()));
  }
  Builder::Ids operands{callee.id};
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Subject subject = [&] { return fmt::format("argument {}", i + 1); };
    const Type& parameter = signature.parameters[i];
    add_fields(context, coerce(context, arguments[i].value, parameter, subject, Sizing::Loosened), parameter,
               operands);
  }
  build_closures();
  std::vector<graph::TensorType> types;
  // If no function that can arrive here returns, the call is still made.
  if (find_empty_field(context, signature.result)) context.builder.invoke({}, operands, {});
  add_field_types(context, signature.result, types);
  const Builder::Ids results = context.builder.invoke({}, std::move(operands), std::move(types));
  std::span<const graph::Value> rest = results;
  return from_fields(context, signature.result, rest);
}

}  // namespace nybble::check
