#include "codegen/objects.h"

#include <fmt/core.h>
#include <llvm/Object/ArchiveWriter.h>
#include <llvm/Object/ELFObjectFile.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "nybble/error.h"

namespace nybble::codegen {
namespace {

namespace elf = llvm::ELF;
using llvm::object::ELFRelocationRef;
using llvm::object::ELFSectionRef;
using llvm::object::ELFSymbolRef;

template <class T>
T checked(llvm::Expected<T> value) {
  if (!value) throw InternalError(llvm::toString(value.takeError()));
  return std::move(*value);
}

/// Where the section's bytes go. Empty if a running program does not need them.
std::string_view home_of(const ELFSectionRef& section) {
  const uint64_t flags = section.getFlags();
  const bool is_zeros = section.getType() == elf::SHT_NOBITS;
  if ((flags & elf::SHF_ALLOC) == 0 || section.getType() == elf::SHT_NOTE ||
      checked(section.getName()) == ".eh_frame")
    return {};
  if (section.getType() == elf::SHT_INIT_ARRAY) return R"(.init_array,"aw")";
  if ((flags & elf::SHF_TLS) != 0) return is_zeros ? R"(.tbss,"awT",%nobits)" : R"(.tdata,"awT",%progbits)";
  if ((flags & elf::SHF_EXECINSTR) != 0) return ".text";
  return (flags & elf::SHF_WRITE) == 0 ? ".rodata" : is_zeros ? ".bss" : ".data";
}

void write_bytes(std::string& text, std::string_view bytes) {
  constexpr size_t words_a_line = 8;
  const size_t words = bytes.size() / 8;
  for (size_t i = 0; i < words; ++i) {
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + 8 * i, 8);
    const bool ends_line = (i + 1) % words_a_line == 0 || i + 1 == words;
    text += fmt::format("{}{:#x}{}", i % words_a_line == 0 ? ".8byte " : "", word, ends_line ? '\n' : ',');
  }
  for (const unsigned char byte : bytes.substr(8 * words)) text += fmt::format(".byte {}\n", byte);
}

}  // namespace

void Directives::add(std::string_view object, std::string_view entry, const std::string& name) {
  const auto file = checked(llvm::object::ObjectFile::createELFObjectFile({object, name}));
  std::set<uint64_t> relocated;
  for (const ELFSectionRef section : file->sections()) {
    if (!section.relocations().empty()) relocated.insert(checked(section.getRelocatedSection())->getIndex());
  }

  std::map<uint64_t, std::string> labels;
  for (const ELFSectionRef section : file->sections()) {
    const std::string_view home = home_of(section);
    if (home.empty()) continue;
    std::string& label = labels[section.getIndex()] = fmt::format(".L{}.{}", name, section.getIndex());
    const size_t alignment = section.getAlignment().value();
    const std::string_view contents = section.isBSS() ? llvm::StringRef() : checked(section.getContents());
    if (home == ".rodata" && !relocated.contains(section.getIndex())) {
      const auto [first, is_new] = constants_.try_emplace({alignment, std::string(contents)}, label);
      label = first->second;
      if (!is_new) continue;
    }
    text_ += fmt::format(".pushsection {}\n.balign {}\n{}:\n", home, alignment, label);
    write_bytes(text_, contents);
    if (section.getSize() > contents.size()) text_ += fmt::format(".zero {}\n", section.getSize());
    text_ += ".popsection\n";
    bytes_ += contents.size();
  }

  // Functions keep a name and a size, for profilers and debuggers.
  std::map<llvm::object::SymbolRef, std::string> symbols;
  for (const ELFSymbolRef symbol : file->symbols()) {
    const auto section = checked(symbol.getSection());
    const std::string own = checked(symbol.getName()).str();
    if (section == file->section_end()) symbols[symbol] = own;
    if (section == file->section_end() || !labels.contains(section->getIndex())) continue;
    const bool is_function = symbol.getELFType() == elf::STT_FUNC;
    const bool is_thread_local = symbol.getELFType() == elf::STT_TLS;
    const std::string id = own == entry ? name
                                        : fmt::format("{}{}.{}{}", is_function || is_thread_local ? "" : ".L",
                                                      name, is_function ? own + "." : "s", symbols.size());
    text_ += fmt::format(".set {}, {}+{}\n", id, labels[section->getIndex()], checked(symbol.getValue()));
    if (own == entry) text_ += fmt::format(".globl {0}\n.hidden {0}\n", id);
    if (is_function) text_ += fmt::format(".type {0}, %function\n.size {0}, {1}\n", id, symbol.getSize());
    if (is_thread_local) text_ += fmt::format(".type {}, %tls_object\n", id);
    symbols[symbol] = id;
  }

  for (const ELFSectionRef section : file->sections()) {
    if (section.relocations().empty()) continue;
    const ELFSectionRef place = *checked(section.getRelocatedSection());
    if (!labels.contains(place.getIndex())) continue;
    text_ += fmt::format(".pushsection {}\n", home_of(place));
    for (const ELFRelocationRef relocation : section.relocations()) {
      llvm::SmallString<32> type;
      relocation.getTypeName(type);
      text_ +=
          fmt::format(".reloc {}+{}, {}, {}{:+}\n", labels[place.getIndex()], relocation.getOffset(),
                      type.c_str(), symbols.at(*relocation.getSymbol()), checked(relocation.getAddend()));
    }
    text_ += ".popsection\n";
  }
}

std::string archive_of(std::string_view object, const std::string& member_name) {
  const llvm::NewArchiveMember member(llvm::MemoryBufferRef(object, member_name));
  return checked(llvm::writeArchiveToBuffer(member, llvm::SymtabWritingMode::NormalSymtab,
                                            llvm::object::Archive::K_GNU,
                                            /*Deterministic=*/true, /*Thin=*/false))
      ->getBuffer()
      .str();
}

}  // namespace nybble::codegen
