#include "aot/signature.h"

#include <fmt/core.h>

#include <algorithm>

#include "check/entry.h"
#include "check/evaluator.h"
#include "check/prune.h"
#include "check/quantized.h"

namespace nybble::aot {
namespace {

using check::Declared;
using check::DeclaredAxis;

/// So large that no count of blocks is 1, which the checker would build in.
constexpr int64_t stand_in_size = int64_t{1} << 20;

/// What a caller would have to settle. Empty if the type says it all.
std::string_view what_is_open(const Declared& type) {
  if (type.kind == Declared::Kind::Anything) return "has no full annotation";
  if (type.kind == Declared::Kind::Variable) return "may have any type";
  if (type.kind > Declared::Kind::Data) return "holds a function or a reference";
  if (!type.dtype_variable.empty()) return "may have any dtype";
  if (std::ranges::count(type.axes, DeclaredAxis::Kind::Run, &DeclaredAxis::kind) > 0)
    return "may have any rank";
  for (const Declared& item : type.items) {
    if (const std::string_view open = what_is_open(item); !open.empty()) return open;
  }
  return {};
}

std::vector<Parameter> declared_parameters(const check::Definition& definition) {
  check::Assumptions assumptions;
  check::Context context(assumptions);
  check::Evaluator evaluator(context);
  std::vector<Parameter> parameters;
  for (const syntax::Parameter& parameter : definition.syntax->parameters) {
    const Declared type = evaluator.parameter_type({definition.scope.get(), definition.syntax}, parameter);
    if (type.kind == Declared::Kind::Anything && parameter.default_value != nullptr) continue;
    const std::string_view open = parameter.kind == syntax::Parameter::Kind::Variadic
                                      ? "takes any number of values"
                                      : what_is_open(type);
    if (!open.empty()) throw Unexportable(fmt::format("the parameter `{}` {}", parameter.name, open));
    parameters.push_back({std::string(parameter.name), type});
  }
  return parameters;
}

bool has_unknown_axis(const Slot& slot) {
  return !slot.is_inside_data &&
         std::ranges::count(slot.type.axes, DeclaredAxis::Kind::Any, &DeclaredAxis::kind) > 0;
}

}  // namespace

Signature::Signature(const check::Callable& function)
    : description(check::describe(function)), parameters(declared_parameters(*function)) {
  const std::vector<check::Argument> arguments = check::example_arguments(function, stand_in_size);
  for (size_t i = 0; i < parameters.size(); ++i) {
    parameters[i].stand_in = arguments.at(i).value;
    add_slots(parameters[i].type, parameters[i].stand_in, false);
  }
  check::CheckedCall checked =
      check::check_call(*function, arguments, check::Purpose::EveryCall, *assumptions_);
  for (const size_t slot : assumptions_->fixed_leaves) {
    if (slots[slot].type.kind == Declared::Kind::Constant) continue;
    throw Unexportable(fmt::format("`{}` is needed at compile time", checked.function.parameter_names[slot]));
  }
  instance = check::instantiate(function, arguments);
  general = instance.function;
  if (std::ranges::none_of(slots, has_unknown_axis)) return;
  check::prune(checked.function);
  general = std::make_shared<const graph::Function>(std::move(checked.function));
  // A call that has overwritten an argument cannot be tried again.
  if (!instance.consumed_leaves.empty()) instance.function = general;
}

void Signature::add_slots(const Declared& type, const check::Known& stand_in, bool is_quantized) {
  if (const auto* tuple = std::get_if<check::Tuple>(&stand_in.value)) {
    for (size_t i = 0; i < tuple->items.size(); ++i) {
      add_slots(type.kind == Declared::Kind::Constant ? type : type.items[i], tuple->items[i],
                is_quantized || check::is_quantized(tuple));
    }
    return;
  }
  if (type.kind == Declared::Kind::Data) {
    slots.push_back({type, false});
    return add_inner_slots(type);
  }
  const auto& value = stand_in.value;
  if (type.kind != Declared::Kind::Constant || std::holds_alternative<check::Integer>(value) ||
      std::holds_alternative<bool>(value) || std::holds_alternative<double>(value)) {
    slots.push_back({type, is_quantized});
  }
}

void Signature::add_inner_slots(const Declared& type) {
  for (const auto& [kind, text] : type.axes) {
    if (kind == DeclaredAxis::Kind::Formula && text.find_first_not_of("0123456789") != std::string::npos)
      throw Unexportable(
          fmt::format("the size `{}` is inside a data type; write a number there, or None", text));
  }
  if (!type.axes.empty())
    slots.push_back({{.kind = Declared::Kind::Tensor, .dtype = u8, .axes = type.axes}, false, true});
  for (const Declared& item : type.items) add_inner_slots(item);
}

std::vector<std::vector<int64_t>> Signature::shapes_for(
    const std::function<int64_t(const std::string&)>& value_of) const {
  const check::Context context(*assumptions_);
  const auto size_named = [&](const std::string& name) {
    // A size that was found to equal another takes that one's value.
    Size size = assumptions_->resolve(assumptions_->variable(name, name, check::SizeKind::Named));
    const std::vector<Size> written = assumptions_->as_written(size).variables();
    return assumptions_->example(size, value_of(written.size() == 1 ? written[0].to_string() : name));
  };
  std::vector<std::vector<int64_t>> shapes;
  for (const Slot& slot : slots) {
    std::vector<int64_t>& shape = shapes.emplace_back();
    for (const auto& [kind, text] : slot.type.axes) {
      shape.push_back(
          kind == DeclaredAxis::Kind::Any
              ? value_of("?")
              : std::max<int64_t>(check::evaluate_formula(context, text, size_named).constant().value_or(0),
                                  0));
    }
    if (slot.type.dtype && slot.type.dtype->kind() == DTypeKind::Complex) shape.push_back(2);
  }
  return shapes;
}

std::vector<std::string> Signature::sizes() const {
  // A batch is a leading axis that no weight has.
  std::vector<std::pair<std::string, int>> ranked;
  const check::Context context(*assumptions_);
  for (const Slot& slot : slots) {
    for (const DeclaredAxis& axis : slot.type.axes) {
      if (axis.kind != DeclaredAxis::Kind::Formula) continue;
      check::evaluate_formula(context, axis.text, [&](const std::string& name) {
        auto found = std::ranges::find(ranked, name, &std::pair<std::string, int>::first);
        if (found == ranked.end()) found = ranked.emplace(found, name, 0);
        found->second |= (slot.is_quantized ? 1 : 0) | (&axis == &slot.type.axes.back() ? 2 : 0);
        return Size(1);
      });
    }
  }
  std::vector<std::string> names;
  for (int wanted = 0; names.size() < ranked.size(); ++wanted) {
    for (const auto& [name, rank] : ranked) {
      if (rank == wanted) names.push_back(name);
    }
  }
  return names;
}

}  // namespace nybble::aot
