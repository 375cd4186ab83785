#include "check/check.h"

#include <algorithm>

#include "check/entry.h"
#include "check/prune.h"
#include "check/scope.h"
#include "check/signature.h"
#include "nybble/error.h"
#include "syntax/parse.h"

namespace nybble::check {
namespace {

Callable define(const std::shared_ptr<const Scope>& scope, const syntax::Function* function) {
  Definition definition{scope, function};
  definition.signature = check_definition(definition);
  return std::make_shared<const Definition>(std::move(definition));
}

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

Module check_module(SourceFile source) {
  const auto scope = std::make_shared<const Scope>(syntax::parse_module(std::move(source)), false);
  Module module;
  for (const syntax::Stmt* statement : scope->tree->body) {
    const auto* definition = statement->as<syntax::Define>();
    if (definition == nullptr || scope->find(definition->function->name) != statement) continue;
    module.functions.emplace_back(definition->function->name, define(scope, definition->function));
  }
  return module;
}

Callable define_function(SourceFile source, const std::map<std::string, Known>& annotations,
                         const std::map<std::string, Known>& defaults, const Resolver& resolve) {
  const auto scope = std::make_shared<Scope>(syntax::parse_evaluated_function(std::move(source)), false);
  const syntax::Function* function = scope->tree->body[0]->as<syntax::Define>()->function;
  Evaluated& evaluated = scope->evaluated.emplace();
  evaluated.annotations.insert(annotations.begin(), annotations.end());
  evaluated.defaults.insert(defaults.begin(), defaults.end());
  for (const syntax::Expr* path : function->globals) capture(*path, resolve, evaluated.captured);
  // The host cannot hand over a function that is still being defined, so the scope's own binding serves.
  if (const auto own = evaluated.captured.find(function->name);
      own != evaluated.captured.end() && std::holds_alternative<Unusable>(own->second.value)) {
    evaluated.captured.erase(own);
  }
  return define(scope, function);
}

std::vector<std::string> library_names() { return Library::get().function_names(); }

Callable library_function(std::string_view name) {
  std::shared_ptr<const Scope> scope = Library::get().owner_of(name);
  const auto* definition = scope ? scope->find(name)->as<syntax::Define>() : nullptr;
  if (definition == nullptr) return nullptr;
  return std::make_shared<const Definition>(Definition{std::move(scope), definition->function});
}

Description describe(const Callable& function) {
  Description description{std::string(function->syntax->name),
                          std::string(function->syntax->docstring),
                          {},
                          function->scope->is_library ? declared_signature(*function) : function->signature};
  for (const syntax::Parameter& parameter : function->syntax->parameters)
    description.parameters.emplace_back(parameter.name);
  return description;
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
            "(" + checked.parameters + ") -> " + checked.result_type + checked.conditions};
  } catch (const CompileError& fault) {
    // The library's source is not at fault, so the arguments are.
    if (function->scope->is_library) throw CallError(fault.what());
    throw;
  }
}

}  // namespace nybble::check
