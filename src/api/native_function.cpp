#include "api/native_function.h"

#include <fmt/format.h>
#include <pthread.h>

#include <atomic>
#include <cstdlib>
#include <mutex>

#include "codegen/codegen.h"
#include "nybble/error.h"
#include "passes/pipeline.h"
#include "runtime/call.h"
#include "runtime/float_mode.h"

namespace nybble {
namespace {

using runtime::View;

std::atomic<int64_t> compilation_count{0};

/// A fork waits for it, so that a child never inherits a compilation that is half done.
std::mutex& compiler_lock() {
  static std::mutex lock;
  [[maybe_unused]] static const int registered =
      pthread_atfork([] { lock.lock(); }, [] { lock.unlock(); }, [] { lock.unlock(); });
  return lock;
}

Layout layout_of(const View& view) {
  return {{view.shape, view.shape + view.rank}, {view.strides, view.strides + view.rank}, view.packed};
}

/// Throws `CallError` if the shapes do not fit the function.
ExampleCall example_of(const graph::Function& function, std::span<const View> arguments,
                       std::span<const View> results) {
  ExampleCall call;
  std::vector<std::span<const int64_t>> shapes;
  for (const View& argument : arguments) {
    call.arguments.push_back(layout_of(argument));
    shapes.emplace_back(argument.shape, argument.rank);
  }
  entry_sizes(function, shapes);
  call.destinations.resize(function.body.results.size());
  for (size_t i = 0; i < results.size(); ++i) {
    if (results[i].data != nullptr) call.destinations[i] = layout_of(results[i]);
  }
  return call;
}

/// Machine code for one size class. Variants form a list that only grows, so calls read it without a lock.
struct Variant {
  explicit Variant(const tile::Program& program) : code(program), failures(program.failures) {}

  codegen::LoadedCode code;
  std::vector<tile::Failure> failures;
  std::atomic<Variant*> next{nullptr};
};

[[noreturn]] void throw_failure(const graph::Function& function, const Variant& variant,
                                const runtime::Outcome& outcome) {
  if (outcome.status == runtime::out_of_memory)
    throw CallError(fmt::format("{}: out of memory", function.name));
  if (outcome.status == runtime::interrupted) throw CallError(fmt::format("{}: interrupted", function.name));
  const tile::Failure& failure = variant.failures.at(outcome.status - 1);
  throw CallError(
      describe_failure(failure.message, failure.span, {outcome.failure_sizes, failure.message.sizes.size()}));
}

}  // namespace

struct NativeFunction::State {
  std::shared_ptr<const graph::Function> function;
  std::string cpu;
  std::atomic<Variant*> first{nullptr};
  std::vector<std::unique_ptr<Variant>> variants{};

  Target target() const {
    const char* chosen = cpu.empty() ? std::getenv("NYBBLE_CPU") : cpu.c_str();
    return codegen::find_target(chosen == nullptr ? "" : chosen);
  }

  /// Fills the link, unless another thread has. True if this one did.
  bool extend(std::atomic<Variant*>& link, std::span<const View> arguments, std::span<const View> results) {
    const ExampleCall call = example_of(*function, arguments, results);
    const std::scoped_lock lock(compiler_lock());
    if (link.load() != nullptr) return false;
    const runtime::IeeeMode mode;
    const Target machine = target();
    if (!codegen::runs_here(machine)) {
      throw CallError(fmt::format("this machine cannot run code for the CPU '{}'", machine.cpu));
    }
    // Tiles are portable, so one processor can test the loops that were scheduled for another.
    const char* schedule = std::getenv("NYBBLE_SCHEDULE");
    tile::Program program =
        lower(*function, call, schedule == nullptr ? machine : codegen::find_target(schedule));
    program.target = machine;
    link.store(variants.emplace_back(std::make_unique<Variant>(program)).get());
    ++compilation_count;
    return true;
  }
};

NativeFunction::NativeFunction(std::shared_ptr<const graph::Function> function, std::string cpu)
    : state_(new State{std::move(function), std::move(cpu)}) {}

NativeFunction::~NativeFunction() = default;

void NativeFunction::run(std::span<const View> arguments, std::span<View> results,
                         std::span<runtime::Buffer> owners) {
  for (std::atomic<Variant*>* link = &state_->first;;) {
    const bool is_new = link->load() == nullptr && state_->extend(*link, arguments, results);
    Variant& variant = *link->load();
    const runtime::Outcome outcome = runtime::call(reinterpret_cast<runtime::Entry>(variant.code.entry()),
                                                   arguments.data(), results, owners);
    if (outcome.status == 0) return;
    if (outcome.status != runtime::wrong_size_class) throw_failure(*state_->function, variant, outcome);
    if (is_new) throw InternalError("a call is not in the size class that was made for it");
    link = &variant.next;
  }
}

std::string NativeFunction::explain(std::span<const View> arguments, std::string_view stage) const {
  if (stage == "graph") return to_string(*state_->function);
  const ExampleCall call = example_of(*state_->function, arguments, {});
  const std::scoped_lock lock(compiler_lock());
  std::string plan;
  const tile::Program program = lower(*state_->function, call, state_->target(), &plan);
  if (stage == "plan") return plan;
  if (stage == "tile") return to_string(program);
  if (stage == "llvm") return codegen::llvm_text(program);
  if (stage == "asm") return codegen::assembly_text(program);
  if (stage.empty()) return plan + "\n" + codegen::assembly_text(program);
  throw CallError(fmt::format("unknown stage '{}'; the stages are graph, plan, tile, llvm and asm", stage));
}

int64_t NativeFunction::compilations() { return compilation_count; }

}  // namespace nybble
