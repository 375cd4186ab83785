// A loaded library with one context, and the values that live in it.
#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "nybble/futhark.h"

namespace nybble::futhark {

/// One argument of a C function.
struct Word {
  Word(DType primitive, uint64_t code) : dtype(primitive), bits(code) {}
  Word(const void* pointer)
      : Word(u64, reinterpret_cast<uintptr_t>(pointer)) {}  // NOLINT: most words are these.

  void* pointer() const { return reinterpret_cast<void*>(bits); }

  DType dtype;
  uint64_t bits;
};
using Words = std::vector<Word>;

/// All but the constructor need `mutex`, since the context has one place for an error.
class Session {
 public:
  Session(Manifest description, const std::string& path, const LoadOptions& options);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session();

  /// Null if the library has no such function.
  void* find(const std::string& symbol);
  /// Each takes the context, and then these arguments.
  uint64_t invoke(const std::string& symbol, const Words& arguments);
  /// For a function that gives a status. It waits for the work, and throws `CallError`.
  void run(const std::string& symbol, const Words& arguments);
  /// Likewise for one that gives a pointer, which is null on failure.
  void* make(const std::string& symbol, const Words& arguments);

  const Manifest manifest;
  /// Whether its arrays are in memory that this process can read.
  const bool is_on_host;
  /// nybble's own libraries count references to borrowed arrays too, and return no alias of an argument.
  const bool is_nybbles;
  std::recursive_mutex mutex;

 private:
  void check_backend(const std::string& path);
  void check_symbols(const std::string& path);
  void start(const LoadOptions& options);
  void stop();
  void* fixed(std::string_view name);
  bool synchronise();
  std::string take_error();
  [[noreturn]] void fail(const std::string& symbol);

  const std::string prefix_;
  const LoadOptions options_;  // Old releases keep pointers to its strings.
  void* library_ = nullptr;
  void* config_ = nullptr;
  void* context_ = nullptr;
  std::unordered_map<std::string, void*> symbols_;
};

/// One of the library's handles, which is freed with this.
struct Held {
  Held(std::shared_ptr<Session> owner, std::string key, void* handle, bool may_have_alias)
      : session(std::move(owner)), type(std::move(key)), pointer(handle), is_shared(may_have_alias) {}
  Held(const Held&) = delete;
  Held& operator=(const Held&) = delete;
  ~Held();

  std::shared_ptr<Session> session;
  std::string type;
  void* pointer;
  /// Whether another value may share its memory, so that consuming it could change that one.
  bool is_shared;
  /// What it borrows.
  std::shared_ptr<void> memory{};
};
using HeldPtr = std::shared_ptr<Held>;

struct Handle::State {
  std::shared_ptr<Session> session;
  std::string type;
  std::string dtype;  // The true one of an array, if it is known.
  HeldPtr held;       // Null once it is dead.
  bool is_consumed = false;

  /// Throws `CallError` if it is dead.
  const HeldPtr& live() const;
};

Handle handle_of(const HeldPtr& held, std::string dtype = {});
std::string store(const Held& value);
HeldPtr restore(const std::shared_ptr<Session>& session, const std::string& type, std::string_view bytes);
/// Of any kind of array.
std::vector<int64_t> shape_of(const Held& array);
void add_numbers(Words& words, std::span<const int64_t> numbers);

}  // namespace nybble::futhark
