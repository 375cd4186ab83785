#include "cuda/gpu.h"

#include <fmt/format.h>

#include <atomic>

#include "nybble/error.h"

namespace nybble::cuda {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<int, Gpu*> gpus;
};

/// Never destroyed, since a tensor may be freed while the process exits.
Registry& registry() {
  static Registry& made = *new Registry;
  return made;
}

}  // namespace

Gpu& Gpu::numbered(int number) {
  const std::scoped_lock lock(registry().mutex);
  const auto found = registry().gpus.find(number);
  return *(found != registry().gpus.end() ? found : registry().gpus.emplace(number, new Gpu(number)).first)
              ->second;
}

std::vector<Gpu*> Gpu::in_use() {
  const std::scoped_lock lock(registry().mutex);
  std::vector<Gpu*> gpus;
  for (const auto& [number, gpu] : registry().gpus) gpus.push_back(gpu);
  return gpus;
}

Gpu::Gpu(int number) : number_(number) {
  const Driver& api = driver();
  int count = 0;
  check(api.cuDeviceGetCount(&count), "count the devices");
  if (number < 0 || number >= count)
    throw CallError(fmt::format("there is no device 'cuda:{}': the driver has {}", number, count));
  int device = 0;
  int major = 0;
  int minor = 0;
  check(api.cuDeviceGet(&device, number), "find the device");
  check(api.cuDeviceGetAttribute(&major, attribute_capability_major, device), "describe the device");
  check(api.cuDeviceGetAttribute(&minor, attribute_capability_minor, device), "describe the device");
  capability_ = 10 * major + minor;
  check(api.cuDevicePrimaryCtxRetain(&context_, device), "open the device");

  const Scope scope(*this);
  void* flag = nullptr;
  check(api.cuMemHostAlloc(&flag, sizeof *fault_flag_, host_memory_device_map), "allocate host memory");
  check(api.cuMemHostGetDevicePointer(&fault_flag_on_device_, flag, 0), "map host memory");
  fault_flag_ = new (flag) int64_t{0};
}

// While any stream is being captured, the driver by default refuses calls that a graph would not replay, such
// as loading a module. None of nybble's needs replaying.
Gpu::Scope::Scope(const Gpu& gpu) {
  check(driver().cuCtxPushCurrent(gpu.context_), "enter the device's context");
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
}

Gpu::Scope::~Scope() {
  void* context = nullptr;
  driver().cuThreadExchangeStreamCaptureMode(&capture_mode_);
  driver().cuCtxPopCurrent(&context);
}

std::vector<void*> Gpu::load(const std::string& ptx, const std::vector<std::string>& names) {
  if (names.empty()) return {};
  const Scope scope(*this);
  const std::scoped_lock lock(mutex_);
  auto found = modules_.find(ptx);
  if (found == modules_.end()) {
    char log[1024] = "";
    int options[] = {jit_error_log, jit_error_log_bytes};
    void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
    void* module = nullptr;
    const Result result =
        driver().cuModuleLoadDataEx(&module, ptx.c_str(), std::size(options), options, values);
    check(result, log[0] == '\0' ? "load a kernel" : fmt::format("load a kernel ({})", log));
    found = modules_.emplace(ptx, module).first;
  }
  std::vector<void*> kernels;
  for (const std::string& name : names)
    check(driver().cuModuleGetFunction(&kernels.emplace_back(), found->second, name.c_str()),
          "load a kernel");
  return kernels;
}

int64_t Gpu::add_faults(const std::vector<std::string>& messages) {
  const std::scoped_lock lock(mutex_);
  faults_.insert(faults_.end(), messages.begin(), messages.end());
  return std::ssize(faults_) - std::ssize(messages);
}

void Gpu::raise_fault() {
  const std::atomic_ref flag(*fault_flag_);
  const int64_t fault = flag.load() == 0 ? 0 : flag.exchange(0);
  if (fault == 0) return;
  const std::scoped_lock lock(mutex_);
  throw CallError(fmt::format("{} (met by an earlier call on cuda:{})", faults_.at(fault - 1), number_));
}

void Gpu::release_after(void* stream, std::shared_ptr<void> owner) {
  const Scope scope(*this);
  void* event = is_capturing(stream) ? nullptr : record_event(stream);
  const std::scoped_lock lock(mutex_);
  releases_.push_back({stream, event, std::move(owner)});
}

void Gpu::release_finished() {
  // An owner's deleter may take Python's lock or come back here, so they go after the mutex is free.
  std::vector<std::shared_ptr<void>> finished;
  const std::scoped_lock lock(mutex_);
  if (releases_.empty()) return;
  const Scope scope(*this);
  for (; !releases_.empty(); releases_.pop_front()) {
    auto& [stream, event, owner] = releases_.front();
    const bool was_captured = event == nullptr;
    if (was_captured && is_capturing(stream)) return;
    if (was_captured) event = record_event(stream);
    if (driver().cuEventQuery(event) == error_not_ready) return;
    driver().cuEventDestroy(event);
    finished.push_back(std::move(owner));
  }
}

void Gpu::synchronize() {
  const Scope scope(*this);
  check(driver().cuCtxSynchronize(), "finish its work");
  release_finished();
  raise_fault();
}

bool is_capturing(void* stream) {
  int status = capture_status_none;
  check(driver().cuStreamIsCapturing(stream, &status), "ask about the stream");
  return status != capture_status_none;
}

void* record_event(void* stream) {
  void* event = nullptr;
  check(driver().cuEventCreate(&event, event_disable_timing), "make an event");
  const Result result = driver().cuEventRecord(event, stream);
  if (result != success) driver().cuEventDestroy(event);
  check(result, "record an event");
  return event;
}

}  // namespace nybble::cuda
