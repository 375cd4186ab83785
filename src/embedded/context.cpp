#include "embedded/context.h"

#include <dlfcn.h>

#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <new>
#include <utility>

#include "runtime/buffer.h"

namespace nybble::embedded {
namespace {

/// A freed handle is not reused before this many others have been freed.
constexpr int64_t quarantine = 1024;

void* context_new() {
  // The pool's threads run this code for as long as the process lasts, so it must never be unloaded.
  if (Dl_info self; dladdr(&quarantine, &self) != 0)
    dlopen(self.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  void* memory = std::malloc(sizeof(Context));
  return memory != nullptr ? new (memory) Context : nullptr;
}

void context_free(void* context) {
  if (context != nullptr) Context::of(context).~Context();
  std::free(context);
}

char* report(void* /*context*/) {
  const runtime::BufferCounts counts = runtime::buffer_counts();
  char* text = nullptr;
  const int length = asprintf(&text,
                              R"({"instruction_set":"%s","memory":{"live":%)" PRId64 R"(,"cached":%)" PRId64
                              R"(},"events":[]})",
                              instruction_set(), counts.live_bytes, counts.cached_bytes);
  return length >= 0 ? text : nullptr;
}

void set_threads(void* context, int count, decltype(runtime::HostPool::run) run, void* pool) {
  Context::of(context).threads = count > 0 ? runtime::HostPool{count, run, pool} : runtime::HostPool{};
}

void empty(Handle& handle) {
  for (int leaf = 0; handle.type != nullptr && leaf < handle.type->leaf_count; leaf++)
    handle.cells[leaf].release();
  std::free(std::exchange(handle.cells, nullptr));
  handle.type = nullptr;
}

}  // namespace

Context::~Context() {
  while (Handle* handle = newest_) {
    newest_ = handle->older;
    empty(*handle);
    std::free(handle);
  }
  std::free(error_);
}

Code Context::fail(Code code, const char* format, ...) {  // NOLINT(modernize-avoid-variadic-functions)
  const std::scoped_lock lock(mutex_);
  if (error_ != nullptr) return code;
  va_list arguments;
  va_start(arguments, format);
  if (vasprintf(&error_, format, arguments) < 0) error_ = nullptr;
  va_end(arguments);
  return code;
}

char* Context::take_error() {
  const std::scoped_lock lock(mutex_);
  return std::exchange(error_, nullptr);
}

Handle* Context::make(const nybble_type& type, const Cell* cells) {
  auto* copies = static_cast<Cell*>(std::malloc((type.leaf_count + 1) * sizeof(Cell)));
  Handle* handle = nullptr;
  if (copies != nullptr) {
    const std::scoped_lock lock(mutex_);
    if (free_count_ > quarantine) {
      free_count_--;
      handle = std::exchange(first_free_, first_free_->next_free);
    } else if (handle = static_cast<Handle*>(std::malloc(sizeof(Handle))); handle != nullptr) {
      handle->older = std::exchange(newest_, handle);
    }
  }
  if (handle == nullptr) {
    std::free(copies);
    no_memory();
    return nullptr;
  }
  for (int leaf = 0; leaf < type.leaf_count; leaf++) copies[leaf] = cells[leaf].shared();
  *handle = {.type = &type, .context = this, .cells = copies, .older = handle->older};
  return handle;
}

Handle* Context::open(const nybble_type& type, const void* pointer, bool may_be_consumed) {
  auto* handle = static_cast<Handle*>(const_cast<void*>(pointer));
  const char* fault = handle == nullptr                         ? "a null pointer"
                      : handle->context != this                 ? "a value of another context"
                      : handle->type == nullptr                 ? "a value that has been freed"
                      : handle->type != &type                   ? handle->type->name
                      : handle->is_consumed && !may_be_consumed ? "a value that a call has consumed"
                                                                : nullptr;
  if (fault == nullptr) return handle;
  fail(program_error, "expected %s, but got %s", type.name, fault);
  return nullptr;
}

void Context::retire(Handle* handle) {
  empty(*handle);
  const std::scoped_lock lock(mutex_);
  (free_count_++ > 0 ? last_free_->next_free : first_free_) = handle;
  last_free_ = handle;
}

}  // namespace nybble::embedded

using namespace nybble::embedded;

extern "C" [[gnu::used]] constinit const nybble_services nybble_runtime{
    // Nothing in a configuration bears on this runtime.
    .config_new = [] { return std::malloc(1); },
    .config_free = [](void* config) { std::free(config); },
    .context_new = context_new,
    .context_free = context_free,
    .take_error = [](void* context) { return Context::of(context).take_error(); },
    .report = report,
    .clear_caches = nybble::runtime::release_cached_buffers,
    .set_threads = set_threads,
    .instruction_set = instruction_set,
    .array_new = array_new,
    .array_values = array_values,
    .array_data = array_data,
    .array_shape = array_shape,
    .array_index = array_index,
    .release = release,
    .record_new = record_new,
    .project = project,
    .construct = construct,
    .variant = variant,
    .destruct = destruct,
    .store = store,
    .restore = restore,
    .call = call,
    .call_dlpack = call_dlpack,
};
