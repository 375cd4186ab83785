#include "check/declaration.h"

#include <fmt/format.h>

#include "check/scope.h"

namespace nybble::check {

std::string declaration(const Callable& function) {
  using enum syntax::Parameter::Kind;
  const auto written = [&](std::string_view mark, const syntax::Expr* expr) {
    return expr != nullptr ? fmt::format("{}({})", mark, function->scope->tree->text(expr->range)) : "";
  };
  std::vector<std::string> items;
  syntax::Parameter::Kind previous = Ordinary;
  for (const syntax::Parameter& each : function->syntax->parameters) {
    if (previous == PositionalOnly && each.kind != PositionalOnly) items.emplace_back("/");
    if (each.kind == KeywordOnly && previous != KeywordOnly && previous != Variadic) items.emplace_back("*");
    items.push_back(fmt::format("{}{}{}{}", each.kind == Variadic ? "*" : "", each.name,
                                written(": ", each.annotation), written("=", each.default_value)));
    previous = each.kind;
  }
  if (previous == PositionalOnly) items.emplace_back("/");
  return fmt::format("({}){}", fmt::join(items, ", "), written(" -> ", function->syntax->returns));
}

}  // namespace nybble::check
