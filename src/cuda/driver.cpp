#include "cuda/driver.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <cstdlib>

#include "nybble/error.h"

namespace nybble::cuda {
namespace {

/// It reads PTX 7.8, and has every function that nybble calls.
constexpr int oldest_version = 11080;

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

void check_with(const Driver& functions, Result result, std::string_view action) {
  if (result == success) return;
  const char* words = nullptr;
  functions.cuGetErrorString(result, &words);
  throw CallError(fmt::format("CUDA could not {}: {} (error {})", action,
                              words != nullptr ? words : "unknown error", result));
}

Driver load() {
  const char* chosen = std::getenv("NYBBLE_CUDA_DRIVER");
  const char* path = chosen != nullptr && *chosen != '\0' ? chosen : "libcuda.so.1";
  void* library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) throw CallError(fmt::format("CUDA tensors need NVIDIA's driver: {}", dlerror()));
  const auto find = [&]<typename Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (function == nullptr)
      throw CallError(fmt::format("{} is not NVIDIA's driver: it lacks {}", path, symbol));
  };

  Driver functions{};
  find(functions.cuGetErrorString, "cuGetErrorString");
  find(functions.cuDriverGetVersion, "cuDriverGetVersion");
  check_with(functions, functions.cuDriverGetVersion(&functions.version), "tell its version");
  require_version(functions.version, oldest_version, "nybble");
#define NYBBLE_FIND(name, suffix, ...) find(functions.name, #name #suffix);
  NYBBLE_CUDA_FUNCTIONS(NYBBLE_FIND)
#undef NYBBLE_FIND
  check_with(functions, functions.cuInit(0), "start");
  return functions;
}

}  // namespace

const Driver& driver() {
  static const Driver functions = load();
  return functions;
}

void require_version(int found, int needed, std::string_view for_what) {
  if (found >= needed) return;
  throw CallError(fmt::format("NVIDIA's driver is for CUDA {}, and {} needs {} or later; update it",
                              version_text(found), for_what, version_text(needed)));
}

void check(Result result, std::string_view action) { check_with(driver(), result, action); }

}  // namespace nybble::cuda
