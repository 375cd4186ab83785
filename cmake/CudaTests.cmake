# A stand-in for NVIDIA's driver, on which the tests run the PTX that nybble writes.
file(GLOB emulator_sources CONFIGURE_DEPENDS tests/emulator/*.cpp)
add_library(cuda_emulator MODULE ${emulator_sources})

find_path(CUDA_HEADER_DIR cuda.h HINTS /usr/local/cuda/include)
if(CUDA_HEADER_DIR)
  target_include_directories(cuda_test SYSTEM PRIVATE ${CUDA_HEADER_DIR})
  target_compile_definitions(cuda_test PRIVATE NYBBLE_HAS_CUDA_HEADER)
endif()
