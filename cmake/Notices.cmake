# The licence notices of all that the products link or embed, from the packages that they were built with.
if(SKBUILD_METADATA_DIR)
  set(notices_folder ${SKBUILD_METADATA_DIR}/licenses)
else()
  set(notices_folder nybble/licenses)
endif()

function(install_notice name pattern)
  file(GLOB found ${pattern} ${ARGN})
  if(found)
    list(GET found 0 path)
    file(REAL_PATH ${path} path)
    install(FILES ${path} DESTINATION ${notices_folder} RENAME ${name}.txt)
  else()
    message(WARNING "The licence notice of ${name} is not at ${pattern}. Add it before you distribute this build.")
  endif()
endfunction()

install_notice(LLVM /usr/share/doc/llvm-22-dev/copyright)
install_notice(Apache-2.0 /usr/share/common-licenses/Apache-2.0) # LLVM's notice refers to it.
install_notice(CLI11 /usr/share/doc/libcli11-dev/copyright)
install_notice(fmt /usr/share/doc/libfmt-dev/copyright)
install_notice(libffi /usr/share/doc/libffi-dev/copyright)
install_notice(libyaml /usr/share/doc/libyaml-dev/copyright)
install_notice(nlohmann-json /usr/share/doc/nlohmann-json3-dev/copyright)
install_notice(zlib /usr/share/doc/zlib1g-dev/copyright)
install_notice(zstd /usr/share/doc/libzstd-dev/copyright)
install_notice(DLPack ${tvm_ffi_folder}/../apache_tvm_ffi-*.dist-info/licenses/LICENSE)
install_notice(DLPack-NOTICE ${tvm_ffi_folder}/../apache_tvm_ffi-*.dist-info/licenses/NOTICE)

if(TARGET nybble_python)
  find_python_package(numpy_folder numpy)
  install_notice(NumPy ${numpy_folder}/../numpy-*.dist-info/licenses/LICENSE.txt
                 ${numpy_folder}/../numpy-*.dist-info/LICENSE.txt) # Its place in older releases.
  install_notice(nanobind ${nanobind_folder}/../nanobind-*.dist-info/licenses/LICENSE)
  # nanobind embeds this table, whose notice is only at the top of its header.
  file(READ ${nanobind_folder}/ext/robin_map/include/tsl/robin_map.h header)
  string(REGEX REPLACE "#ifndef.*" "" notice "${header}")
  file(WRITE ${PROJECT_BINARY_DIR}/generated/robin-map.txt "${notice}")
  install_notice(robin-map ${PROJECT_BINARY_DIR}/generated/robin-map.txt)
endif()
