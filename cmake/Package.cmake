# The CMake package. It lies inside the Python package, so that `pip install` and `cmake --install` both give it.
include(CMakePackageConfigHelpers)
write_basic_package_version_file(nybbleConfigVersion.cmake COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)

install(FILES cmake/nybbleConfig.cmake ${PROJECT_BINARY_DIR}/nybbleConfigVersion.cmake DESTINATION nybble/cmake)
install(DIRECTORY include/nybble DESTINATION nybble/include)
install(FILES ${DLPACK_INCLUDE_DIR}/dlpack/dlpack.h DESTINATION nybble/include/dlpack)
