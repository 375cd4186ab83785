# What users get: libnybble, the `nybble` program and the Python package. The build's python/nybble folder is
# laid out as the installed package is, so PYTHONPATH=build/python imports it.
set(package_folder ${PROJECT_BINARY_DIR}/python/nybble)
set(CMAKE_LINK_DEPENDS_NO_SHARED ON)

add_library(nybble SHARED $<TARGET_OBJECTS:api_objects>)
target_include_directories(nybble PUBLIC include)
# `bundled` comes before the system's fmt, which is then not needed.
target_link_libraries(nybble PUBLIC dlpack PRIVATE bundled ${nybble_components})
# All objects go in, since archives would leave out what only users call.
foreach(component IN LISTS nybble_components)
  if(NOT component STREQUAL api)
    target_sources(nybble PRIVATE $<TARGET_OBJECTS:${component}_objects>)
  endif()
endforeach()
# It is never unloaded, because the pool's threads run its code.
target_link_options(nybble PRIVATE LINKER:-z,nodelete)
target_link_options(nybble PRIVATE LINKER:--exclude-libs,ALL,--gc-sections,--as-needed,-Bsymbolic-functions)
set_target_properties(nybble PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package_folder})
install(TARGETS nybble LIBRARY DESTINATION nybble)

set(CMAKE_INSTALL_RPATH $ORIGIN)

file(GLOB cli_sources CONFIGURE_DEPENDS src/cli/*.cpp)
if(cli_sources)
  find_package(CLI11 REQUIRED)
  add_executable(nybble_cli ${cli_sources})
  target_include_directories(nybble_cli PRIVATE src)
  target_compile_definitions(nybble_cli PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")
  target_link_libraries(nybble_cli PRIVATE nybble CLI11::CLI11 fmt::fmt-header-only)
  set_target_properties(nybble_cli PROPERTIES OUTPUT_NAME nybble)
  install(TARGETS nybble_cli RUNTIME DESTINATION nybble)
endif()

file(GLOB native_sources CONFIGURE_DEPENDS python/native/*.cpp)
if(native_sources AND nanobind_folder AND Python_NumPy_FOUND)
  find_package(nanobind CONFIG REQUIRED HINTS ${nanobind_folder}/cmake)
  nanobind_add_module(nybble_python NOMINSIZE NB_SUPPRESS_WARNINGS ${native_sources})
  target_link_libraries(nybble_python PRIVATE nybble Python::NumPy)
  set_target_properties(nybble_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package_folder})
  install(TARGETS nybble_python LIBRARY DESTINATION nybble)
  install(FILES python/nybble_command.py DESTINATION .)

  if(NYBBLE_TESTS)
    nanobind_add_module(bench_callers NOMINSIZE NB_SUPPRESS_WARNINGS bench/libraries/callers.cpp)
    target_link_libraries(bench_callers PRIVATE nybble ${FFI_ARCHIVE} ${CMAKE_DL_LIBS})
    set_target_properties(bench_callers PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/python)
  endif()

  file(GLOB python_sources CONFIGURE_DEPENDS python/nybble/*.py python/nybble/*.pyi python/nybble/py.typed)
  file(MAKE_DIRECTORY ${package_folder})
  foreach(source IN LISTS python_sources)
    cmake_path(GET source FILENAME name)
    file(CREATE_LINK ${source} ${package_folder}/${name} SYMBOLIC)
  endforeach()
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/python/nybble_command.py ${package_folder}/../nybble_command.py SYMBOLIC)
  file(CREATE_LINK ${PROJECT_BINARY_DIR}/nybble ${package_folder}/nybble SYMBOLIC)
else()
  message(STATUS "Skipping the Python package: set Python_EXECUTABLE to a Python that has nanobind and NumPy.")
endif()

if(NYBBLE_TESTS)
  # g++ brings LeakSanitizer, which needs no other code to be rebuilt.
  add_executable(leaks_test tests/cpp/leaks/leaks.cpp)
  target_link_libraries(leaks_test PRIVATE lsan nybble)
  add_test(NAME leaks COMMAND leaks_test)
endif()
