#include "check/check.h"

#include <algorithm>

#include "check/boxes.h"
#include "check/constants.h"
#include "check/entry.h"
#include "check/evaluator.h"
#include "check/module.h"
#include "check/prune.h"
#include "check/scope.h"
#include "check/signature.h"
#include "nybble/error.h"
#include "syntax/parse.h"

namespace nybble::check {
namespace {

/// Resolves a name, and then its attributes for as long as they lead through objects that kernels cannot use.
/// Gives the path so far if the next attribute is wanted.
std::optional<std::string> capture(const syntax::Expr& expr, const Resolver& resolve, KnownByName& captured) {
  std::optional<std::string> path;
  if (const auto* attribute = expr.as<syntax::Attribute>()) {
    path = capture(*attribute->object, resolve, captured);
    if (!path) return std::nullopt;
    path->append(".").append(attribute->name);
  } else {
    path = expr.as<syntax::Name>()->text;
  }
  auto found = captured.find(*path);
  if (found == captured.end()) {
    std::optional<Known> known = resolve(*path);
    if (!known) return std::nullopt;
    found = captured.emplace(*path, std::move(*known)).first;
  }
  return std::holds_alternative<Unusable>(found->second.value) ? path : std::nullopt;
}

}  // namespace

Callable define_function(SourceFile source, const std::map<std::string, Known>& annotations,
                         const std::map<std::string, Known>& defaults, const Resolver& resolve,
                         bool is_saved) {
  const auto scope = std::make_shared<Scope>(syntax::parse_evaluated_function(std::move(source)), false);
  const syntax::Function* function = scope->tree->body[0]->as<syntax::Define>()->function;
  scope->is_saved = is_saved;
  Evaluated& evaluated = scope->evaluated.emplace();
  evaluated.annotations.insert(annotations.begin(), annotations.end());
  evaluated.defaults.insert(defaults.begin(), defaults.end());
  for (const syntax::Expr* path : function->globals) capture(*path, resolve, evaluated.captured);
  // The host cannot hand over a function that is still being defined, so the scope's own binding serves.
  if (const auto own = evaluated.captured.find(function->name);
      own != evaluated.captured.end() && std::holds_alternative<Unusable>(own->second.value)) {
    evaluated.captured.erase(own);
  }
  std::vector<Diagnostic> faults;
  Callable defined = define(scope, function, faults);
  throw_faults(faults);
  return defined;
}

std::vector<std::string> library_names(std::string_view prefix) {
  return Library::get().function_names(prefix);
}

Callable library_function(std::string_view name) {
  std::shared_ptr<const Scope> scope = Library::get().owner_of(name);
  const auto* definition = scope ? scope->find(name)->as<syntax::Define>() : nullptr;
  if (definition == nullptr) return nullptr;
  return std::make_shared<const Definition>(Definition{std::move(scope), definition->function});
}

std::optional<Known> library_class(std::string_view name) {
  const std::shared_ptr<const Scope> scope = name.starts_with('_') ? nullptr : Library::get().owner_of(name);
  if (!scope || scope->find(name)->as<syntax::Class>() == nullptr) return std::nullopt;
  Assumptions assumptions;
  Context context(assumptions);
  return known_annotation(Evaluator(context).find_global(*scope, name).value());
}

Type type_of_annotation(const Known& annotation) {
  Assumptions assumptions;
  Context context(assumptions);
  std::vector<Type> variables;
  return type_with_free_names(context, declared(context, from_known(context, annotation, "")), variables);
}

Description describe(const Callable& function) {
  if (!function->scope->is_library) return function->description;
  const std::string_view name = function->syntax->name;
  const bool is_of_data_type = name.size() > 1 && name[0] == '_' && name[1] >= 'A' && name[1] <= 'Z';
  std::vector<Diagnostic> faults;
  return is_of_data_type ? check_definition(*function, faults).value().description
                         : describe_declared(*function);
}

const std::vector<std::string>& consumed_parameters(const Callable& function) {
  return function->description.consumed;
}

Instance instantiate(const Callable& function, std::span<const Argument> arguments) {
  Assumptions assumptions;
  try {
    CheckedCall checked = check_call(*function, arguments, Purpose::Call, assumptions);
    prune(checked.function);
    graph::verify(checked.function);
    return {std::make_shared<const graph::Function>(std::move(checked.function)),
            {assumptions.fixed_leaves.begin(), assumptions.fixed_leaves.end()},
            std::move(checked.result),
            "(" + checked.parameters + ") -> " + checked.result_type + checked.conditions,
            std::move(checked.data_leaves),
            std::move(checked.consumed_leaves)};
  } catch (const NeedsCall&) {
    throw CallError(std::string(function->syntax->name) +
                    "(): it calls a function that was still being defined; call that one instead");
  } catch (const CompileError& fault) {
    // The library's source is not at fault, so the arguments are.
    if (function->scope->is_library) throw CallError(fault.what());
    throw;
  }
}

}  // namespace nybble::check
