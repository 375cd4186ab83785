#include "passes/driver.h"

#include <fmt/format.h>

#include <algorithm>

#include "nybble/error.h"

namespace nybble {
namespace {

using plan::Expr;
using plan::ExprId;

/// What is wrong with it, or null.
const char* fault_in(const plan::Plan& plan, const plan::Stage& stage) {
  const auto has_its_rank = [&](const plan::Access& access) {
    return access.index.size() == plan[access.buffer].shape.size();
  };
  if (stage.swept && stage.find_axis(*stage.swept) == nullptr) return "a stage sweeps an axis that it lacks";
  for (size_t place = 0; place < stage.body.size(); ++place) {
    const Expr& expr = stage.body[place];
    if (std::ranges::any_of(expr.operands, [&](ExprId id) { return static_cast<size_t>(id) >= place; }))
      return "an expression comes before its operand";
    if (expr.kind == Expr::Kind::Load &&
        (!has_its_rank(expr.access) || expr.dtype != plan[expr.access.buffer].dtype))
      return "a load does not fit its buffer";
  }
  for (const plan::Store& store : stage.stores) {
    if (static_cast<size_t>(store.value) >= stage.body.size()) return "a store has no value";
    if (store.kind != plan::Store::Kind::Factor && !has_its_rank(store.access))
      return "a store does not fit its buffer";
    if (store.reduces() && !stage.swept) return "a reduction has no axis";
  }
  return nullptr;
}

}  // namespace

void run_verified(std::string_view name, Planning& planning, const std::function<void()>& pass) {
  const auto fail = [&](const char* fault) { throw InternalError(fmt::format("{}: {}", name, fault)); };
  try {
    pass();
    if (planning.plan.buffers.empty()) graph::verify(planning.function);
  } catch (const InternalError& error) {
    fail(error.what() + std::string_view(InternalError("").what()).size());
  }
  plan::for_each_kernel(planning.plan.body, [&](plan::Kernel& kernel) {
    for_each_stage(kernel, [&](const plan::Stage& stage) {
      if (const char* fault = fault_in(planning.plan, stage)) fail(fault);
    });
  });
}

}  // namespace nybble
