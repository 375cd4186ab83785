#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/export.h"
#include "nybble/value.h"

namespace nybble {

namespace check {
struct Definition;
}

struct Source {
  std::string text;
  std::string name = "<source>";  // What errors call the file.
  int first_line = 1;
  bool is_saved = false;  // It comes from a saved file, where a write that nothing reads is no error.
};

/// A function of the language. It compiles on the first call with each kind of arguments.
/// Copies share the compiled code, and any number of threads may call at once.
class NYBBLE_API Kernel {
 public:
  using Bindings = std::map<std::string, Value>;
  /// Looks up a free name, or a dotted path from one such as "config.eps".
  using Resolver = std::function<std::optional<Value>(std::string_view path)>;

  explicit Kernel(std::shared_ptr<const check::Definition> definition);

  /// One `def` from a host language, which has evaluated its annotations (with "return") and defaults.
  /// Captured tensors are copied, and `resolve` is not kept. Throws `CompileError`.
  static Kernel define(Source source, const Bindings& annotations, const Bindings& defaults,
                       const Resolver& resolve);
  /// `ny.NAME`. Throws `Error` if there is none.
  static Kernel library(std::string_view name);
  /// With a prefix, its private functions that start so.
  static std::vector<std::string> library_names(std::string_view prefix = {});

  const std::string& name() const;
  const std::string& docstring() const;
  const std::vector<std::string>& parameters() const;
  /// Such as `(x: f32[m, n], eps: f32) -> f32[m, n]`. A template shows what is declared.
  const std::string& type() const;
  /// The same as a function type. A template has a hole for whatever only a call can say.
  const Type& signature() const;
  /// Such as that a case of a `match` is never reached.
  const std::vector<std::string>& warnings() const;
  /// Those declared `ny.Unique`. A call may overwrite their tensors, and return a result in the same memory.
  const std::vector<std::string>& consumed_parameters() const;
  /// The signature that these arguments give it.
  std::string type(std::span<const Argument> arguments) const;
  /// What a call would give, for a framework that traces calls before it makes them.
  struct Outline {
    Value result;  // Its tensors have their dtypes and ranks, and no elements.
    std::vector<std::vector<std::string>> shapes;  // Of those, in order, as formulas like the signature's.
  };
  Outline outline(std::span<const Argument> arguments) const;
  /// The kernel as an argument or a captured name of another.
  Constant constant() const;

  /// Runs machine code. New results are dense and unpacked, with their axes in the order that the arguments
  /// have in memory. `out` has the result's structure, with a tensor or `None` for each tensor in it; a call
  /// that fails leaves it untouched. Throws `CallError`, or `CompileError` for a fault in the body.
  Value call(std::span<const Argument> arguments, const Value& out = {}) const;
  /// The same, but a new `float4_e2m1fn` result on the CPU is packed if its rows are of even length, as
  /// PyTorch holds it.
  Value call_packing(std::span<const Argument> arguments, const Value& out = {}) const;
  /// As `call`, on the reference interpreter.
  Value interpret(std::span<const Argument> arguments, const Value& out = {}) const;
  /// One stage of compiling for these arguments, whose data is not read: "graph", "plan", "tile", "llvm" or
  /// "asm". The default is the plan and the assembly. `cpu` is an LLVM name, and need not be this machine's;
  /// or it is a GPU, such as "cuda:sm_90".
  std::string explain(std::span<const Argument> arguments, std::string_view stage = {},
                      std::string_view cpu = {}) const;
  /// Arguments for `explain` and `type`, with no data and `size` for every free size. Their keywords live as
  /// long as the kernel. Throws `CompileError`, naming a parameter that is not annotated.
  std::vector<Argument> example_arguments(int64_t size) const;

  template <class... Values>
  Value operator()(Values&&... values) const {
    return call(std::array<Argument, sizeof...(values)>{Argument{std::forward<Values>(values)}...});
  }

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// A checked source file.
class NYBBLE_API Module {
 public:
  explicit Module(std::vector<Kernel> kernels = {}) : kernels_(std::move(kernels)) {}
  /// Throws one `CompileError` with every independent error.
  static Module compile(Source source);

  /// In the order of the source.
  const std::vector<Kernel>& kernels() const { return kernels_; }
  /// Throws `Error`, listing the functions, if there is none of this name.
  const Kernel& kernel(std::string_view name) const;

  /// Its records and data types, as constants.
  const std::vector<std::pair<std::string, Value>>& classes() const { return classes_; }
  /// The definitions of those, and its aliases.
  const std::vector<std::pair<std::string, Type>>& types() const { return types_; }
  /// Throws `Error` if there is none of this name.
  const Type& type(std::string_view name) const;

 private:
  std::vector<Kernel> kernels_;
  std::vector<std::pair<std::string, Value>> classes_;
  std::vector<std::pair<std::string, Type>> types_;
};

/// What source calls as `ny.ops.NAME(x, y, attribute=1)`.
struct Operator {
  size_t inputs;
  /// The name of a relation, whose arguments are the inputs and then the result: see `nybble/solver.h`.
  std::string relation;
  /// It takes the inputs and the attributes, and is inlined. Without one the operator can only be checked.
  std::optional<Kernel> implementation{};
};
/// Throws `Error` if the name is taken, or there is no such relation.
NYBBLE_API void register_operator(const std::string& name, const Operator& definition);

}  // namespace nybble
