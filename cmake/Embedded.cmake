# What `nybble build` and `nybble bindgen` copy into their output: some text, and the runtime as one relocatable
# object for each architecture that has a compiler here.
file(GLOB embedded_sources CONFIGURE_DEPENDS src/embedded/*.cpp src/runtime/*.cpp)
set(embedded_options -std=c++20 -O2 -fPIC -fvisibility=hidden -fno-exceptions -fno-rtti -fno-stack-protector
  -fno-asynchronous-unwind-tables -fno-unwind-tables -I${PROJECT_SOURCE_DIR}/src -idirafter ${DLPACK_INCLUDE_DIR})

# Makes the file available to `source` as the macro `name`, for `NYBBLE_EMBED`.
function(embed_file source name path)
  set_property(SOURCE ${source} APPEND PROPERTY COMPILE_DEFINITIONS ${name}="${path}")
  set_property(SOURCE ${source} APPEND PROPERTY OBJECT_DEPENDS ${path})
endfunction()

# The arguments after the architecture are a compiler and its options.
function(embed_runtime architecture)
  set(folder ${PROJECT_BINARY_DIR}/embedded/${architecture})
  file(MAKE_DIRECTORY ${folder})
  foreach(source IN LISTS embedded_sources)
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
    string(REPLACE / - name ${name})
    set(object ${folder}/${name}.o)
    add_custom_command(OUTPUT ${object} DEPENDS ${source} DEPFILE ${object}.d
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${ARGN} ${embedded_options} -MD -MF ${object}.d -c ${source} -o ${object})
    list(APPEND objects ${object})
  endforeach()
  add_custom_command(OUTPUT ${folder}.o DEPENDS ${objects} COMMAND ${ARGN} -r -nostdlib ${objects} -o ${folder}.o)
  embed_file(src/aot/runtime_files.cpp NYBBLE_RUNTIME_${architecture} ${folder}.o)
endfunction()

# libgcc's atomics would be one more library for a client to link.
set(options_for_aarch64 -mno-outline-atomics)
foreach(architecture x86_64 aarch64)
  if(architecture STREQUAL CMAKE_SYSTEM_PROCESSOR)
    embed_runtime(${architecture} ${CMAKE_CXX_COMPILER} ${options_for_${architecture}})
  else()
    find_program(CXX_FOR_${architecture} ${architecture}-linux-gnu-g++)
    if(CXX_FOR_${architecture})
      embed_runtime(${architecture} ${CXX_FOR_${architecture}} ${options_for_${architecture}})
    endif()
  endif()
endforeach()
embed_file(src/aot/runtime_files.cpp NYBBLE_TABLES ${PROJECT_SOURCE_DIR}/src/embedded/tables.h)
embed_file(src/futhark/bindgen.cpp NYBBLE_BINDINGS_SUPPORT ${PROJECT_SOURCE_DIR}/src/futhark/bindings_support.h)
embed_file(src/futhark/bindgen.cpp NYBBLE_STORED_VALUES ${PROJECT_SOURCE_DIR}/src/futhark/stored_values.h)
target_compile_definitions(aot_objects PRIVATE NYBBLE_VERSION="${PROJECT_VERSION}")

# Never built: it tells editors and clang-tidy how to read these files.
file(GLOB embedded_own_sources src/embedded/*.cpp)
add_library(embedded_for_tools OBJECT EXCLUDE_FROM_ALL ${embedded_own_sources})
target_include_directories(embedded_for_tools PRIVATE src)
target_link_libraries(embedded_for_tools PRIVATE dlpack)
