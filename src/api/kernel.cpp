#include "nybble/kernel.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <mutex>

#include "api/data_types.h"
#include "api/destinations.h"
#include "api/devices.h"
#include "api/instance_cache.h"
#include "api/interruption.h"
#include "api/known.h"
#include "api/pairs.h"
#include "check/declaration.h"
#include "interpreter/interpreter.h"
#include "nybble/declaration.h"
#include "nybble/error.h"
#include "runtime/float_mode.h"
#include "runtime/object.h"

namespace nybble {
namespace {

SourceFile file_of(Source source) {
  return {std::move(source.name), std::move(source.text), source.first_line};
}

std::map<std::string, check::Known> known_bindings(const Kernel::Bindings& bindings) {
  std::map<std::string, check::Known> known;
  for (const auto& [name, value] : bindings) known.emplace(name, known_constant(value));
  return known;
}

enum class Engine : uint8_t { Native, Packing, Interpreter };

/// What every use of a kernel with arguments starts from.
struct Call {
  Call(InstanceCache& cache, const check::Callable& function, std::span<const Argument> arguments)
      : leaves(arguments, arena), instance(cache.get(function, arguments, leaves)) {}

  Value run(Engine engine, const Value& out) {
    const check::Instance& checked = instance.checked();
    const bool packs = engine == Engine::Packing && instance.packing() != nullptr && out.is_none() &&
                       !uses_gpu(leaves, std::nullopt);
    NativeFunction& native = packs ? *instance.packing() : instance.native();
    const std::vector<graph::Value>& values = native.function().body.results;
    size_t count = values.size();
    std::pmr::vector<runtime::View> views(count, &arena);
    std::pmr::vector<runtime::Buffer> owners(count, &arena);

    if (!checked.data_leaves.empty() || !checked.consumed_leaves.empty()) replace_arguments(out);
    std::optional<Destinations> destinations;
    if (!out.is_none()) destinations.emplace(out, checked, leaves, arena);
    // A function of compile-time values alone, such as `finfo`, is not worth machine code.
    const bool has_work = count > 0 || !checked.function->body.nodes.empty();
    if (has_work && uses_gpu(leaves, destinations)) return run_on_gpu(engine, views, destinations);
    if (engine != Engine::Interpreter && has_work) {
      if (destinations) destinations->offer(views);
      native.run(leaves.views, views, owners);
    } else {
      interpret(*checked.function, leaves.views, views, owners);
    }

    const std::span<const DType> dtypes = instance.result_dtypes();
    std::pmr::vector<Tensor> results(&arena);
    results.reserve(count);
    for (size_t i = 0; i < count; i++) {
      const bool is_complex = i < dtypes.size() && dtypes[i].kind() == DTypeKind::Complex;
      const DType dtype = is_complex ? dtypes[i] : native.function().type(values[i]).dtype;
      results.push_back(tensor_of(dtype, views[i], owner_of(views[i], std::move(owners[i]))));
    }
    if (packs) view_as_pairs(*checked.function, results);
    return finish(results, destinations);
  }

  Value run_on_gpu(Engine engine, std::span<runtime::View> views,
                   const std::optional<Destinations>& destinations) {
    const graph::Function& function = *instance.checked().function;
    if (engine == Engine::Interpreter)
      throw CallError(function.name + "(): the interpreter runs on the CPU; move the tensors there");
    const auto is_routine = [](const graph::Node& node) { return node.is<graph::Routine>(); };
    if (!instance.checked().consumed_leaves.empty() || std::ranges::any_of(function.body.nodes, is_routine) ||
        std::ranges::count(function.types, graph::object, &graph::TensorType::dtype) > 0) {
      throw CallError(function.name +
                      "(): data values, stored functions, recursion and ny.Unique run only on the CPU; move "
                      "the tensors there");
    }
    const CallPlace place = place_call(function, leaves, destinations);
    const cuda::Queue queue(place.device);
    const JoinedStreams streams(queue, place.mixes_streams);
    std::vector<std::shared_ptr<void>> owners(views.size());
    if (destinations) destinations->offer(views);
    instance.native().run(queue, place.residences, leaves.views, views, owners);
    std::vector<Tensor> results;
    for (size_t i = 0; i < views.size(); i++)
      results.push_back(tensor_of(instance.result_dtypes()[i], views[i], std::move(owners[i]), place.device));
    return finish(results, destinations);
  }

  Value finish(std::span<Tensor> results, const std::optional<Destinations>& destinations) {
    if (destinations) destinations->fill(results);
    auto next = results.begin();
    return value_of(
        instance.checked().result, [&](const check::TensorArgument&) { return std::move(*next++); },
        [&](const Type& type) { return Data(with_known_sizes(type), next++->owner()); });
  }

  /// Data whose numbers must be converted, and consumed tensors that may not be overwritten, are copied.
  void replace_arguments(const Value& out) {
    for (const auto& [leaf, type] : instance.checked().data_leaves) {
      const Data& given = leaves.values[leaf]->data();
      if (!given.object())
        throw CallError(fmt::format("this {} has a type, but no value", given.type().to_string()));
      leaves.views[leaf].data = lenders.emplace_back(nullptr, converted(given, type).object()).second.get();
    }
    for (const size_t leaf : instance.checked().consumed_leaves) {
      const Tensor& given = leaves.values[leaf]->tensor();
      const Tensor own = may_be_overwritten(leaves, leaf, out) ? given : given.copy();
      describe_tensor(own, leaves.views[leaf]);
      lenders.emplace_back(own.data(), own.owner());
    }
  }

  std::shared_ptr<void> owner_of(const runtime::View& result, runtime::Buffer buffer) const {
    if (result.is_object) return runtime::ObjectPtr(static_cast<runtime::Object*>(result.data));
    for (const auto& [data, owner] : lenders) {
      if (!buffer && data == result.data) return owner;
    }
    return buffer;
  }

  Type with_known_sizes(const Type& type) {
    return types::map_parts(
        type, [&](const Type& part) { return with_known_sizes(part); },
        [&](const Size& size) -> types::Axis {
          if (!size.constant() && !sizes) {
            std::vector<std::span<const int64_t>> shapes;
            for (const runtime::View& view : leaves.views) shapes.emplace_back(view.shape, view.rank);
            sizes = graph::entry_sizes(*instance.checked().function, shapes);
          }
          return size.constant() ? size : Size(graph::value_of(size, *sizes));
        });
  }

  runtime::IeeeMode mode;  // The checker folds constants, so it too needs the default mode.
  Arena arena;
  Leaves leaves;
  const CachedInstance& instance;
  /// What keeps each replaced argument alive, with the address of a consumed one.
  std::vector<std::pair<void*, std::shared_ptr<void>>> lenders;
  std::optional<SizeValues> sizes;
};

}  // namespace

struct Kernel::State {
  check::Callable function;
  InstanceCache instances;
  std::once_flag is_described;
  check::Description description;

  /// Not at once, because finding the signature checks the body.
  const check::Description& described() {
    std::call_once(is_described, [&] { description = check::describe(function); });
    return description;
  }
};

Kernel::Kernel(check::Callable definition) : state_(std::make_shared<State>()) {
  state_->function = std::move(definition);
}

Kernel Kernel::define(Source source, const Bindings& annotations, const Bindings& defaults,
                      const Resolver& resolve) {
  runtime::IeeeMode mode;
  auto resolve_known = [&](std::string_view path) -> std::optional<check::Known> {
    if (std::optional<Value> value = resolve(path)) return known_constant(*value);
    return std::nullopt;
  };
  const bool is_saved = source.is_saved;
  return Kernel(check::define_function(file_of(std::move(source)), known_bindings(annotations),
                                       known_bindings(defaults), resolve_known, is_saved));
}

Kernel Kernel::library(std::string_view name) {
  runtime::IeeeMode mode;
  if (check::Callable function = check::library_function(name)) return Kernel(std::move(function));
  throw Error(fmt::format("nybble has no function '{}'", name));
}

std::vector<std::string> Kernel::library_names(std::string_view prefix) {
  runtime::IeeeMode mode;
  return check::library_names(prefix);
}

const std::string& Kernel::name() const { return state_->described().name; }
const std::string& Kernel::docstring() const { return state_->described().docstring; }
const std::vector<std::string>& Kernel::parameters() const { return state_->described().parameters; }
const std::string& Kernel::type() const { return state_->described().signature; }

const Type& Kernel::signature() const { return state_->described().type.value(); }
const std::vector<std::string>& Kernel::warnings() const { return state_->described().warnings; }
const std::vector<std::string>& Kernel::consumed_parameters() const {
  return check::consumed_parameters(state_->function);
}

std::string Kernel::type(std::span<const Argument> arguments) const {
  return Call(state_->instances, state_->function, arguments).instance.checked().signature;
}

Kernel::Outline Kernel::outline(std::span<const Argument> arguments) const {
  const Call call(state_->instances, state_->function, arguments);
  const check::Instance& checked = call.instance.checked();
  Outline outline;
  outline.result = value_of(checked.result, [&](const check::TensorArgument& tensor) {
    std::vector<std::string> sizes;
    const graph::Value result = checked.function->body.results.at(outline.shapes.size());
    for (const Size& size : checked.function->type(result).shape) sizes.push_back(size.to_string());
    if (tensor.dtype.kind() == DTypeKind::Complex) sizes.pop_back();
    outline.shapes.push_back(sizes);
    return Tensor::empty(tensor.dtype, std::vector<int64_t>(sizes.size()));
  });
  return outline;
}

Constant Kernel::constant() const {
  return Constant(std::make_shared<const check::Known>(check::Known{state_->function}));
}

Value Kernel::call(std::span<const Argument> arguments, const Value& out) const {
  return Call(state_->instances, state_->function, arguments).run(Engine::Native, out);
}

Value Kernel::call_packing(std::span<const Argument> arguments, const Value& out) const {
  return Call(state_->instances, state_->function, arguments).run(Engine::Packing, out);
}

Value Kernel::interpret(std::span<const Argument> arguments, const Value& out) const {
  try {
    return Call(state_->instances, state_->function, arguments).run(Engine::Interpreter, out);
  } catch (const CallError&) {
    rethrow_interruption();
    throw;
  }
}

std::string Kernel::explain(std::span<const Argument> arguments, std::string_view stage,
                            std::string_view cpu) const {
  Call call(state_->instances, state_->function, arguments);
  const std::shared_ptr<const graph::Function>& function = call.instance.checked().function;
  if (const std::optional<Target> gpu = gpu_to_explain(*function, call.leaves, cpu))
    return NativeFunction(function).explain(*gpu, imagine_on_gpu(*function, call.leaves).residences,
                                            call.leaves.views, stage);
  return NativeFunction(function, std::string(cpu)).explain(call.leaves.views, stage);
}

std::vector<Argument> Kernel::example_arguments(int64_t size) const {
  auto without_data = [](const check::TensorArgument& type) {
    return Tensor(type.dtype, nullptr, type.shape);
  };
  std::vector<Argument> arguments;
  for (const auto& [keyword, value] : check::example_arguments(state_->function, size)) {
    auto parameter = std::ranges::find(parameters(), keyword);
    arguments.push_back(
        {value_of(value, without_data), parameter == parameters().end() ? std::string_view() : *parameter});
  }
  return arguments;
}

Module Module::compile(Source source) {
  runtime::IeeeMode mode;
  Module module;
  const bool is_saved = source.is_saved;
  check::Module checked = check::check_module(file_of(std::move(source)), is_saved);
  for (auto& [name, function] : checked.functions) module.kernels_.emplace_back(std::move(function));
  for (const auto& [name, known] : checked.classes) module.classes_.emplace_back(name, value_of(known, {}));
  module.types_ = std::move(checked.types);
  return module;
}

const Type& Module::type(std::string_view name) const {
  const auto found = std::ranges::find(types_, name, &std::pair<std::string, Type>::first);
  if (found == types_.end()) throw Error(fmt::format("the source defines no type '{}'", name));
  return found->second;
}

std::string declaration_of(const Kernel& kernel) {
  return check::declaration(std::get<check::Callable>(kernel.constant().known().value));
}

void register_operator(const std::string& name, const Operator& definition) {
  check::CustomOperator custom{definition.inputs, definition.relation, nullptr};
  if (definition.implementation)
    custom.implementation = std::get<check::Callable>(definition.implementation->constant().known().value);
  check::register_operator(name, std::move(custom));
}

const Kernel& Module::kernel(std::string_view name) const {
  std::vector<std::string_view> names;
  for (const Kernel& kernel : kernels_) {
    if (kernel.name() == name) return kernel;
    names.push_back(kernel.name());
  }
  if (names.empty()) throw Error(fmt::format("there is no function '{}': the source defines none", name));
  throw Error(fmt::format("there is no function '{}'; the source defines {}", name, fmt::join(names, ", ")));
}

}  // namespace nybble
