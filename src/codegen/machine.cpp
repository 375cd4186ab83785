#include "codegen/machine.h"

#include <fmt/format.h>
#include <llvm/MC/MCSubtargetInfo.h>
#include <llvm/MC/TargetRegistry.h>
#include <llvm/Support/CommandLine.h>
#include <llvm/Support/ErrorHandling.h>
#include <llvm/Support/TargetSelect.h>
#include <llvm/Target/TargetMachine.h>
#include <llvm/TargetParser/Host.h>
#include <llvm/TargetParser/SubtargetFeature.h>
#include <llvm/TargetParser/X86TargetParser.h>

#include <map>
#include <memory>
#include <tuple>

#include "codegen/codegen.h"
#include "nybble/error.h"

namespace nybble::codegen {
namespace {

using Family = Target::Family;

llvm::Triple triple_of(Family family) {
  llvm::Triple triple(llvm::sys::getProcessTriple());
  triple.setArch(family == Family::X86 ? llvm::Triple::x86_64 : llvm::Triple::aarch64);
  return triple;
}

Family host_family() {
  return llvm::Triple(llvm::sys::getProcessTriple()).isX86() ? Family::X86 : Family::Arm;
}

const llvm::Target& back_end(Family family) {
  [[maybe_unused]] static const bool is_registered = [] {
    LLVMInitializeX86TargetInfo();
    LLVMInitializeX86Target();
    LLVMInitializeX86TargetMC();
    LLVMInitializeX86AsmPrinter();
    LLVMInitializeAArch64TargetInfo();
    LLVMInitializeAArch64Target();
    LLVMInitializeAArch64TargetMC();
    LLVMInitializeAArch64AsmPrinter();
    // Strength reduction gives each register of a vector its own pointer in every loop of a nest, and the
    // schedulers pull register tiles apart. Both spill, and without them compiling takes a third less time.
    const char* options[] = {"nybble", "-disable-lsr", "-disable-post-ra", "-enable-misched=false",
                             "-pre-RA-sched=source"};
    llvm::cl::ParseCommandLineOptions(std::size(options), options);
    // A fault of the back end's would end the process. Its frames have no cleanups, so a throw only leaks.
    llvm::install_fatal_error_handler(
        [](void*, const char* reason, bool) { throw InternalError(fmt::format("LLVM failed: {}", reason)); });
    return true;
  }();
  std::string error;
  const llvm::Target* found = llvm::TargetRegistry::lookupTarget(triple_of(family), error);
  if (found == nullptr) throw InternalError(error);
  return *found;
}

const llvm::MCSubtargetInfo* describe(const Target& target) {
  return machine_for(target).getMCSubtargetInfo();
}

const llvm::StringMap<bool>& host_features() {
  static const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
  return features;
}

Target host_target() {
  llvm::SubtargetFeatures features;
  for (const auto& feature : host_features()) features.AddFeature(feature.first(), feature.second);
  return {
      .family = host_family(), .cpu = llvm::sys::getHostCPUName().str(), .features = features.getString()};
}

Target named_target(std::string_view cpu) {
  if (cpu == "aarch64") return {.family = Family::Arm, .cpu = "generic"};
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) != llvm::X86::CK_None)
    return {.cpu = std::string(cpu)};
  if (describe({.family = Family::Arm})->isCPUStringValid(cpu))
    return {.family = Family::Arm, .cpu = std::string(cpu)};
  throw Error(
      fmt::format("unknown CPU '{}'; use an LLVM name, such as x86-64, x86-64-v3, x86-64-v4, znver4, aarch64 "
                  "or neoverse-v1",
                  cpu));
}

}  // namespace

Target find_target(std::string_view cpu, std::string_view features) {
  static const Target host = host_target();
  Target target = cpu.empty() || cpu == "native" ? host : named_target(cpu);
  if (!features.empty()) target.features = features;
  if (target.family == Family::Arm) {
    target.converts_f16 = target.fuses = true;
    target.registers = 32;
    return target;
  }
  const auto* description = describe(target);
  target.converts_f16 = description->checkFeatures("+f16c");
  target.fuses = description->checkFeatures("+fma");
  const bool is_zen = target.cpu.starts_with("znver");
  target.prefetches_to_first = is_zen;
  if (description->checkFeatures("+avx512f,+avx512bw,+avx512vl,+avx512dq")) {
    target.vector_bytes = 64;
    target.masked_bytes = 1;
    target.gathers = true;
    target.registers = 32;
    target.adds_quads = description->checkFeatures("+avx512vnni");
    target.adds_halves = is_zen && description->checkFeatures("+avx512bf16");
    target.permutes_bytes = description->checkFeatures("+avx512vbmi");
  } else if (description->checkFeatures("+avx2")) {
    target.vector_bytes = 32;
    target.masked_bytes = 4;
    target.gathers = description->checkFeatures("+fast-gather");
    target.adds_quads = description->checkFeatures("+avxvnni");
  }
  return target;
}

bool runs_here(const Target& target) {
  if (target.family != host_family()) return false;
  if (!target.features.empty()) return true;
  const auto* description = describe(target);
  for (const auto& feature : host_features()) {
    if (!feature.second && description->checkFeatures("+" + feature.first().str())) return false;
  }
  return true;
}

llvm::TargetMachine& machine_for(const Target& target) {
  thread_local std::map<std::tuple<Family, std::string, std::string>, std::unique_ptr<llvm::TargetMachine>>
      machines;
  std::unique_ptr<llvm::TargetMachine>& machine = machines[{target.family, target.cpu, target.features}];
  if (!machine) {
    llvm::TargetOptions options;
    options.AllowFPOpFusion = llvm::FPOpFusion::Strict;
    machine.reset(back_end(target.family)
                      .createTargetMachine(triple_of(target.family), target.cpu, target.features, options,
                                           llvm::Reloc::PIC_, llvm::CodeModel::Small,
                                           llvm::CodeGenOptLevel::Default));
  }
  return *machine;
}

}  // namespace nybble::codegen
