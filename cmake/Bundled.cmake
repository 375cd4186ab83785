# What libnybble carries in itself, so that it needs only the C and C++ libraries of the system.
find_library(YAML_ARCHIVE NAMES libyaml.a yaml REQUIRED)
find_library(FFI_ARCHIVE NAMES libffi_pic.a libffi.a ffi REQUIRED)
set(ZLIB_USE_STATIC_LIBS ON)

file(GLOB bundled_sources CONFIGURE_DEPENDS src/bundled/*.cpp)
add_library(bundled STATIC ${bundled_sources})
target_link_libraries(bundled PRIVATE fmt::fmt)
target_link_options(bundled INTERFACE LINKER:--wrap=arc4random,--undefined=__wrap_arc4random)
