#include "api/native_function.h"

#include <fmt/format.h>
#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <mutex>

#include "api/interruption.h"
#include "codegen/codegen.h"
#include "codegen/nvptx.h"
#include "cuda/call.h"
#include "nybble/error.h"
#include "passes/gpu/gpu.h"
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

/// By the time that a GPU's fault is raised the call's sizes are gone, so their names stand for them.
std::string describe_late_failure(tile::Failure failure) {
  std::string& text = failure.message.text;
  for (const Size& size : failure.message.sizes) {
    if (const size_t hole = text.find("{}"); hole != std::string::npos)
      text.replace(hole, 2, size.to_string());
  }
  return describe_failure(failure.message, failure.span, {});
}

/// Its code is the host's part.
struct GpuVariant : Variant {
  GpuVariant(const gpu::Programs& programs, cuda::Gpu& gpu, gpu::Residences residences)
      : Variant(programs.host), gpu(gpu), residences(std::move(residences)) {
    std::vector<std::string> names;
    for (const tile::Function& kernel : programs.device.functions) names.push_back(kernel.name);
    const std::vector<void*> handles = gpu.load(codegen::ptx_text(programs.device), names);
    for (size_t i = 0; i < handles.size(); ++i)
      kernels.kernels.push_back({handles[i], programs.device.functions[i].parameters.size()});
    std::vector<std::string> faults;
    std::ranges::transform(failures, std::back_inserter(faults), describe_late_failure);
    kernels.first_fault = gpu.add_faults(faults);
  }

  const cuda::Gpu& gpu;
  const gpu::Residences residences;
  cuda::Kernels kernels{};
};

/// The stages after the graph. Each function prints one, and runs only if that is asked for.
std::string stage_text(std::string_view stage, const std::string& plan, const auto& tiles, const auto& llvm,
                       const auto& assembly) {
  if (stage == "plan") return plan;
  if (stage == "tile") return tiles();
  if (stage == "llvm") return llvm();
  if (stage == "asm") return assembly();
  if (stage.empty()) return plan + "\n" + assembly();
  throw CallError(fmt::format("unknown stage '{}'; the stages are graph, plan, tile, llvm and asm", stage));
}

[[noreturn]] void throw_failure(const graph::Function& function, const Variant& variant,
                                const runtime::Outcome& outcome) {
  if (outcome.status == runtime::out_of_memory)
    throw CallError(fmt::format("{}: out of memory", function.name));
  if (outcome.status == runtime::interrupted) rethrow_interruption();
  if (outcome.status == runtime::too_deep) {
    throw CallError(fmt::format("{}: the recursion is too deep; calls may nest {} deep, in 1 GiB of stack",
                                function.name, runtime::max_call_depth));
  }
  const tile::Failure& failure = variant.failures.at(outcome.status - 1);
  throw CallError(
      describe_failure(failure.message, failure.span, {outcome.failure_sizes, failure.message.sizes.size()}));
}

/// False if the call is for another variant. Throws if it failed.
bool has_served(const graph::Function& function, const Variant& variant, bool is_new,
                const runtime::Outcome& outcome) {
  if (outcome.status == 0) return true;
  if (outcome.status != runtime::wrong_size_class) throw_failure(function, variant, outcome);
  if (is_new) throw InternalError("a call is not in the size class that was made for it");
  return false;
}

}  // namespace

struct NativeFunction::State {
  std::shared_ptr<const graph::Function> function;
  std::string cpu;
  std::atomic<Variant*> first{nullptr};
  std::vector<std::unique_ptr<Variant>> variants{};
  std::atomic<Variant*> first_for_gpu{nullptr};
  std::vector<std::unique_ptr<GpuVariant>> gpu_variants{};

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

  bool extend(std::atomic<Variant*>& link, cuda::Gpu& gpu, const gpu::Residences& residences,
              std::span<const View> arguments, std::span<const View> results) {
    const ExampleCall call = example_of(*function, arguments, results);
    const Target device = codegen::gpu_for_capability(gpu.capability());
    cuda::require_version(cuda::driver().version, codegen::driver_needed_for(device), "this GPU");
    const std::scoped_lock lock(compiler_lock());
    if (link.load() != nullptr) return false;
    const gpu::Programs programs = gpu::lower(*function, call, residences, codegen::find_target({}), device);
    link.store(gpu_variants.emplace_back(std::make_unique<GpuVariant>(programs, gpu, residences)).get());
    ++compilation_count;
    return true;
  }
};

NativeFunction::NativeFunction(std::shared_ptr<const graph::Function> function, std::string cpu)
    : state_(new State{std::move(function), std::move(cpu)}) {}

NativeFunction::~NativeFunction() = default;

const graph::Function& NativeFunction::function() const { return *state_->function; }

void NativeFunction::run(std::span<const View> arguments, std::span<View> results,
                         std::span<runtime::Buffer> owners) {
  for (std::atomic<Variant*>* link = &state_->first;;) {
    const bool is_new = link->load() == nullptr && state_->extend(*link, arguments, results);
    Variant& variant = *link->load();
    const runtime::Outcome outcome = runtime::call(reinterpret_cast<runtime::Entry>(variant.code.entry()),
                                                   arguments.data(), results, owners);
    if (has_served(*state_->function, variant, is_new, outcome)) return;
    link = &variant.next;
  }
}

std::string NativeFunction::explain(std::span<const View> arguments, std::string_view stage) const {
  if (stage == "graph") return to_string(*state_->function);
  const ExampleCall call = example_of(*state_->function, arguments, {});
  const std::scoped_lock lock(compiler_lock());
  std::string plan;
  const tile::Program program = lower(*state_->function, call, state_->target(), &plan);
  return stage_text(
      stage, plan, [&] { return to_string(program); }, [&] { return codegen::llvm_text(program); },
      [&] { return codegen::assembly_text(program); });
}

void NativeFunction::run(const cuda::Queue& queue, const gpu::Residences& residences,
                         std::span<const View> arguments, std::span<View> results,
                         std::span<std::shared_ptr<void>> owners) {
  for (std::atomic<Variant*>* link = &state_->first_for_gpu;; link = &link->load()->next) {
    const bool is_new =
        link->load() == nullptr && state_->extend(*link, queue.gpu(), residences, arguments, results);
    const auto& variant = static_cast<const GpuVariant&>(*link->load());
    if (&variant.gpu != &queue.gpu() || variant.residences != residences) continue;
    const runtime::Outcome outcome =
        cuda::call(queue, variant.kernels, reinterpret_cast<runtime::Entry>(variant.code.entry()),
                   arguments.data(), results, owners);
    if (has_served(*state_->function, variant, is_new, outcome)) return;
  }
}

std::string NativeFunction::explain(const Target& gpu, const gpu::Residences& residences,
                                    std::span<const View> arguments, std::string_view stage) const {
  if (stage == "graph") return to_string(*state_->function);
  const ExampleCall call = example_of(*state_->function, arguments, {});
  const std::scoped_lock lock(compiler_lock());
  std::string plan;
  const gpu::Programs programs =
      gpu::lower(*state_->function, call, residences, codegen::find_target({}), gpu, &plan);
  return stage_text(
      stage, plan, [&] { return to_string(programs.device) + to_string(programs.host); },
      [&] { return codegen::gpu_llvm_text(programs.device); },
      [&] { return codegen::ptx_text(programs.device); });
}

int64_t NativeFunction::compilations() { return compilation_count; }

}  // namespace nybble
