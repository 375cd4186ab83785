// Links one object into the process. Each has a linker of its own, so loading shares no state and no lock,
// and dropping a kernel gives all of its memory back.
#include <dlfcn.h>
#include <llvm/ExecutionEngine/RuntimeDyld.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Object/ObjectFile.h>

#include "codegen/codegen.h"
#include "nybble/error.h"

namespace nybble::codegen {

/// Generated code calls only the C library: `memcpy`, and maths that an old processor lacks.
struct LoadedCode::Resources final : llvm::SectionMemoryManager {
  // One reservation keeps the code within reach of its constants.
  Resources() : SectionMemoryManager(nullptr, /*ReserveAlloc=*/true) {}

  /// The linker does not count the table through which calls to the C library jump.
  void reserveAllocationSpace(uintptr_t code, llvm::Align code_align, uintptr_t constants,
                              llvm::Align constants_align, uintptr_t data, llvm::Align data_align) override {
    constexpr uintptr_t jump_table_bytes = 1024;
    SectionMemoryManager::reserveAllocationSpace(code, code_align, constants, constants_align,
                                                 data + jump_table_bytes, data_align);
  }

  llvm::JITSymbol findSymbol(const std::string& name) override {
    void* address = dlsym(RTLD_DEFAULT, name.c_str());
    if (address == nullptr) throw InternalError("generated code needs the symbol " + name);
    return {reinterpret_cast<uintptr_t>(address), llvm::JITSymbolFlags::Exported};
  }
};

LoadedCode::LoadedCode(const tile::Program& program) : resources_(std::make_unique<Resources>()) {
  const std::string symbol = "nybble_entry";
  const std::string code = object_code(program, symbol);
  auto object = llvm::object::ObjectFile::createObjectFile({code, symbol});
  if (!object) throw InternalError(llvm::toString(object.takeError()));
  llvm::RuntimeDyld linker(*resources_, *resources_);
  linker.loadObject(**object);
  linker.resolveRelocations();
  std::string error = linker.getErrorString().str();
  if (linker.hasError() || resources_->finalizeMemory(&error)) throw InternalError(error);
  entry_ = linker.getSymbolLocalAddress(symbol);
}

LoadedCode::~LoadedCode() = default;

}  // namespace nybble::codegen
