// Checking a whole file. Callees go before their callers, so that each body is checked once.
#include "check/module.h"

#include <algorithm>
#include <map>
#include <unordered_map>
#include <unordered_set>

#include "check/boxes.h"
#include "check/constants.h"
#include "check/evaluator.h"
#include "check/signature.h"
#include "syntax/parse.h"
#include "syntax/script.h"

namespace nybble::check {
namespace {

using Functions = std::vector<const syntax::Function*>;

const syntax::Function* function_named(const Scope& scope, const syntax::Expr* path) {
  const auto* name = path->as<syntax::Name>();
  const syntax::Stmt* binding = name != nullptr ? scope.find(name->text) : nullptr;
  const auto* definition = binding != nullptr ? binding->as<syntax::Define>() : nullptr;
  return definition != nullptr ? definition->function : nullptr;
}

Functions callees_first(const Scope& scope, const Functions& functions) {
  Functions order;
  std::unordered_set<const syntax::Function*> seen;
  std::vector<std::pair<const syntax::Function*, size_t>> stack;  // With how many of its globals are done.
  for (const syntax::Function* root : functions) {
    if (seen.insert(root).second) stack.emplace_back(root, 0);
    while (!stack.empty()) {
      auto& [function, next] = stack.back();
      if (next == function->globals.size()) {
        order.push_back(function);
        stack.pop_back();
      } else if (const syntax::Function* callee = function_named(scope, function->globals[next++]);
                 callee != nullptr && seen.insert(callee).second) {
        stack.emplace_back(callee, 0);
      }
    }
  }
  return order;
}

/// A global that is assigned a subscript, or another name, may be an alias.
const syntax::Name* alias_name(const syntax::Stmt& statement) {
  const auto* assignment = statement.as<syntax::Assign>();
  const bool may_be_type = assignment != nullptr && assignment->value != nullptr &&
                           assignment->targets.size() == 1 &&
                           assignment->value->as<syntax::Subscript>() != nullptr;
  return may_be_type ? assignment->targets[0]->as<syntax::Name>() : nullptr;
}

void add_type(const Scope& scope, const syntax::Stmt& statement, Module& module) {
  const auto* node = statement.as<syntax::Class>();
  const syntax::Name* alias = alias_name(statement);
  if (node == nullptr && alias == nullptr) return;
  const std::string name(node != nullptr ? node->name : alias->text);
  if (scope.find(name) != &statement) return;
  Assumptions assumptions;
  Context context(assumptions);
  Evaluator evaluator(context);
  evaluate_once(context, [&] {
    const Value value = evaluator.find_global(scope, name).value();
    evaluator.point_at(scope, statement.range);
    if (node != nullptr) module.classes.emplace_back(name, to_known(value).value());
    if (const Former* data = node != nullptr ? value.as_former(Former::Kind::Data) : nullptr)
      return void(module.types.emplace_back(name, *types::definition_of(data->name.value())));
    const bool is_tuple_type = value.is<TuplePtr>() &&
                               std::ranges::none_of(value.as_tuple()->items, &Value::is_numeric) &&
                               std::ranges::none_of(value.as_tuple()->items, &Value::is<std::string>);
    if (node == nullptr && !value.is<Annotation>() && !value.is<FormerPtr>() && !is_tuple_type) return;
    std::vector<Type> variables;
    const Type type = type_with_free_names(context, declared(context, value), variables);
    std::erase_if(variables,
                  [](const Type& each) { return each.as<types::Var>()->kind != types::Kind::Type; });
    module.types.emplace_back(
        name, node != nullptr ? type : Type(types::Alias{name, variables, type}, context.reporter.span));
  });
}

}  // namespace

Callable define(const std::shared_ptr<Scope>& scope, const syntax::Function* function,
                std::vector<Diagnostic>& faults) {
  Definition definition{scope, function};
  std::vector<Diagnostic> lost;
  for (const LostWrite& write : scope->is_saved ? std::vector<LostWrite>{} : find_lost_writes(*function)) {
    if (write.needs_tensor) {
      scope->lost_writes.emplace(write.statement, write);
    } else if (lost.size() < syntax::max_faults) {
      lost.push_back(write.fault(*scope->tree));
    }
  }
  std::optional<Signature> signature = check_definition(definition, faults);
  if (signature && !lost.empty()) {
    faults.insert(faults.end(), lost.begin(), lost.end());
    signature.reset();
  }
  if (!signature || signature->is_summary)
    scope->summaries.emplace(function, signature ? signature->description.type : std::nullopt);
  if (!signature) return nullptr;
  definition.description = std::move(signature->description);
  return std::make_shared<const Definition>(std::move(definition));
}

void throw_faults(const std::vector<Diagnostic>& faults) {
  if (faults.empty()) return;
  std::map<std::pair<uint32_t, ErrorCode>, const char*> by_place;
  for (const Diagnostic& fault : faults) by_place.try_emplace({fault.offset(), fault.code()}, fault.what());
  std::string text;
  for (const auto& [place, message] : by_place) text.append(text.empty() ? "" : "\n").append(message);
  if (faults.size() >= syntax::max_faults) text += "\nthere may be more errors; nybble looked no further";
  throw CompileError(text);
}

namespace {

/// The module is whole only if there is no fault.
Module check_statements(std::shared_ptr<const syntax::Tree> tree, bool is_saved,
                        std::vector<Diagnostic>& faults) {
  const auto scope = std::make_shared<Scope>(std::move(tree), false, &faults);
  scope->is_saved = is_saved;
  Module module;
  Functions functions;
  for (const syntax::Stmt* statement : scope->tree->body) {
    const auto* definition = statement->as<syntax::Define>();
    if (definition != nullptr && scope->find(definition->function->name) == statement)
      functions.push_back(definition->function);
    if (syntax::ends_the_search(faults)) break;
    try {
      add_type(*scope, *statement, module);
    } catch (const Diagnostic& fault) {
      // Any other global is an error only where it is used.
      if (statement->as<syntax::Class>() != nullptr || fault.code() == ErrorCode::WrongKind ||
          fault.code() == ErrorCode::Arguments)
        faults.push_back(fault);
    } catch (const Poisoned&) {  // NOLINT(bugprone-empty-catch): its cause is reported.
    }
  }
  std::unordered_map<const syntax::Function*, Callable> defined;
  for (const syntax::Function* function : callees_first(*scope, functions)) {
    if (syntax::ends_the_search(faults)) break;
    defined.emplace(function, define(scope, function, faults));
  }
  if (!faults.empty()) return module;
  for (const syntax::Function* function : functions) {
    const Callable& callable = module.functions.emplace_back(function->name, defined.at(function)).second;
    const std::vector<std::string>& warnings = callable->description.warnings;
    module.warnings.insert(module.warnings.end(), warnings.begin(), warnings.end());
  }
  return module;
}

}  // namespace

Module check_module(SourceFile source, bool is_saved) {
  std::vector<Diagnostic> faults;
  const std::shared_ptr<const syntax::Tree> tree = syntax::parse_module(std::move(source), faults);
  Module module = check_statements(tree, is_saved, faults);
  if (std::optional<SourceFile> kernels = syntax::without_python_parts(*tree, faults)) {
    faults.clear();
    module = check_statements(syntax::parse_module(std::move(*kernels), faults), is_saved, faults);
  }
  throw_faults(faults);
  return module;
}

}  // namespace nybble::check
