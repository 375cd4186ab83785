# For find_package(nybble). It gives the library nybble::nybble, the program nybble::cli, and nybble_add_library.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH nybble_PACKAGE_FOLDER)

if(NOT TARGET nybble::nybble)
  add_library(nybble::headers INTERFACE IMPORTED)
  set_target_properties(nybble::headers PROPERTIES INTERFACE_INCLUDE_DIRECTORIES ${nybble_PACKAGE_FOLDER}/include)

  add_library(nybble::nybble SHARED IMPORTED)
  set_target_properties(nybble::nybble PROPERTIES
    IMPORTED_LOCATION ${nybble_PACKAGE_FOLDER}/libnybble.so
    IMPORTED_SONAME libnybble.so
    INTERFACE_LINK_LIBRARIES nybble::headers
    INTERFACE_COMPILE_FEATURES cxx_std_20)

  add_executable(nybble::cli IMPORTED)
  set_target_properties(nybble::cli PROPERTIES IMPORTED_LOCATION ${nybble_PACKAGE_FOLDER}/nybble)
endif()

# nybble_add_library(NAME FILE [STATIC | SHARED] [PREFIX prefix] [ENTRIES name...] [SIZES m=8,k=4096...])
#
# Makes a library target of a kernel file. What links it can include NAME.h, NAME_dlpack.h and NAME.hpp, and does
# not link nybble. The project must have C among its languages.
function(nybble_add_library name source)
  cmake_parse_arguments(PARSE_ARGV 2 given "STATIC;SHARED" "PREFIX" "ENTRIES;SIZES")
  if(given_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "nybble_add_library does not take ${given_UNPARSED_ARGUMENTS}")
  endif()
  if(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "nybble_add_library needs C among the project's languages")
  endif()
  cmake_path(ABSOLUTE_PATH source)
  list(TRANSFORM given_ENTRIES PREPEND --entry=)
  list(TRANSFORM given_SIZES PREPEND --sizes=)
  list(TRANSFORM given_PREFIX PREPEND --prefix=)
  set(kind "")
  if(given_STATIC)
    set(kind STATIC)
  elseif(given_SHARED)
    set(kind SHARED)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.nybble)
  set(stem ${folder}/${name})
  add_custom_command(
    OUTPUT ${stem}.c ${stem}.h ${stem}_dlpack.h ${stem}.hpp ${stem}.json
    COMMAND nybble::cli c --library ${source} -o ${stem} --target ${CMAKE_SYSTEM_PROCESSOR}
            ${given_PREFIX} ${given_ENTRIES} ${given_SIZES}
    DEPENDS ${source} $<TARGET_FILE:nybble::cli> $<TARGET_FILE:nybble::nybble>
    VERBATIM)
  add_library(${name} ${kind} ${stem}.c)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET default)
  target_include_directories(${name} PUBLIC $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${name} PUBLIC $<BUILD_INTERFACE:nybble::headers> m pthread ${CMAKE_DL_LIBS})
endfunction()
