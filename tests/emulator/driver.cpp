// The driver's functions. Work waits on its stream until something synchronises with it, so a missing wait
// gives wrong data, and memory that is freed too soon is gone by the time it is used.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <list>
#include <mutex>
#include <utility>

#include "memory.h"
#include "ptx.h"

namespace emulator {
namespace {

enum Result : int {
  success = 0,
  invalid_value = 1,
  out_of_memory = 2,
  not_initialised = 3,
  invalid_device = 101,
  invalid_context = 201,
  invalid_ptx = 218,
  invalid_handle = 400,
  not_found = 500,
  not_ready = 600,
  launch_failed = 719,
  capture_unsupported = 900,
};

constexpr int capabilities[] = {90, 80, 100, 75};
constexpr size_t memory_bytes = size_t{1} << 30;
constexpr unsigned most_shared_bytes = 48 << 10;
constexpr int relaxed_capture = 2;

struct Refusal {
  Result result;
  std::string words;
};

void require(bool condition, Result result, const char* words) {
  if (!condition) throw Refusal{result, words};
}

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  int device;
  std::deque<Work> pending{};
  uint64_t finished = 0;
  Graph* capture = nullptr;

  void add(Work work) {
    capture != nullptr ? capture->push_back(std::move(work)) : pending.push_back(std::move(work));
  }
  uint64_t end() const { return finished + pending.size(); }

  void run_to(uint64_t position) {
    while (finished < position) {
      const Work work = std::move(pending.front());
      pending.pop_front();
      ++finished;
      work();
    }
  }
};

struct Event {
  Stream* stream = nullptr;
  uint64_t position = 0;
  Graph* capture = nullptr;
};

/// A context is its device's default stream.
struct State {
  std::recursive_mutex mutex;
  bool has_started = false;
  Memory memory;
  std::deque<Stream> streams{{0}, {1}, {2}, {3}};
  std::list<Module> modules;
  std::list<Graph> graphs;
  std::map<void*, uint64_t> mapped;
  int64_t waits = 0;
  int64_t launches = 0;
};

State& state = *new State;
thread_local std::vector<Stream*> contexts;
thread_local int capture_mode = 0;
thread_local std::string last_words;

int current_device() {
  require(!contexts.empty(), invalid_context, "no context is current");
  return contexts.back()->device;
}

Stream& stream_of(Stream* handle) {
  const int device = current_device();
  if (reinterpret_cast<uintptr_t>(handle) <= 2) return state.streams[device];
  require(handle->device == device, invalid_handle, "the stream is of another context");
  return *handle;
}

bool any_captures() {
  return std::ranges::any_of(state.streams, [](const Stream& stream) { return stream.capture != nullptr; });
}

void require_no_strict_capture() {
  current_device();
  require(capture_mode == relaxed_capture || !any_captures(), capture_unsupported,
          "not allowed during a capture");
}

uint8_t* device_bytes(uint64_t address, size_t count) {
  const auto [region, offset] = state.memory.find(address);
  return region->at(offset, count);
}

template <typename Body>
int call(Body body) {
  const std::scoped_lock lock(state.mutex);
  try {
    require(state.has_started, not_initialised, "initialization error");
    body();
    return success;
  } catch (const Refusal& refusal) {
    last_words = refusal.words;
    return refusal.result;
  } catch (const Fault& fault) {
    last_words = fault.what();
    return launch_failed;
  }
}

void load_module(Module** handle, const char* text) {
  require_no_strict_capture();
  try {
    *handle = &state.modules.emplace_back(parse(text, state.memory, current_device()));
  } catch (const Fault& fault) {
    throw Refusal{invalid_ptx, fault.what()};
  }
  const std::string& target = (*handle)->target;
  const int wanted = std::stoi(target.substr(3));
  const int present = capabilities[current_device()];
  require(target.ends_with('a') ? wanted == present : wanted <= present, invalid_ptx, "for another GPU");
}

}  // namespace
}  // namespace emulator

using namespace emulator;

#pragma GCC visibility push(default)
extern "C" {

int cuInit(unsigned flags) {
  state.has_started = flags == 0;
  return flags == 0 ? success : invalid_value;
}

int cuDriverGetVersion(int* version) {
  const char* chosen = std::getenv("EMULATED_DRIVER_VERSION");
  *version = chosen != nullptr ? std::stoi(chosen) : 13000;
  return success;
}

int cuGetErrorString(int /*result*/, const char** words) {
  *words = last_words.c_str();
  return success;
}

int cuDeviceGetCount(int* count) {
  return call([&] { *count = std::size(capabilities); });
}

int cuDeviceGet(int* device, int number) {
  return call([&] {
    require(number >= 0 && number < std::ssize(capabilities), invalid_device, "invalid device ordinal");
    *device = number;
  });
}

int cuDeviceGetAttribute(int* value, int attribute, int device) {
  return call([&] {
    require(attribute == 75 || attribute == 76, invalid_value, "unknown attribute");
    *value = attribute == 75 ? capabilities[device] / 10 : capabilities[device] % 10;
  });
}

int cuDevicePrimaryCtxRetain(Stream** context, int device) {
  return call([&] { *context = &state.streams[device]; });
}

int cuCtxPushCurrent_v2(Stream* context) {
  return call([&] { contexts.push_back(context); });
}

int cuCtxPopCurrent_v2(Stream** context) {
  return call([&] {
    *context = &stream_of(nullptr);
    contexts.pop_back();
  });
}

int cuCtxGetCurrent(Stream** context) {
  return call([&] { *context = contexts.empty() ? nullptr : contexts.back(); });
}

int cuCtxSynchronize() {
  return call([&] {
    require(!any_captures(), capture_unsupported, "not allowed during a capture");
    ++state.waits;
    for (Stream& stream : state.streams) {
      if (stream.device == current_device()) stream.run_to(stream.end());
    }
  });
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  return call([&] { std::swap(*mode, capture_mode); });
}

int cuModuleLoadDataEx(Module** module, const char* text, unsigned /*count*/, int* /*options*/,
                       void** /*values*/) {
  return call([&] { load_module(module, text); });
}

int cuModuleGetFunction(Kernel** kernel, Module* module, const char* name) {
  return call([&] {
    require(module->kernels.contains(name), not_found, "named symbol not found");
    *kernel = &module->kernels.at(name);
  });
}

int cuLaunchKernel(Kernel* kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z, unsigned threads,
                   unsigned threads_y, unsigned threads_z, unsigned shared_bytes, Stream* stream,
                   void** parameters, void** extra) {
  return call([&] {
    require(kernel->device == current_device(), invalid_handle, "the kernel is of another context");
    require(blocks_y * blocks_z * threads_y * threads_z == 1 && extra == nullptr && blocks > 0 &&
                blocks <= INT32_MAX && threads % 32 == 0 && threads <= kernel->most_threads,
            invalid_value, "invalid grid");
    require(shared_bytes <= most_shared_bytes, invalid_value, "too much shared memory");
    Launch launch{kernel, blocks, threads, shared_bytes, std::vector<uint64_t>(kernel->parameters)};
    for (size_t i = 0; i < kernel->parameters; ++i) std::memcpy(&launch.parameters[i], parameters[i], 8);
    stream_of(stream).add([launch] { run(launch, state.memory); });
    ++state.launches;
  });
}

int cuMemAlloc_v2(uint64_t* address, size_t bytes) {
  return call([&] { state.memory.create(*address = state.memory.reserve(), bytes, current_device()); });
}

/// It does not wait, as a caching allocator would not.
int cuMemFree_v2(uint64_t address) {
  return call([&] { state.memory.destroy(address); });
}

int cuMemAllocAsync(uint64_t* address, size_t bytes, Stream* stream) {
  return call([&] {
    require(bytes > 0, invalid_value, "invalid argument");
    require(state.memory.live_bytes() + bytes <= memory_bytes, out_of_memory, "out of memory");
    *address = state.memory.reserve();
    stream_of(stream).add(
        [at = *address, bytes, device = current_device()] { state.memory.create(at, bytes, device); });
  });
}

int cuMemFreeAsync(uint64_t address, Stream* stream) {
  return call([&] { stream_of(stream).add([=] { state.memory.destroy(address); }); });
}

int cuMemHostAlloc(void** pointer, size_t bytes, unsigned /*flags*/) {
  return call([&] {
    require_no_strict_capture();
    const uint64_t address = state.memory.reserve();
    *pointer = state.memory.create(address, bytes, -1).at(0, bytes);
    state.mapped[*pointer] = address;
  });
}

int cuMemHostGetDevicePointer_v2(uint64_t* address, void* pointer, unsigned flags) {
  return call([&] {
    require(flags == 0 && state.mapped.contains(pointer), invalid_value, "invalid argument");
    *address = state.mapped[pointer];
  });
}

int cuMemcpyHtoDAsync_v2(uint64_t to, const void* from, size_t bytes, Stream* stream) {
  return call([&] { stream_of(stream).add([=] { std::memcpy(device_bytes(to, bytes), from, bytes); }); });
}

int cuMemcpyDtoHAsync_v2(void* to, uint64_t from, size_t bytes, Stream* stream) {
  return call([&] { stream_of(stream).add([=] { std::memcpy(to, device_bytes(from, bytes), bytes); }); });
}

int cuMemcpyDtoDAsync_v2(uint64_t to, uint64_t from, size_t bytes, Stream* stream) {
  return call([&] {
    stream_of(stream).add([=] { std::memcpy(device_bytes(to, bytes), device_bytes(from, bytes), bytes); });
  });
}

int cuStreamCreate(Stream** stream, unsigned /*flags*/) {
  return call([&] { *stream = &state.streams.emplace_back(Stream{current_device()}); });
}

int cuStreamSynchronize(Stream* handle) {
  return call([&] {
    Stream& stream = stream_of(handle);
    require(stream.capture == nullptr, capture_unsupported, "not allowed during a capture");
    ++state.waits;
    stream.run_to(stream.end());
  });
}

int cuStreamIsCapturing(Stream* stream, int* status) {
  return call([&] { *status = stream_of(stream).capture != nullptr ? 1 : 0; });
}

int cuStreamWaitEvent(Stream* handle, Event* event, unsigned /*flags*/) {
  return call([&] {
    Stream& stream = stream_of(handle);
    require(stream.capture == event->capture, capture_unsupported, "an event from outside the capture");
    stream.add([recorded = *event] { recorded.stream->run_to(recorded.position); });
  });
}

int cuEventCreate(Event** event, unsigned /*flags*/) {
  return call([&] {
    current_device();
    *event = new Event;
  });
}

int cuEventRecord(Event* event, Stream* stream) {
  return call([&] { *event = {&stream_of(stream), stream_of(stream).end(), stream_of(stream).capture}; });
}

int cuEventQuery(Event* event) {
  return call([&] {
    require_no_strict_capture();
    if (event->capture != nullptr)
      event->capture->emplace_back([] { throw Fault("a query spoilt the capture"); });
    require(event->stream->finished >= event->position, not_ready, "device not ready");
  });
}

int cuEventDestroy_v2(Event* event) {
  return call([&] { delete event; });
}

int cuStreamBeginCapture_v2(Stream* stream, int /*mode*/) {
  return call([&] { stream_of(stream).capture = &state.graphs.emplace_back(); });
}

int cuStreamEndCapture(Stream* stream, Graph** graph) {
  return call([&] { *graph = std::exchange(stream_of(stream).capture, nullptr); });
}

int cuGraphInstantiateWithFlags(Graph** runnable, Graph* graph, unsigned long long /*flags*/) {
  return call([&] { *runnable = graph; });
}

int cuGraphLaunch(Graph* graph, Stream* stream) {
  return call([&] {
    for (const Work& work : *graph) stream_of(stream).add(work);
  });
}

// The emulator's own.
int64_t emulated_waits() { return state.waits; }
int64_t emulated_launches() { return state.launches; }
int64_t emulated_live_bytes() { return static_cast<int64_t>(state.memory.live_bytes()); }
}
#pragma GCC visibility pop
