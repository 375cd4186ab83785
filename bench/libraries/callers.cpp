// Calls kernels as C++ and C programs do, with no Python between the calls. Each caller runs a chain, in
// which a kernel takes the results of the one before. Tensors come and go as DLPack's capsules.
#include <dlfcn.h>
#include <ffi.h>
#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdlib>
#include <deque>

#include "nybble/dlpack.h"
#include "nybble/error.h"
#include "nybble/kernel.h"

namespace {

namespace nb = nanobind;
using namespace nybble;
using Capsules = std::vector<nb::capsule>;

constexpr const char* capsule_name = "dltensor_versioned";

/// It borrows from the capsule.
DLTensor& tensor_in(const nb::capsule& capsule) {
  return static_cast<DLManagedTensorVersioned*>(capsule.data(capsule_name))->dl_tensor;
}

std::span<const Value> items_of(const Value& result) {
  const auto* tuple = result.as<Tuple>();
  return tuple != nullptr ? std::span(tuple->items) : std::span(&result, 1);
}

class ApiCaller {
 public:
  ApiCaller(const std::string& source, const std::vector<std::string>& names, Capsules inputs)
      : inputs_(std::move(inputs)) {
    const Module module = Module::compile({source});
    for (const std::string& name : names) kernels_.push_back(module.kernel(name));
    for (const nb::capsule& input : inputs_)
      arguments_.push_back({from_dlpack(tensor_in(input), 0, nullptr)});
  }

  Value call() const {
    Value result = kernels_.front().call(arguments_);
    for (const Kernel& kernel : std::span(kernels_).subspan(1)) {
      std::vector<Argument> arguments;
      for (const Value& item : items_of(result)) arguments.push_back({item});
      result = kernel.call(arguments);
    }
    return result;
  }

  /// Each must be consumed.
  Capsules results() const {
    const Value result = call();
    Capsules capsules;
    for (const Value& item : items_of(result)) capsules.emplace_back(to_dlpack(item.tensor()), capsule_name);
    return capsules;
  }

 private:
  Capsules inputs_;
  std::vector<Kernel> kernels_;
  std::vector<Argument> arguments_;
};

class LibraryCaller {
 public:
  /// `tensors` has the inputs, and then the places for each entry's results.
  LibraryCaller(const std::string& path, const std::vector<std::string>& entries,
                std::vector<Capsules> tensors)
      : library_(dlopen(path.c_str(), RTLD_NOW)), tensors_(std::move(tensors)) {
    if (library_ == nullptr) throw Error(dlerror());
    config_ = find<void*()>("futhark_context_config_new")();
    context_ = find<void*(void*)>("futhark_context_new")(config_);
    for (size_t i = 0; i < entries.size(); ++i) {
      std::vector<void*> pointers{context_};
      for (const nb::capsule& output : tensors_.at(i + 1)) {
        DLTensor& tensor = tensor_in(output);
        pointers.push_back(tensor.ndim > 0 ? &tensor : tensor.data);
      }
      for (const nb::capsule& input : tensors_[i]) pointers.push_back(&tensor_in(input));
      steps_.emplace_back(find<void()>(entries[i]), std::move(pointers));
    }
  }
  LibraryCaller(const LibraryCaller&) = delete;
  LibraryCaller& operator=(const LibraryCaller&) = delete;
  ~LibraryCaller() {
    find<void(void*)>("futhark_context_free")(context_);
    find<void(void*)>("futhark_context_config_free")(config_);
  }

  void call() {
    for (Step& step : steps_) {
      ffi_arg status = 0;
      ffi_call(&step.interface, step.entry, &status, step.addresses.data());
      if (status == 0) continue;
      const std::unique_ptr<char, decltype(&std::free)> error(
          find<char*(void*)>("futhark_context_get_error")(context_), std::free);
      throw Error(error.get());
    }
  }

  /// Each must be consumed.
  Capsules results() {
    call();
    Capsules capsules;
    for (const nb::capsule& place : tensors_.back())
      capsules.emplace_back(to_dlpack(from_dlpack(tensor_in(place), 0, nullptr), {.copy = true}),
                            capsule_name);
    return capsules;
  }

 private:
  /// An entry point, all of whose parameters are pointers.
  struct Step {
    Step(void (*function)(), std::vector<void*> arguments)
        : entry(function), pointers(std::move(arguments)), types(pointers.size(), &ffi_type_pointer) {
      for (void*& pointer : pointers) addresses.push_back(static_cast<void*>(&pointer));
      ffi_prep_cif(&interface, FFI_DEFAULT_ABI, types.size(), &ffi_type_sint, types.data());
    }

    void (*entry)();
    std::vector<void*> pointers, addresses;
    std::vector<ffi_type*> types;
    ffi_cif interface;
  };

  template <class Function>
  Function* find(const std::string& symbol) const {
    void* address = dlsym(library_, symbol.c_str());
    if (address == nullptr) throw Error("the library lacks " + symbol);
    return reinterpret_cast<Function*>(address);
  }

  void* library_;
  void* config_ = nullptr;
  void* context_ = nullptr;
  std::vector<Capsules> tensors_;
  std::deque<Step> steps_;
};

template <class Caller, class Tensors>
void bind_caller(nb::module_& module, const char* name) {
  nb::class_<Caller>(module, name)
      .def(nb::init<const std::string&, const std::vector<std::string>&, Tensors>())
      .def("results", &Caller::results)
      .def("repeat", [](Caller& caller, int64_t times) {
        for (int64_t i = 0; i < times; ++i) caller.call();
      });
}

}  // namespace

NB_MODULE(bench_callers, module) {
  bind_caller<ApiCaller, Capsules>(module, "ApiCaller");
  bind_caller<LibraryCaller, std::vector<Capsules>>(module, "LibraryCaller");
}
