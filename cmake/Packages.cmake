# DLPack's header and nanobind come from Python packages: those of the active environment, or else of .venv.
if(NOT Python_EXECUTABLE AND NOT DEFINED ENV{VIRTUAL_ENV} AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python 3.10 COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS NumPy)

# Sets `variable` to the folder of a Python package, or to nothing.
function(find_python_package variable package)
  execute_process(
    COMMAND ${Python_EXECUTABLE} -c
            "import importlib.util as u; print(u.find_spec('${package}').submodule_search_locations[0])"
    OUTPUT_VARIABLE folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(${variable} ${folder} PARENT_SCOPE)
endfunction()

find_python_package(tvm_ffi_folder tvm_ffi)
find_python_package(nanobind_folder nanobind)
find_path(DLPACK_INCLUDE_DIR dlpack/dlpack.h HINTS ${tvm_ffi_folder}/include)

add_library(dlpack INTERFACE)
if(DLPACK_INCLUDE_DIR)
  target_include_directories(dlpack SYSTEM INTERFACE ${DLPACK_INCLUDE_DIR})
else()
  message(WARNING "The C++ API needs DLPack 1.3: set Python_EXECUTABLE to a Python that has apache-tvm-ffi.")
endif()
