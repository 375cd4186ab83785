// The CPU's run time still counts the buffers, inside data values too. Here each is only a handle, and the
// device's memory goes when the handle is released, reused or left at the end of the call.
#include "cuda/call.h"

#include <fmt/format.h>

#include <exception>
#include <unordered_map>
#include <utility>

#include "ir/gpu.h"
#include "nybble/error.h"
#include "runtime/block.h"

namespace nybble::cuda {
namespace {

using runtime::Context;
using runtime::Status;
using runtime::View;

class Call {
 public:
  Call(const Queue& queue, const Kernels& kernels, runtime::Entry entry)
      : queue_(queue), kernels_(kernels), entry_(entry), outer_(std::exchange(current, this)) {}
  ~Call() { current = outer_; }
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;

  runtime::Outcome run(const View* arguments, std::span<View> results,
                       std::span<std::shared_ptr<void>> owners) {
    std::vector<runtime::Buffer> handles(results.size());
    const runtime::Outcome outcome = runtime::call(enter, arguments, results, handles);
    if (error_) std::rethrow_exception(error_);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!handles[i]) continue;
      owners[i] = memory_.at(handles[i].get());
      results[i].data = owners[i].get();
    }
    return outcome;
  }

 private:
  static inline thread_local Call* current = nullptr;

  static Status enter(Context* context, const View* arguments, View* results) {
    current->host_ = *context;
    context->allocate = [](Context* self, int64_t bytes) {
      return guarded<void*>(nullptr, [&] { return current->allocate(self, bytes); });
    };
    context->make_unique = [](Context* self, void* handle, int64_t bytes) {
      return guarded<void*>(nullptr, [&] { return current->make_unique(self, handle, bytes); });
    };
    context->release = [](Context* self, void* handle) { current->release(self, handle); };
    context->parallel_for = [](Context*, runtime::Task task, const void* words, int64_t items,
                               int64_t /*work*/, int64_t shared_bytes) {
      return guarded(runtime::interrupted, [&] {
        current->submit(reinterpret_cast<intptr_t>(task), static_cast<void* const*>(words), items,
                        shared_bytes);
        return Status{0};
      });
    };
    return current->entry_(context, arguments, results);
  }

  /// No exception may pass through generated code.
  template <typename Result, typename Work>
  static Result guarded(Result on_failure, Work work) noexcept {
    try {
      return work();
    } catch (...) {
      current->error_ = std::current_exception();
      return on_failure;
    }
  }

  static bool is_shared(void* handle) { return runtime::Block::of(handle)->references > 1; }

  void* allocate(Context* context, int64_t bytes) {
    void* handle = bytes < 0 ? nullptr : host_.allocate(context, sizeof(void*));
    if (handle == nullptr) return nullptr;
    std::shared_ptr<void>& memory = memory_[handle];
    memory.reset();
    memory = queue_.allocate(bytes);
    *static_cast<void**>(handle) = memory.get();
    return handle;
  }

  void release(Context* context, void* handle) {
    if (!is_shared(handle)) memory_.erase(handle);
    host_.release(context, handle);
  }

  void* make_unique(Context* context, void* handle, int64_t bytes) {
    if (!is_shared(handle)) return handle;
    void* copy = allocate(context, bytes);
    if (copy != nullptr) queue_.copy(memory_.at(copy).get(), memory_.at(handle).get(), bytes);
    release(context, handle);
    return copy;
  }

  void submit(int64_t task, void* const* words, int64_t items, int64_t shared_bytes) const {
    if (task == gpu::fetch_task) return queue_.fetch(words[0], words[1], items);
    if (items <= 0) return;
    if (items > INT32_MAX)
      throw CallError(fmt::format("the kernel needs {} blocks, more than a GPU has", items));
    const Kernels::Kernel& kernel = kernels_.kernels[task];
    Address flag = queue_.gpu().fault_flag();
    int64_t first_fault = kernels_.first_fault;
    std::vector<void*> parameters{&flag, &first_fault};
    for (size_t i = 0; i + gpu::fault_parameters < kernel.parameters; ++i)
      parameters.push_back(static_cast<void*>(const_cast<void**>(words + i)));
    check(driver().cuLaunchKernel(kernel.handle, items, 1, 1, gpu::block_threads, 1, 1, shared_bytes,
                                  queue_.stream(), parameters.data(), nullptr),
          "launch a kernel");
  }

  const Queue& queue_;
  const Kernels& kernels_;
  const runtime::Entry entry_;
  Call* const outer_;
  Context host_{};
  std::unordered_map<void*, std::shared_ptr<void>> memory_;
  std::exception_ptr error_;
};

}  // namespace

runtime::Outcome call(const Queue& queue, const Kernels& kernels, runtime::Entry entry, const View* arguments,
                      std::span<View> results, std::span<std::shared_ptr<void>> owners) {
  return Call(queue, kernels, entry).run(arguments, results, owners);
}

}  // namespace nybble::cuda
