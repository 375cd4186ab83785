#include <fmt/format.h>

#include <algorithm>

#include "check/boxes.h"
#include "check/builtins.h"
#include "check/closures.h"
#include "check/constants.h"
#include "check/data.h"
#include "check/elementwise.h"
#include "check/evaluator.h"
#include "check/promote.h"
#include "check/quantized.h"
#include "check/suggestions.h"

namespace nybble::check {
namespace {

using Kind = syntax::Parameter::Kind;

std::string list_of(std::span<const syntax::Parameter> parameters) {
  std::vector<std::string> names;
  for (const syntax::Parameter& parameter : parameters)
    names.push_back(fmt::format("{}{}", parameter.kind == Kind::Variadic ? "*" : "", parameter.name));
  return fmt::format("its parameters are ({})", fmt::join(names, ", "));
}

/// Puts each argument in its parameter's slot, leaving the others unbound.
void bind_arguments(const Context& context, std::string_view callee,
                    std::span<const syntax::Parameter> parameters, Evaluator::Arguments arguments,
                    std::span<Value> slots) {
  const auto is_positional = [&](size_t i) {
    return i < parameters.size() && parameters[i].kind <= Kind::PositionalOnly;
  };
  const auto variadic = std::ranges::find(parameters, Kind::Variadic, &syntax::Parameter::kind);
  std::vector<Value> surplus;
  size_t next = 0;
  for (auto& [keyword, value] : arguments) {
    if (keyword.empty()) {
      (is_positional(next) ? slots[next++] : surplus.emplace_back()) = std::move(value);
      continue;
    }
    const auto named = std::ranges::find(parameters, keyword, &syntax::Parameter::name);
    if (named == parameters.end() || named->kind == Kind::PositionalOnly || named == variadic) {
      std::vector<std::string> names;
      for (const syntax::Parameter& parameter : parameters) names.emplace_back(parameter.name);
      std::erase(names, keyword);
      context.fail(ErrorCode::Arguments, fmt::format("`{}` takes no keyword argument `{}`", callee, keyword),
                   suggestion(keyword, names, list_of(parameters)));
    }
    Value& slot = slots[static_cast<size_t>(named - parameters.begin())];
    if (!slot.is<Unbound>())
      context.fail(ErrorCode::Arguments, fmt::format("argument `{}` is given twice", keyword), "remove one");
    slot = std::move(value);
  }
  if (variadic != parameters.end()) {
    slots[static_cast<size_t>(variadic - parameters.begin())] = tuple_of(std::move(surplus));
  } else if (!surplus.empty()) {
    context.fail(ErrorCode::Arguments,
                 fmt::format("`{}` takes at most {} positional argument{}, but got {}", callee, next,
                             next == 1 ? "" : "s", next + surplus.size()),
                 list_of(parameters));
  }
}

[[noreturn]] void missing(const Context& context, std::string_view callee, std::string_view name) {
  context.fail(ErrorCode::Arguments, fmt::format("argument `{}` of `{}` is missing", name, callee),
               "pass it");
}

}  // namespace

Frame& Evaluator::new_frame(const Closure& closure) {
  const int variables = closure.function != nullptr ? closure.function->slots : closure.scope->tree->slots;
  Frame& frame = frames_.emplace_back(
      Frame{closure, std::vector<Value>(static_cast<size_t>(variables) + Frame::ExitCount)});
  frame[Frame::SkipsRest] = frame[Frame::LeavesLoop] = frame[Frame::Returns] = false;
  frame[Frame::Result] = Absent{};
  return frame;
}

void Evaluator::release(const Frame& frame) {
  if (!frame.is_captured && &frame == &frames_.back()) frames_.pop_back();
}

Declared Evaluator::annotation_type(const Closure& closure, const syntax::Expr* annotation,
                                    std::string_view name) {
  if (annotation == nullptr) return {};
  const Override at_annotation(context.reporter.span, context.reporter.span);
  const Override not_the_callers(context.reporter.host_call, {});
  const Override in_annotation(is_in_annotation_, true);
  const Evaluated* evaluated =
      closure.outer == nullptr && closure.scope->evaluated ? &*closure.scope->evaluated : nullptr;
  Value value = None{};
  if (evaluated == nullptr) {
    value = evaluate_outside(closure, *annotation);
    if (value.is<std::string>()) {
      const Override in_frame(frame_, &new_frame(Closure{closure.scope, nullptr}));
      value = unquoted(value);
    }
  } else if (const BuiltinRow* type = find_python_builtin(annotation->as<syntax::StringLiteral>()->value)) {
    value = Builtin{type};  // The host would give `int` as the dtype i64.
  } else if (const auto found = evaluated->annotations.find(name); found != evaluated->annotations.end()) {
    value = from_known(context, found->second, "");
  }
  point_at(*closure.scope, annotation->range);
  return declared(context, value);
}

Declared Evaluator::parameter_type(const Closure& closure, const syntax::Parameter& parameter) {
  return parameter.kind == Kind::Variadic ? Declared{}
                                          : annotation_type(closure, parameter.annotation, parameter.name);
}

Declared Evaluator::result_type(const Closure& closure) {
  return annotation_type(closure, closure.function->returns, "return");
}

std::optional<Value> Evaluator::default_value(const Closure& closure, size_t position) {
  const syntax::Parameter& parameter = closure.function->parameters[position];
  if (parameter.default_value == nullptr) return std::nullopt;
  if (closure.defaults) return closure.defaults->items[position];
  if (const std::optional<Evaluated>& evaluated = closure.scope->evaluated) {
    const auto found = evaluated->defaults.find(parameter.name);
    return found != evaluated->defaults.end() ? std::optional(from_known(context, found->second, ""))
                                              : std::nullopt;
  }
  const Override at_default(context.reporter.span, context.reporter.span);
  const Override not_the_callers(context.reporter.host_call, {});
  const Override before_it(
      horizon_, {closure.scope->is_library ? nullptr : closure.scope, closure.function->range.begin});
  return evaluate_outside(closure, *parameter.default_value);
}

Frame& Evaluator::enter(const Closure& closure, Arguments arguments) {
  const syntax::Function& function = *closure.function;
  Frame& frame = new_frame(closure);
  const std::string_view name = written_name(*closure.scope, function);
  bind_arguments(context, name, function.parameters, std::move(arguments), frame.slots);
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    if (!frame.slots[i].is<Unbound>()) continue;
    std::optional<Value> value = default_value(closure, i);
    if (!value) missing(context, name, function.parameters[i].name);
    frame.slots[i] = std::move(*value);
  }
  conform_parameters(frame);
  return frame;
}

void Evaluator::conform_parameters(Frame& frame) {
  const Closure& closure = frame.closure;
  // A local function's annotations may use the type variables of those around it.
  if (closure.outer != nullptr) frame.types.types = closure.outer->types.types;
  std::vector<Annotated> annotated;
  for (size_t i = 0; i < closure.function->parameters.size(); ++i) {
    const syntax::Parameter& parameter = closure.function->parameters[i];
    Value& slot = frame.slots[i];
    // `w: f32["n"] = None` is optional.
    if (parameter.annotation == nullptr || (slot.is<None>() && parameter.default_value != nullptr)) continue;
    Declared type = parameter_type(closure, parameter);
    if (type.kind == Declared::Kind::Number && type.dtype == i64 && slot.is_numeric() &&
        element_of(context, slot) == Element{i64, true} && shape_of(context, slot).empty()) {
      frame.types.sizes.emplace(parameter.name, context.size(slot, "a size"));
    }
    annotated.push_back({&slot, std::move(type), fmt::format("argument `{}`", parameter.name)});
  }
  if (!annotated.empty()) conform(context, annotated, frame.types);
}

/// Where only types matter, a function that has been checked need not be checked again.
std::optional<Value> Evaluator::call_by_signature(Frame& frame) {
  const auto& summaries = frame.closure.scope->summaries;
  const auto found = summaries.find(frame.closure.function);
  if (found == summaries.end() || call_depth_ == 0) return std::nullopt;
  if (!found->second) throw Poisoned{};
  const types::Function& signature = *found->second->as<types::Function>();
  types::Replacements arguments;
  for (const Type& parameter : signature.type_parameters) {
    const types::Var& variable = *parameter.as<types::Var>();
    if (variable.kind == types::Kind::Type) {
      arguments.emplace_back(parameter,
                             frame.types.types.try_emplace(variable.name, types::hole()).first->second);
    } else if (const auto size = frame.types.sizes.find(variable.name); size != frame.types.sizes.end()) {
      arguments.emplace_back(parameter, types::tensor(boolean, {size->second}));
    } else {
      return std::nullopt;
    }
  }
  for (const Type& constraint : signature.constraints) {
    const SizeFact fact = types::substitute(constraint, arguments).as<types::Fact>()->fact;
    if (context.sizes.decide(fact) == Verdict::Refuted) return std::nullopt;  // Its body says it better.
    context.sizes.require(
        fact, [&] { return Complaint{ErrorCode::ShapeMismatch, constraint.to_string() + " must hold", {}}; });
  }
  return stand_in_for(context, types::substitute(signature.result, arguments));
}

Value Evaluator::invoke(Frame& frame) {
  const syntax::Function& function = *frame.closure.function;
  if (frame.closure.scope->evaluated && frame.closure.outer == nullptr)
    context.decorated.push_back({frame.closure.scope, &function});
  if (context.is_definition) {
    if (std::optional<Value> result = call_by_signature(frame)) return std::move(*result);
  }
  if (context.assumptions.is_routine(function)) return call_routine(frame);

  Activation own{&function, context.builder.depth(), 0};
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    if (const Closure* passed = closure_in(frame.slots[i]))
      own.functions += reinterpret_cast<uintptr_t>(passed->function);
  }
  // A fold inside a fold is no recursion. One that makes ever new functions shows itself a little later.
  constexpr int nesting_without_recursion = 4;
  int earlier = 0;
  for (const Activation& other : activations_) {
    if (other.function != &function) continue;
    ++earlier;
    if (other.regions < own.regions &&
        (other.functions == own.functions || earlier == nesting_without_recursion))
      context.assumptions.note_recursion(function, false);
  }
  const size_t outer = activations_.size();
  activations_.push_back(own);
  const auto leave = [&](void*) { activations_.resize(outer); };
  const std::unique_ptr<void, decltype(leave)> until_the_end(this, leave);
  if (earlier == 0) return run(frame);
  try {
    return run(frame);
  } catch (const Diagnostic& fault) {
    if (fault.code() == ErrorCode::Limit) context.assumptions.note_recursion(function, true);
    throw;
  }
}

Value Evaluator::run(Frame& frame) {
  const syntax::Function& function = *frame.closure.function;
  if (call_depth_ == max_call_depth) {
    context.fail(ErrorCode::Limit, fmt::format("calls nest more than {} deep", max_call_depth),
                 "call the inner functions in turn from one of the outer");
  }
  const Override deeper(call_depth_, call_depth_ + 1);
  const Override in_frame(frame_, &frame);
  const Span call_site = context.reporter.span;
  execute(function.body);
  point_at(function.returns != nullptr ? function.returns->range : function.range);
  unless_skipping([&] {
    frame[Frame::Result] = None{};
    exit_by(Frame::Returns);
  });

  Value result = std::move(frame[Frame::Result]);
  const auto subject = [&] { return fmt::format("the result of `{}`", function.name); };
  if (result.is<Absent>()) throw Unreachable{};
  if (result.is<Unbound>()) require_bound(result, subject());
  if (function.returns != nullptr) {
    const Annotated annotated{&result, result_type(frame.closure), subject()};
    conform(context, {&annotated, 1}, frame.types);
  }
  context.reporter.span = call_site;
  return result;
}

Value Evaluator::call_closure(const Closure& closure, Arguments arguments) {
  const std::string_view name = closure.function->name;
  const bool enters_library =
      closure.scope->is_library && (frame_ == nullptr || !frame_->closure.scope->is_library);
  std::string_view library_call = closure.scope->is_library ? context.reporter.library_call : "";
  if (enters_library && !name.starts_with('_')) library_call = name;
  const Override in_library(context.reporter.library_call, library_call);
  const bool takes_numbers =
      enters_library && std::ranges::all_of(arguments, [&](const Argument& argument) {
        return argument.value.is_numeric() && element_of(context, argument.value).is_weak;
      });

  Frame& frame = enter(closure, std::move(arguments));
  const Value result = invoke(frame);
  release(frame);
  // `x / ny.sqrt(2.0)` keeps the dtype of `x`, as `x / 2.0**0.5` does.
  return takes_numbers ? as_python_number(context, result) : result;
}

/// Holds the arguments and the result to the closure's annotation.
Value Evaluator::call_typed(const Closure& closure, Arguments arguments) {
  const types::Function signature = *context.typing.head(*closure.type).as<types::Function>();
  const std::string_view name = closure.function->name;
  if (arguments.size() != signature.parameters.size()) {
    context.fail(ErrorCode::Arguments, fmt::format("`{}` is declared {} here, but got {} arguments", name,
                                                   context.typing.show(*closure.type), arguments.size()));
  }
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Subject subject = [&] { return fmt::format("argument {} of `{}`", i + 1, name); };
    arguments[i].value =
        coerce(context, arguments[i].value, signature.parameters[i], subject, Sizing::Loosened);
  }
  const Subject subject = [&] { return fmt::format("the result of `{}`", name); };
  return coerce(context, call_closure(closure, std::move(arguments)), signature.result, subject,
                Sizing::Loosened);
}

Value Evaluator::call_former(const Former& former, Arguments arguments) {
  using enum Former::Kind;
  const std::string name = to_string(former);
  if (former.kind != Constructor && former.kind != Ref) {
    context.fail(ErrorCode::WrongType, fmt::format("{} is a type, and not a function", name),
                 former.kind == Data ? "call one of its constructors" : "use it in an annotation");
  }
  static const std::vector<std::string> of_reference{"value"};
  std::vector<syntax::Parameter> fields;
  for (const std::string& field : former.kind == Ref ? of_reference : former.constructor().fields)
    fields.push_back({.name = field});
  std::vector<Value> items(fields.size());
  bind_arguments(context, name, fields, std::move(arguments), items);
  for (size_t i = 0; i < items.size(); ++i) {
    if (items[i].is<Unbound>()) missing(context, name, fields[i].name);
  }
  std::optional<Type> type;
  if (former.arguments) {
    const Value annotation =
        check::former({former.kind == Ref ? Ref : Data, former.name, 0, former.arguments});
    TypeBindings outside;  // The code of a closure object may be built after the last frame has gone.
    type = instantiate(context, declared(context, annotation), frame_ != nullptr ? frame_->types : outside);
  }
  return former.kind == Ref ? make_reference(context, items[0], type)
                            : make_data(context, former, items, type);
}

Value Evaluator::construct(const std::shared_ptr<const RecordClass>& record, const Arguments& arguments) {
  std::vector<syntax::Parameter> fields;
  for (const std::string& field : record->fields) fields.push_back({.name = field});
  std::vector<Value> items(fields.size());
  bind_arguments(context, record->name, fields, arguments, items);
  for (size_t i = 0; i < items.size(); ++i) {
    if (!items[i].is<Unbound>()) continue;
    if (i + record->defaults.size() < items.size()) missing(context, record->name, fields[i].name);
    items[i] = from_known(context, record->defaults[i + record->defaults.size() - items.size()], "");
  }
  Value result = tuple_of(std::move(items), record);
  const Annotated annotated{&result, declared(context, record), fmt::format("`{}`", record->name)};
  TypeBindings bindings;
  conform(context, {&annotated, 1}, bindings);
  return result;
}

Value Evaluator::call(const Value& callee, Arguments arguments) {
  if (const auto* closure = callee.as<Closure>()) {
    return closure->type != nullptr ? call_typed(*closure, std::move(arguments))
                                    : call_closure(*closure, std::move(arguments));
  }
  if (const auto* packed = callee.as<PackedPtr>())
    return call(unpack(**packed, frames_), std::move(arguments));
  if (const auto* boxed = callee.as<Boxed>()) return call_object(*boxed, arguments);
  if (const auto* former = callee.as<FormerPtr>()) return call_former(**former, std::move(arguments));
  if (same(callee, quantized_class()))
    return call(library_member("_quantized_from_parts").value(), std::move(arguments));
  if (const auto* record = callee.as<std::shared_ptr<const RecordClass>>())
    return construct(*record, arguments);
  // How a host passes a bound method.
  if (const TupleData* bound = callee.is<TuplePtr>() ? callee.as_tuple() : nullptr;
      bound != nullptr && bound->record &&
      bound->record->fields == std::vector<std::string>{"__func__", "__self__"})
    return call(Method{*callee.as<TuplePtr>()}, std::move(arguments));
  if (const auto* method = callee.as<Method>()) {
    const Value& function = method->function_and_receiver->items[0];
    const Value& receiver = method->function_and_receiver->items[1];
    if (!function.is<std::shared_ptr<const RecordClass>>()) {
      arguments.insert(arguments.begin(), {{}, receiver});
      return call(function, std::move(arguments));
    }
    // `_replace`: the class again, with the receiver's other fields.
    const TupleData& old = *receiver.as_tuple();
    for (size_t i = 0; i < old.items.size(); ++i) {
      const std::string_view field = old.record->fields[i];
      if (std::ranges::count(arguments, field, &Argument::keyword) == 0)
        arguments.push_back({field, old.items[i]});
    }
    return construct(old.record, arguments);
  }
  if (const auto* object = callee.as<std::shared_ptr<const Foreign>>()) {
    const std::string name = (*object)->path.substr((*object)->path.rfind('.') + 1);
    if ((*object)->path.starts_with("nybble.ops.")) return call_operator(name, arguments);
    context.fail(ErrorCode::Unsupported,
                 fmt::format("calling {} is outside nybble's subset of Python", context.show(callee)),
                 module_member("nybble", name) ? fmt::format("use `ny.{}`", name)
                                               : "a kernel calls only `ny.` functions and other kernels");
  }
  if (!callee.is<Builtin>() && !callee.is<DType>() && !callee.is<DTypeVariable>())
    context.expected("a function", callee);
  if (!callee.is<Builtin>() && arguments.size() == 1 && arguments[0].value.is<TuplePtr>() &&
      !arguments[0].value.as_tuple()->record)
    return call_library("array", {arguments[0].value, callee});

  const BuiltinRow* row = callee.is<Builtin>() ? callee.as<Builtin>()->row : nullptr;
  const size_t least = row != nullptr ? row->least_arguments : 1;
  const size_t most = row != nullptr ? row->most_arguments : 1;
  std::vector<Value> values;
  for (auto& [keyword, value] : arguments) {
    if (value.is<Boxed>() && is_opaque(context, value)) throw NeedsCall{};
    if (keyword.empty()) values.push_back(std::move(value));
  }
  if (values.size() < arguments.size() || values.size() < least || values.size() > most) {
    const std::string count = least == most ? fmt::format("{}", least) : fmt::format("{} to {}", least, most);
    context.fail(
        ErrorCode::Arguments,
        fmt::format("{} takes {} positional argument{}", context.show(callee), count, most == 1 ? "" : "s"),
        row != nullptr ? "" : "ny.cast takes a rounding mode");
  }
  return row != nullptr ? row->call(*this, values) : cast(context, values[0], context.dtype_named(callee));
}

Value Evaluator::call_library(std::string_view name, std::initializer_list<Value> arguments) {
  Arguments positional;
  for (const Value& value : arguments) positional.push_back({{}, value});
  return call(library_member(name).value(), std::move(positional));
}

}  // namespace nybble::check
