# LLVM is linked statically, so that its symbols can be hidden from other users of LLVM in the process.
find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
llvm_map_components_to_libnames(llvm_libraries
  ExecutionEngine RuntimeDyld ScalarOpts X86CodeGen X86Desc X86Info AArch64CodeGen AArch64Desc AArch64Info
  NVPTXCodeGen NVPTXDesc NVPTXInfo)

get_target_property(support_libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
if(TARGET zstd::libzstd_static)
  list(TRANSFORM support_libraries REPLACE libzstd_shared libzstd_static)
endif()
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${support_libraries}")

add_library(llvm_static INTERFACE)
target_include_directories(llvm_static SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS})
target_link_libraries(llvm_static INTERFACE ${llvm_libraries})
