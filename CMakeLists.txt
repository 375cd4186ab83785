cmake_minimum_required(VERSION 3.25)
project(nybble VERSION 0.1.0 LANGUAGES C CXX)

option(NYBBLE_TESTS "Build the C++ tests" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contraction would change the interpreter's bits.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
include(cmake/Components.cmake)
include(cmake/Llvm.cmake)
include(cmake/Packages.cmake)

# Imports run one way: a folder may use only those that it names here.
nybble_component(formats fmt::fmt)
nybble_component(types formats)
nybble_component(ir types)
nybble_component(syntax types)
nybble_component(check syntax ir)
nybble_component(runtime formats Threads::Threads ${CMAKE_DL_LIBS})
nybble_component(interpreter ir runtime)
nybble_component(passes ir)
nybble_component(codegen ir)
nybble_component(api check interpreter passes codegen dlpack)
nybble_component(checkpoint api nlohmann_json::nlohmann_json)
if(TARGET codegen_objects)
  target_link_libraries(codegen_objects PRIVATE llvm_static)
  target_link_libraries(codegen INTERFACE $<LINK_ONLY:llvm_static>)
endif()

include(cmake/Products.cmake)
