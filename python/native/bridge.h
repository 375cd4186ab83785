// What the files of the extension share.
#pragma once

#include <nanobind/nanobind.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "nybble/dlpack.h"
#include "nybble/error.h"
#include "nybble/kernel.h"
#include "nybble/quantized.h"

namespace nybble::python {

namespace nb = nanobind;

/// The library whose tensors the caller uses, and so gets back.
enum class Framework : uint8_t { Other, NumPy, Torch, Jax };

/// `ny.Tensor`. It passes on its framework, so a chain of calls through FP6 ends in the caller's type.
struct HostTensor {
  Tensor tensor;
  Framework framework;
};

/// `ny.Quantized`. Its tensors own their memory.
struct HostQuantized {
  Quantized quantized;
  Framework framework;
};

/// What an instance of a `ny.Data` class holds.
struct HostData {
  Data data;
  std::optional<Framework> framework;  // Of its tensors, if it has any.
};

/// What a Python object is needed for.
enum class Role : uint8_t { Argument, Out, Capture };

/// For every call of a kernel, since compiling, a `while` loop or an `arange` can make even the smallest
/// long.
auto without_gil(const auto& work) {
  const nb::gil_scoped_release release;
  return work();
}

// errors.cpp

void bind_errors(nb::module_& module);
/// Sets Python's error from the exception being handled.
void raise_in_python() noexcept;
/// Throws the error as a `CallError` if it is one, so that the argument's name can be added.
[[noreturn]] void rethrow(nb::python_error& error);

/// The module `nybble._hooks`, where all that is rare or slow is written.
inline nb::handle hooks() {
  static nb::handle module;  // A guarded initialiser could deadlock, since importing lets go of the GIL.
  if (!module) module = nb::module_::import_("nybble._hooks").release();
  return module;
}

template <class... Arguments>
nb::object call_hook(const char* name, Arguments&&... arguments) {
  try {
    return hooks().attr(name)(std::forward<Arguments>(arguments)...);
  } catch (nb::python_error& error) {
    rethrow(error);
  }
}

// values.cpp

class Importer {
 public:
  explicit Importer(Role role) : role_(role) {}

  /// Unless `must_own`, the tensors borrow from `object`. Throws `CallError`.
  Value convert(nb::handle object, bool must_own = false, int depth = 0);
  /// That of the first tensor with one, or NumPy if there was no tensor.
  Framework framework() const { return framework_.value_or(Framework::NumPy); }
  std::optional<Framework> noted() const { return framework_; }

 private:
  Value convert_sequence(nb::handle sequence, bool must_own, int depth);
  void note(Framework framework);

  Role role_;
  std::optional<Framework> framework_;
};

/// Each item, as a kernel would capture it.
std::vector<Value> captured(nb::handle items);
/// Where `out` has a tensor, that object is the result.
nb::object to_python(const Value& value, Framework framework, nb::handle out = nb::none());
std::string_view text_of(nb::handle string);
/// A reference that any thread may drop, even after Python has shut down.
std::shared_ptr<void> owner_of(nb::handle object);
void bind_constants(nb::module_& module);

// numpy.cpp

void import_numpy();
/// A scalar is a read-only tensor of rank 0. Empty for any other object but a plain array that strides in
/// whole, native-order elements can describe.
std::optional<Tensor> from_numpy(nb::handle object, bool must_own);
/// Null if NumPy and ml_dtypes lack the dtype.
nb::object to_numpy(const Tensor& tensor);

// torch.cpp: DLPack's C exchange API.

/// Empty unless `object` is a plain tensor whose export says all there is to say of it.
std::optional<Tensor> from_torch(nb::handle object, bool must_own);
/// Null if PyTorch lacks the dtype.
nb::object to_torch(const Tensor& tensor);

// jax.cpp

/// Empty unless `object` is an array that JAX exports as it is. The tensor owns its memory.
std::optional<Tensor> from_jax(nb::handle object);
/// Null if JAX lacks the dtype, or would narrow it.
nb::object to_jax(const Tensor& tensor);

// tensors.cpp

nb::object capsule_of(DLManagedTensorVersioned* tensor);
nb::object capsule_of(DLManagedTensor* tensor);
/// Takes the tensor out of a capsule of either kind. Throws `CallError`.
Tensor tensor_of_capsule(nb::handle capsule);

// types.cpp

nb::object data_to_python(const Data& data, Framework framework);
void bind_types(nb::module_& module);

// kernels.cpp

/// Null if `object` is no kernel. A decorated function is defined on first use.
const Kernel* kernel_of(nb::handle object);

void bind_checkpoint(nb::module_& parent);
void bind_tracing(nb::module_& module);
void bind_dtypes(nb::module_& module);
void bind_tensors(nb::module_& module);
void bind_quantized(nb::module_& module);
void bind_kernels(nb::module_& module);
void bind_futhark(nb::module_& module);
void bind_rocroller(nb::module_& module);
void bind_saving(nb::module_& module);

}  // namespace nybble::python
