// One GPU, and what nybble keeps on it for the life of the process.
#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "cuda/driver.h"

namespace nybble::cuda {

class Gpu {
 public:
  /// Throws `CallError` if there is no driver, or no such device.
  static Gpu& numbered(int number);
  /// Those that have been asked for.
  static std::vector<Gpu*> in_use();

  /// While it lives, the GPU's primary context is this thread's.
  class Scope {
   public:
    explicit Scope(const Gpu& gpu);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    int capture_mode_ = capture_mode_relaxed;
  };

  int number() const { return number_; }
  /// `10 * major + minor`.
  int capability() const { return capability_; }

  /// The module's kernels, in order. Equal texts share a module, and none is unloaded: a CUDA graph may hold
  /// it.
  std::vector<void*> load(const std::string& ptx, const std::vector<std::string>& names);

  /// A kernel reports `messages[status - 1]` by storing the result plus `status` at `fault_flag()`.
  int64_t add_faults(const std::vector<std::string>& messages);
  Address fault_flag() const { return fault_flag_on_device_; }
  /// Throws the `CallError` of a fault that a finished kernel met, once.
  void raise_fault();

  /// Drops the owner once what is now on the stream has run.
  void release_after(void* stream, std::shared_ptr<void> owner);
  /// Drops those whose time has come.
  void release_finished();

  /// Waits for every stream, and raises any fault.
  void synchronize();

 private:
  explicit Gpu(int number);

  struct Release {
    void* stream;
    void* event;  // Null while the stream is being captured, since a graph would take the event for its own.
    std::shared_ptr<void> owner;
  };

  int number_;
  int capability_;
  void* context_ = nullptr;
  /// Host memory that the device can write, so reading it costs no call.
  int64_t* fault_flag_ = nullptr;
  Address fault_flag_on_device_ = 0;

  std::mutex mutex_;
  std::map<std::string, void*> modules_;
  std::vector<std::string> faults_;
  std::deque<Release> releases_;
};

// These need a `Gpu::Scope`.
bool is_capturing(void* stream);
void* record_event(void* stream);

}  // namespace nybble::cuda
