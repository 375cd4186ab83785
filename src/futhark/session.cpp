#include "futhark/session.h"

#include <dlfcn.h>
#include <ffi.h>
#include <fmt/core.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "futhark/symbols.h"
#include "nybble/error.h"

namespace nybble::futhark {
namespace {

#include "futhark/stored_values.h"

ffi_type* ffi_type_of(DType primitive) {
  if (primitive == f32 || primitive == f64) return primitive == f32 ? &ffi_type_float : &ffi_type_double;
  const bool is_signed = primitive.is_signed_integer();
  switch (primitive.bytes()) {
    case 1: return is_signed ? &ffi_type_sint8 : &ffi_type_uint8;
    case 2: return is_signed ? &ffi_type_sint16 : &ffi_type_uint16;
    case 4: return is_signed ? &ffi_type_sint32 : &ffi_type_uint32;
    default: return &ffi_type_uint64;
  }
}

/// Gives the register that holds an integer or a pointer result.
uint64_t call_c(void* function, Words arguments) {
  std::vector<ffi_type*> types;
  std::vector<void*> values;
  for (Word& word : arguments) {
    types.push_back(ffi_type_of(word.dtype));
    values.push_back(&word.bits);
  }
  ffi_cif interface;
  ffi_prep_cif(&interface, FFI_DEFAULT_ABI, types.size(), &ffi_type_uint64, types.data());
  uint64_t result = 0;
  ffi_call(&interface, FFI_FN(function), &result, values.data());
  return result;
}

bool failed(uint64_t status) { return static_cast<int>(status) != 0; }

const OpaqueType& opaque_type(const Session& session, const std::string& key) {
  const OpaqueType* type = session.manifest.opaque(key);
  if (type == nullptr)
    throw CallError(fmt::format("only an opaque type is stored, and the library has none called {:?}", key));
  return *type;
}

}  // namespace

Session::Session(Manifest description, const std::string& path, const LoadOptions& options)
    : manifest(std::move(description)),
      is_on_host(hardware_of(manifest) != Hardware::Device),
      is_nybbles(manifest.is_built_by_nybble()),
      prefix_(manifest.prefix()),
      options_(options) {
  if (hardware_of(manifest) == Hardware::NotNative)
    throw FileError(fmt::format("{}: a library for the backend {:?} cannot be loaded into a process", path,
                                manifest.backend));
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored))
    throw FileError(fmt::format("{}: there is no such file", path));
  // All of Futhark's libraries export the same names.
  library_ = dlopen(std::filesystem::absolute(path).c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library_ == nullptr)
    throw FileError(
        fmt::format("{}: it is not a shared library that this machine can load: {}", path, dlerror()));
  try {
    check_symbols(path);
    check_backend(path);
    start(options_);
  } catch (const Error&) {
    stop();
    throw;
  }
}

Session::~Session() { stop(); }

void Session::stop() {
  if (context_ != nullptr) call_c(fixed("context_sync"), {context_});
  if (context_ != nullptr) call_c(fixed("context_free"), {context_});
  if (config_ != nullptr) call_c(fixed("context_config_free"), {config_});
  dlclose(library_);
}

void* Session::find(const std::string& symbol) {
  const auto [known, is_new] = symbols_.try_emplace(symbol);
  if (is_new) known->second = dlsym(library_, symbol.c_str());
  return known->second;
}

void* Session::fixed(std::string_view name) { return find(fmt::format("{}_{}", prefix_, name)); }

void Session::check_symbols(const std::string& path) {
  std::vector<std::string> symbols = symbols_of(manifest);
  for (const char* name : {"config_new", "config_free", "new", "free", "sync", "get_error"})
    symbols.push_back(fmt::format("{}_context_{}", prefix_, name));
  for (const std::string& symbol : symbols) {
    if (find(symbol) == nullptr)
      throw FileError(
          fmt::format("{}: the library lacks the function {}, so this is not its manifest", path, symbol));
  }
}

/// A raw array of a device's library, read as the host's, would crash.
void Session::check_backend(const std::string& path) {
  const Hardware found = fixed("context_config_set_device") != nullptr        ? Hardware::Device
                         : fixed("context_config_set_num_threads") != nullptr ? Hardware::Cores
                                                                              : Hardware::OneCore;
  if (found == hardware_of(manifest)) return;
  throw FileError(fmt::format("{}: the manifest is for the backend {:?}, but the library is for {}", path,
                              manifest.backend,
                              found == Hardware::Device  ? "a GPU's"
                              : found == Hardware::Cores ? R"("multicore" or "ispc")"
                                                         : R"("c")"));
}

void Session::start(const LoadOptions& options) {
  const auto setter = [&](std::string_view name) {
    void* function = fixed(name);
    if (function == nullptr)
      throw CallError(fmt::format("an option needs {}_{}, which the library lacks", prefix_, name));
    return function;
  };
  const Word threads(i32, options.threads);
  config_ = reinterpret_cast<void*>(call_c(fixed("context_config_new"), {}));
  if (config_ == nullptr) throw CallError("the library could not make a configuration");
  if (options.threads != 0 && !is_nybbles)
    call_c(setter("context_config_set_num_threads"), {config_, threads});
  if (!options.device.empty()) call_c(setter("context_config_set_device"), {config_, options.device.c_str()});
  if (!options.cache_file.empty())
    call_c(setter("context_config_set_cache_file"), {config_, options.cache_file.c_str()});
  for (const auto& [name, value] : options.tuning) {
    if (failed(call_c(setter("context_config_set_tuning_param"), {config_, name.c_str(), {u64, value}})))
      throw CallError(fmt::format("the library has no tuning parameter {:?}", name));
  }
  context_ = reinterpret_cast<void*>(call_c(fixed("context_new"), {config_}));
  // A start that fails still gives a context.
  const std::string error = context_ != nullptr ? take_error() : "out of memory";
  if (!error.empty()) throw CallError("the library could not start: " + error);
  if (options.threads != 0 && is_nybbles)
    call_c(setter("context_set_thread_pool"), {context_, threads, nullptr, nullptr});
}

std::string Session::take_error() {
  char* text = reinterpret_cast<char*>(call_c(fixed("context_get_error"), {context_}));
  std::string error = text != nullptr ? text : "";
  std::free(text);
  return error.erase(error.find_last_not_of(" \n") + 1);
}

void Session::fail(const std::string& symbol) {
  const std::string error = take_error();
  throw CallError(error.empty() ? symbol + " failed" : error);
}

uint64_t Session::invoke(const std::string& symbol, const Words& arguments) {
  Words all{context_};
  all.insert(all.end(), arguments.begin(), arguments.end());
  return call_c(find(symbol), std::move(all));
}

/// nybble's libraries leave no work pending.
bool Session::synchronise() { return is_nybbles || !failed(call_c(fixed("context_sync"), {context_})); }

void Session::run(const std::string& symbol, const Words& arguments) {
  if (failed(invoke(symbol, arguments)) || !synchronise()) fail(symbol);
}

void* Session::make(const std::string& symbol, const Words& arguments) {
  const uint64_t result = invoke(symbol, arguments);
  if (result == 0 || !synchronise()) fail(symbol);
  return reinterpret_cast<void*>(result);
}

Held::~Held() {
  const std::scoped_lock lock(session->mutex);
  const ArrayType* array = session->manifest.array(type);
  session->invoke(array != nullptr ? array->free : session->manifest.opaque(type)->free, {pointer});
}

const HeldPtr& Handle::State::live() const {
  if (!held)
    throw CallError(fmt::format("this {} has been {}", type, is_consumed ? "consumed by a call" : "freed"));
  return held;
}

Handle handle_of(const HeldPtr& held, std::string dtype) {
  return Handle(
      std::make_shared<Handle::State>(Handle::State{held->session, held->type, std::move(dtype), held}));
}

std::string store(const Held& value) {
  const std::string& symbol = opaque_type(*value.session, value.type).store;
  size_t size = 0;
  value.session->run(symbol, {value.pointer, nullptr, &size});
  std::string bytes(size, '\0');
  void* place = bytes.data();
  value.session->run(symbol, {value.pointer, static_cast<const void*>(&place), &size});
  return bytes;
}

HeldPtr restore(const std::shared_ptr<Session>& session, const std::string& type, std::string_view bytes) {
  const OpaqueType& functions = opaque_type(*session, type);
  const std::string padded = padded_for_restore(bytes);
  const auto refusal = [&] {
    return CallError(fmt::format("these {} bytes are cut short, or are not a stored {}", bytes.size(), type));
  };
  if (padded.empty()) throw refusal();
  HeldPtr held;
  try {
    held = std::make_shared<Held>(session, type, session->make(functions.restore, {padded.data()}), false);
  } catch (const CallError&) {
    throw refusal();
  }
  size_t size = 0;
  session->run(functions.store, {held->pointer, nullptr, &size});
  if (size != bytes.size()) throw refusal();
  return held;
}

std::vector<int64_t> shape_of(const Held& array) {
  const ArrayType* plain = array.session->manifest.array(array.type);
  const OpaqueType* opaque = array.session->manifest.opaque(array.type);
  if (plain == nullptr && !opaque->array) throw CallError(fmt::format("{} is not an array", array.type));
  const auto* shape = reinterpret_cast<const int64_t*>(
      array.session->invoke(plain != nullptr ? plain->shape : opaque->array->shape, {array.pointer}));
  return {shape, shape + (plain != nullptr ? plain->rank : opaque->array->rank)};
}

void add_numbers(Words& words, std::span<const int64_t> numbers) {
  for (const int64_t number : numbers) words.emplace_back(i64, number);
}

}  // namespace nybble::futhark
