// From annotations to types.
#include <algorithm>

#include "check/boxes.h"
#include "check/declared.h"
#include "check/quantized.h"

namespace nybble::check {
namespace {

using Kind = Declared::Kind;
using AxisKind = DeclaredAxis::Kind;

void add_once(std::vector<std::string>& names, const std::string& name) {
  if (std::ranges::count(names, name) == 0) names.push_back(name);
}

/// What the bindings give as a variable of this kind, which a signature's do.
std::optional<Type> variable_named(const TypeBindings& bindings, const std::string& name, types::Kind kind) {
  const auto found = bindings.types.find(name);
  const auto* variable = found != bindings.types.end() ? found->second.as<types::Var>() : nullptr;
  return variable != nullptr && variable->kind == kind ? std::optional(found->second) : std::nullopt;
}

Type tensor_type(Context& context, const Declared& type, const TypeBindings& bindings) {
  const std::optional<DType> dtype =
      type.dtype ? type.dtype : bindings.dtype_of(context, type.dtype_variable);
  const std::optional<Type> element =
      dtype ? types::Prim{*dtype} : variable_named(bindings, type.dtype_variable, types::Kind::BaseType);
  if (!element) return types::hole();
  types::Tensor tensor{*element};
  const auto add = [&](const Size& size, bool is_bound) {
    tensor.axes.push_back(is_bound && context.builder.is_of_arguments(size) ? types::Axis(size)
                                                                            : types::AnySize{});
  };
  for (const auto& [kind, text] : type.axes) {
    if (kind == AxisKind::Any) {
      add(0, false);
    } else if (kind == AxisKind::Formula) {
      bool is_bound = true;
      const Size size = evaluate_formula(context, text, [&](const std::string& name) {
        const auto found = bindings.sizes.find(name);
        is_bound = is_bound && found != bindings.sizes.end();
        return is_bound ? found->second : Size::variable(name);
      });
      add(size, is_bound);
    } else if (const auto run = bindings.runs.find(text); run != bindings.runs.end()) {
      for (const Size& size : run->second) add(size, true);
    } else if (const std::optional<Type> variable = variable_named(bindings, text, types::Kind::Shape)) {
      tensor.axes.emplace_back(*variable);
    } else {
      return types::hole();
    }
  }
  return {std::move(tensor), context.reporter.span};
}

}  // namespace

std::optional<DType> TypeBindings::dtype_of(const Context& context, const std::string& name) const {
  if (const auto found = dtypes.find(name); found != dtypes.end()) return found->second;
  const auto found = types.find(name);
  return found != types.end() ? scalar_dtype(context.typing.head(found->second)) : std::nullopt;
}

void FreeNames::add(const Context& context, const Declared& type) {
  if (type.kind == Kind::ForAll) {
    const std::vector<std::string> outer = types;
    add(context, type.items.back());
    std::erase_if(types, [&](const std::string& name) {
      return std::ranges::count(outer, name) == 0 &&
             std::ranges::count(type.items, name, &Declared::dtype_variable) > 0;
    });
    return;
  }
  if (const std::string& name = type.dtype_variable; !name.empty() && std::ranges::count(dtypes, name) == 0) {
    if (type.kind != Kind::Variable) std::erase(types, name);
    add_once(type.kind == Kind::Variable ? types : dtypes, name);
  }
  for (const auto& [kind, text] : type.axes) {
    if (kind == AxisKind::Run) add_once(runs, text);
    if (kind != AxisKind::Formula) continue;
    evaluate_formula(context, text, [&](const std::string& name) {
      if (seen_sizes_.insert(name).second) sizes.push_back(name);
      return Size::variable(name);
    });
  }
  for (const Declared& item : type.items) add(context, item);
}

Type instantiate(Context& context, const Declared& type, TypeBindings& bindings) {
  const Span& span = context.reporter.span;
  if (type.kind == Kind::ForAll) {
    TypeBindings inner = bindings;
    std::vector<Type> variables;
    for (const Declared& each : std::span(type.items).first(type.items.size() - 1)) {
      inner.dtypes.erase(each.dtype_variable);
      inner.types.insert_or_assign(each.dtype_variable,
                                   variables.emplace_back(types::variable(each.dtype_variable)));
    }
    types::Function function = *instantiate(context, type.items.back(), inner).as<types::Function>();
    function.type_parameters = std::move(variables);
    return {std::move(function), span};
  }
  // The library works out a quantised tensor's parts, so no annotation gives its whole type.
  if (is_quantized(&type)) return types::hole();
  std::vector<Type> items;
  for (const Declared& item : type.items) items.push_back(instantiate(context, item, bindings));
  switch (type.kind) {
    case Kind::Number:
      return type.dtype == boolean ? types::tensor(boolean, {}, span)
                                   : Type(types::Prim{type.dtype.value()}, span);
    case Kind::Tensor: return tensor_type(context, type, bindings);
    case Kind::Tuple:
      return type.record ? record_type(type.record, std::move(items))
                         : Type(types::Tuple{std::move(items)}, span);
    case Kind::Constant: return constant_type(type.constant);
    case Kind::Data: return {types::Call{type.data.value(), std::move(items)}, span};
    case Kind::Ref: return {types::Ref{items[0]}, span};
    case Kind::Function: return {types::Function{{items.begin(), items.end() - 1}, items.back()}, span};
    case Kind::Variable: break;
    case Kind::Anything:
    case Kind::ForAll: return types::hole();
  }
  const std::string& name = type.dtype_variable;
  if (bindings.dtypes.contains(name) || variable_named(bindings, name, types::Kind::BaseType))
    return tensor_type(context, type, bindings);
  if (const auto found = bindings.types.find(name); found != bindings.types.end()) return found->second;
  Typing& typing = context.typing;
  return bindings.types
      .emplace(name, typing.at_site(typing.site(std::hash<std::string>()(name)), types::hole()))
      .first->second;
}

}  // namespace nybble::check
