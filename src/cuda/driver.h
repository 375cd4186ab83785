// The part of NVIDIA's driver that nybble calls, found when it is first needed.
//
// Building needs no CUDA toolkit, so the declarations are here. Where `cuda.h` is installed, a test holds
// each function and constant to it.
#pragma once

#include <cstddef>
#include <string_view>

namespace nybble::cuda {

using Result = int;
using Address = unsigned long long;

/// Each function's name in the header, the suffix of its symbol, and its parameters. Handles are `void*`.
#define NYBBLE_CUDA_FUNCTIONS(FUNCTION)                                                                   \
  FUNCTION(cuInit, , unsigned)                                                                            \
  FUNCTION(cuDriverGetVersion, , int*)                                                                    \
  FUNCTION(cuGetErrorString, , Result, const char**)                                                      \
  FUNCTION(cuDeviceGetCount, , int*)                                                                      \
  FUNCTION(cuDeviceGet, , int*, int)                                                                      \
  FUNCTION(cuDeviceGetAttribute, , int*, int, int)                                                        \
  FUNCTION(cuDevicePrimaryCtxRetain, , void**, int)                                                       \
  FUNCTION(cuCtxPushCurrent, _v2, void*)                                                                  \
  FUNCTION(cuCtxPopCurrent, _v2, void**)                                                                  \
  FUNCTION(cuCtxSynchronize, )                                                                            \
  FUNCTION(cuThreadExchangeStreamCaptureMode, , int*)                                                     \
  FUNCTION(cuModuleLoadDataEx, , void**, const void*, unsigned, int*, void**)                             \
  FUNCTION(cuModuleGetFunction, , void**, void*, const char*)                                             \
  FUNCTION(cuLaunchKernel, , void*, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, \
           void*, void**, void**)                                                                         \
  FUNCTION(cuMemAllocAsync, , Address*, size_t, void*)                                                    \
  FUNCTION(cuMemFreeAsync, , Address, void*)                                                              \
  FUNCTION(cuMemHostAlloc, , void**, size_t, unsigned)                                                    \
  FUNCTION(cuMemHostGetDevicePointer, _v2, Address*, void*, unsigned)                                     \
  FUNCTION(cuMemcpyHtoDAsync, _v2, Address, const void*, size_t, void*)                                   \
  FUNCTION(cuMemcpyDtoHAsync, _v2, void*, Address, size_t, void*)                                         \
  FUNCTION(cuMemcpyDtoDAsync, _v2, Address, Address, size_t, void*)                                       \
  FUNCTION(cuStreamSynchronize, , void*)                                                                  \
  FUNCTION(cuStreamIsCapturing, , void*, int*)                                                            \
  FUNCTION(cuStreamWaitEvent, , void*, void*, unsigned)                                                   \
  FUNCTION(cuEventCreate, , void**, unsigned)                                                             \
  FUNCTION(cuEventRecord, , void*, void*)                                                                 \
  FUNCTION(cuEventQuery, , void*)                                                                         \
  FUNCTION(cuEventDestroy, _v2, void*)

constexpr Result success = 0;
constexpr Result error_out_of_memory = 2;
constexpr Result error_not_ready = 600;
constexpr int attribute_capability_major = 75;
constexpr int attribute_capability_minor = 76;
constexpr int capture_mode_relaxed = 2;
constexpr int capture_status_none = 0;
constexpr int jit_error_log = 5;
constexpr int jit_error_log_bytes = 6;
constexpr unsigned host_memory_device_map = 2;
constexpr unsigned event_disable_timing = 2;

struct Driver {
#define NYBBLE_DECLARE(name, suffix, ...) Result (*name)(__VA_ARGS__);  // NOLINT(bugprone-macro-parentheses)
  NYBBLE_CUDA_FUNCTIONS(NYBBLE_DECLARE)
#undef NYBBLE_DECLARE
  int version;
};

/// `libcuda.so.1`, or the library that `NYBBLE_CUDA_DRIVER` names. Throws `CallError` if it is missing, too
/// old or unable to start; the next call tries again.
const Driver& driver();

/// Throws `CallError` unless the driver is of this version or later.
void require_version(int found, int needed, std::string_view for_what);

/// Throws `CallError`, with the driver's words, unless the result is success.
void check(Result result, std::string_view action);

}  // namespace nybble::cuda
