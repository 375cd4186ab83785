// Relocatable objects, for libraries that are built ahead of time.
#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <string_view>

namespace nybble::codegen {

/// Turns ELF objects into directives that give the same bytes and relocations. They hold no instruction, so
/// any assembler for the architecture takes them, however new the instructions are.
class Directives {
 public:
  /// Only the object's symbol `entry` can be seen from outside it: as `name`, which is hidden from other
  /// libraries.
  void add(std::string_view object, std::string_view entry, const std::string& name);

  /// One directive on each line.
  const std::string& text() const { return text_; }
  size_t bytes() const { return bytes_; }

 private:
  std::string text_;
  size_t bytes_ = 0;
  /// The label of each section of plain constants, by its alignment and bytes. Variants of a kernel share
  /// them.
  std::map<std::pair<size_t, std::string>, std::string> constants_;
};

/// A static library of one object.
std::string archive_of(std::string_view object, const std::string& member_name);

}  // namespace nybble::codegen
