# Included in the build of llama-cpp-python, so that it compiles ggml for this CPU and leaves out llama.cpp.
set(LLAMA_BUILD OFF CACHE BOOL "")
set(BUILD_SHARED_LIBS ON)
set(GGML_NATIVE ON CACHE BOOL "")
set(GGML_LLAMAFILE ON CACHE BOOL "") # As llama.cpp sets it.
set(CMAKE_INSTALL_LIBDIR llama_cpp/lib)
set(CMAKE_INSTALL_INCLUDEDIR llama_cpp/include)
set(CMAKE_INSTALL_RPATH "$ORIGIN")
add_subdirectory(vendor/llama.cpp/ggml)
