// Runs a pipeline, and names the pass that breaks the IR.
#pragma once

#include <functional>
#include <string_view>

#include "passes/passes.h"

namespace nybble {

template <typename State>
struct Pass {
  std::string_view name;
  void (*run)(State&);
};

/// Runs one pass, and verifies the graph or the plan that it leaves. Throws `InternalError`.
void run_verified(std::string_view name, Planning& planning, const std::function<void()>& pass);

template <typename State, size_t count>
void run_passes(const Pass<State> (&passes)[count], State& state) {
  for (const Pass<State>& pass : passes) run_verified(pass.name, state, [&] { pass.run(state); });
  state.plan.guards = state.classes.guards();
}

}  // namespace nybble
