#include "check/scope.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "nybble/error.h"
#include "syntax/diagnostic.h"
#include "syntax/parse.h"

namespace nybble::check {
namespace {

struct EmbeddedFile {
  std::string_view name;
  std::string_view text;
};

constexpr EmbeddedFile library_files[] = {
#include "stdlib_files.inc"
};

[[noreturn]] void refuse(const Scope& scope, syntax::Range range) {
  throw syntax::Diagnostic(syntax::ErrorCode::Unsupported, scope.tree->span(range),
                           "running this at the top level is outside nybble's subset of Python",
                           "move it into a function, or under `if __name__ == \"__main__\":`");
}

void bind_target(Scope& scope, const syntax::Expr* target, const syntax::Stmt* statement) {
  if (const auto* sequence = target->as<syntax::Sequence>()) {
    for (const syntax::Expr* item : sequence->items) bind_target(scope, item, statement);
  } else if (const auto* name = target->as<syntax::Name>()) {
    scope.bindings[name->text].push_back(statement);
  } else {
    refuse(scope, target->range);
  }
}

}  // namespace

Scope::Scope(std::shared_ptr<const syntax::Tree> source, bool in_library,
             std::vector<syntax::Diagnostic>* faults)
    : tree(std::move(source)), is_library(in_library) {
  const auto add = [&](const syntax::Stmt* statement) {
    if (const auto* definition = statement->as<syntax::Define>()) {
      bind_target(*this, definition->target, statement);
    } else if (const auto* assignment = statement->as<syntax::Assign>()) {
      if (assignment->value == nullptr) return;
      for (const syntax::Expr* target : assignment->targets) bind_target(*this, target, statement);
    } else if (const auto* record = statement->as<syntax::Class>()) {
      bindings[record->name].push_back(statement);
    } else if (const auto* import = statement->as<syntax::Import>()) {
      if (import->member == "*") star_imports.push_back(import->module);
      bindings[import->alias].push_back(statement);
    } else if (const auto* text = statement->as<syntax::Evaluate>();
               text == nullptr || text->value->as<syntax::StringLiteral>() == nullptr) {
      refuse(*this, statement->range);
    }
  };
  for (const syntax::Stmt* statement : tree->body) {
    try {
      add(statement);
    } catch (const syntax::Diagnostic& fault) {
      if (faults == nullptr) throw;
      faults->push_back(fault);
      if (ends_the_search(*faults)) return;
    }
  }
}

const syntax::Stmt* Scope::find(std::string_view name, uint32_t before) const {
  const auto found = bindings.find(name);
  if (found == bindings.end()) return nullptr;
  for (const syntax::Stmt* statement : std::views::reverse(found->second)) {
    if (statement->range.begin < before) return statement;
  }
  return nullptr;
}

std::string_view written_name(const Scope& scope, const syntax::Function& function) {
  for (const std::string_view prefix : {"_math_", "_method_", "_property_", "_python_"}) {
    if (scope.is_library && function.name.starts_with(prefix)) return function.name.substr(prefix.size());
  }
  return function.name;
}

Library::Library() {
  for (const auto& [file, text] : library_files) {
    const auto scope =
        std::make_shared<const Scope>(syntax::parse_module({std::string(file), std::string(text)}), true);
    for (const auto& [name, statements] : scope->bindings) {
      if (statements.back()->as<syntax::Import>() == nullptr && !owners_.emplace(name, scope).second) {
        throw InternalError(fmt::format("the library defines {} twice", name));
      }
    }
  }
}

const Library& Library::get() {
  static const Library library;
  return library;
}

std::shared_ptr<const Scope> Library::owner_of(std::string_view name) const {
  const auto found = owners_.find(name);
  return found != owners_.end() ? found->second : nullptr;
}

std::vector<std::string> Library::function_names(std::string_view prefix) const {
  std::vector<std::string> names;
  for (const auto& [name, scope] : owners_) {
    if ((prefix.empty() ? !name.starts_with('_') : name.starts_with(prefix)) &&
        scope->find(name)->as<syntax::Define>() != nullptr)
      names.emplace_back(name);
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace nybble::check
