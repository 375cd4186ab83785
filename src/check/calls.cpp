#include <fmt/core.h>

#include <algorithm>

#include "check/builtins.h"
#include "check/constants.h"
#include "check/elementwise.h"
#include "check/evaluator.h"
#include "check/promote.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using Kind = syntax::Parameter::Kind;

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
      std::string list;
      for (const syntax::Parameter& parameter : parameters)
        list += (list.empty() ? "" : ", ") + names.emplace_back(parameter.name);
      std::erase(names, keyword);
      context.fail(ErrorCode::Arguments, fmt::format("`{}` takes no keyword argument `{}`", callee, keyword),
                   suggestion(keyword, names, "its parameters are (" + list + ")"));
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
                 "remove the last ones");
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
  const Evaluated* evaluated =
      closure.outer == nullptr && closure.scope->evaluated ? &*closure.scope->evaluated : nullptr;
  Value value = None{};
  if (evaluated == nullptr) {
    value = evaluate_outside(closure, *annotation);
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
  bind_arguments(context, function.name, function.parameters, std::move(arguments), frame.slots);
  std::vector<Annotated> annotated;
  for (size_t i = 0; i < function.parameters.size(); ++i) {
    const syntax::Parameter& parameter = function.parameters[i];
    Value& slot = frame.slots[i];
    if (slot.is<Unbound>()) {
      std::optional<Value> value = default_value(closure, i);
      if (!value) missing(context, function.name, parameter.name);
      slot = std::move(*value);
    }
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
  return frame;
}

Value Evaluator::run(Frame& frame) {
  const syntax::Function& function = *frame.closure.function;
  if (call_depth_ == max_call_depth) {
    context.fail(ErrorCode::Limit, fmt::format("calls nest more than {} deep", max_call_depth),
                 "recursion must end at compile time; otherwise use a loop");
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
  if (result.is<Absent>()) result = None{};  // No path ends.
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
  const Value result = run(frame);
  release(frame);
  // `x / ny.sqrt(2.0)` keeps the dtype of `x`, as `x / 2.0**0.5` does.
  return takes_numbers ? as_python_number(context, result) : result;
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
  if (const auto* closure = callee.as<Closure>()) return call_closure(*closure, std::move(arguments));
  if (same(callee, quantized_class()))
    return call(library_member("_quantized_from_parts").value(), std::move(arguments));
  if (const auto* record = callee.as<std::shared_ptr<const RecordClass>>())
    return construct(*record, arguments);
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
    context.fail(ErrorCode::Unsupported,
                 fmt::format("calling {} is outside nybble's subset of Python", context.show(callee)),
                 module_member("nybble", name) ? fmt::format("use `ny.{}`", name)
                                               : "a kernel calls only `ny.` functions and other kernels");
  }
  if (!callee.is<Builtin>() && !callee.is<DType>() && !callee.is<DTypeVariable>())
    context.expected("a function", callee);

  const BuiltinRow* row = callee.is<Builtin>() ? callee.as<Builtin>()->row : nullptr;
  const size_t least = row != nullptr ? row->least_arguments : 1;
  const size_t most = row != nullptr ? row->most_arguments : 1;
  std::vector<Value> values;
  for (auto& [keyword, value] : arguments) {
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
