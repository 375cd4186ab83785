# A user's project, which the tests copy out of the checkout and build against the installed package.
cmake_minimum_required(VERSION 3.25)
project(layer LANGUAGES C CXX)

find_package(nybble 0.1 REQUIRED)
nybble_add_library(layer layer.ny ENTRIES pack linear SIZES m=5)

add_executable(program layer.cc)
target_link_libraries(program PRIVATE layer nybble::nybble)
