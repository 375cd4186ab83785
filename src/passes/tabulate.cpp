#include <algorithm>
#include <numeric>

#include "formats/scalar.h"
#include "passes/passes.h"

namespace nybble {
namespace {

using plan::Expr;
using plan::ExprId;

/// Arithmetic that is cheaper than this stays as it is.
constexpr int lookup_cost = 3;

/// An expression's value for each code of `source`, or its one value if it is a constant.
struct Function {
  std::optional<ExprId> source;
  std::vector<int64_t> values;
  int cost = 0;

  uint64_t operator()(size_t code) const { return values[source ? code : 0]; }
};

/// Empty if it would fault.
std::optional<uint64_t> evaluate(const plan::Stage& stage, const Expr& expr,
                                 std::span<const uint64_t> codes) {
  const DType from = stage[expr.operands.back()].dtype;
  switch (expr.kind) {
    case Expr::Kind::Map:
      if (expr.status != 0 && codes[1] == 0) break;
      return evaluate(expr.primitive, from, codes);
    case Expr::Kind::Cast:
      if (codes.size() > 1) break;
      return cast_code(codes[0], from, expr.dtype, expr.mode);
    case Expr::Kind::Bitcast: return codes[0];
    case Expr::Kind::Position:
      if (expr.variable != 0 || codes[0] >= static_cast<uint64_t>(expr.size.constant().value_or(0))) break;
      return codes[0];
    case Expr::Kind::Lookup: return expr.table[codes[0]];
    case Expr::Kind::Constant:
    case Expr::Kind::Index:
    case Expr::Kind::Load:
    case Expr::Kind::Field: break;
  }
  return std::nullopt;
}

std::optional<Function> compose(const plan::Stage& stage, const Expr& expr,
                                const std::vector<std::optional<Function>>& known) {
  if (expr.kind == Expr::Kind::Constant) return Function{.values = {static_cast<int64_t>(expr.code)}};
  if (expr.operands.empty()) return std::nullopt;
  Function result{.cost = stage.cost(expr)};
  std::vector<const Function*> operands;
  size_t count = 1;
  for (ExprId id : expr.operands) {
    const std::optional<Function>& operand = known[static_cast<size_t>(id)];
    if (!operand || (operand->source && result.source && operand->source != result.source))
      return std::nullopt;
    if (operand->source) result.source = operand->source;
    result.cost = std::min(result.cost + operand->cost, lookup_cost);
    count = std::max(count, operand->values.size());
    operands.push_back(&*operand);
  }
  for (size_t code = 0; code < count; ++code) {
    std::vector<uint64_t> codes;
    codes.reserve(operands.size());
    for (const Function* operand : operands) codes.push_back((*operand)(code));
    const std::optional<uint64_t> value = evaluate(stage, expr, codes);
    if (!value) return std::nullopt;
    result.values.push_back(static_cast<int64_t>(*value));
  }
  return result;
}

void tabulate_stage(plan::Stage& stage) {
  std::vector<std::optional<Function>> known;
  for (const Expr& expr : stage.body) {
    std::optional<Function> function = compose(stage, expr, known);
    // Where a code was just rounded from a float, `lower_formats` can do better than decode it.
    if (!function && expr.dtype.bits() <= 4 && expr.kind != Expr::Kind::Cast) {
      function = {static_cast<ExprId>(known.size()), std::vector<int64_t>(size_t{1} << expr.dtype.bits())};
      std::iota(function->values.begin(), function->values.end(), 0);
    }
    known.push_back(std::move(function));
  }
  for (size_t i = 0; i < known.size(); ++i) {
    const DType dtype = stage.body[i].dtype;
    const std::optional<Function>& function = known[i];
    if (!function || !function->source || function->cost < lookup_cost || dtype.is_bool() ||
        dtype.bytes() > 4)
      continue;
    stage.body[i] = {.kind = Expr::Kind::Lookup,
                     .dtype = dtype,
                     .operands = {*function->source},
                     .table = function->values};
  }
  stage.drop_unused();
}

}  // namespace

void tabulate(Planning& planning) {
  plan::for_each_kernel(planning.plan.body,
                        [](plan::Kernel& kernel) { for_each_stage(kernel, tabulate_stage); });
}

}  // namespace nybble
