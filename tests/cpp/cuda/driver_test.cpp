// Holds nybble's declarations of the driver to NVIDIA's header, where that is installed.
#include "cuda/driver.h"

#include <gtest/gtest.h>

#ifdef NYBBLE_HAS_CUDA_HEADER
#include <cuda.h>

#include <type_traits>

namespace nybble::cuda {
namespace {

/// The header's type as nybble spells it: enumerations are `int`, and handles are `void*`.
template <typename T>
struct Plain {
  using Type = std::conditional_t<std::is_enum_v<T>, int, std::conditional_t<std::is_class_v<T>, void, T>>;
};
template <typename T>
struct Plain<T*> {
  using Type = typename Plain<T>::Type*;
};
template <typename Returned, typename... Parameters>
struct Plain<Returned (*)(Parameters...)> {
  using Type = typename Plain<Returned>::Type (*)(typename Plain<Parameters>::Type...);
};

#define TEXT(symbol) #symbol
#define EXPANDED(name) TEXT(name)

TEST(Driver, FunctionsHaveTheSymbolsAndTypesOfTheHeader) {
#define COMPARE(name, suffix, ...)             \
  EXPECT_STREQ(EXPANDED(name), #name #suffix); \
  EXPECT_TRUE((std::is_same_v<Plain<decltype(&::name)>::Type, Result (*)(__VA_ARGS__)>)) << #name;
  NYBBLE_CUDA_FUNCTIONS(COMPARE)
}

TEST(Driver, ConstantsAreThoseOfTheHeader) {
  EXPECT_EQ(success, CUDA_SUCCESS);
  EXPECT_EQ(error_out_of_memory, CUDA_ERROR_OUT_OF_MEMORY);
  EXPECT_EQ(error_not_ready, CUDA_ERROR_NOT_READY);
  EXPECT_EQ(attribute_capability_major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  EXPECT_EQ(attribute_capability_minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  EXPECT_EQ(capture_mode_relaxed, CU_STREAM_CAPTURE_MODE_RELAXED);
  EXPECT_EQ(capture_status_none, CU_STREAM_CAPTURE_STATUS_NONE);
  EXPECT_EQ(jit_error_log, CU_JIT_ERROR_LOG_BUFFER);
  EXPECT_EQ(jit_error_log_bytes, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES);
  EXPECT_EQ(host_memory_device_map, CU_MEMHOSTALLOC_DEVICEMAP);
  EXPECT_EQ(event_disable_timing, CU_EVENT_DISABLE_TIMING);
}

}  // namespace
}  // namespace nybble::cuda

#else

TEST(Driver, MatchesTheHeader) { GTEST_SKIP() << "cuda.h is not installed"; }

#endif
