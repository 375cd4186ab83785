// Calls any library that has Futhark's C API, whether Futhark or nybble built it. See docs/futhark.md.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "nybble/export.h"
#include "nybble/futhark_manifest.h"
#include "nybble/value.h"

namespace nybble::futhark {

class Datum;
class Session;

/// A tuple, a record, or the elements of an array of opaque values.
struct Record {
  std::vector<Datum> items;
  std::vector<std::string> fields{};  // Empty where the items go by position.
  std::string name{};                 // Of a result's type.
};

/// A value of a sum type.
struct Variant {
  std::string name;
  std::vector<Datum> payload;
};

/// A tensor that an entry which consumes it may overwrite. Any other is copied first.
struct Donated {
  Tensor tensor;
};

/// A value that stays inside the library, which it keeps loaded. Copies are the same handle.
/// All but `type` and `free` throw `CallError` once it has been freed, or consumed by a call.
class NYBBLE_API Handle {
 public:
  struct State;
  explicit Handle(std::shared_ptr<State> state) : state_(std::move(state)) {}

  const std::string& type() const;
  /// As a call would have returned it. A type with no structure in the manifest gives a handle again.
  Datum value() const;
  /// Of an opaque value, for `Library::restore`.
  std::string store() const;
  /// At once, rather than with the last copy. A second time does nothing.
  void free() const;

  // For an array of opaque values or of records.
  std::vector<int64_t> shape() const;
  Datum at(std::span<const int64_t> index) const;
  void set(std::span<const int64_t> index, const Datum& element) const;

  State& state() const { return *state_; }

 private:
  std::shared_ptr<State> state_;
};

/// What entries take and return. A `Value` is a number, a tensor, a `Quantized`, or (going in) a `Tuple`.
class Datum {
 public:
  using Form = std::variant<Value, Record, Variant, Donated, Handle>;

  template <class T>
    requires(!std::same_as<std::remove_cvref_t<T>, Datum>) && std::constructible_from<Form, T>
  Datum(T&& value) : form_(std::forward<T>(value)) {}  // NOLINT: arguments convert, as in Python.

  /// Null if it is something else.
  template <class T>
  const T* as() const {
    return std::get_if<T>(&form_);
  }
  const Form& form() const { return form_; }

  /// These throw `CallError` if it is something else.
  NYBBLE_API const Value& value() const;
  const Tensor& tensor() const { return value().tensor(); }
  NYBBLE_API const Datum& field(std::string_view name) const;
  NYBBLE_API const Datum& operator[](size_t position) const;

  NYBBLE_API std::string description() const;

 private:
  Form form_;
};

struct LoadOptions {
  int threads = 0;       // For `multicore`, `ispc` and nybble's libraries. 0 is the library's default.
  std::string device{};  // For `cuda`, `hip` and `opencl`: part of a name, or "#k".
  std::string cache_file{};
  std::map<std::string, size_t> tuning{};
};

enum class Results : uint8_t {
  Native,   // Tensors, records and variants, as far as the manifest shows the structure.
  Handles,  // All but scalars stay in the library.
};

/// A loaded library and one context of it. Copies share both. Threads may call at once, and then take turns.
class NYBBLE_API Library {
 public:
  /// With no `library_path`, it is `libSTEM.so` or `STEM.so` beside the manifest. Throws `FileError`.
  static Library load(const std::string& manifest_path, const std::string& library_path = {},
                      const LoadOptions& options = {});

  const Manifest& manifest() const;

  /// Several outputs come as a tuple. Throws `CallError`.
  Datum call(const std::string& entry, std::span<const Datum> arguments,
             Results results = Results::Native) const;
  template <class... Arguments>
  Datum operator()(const std::string& entry, Arguments&&... arguments) const {
    return call(entry, std::vector<Datum>{Datum(std::forward<Arguments>(arguments))...});
  }

  /// Copies a value into the library once, for many calls. `type` is a key of the manifest.
  Handle hold(const std::string& type, const Datum& value) const;
  /// Throws `CallError` for bytes that are cut short, or are of another type.
  Handle restore(const std::string& type, std::string_view bytes) const;

 private:
  explicit Library(std::shared_ptr<Session> session) : session_(std::move(session)) {}

  std::shared_ptr<Session> session_;
};

/// One C++20 header for the manifest's library, in the namespace `futhark::NAME`. Throws `Error`.
NYBBLE_API std::string cpp_bindings(const Manifest& manifest, const std::string& name);

}  // namespace nybble::futhark
