// Futhark's primitives, and other people's text in generated C and C++.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "nybble/dtype.h"
#include "nybble/futhark_manifest.h"

/// Defines the function `name`, which gives the bytes that the file at `path` had when nybble was built.
#define NYBBLE_EMBED(name, path)                                                                       \
  asm(".pushsection .rodata\n.balign 16\nnybble_" #name "_begin:\n.incbin \"" path "\"\nnybble_" #name \
      "_end:\n.popsection");                                                                           \
  extern "C" [[gnu::visibility("hidden")]] const char nybble_##name##_begin[], nybble_##name##_end[];  \
  static std::string_view name() { return {nybble_##name##_begin, nybble_##name##_end}; }

namespace nybble::futhark {

/// Empty unless the name is one of Futhark's twelve.
std::optional<DType> primitive(std::string_view name);
/// The primitive that stores the dtype, or each part of it if it is complex.
DType storage_of(DType dtype);
/// Such as "int32_t". An f16 is its bits.
std::string c_type(DType primitive);

/// Whether the fields are "0", "1" and so on.
bool is_tuple(const std::vector<Field>& fields);

/// ASCII letters, digits and underscores, and no digit first.
bool is_identifier(std::string_view text);
/// A quoted literal of the same bytes.
std::string c_string(std::string_view text);
/// A block comment that nothing in the text can end, with a line end; or nothing for no text.
std::string c_comment(std::string_view text, std::string_view indent = "");

}  // namespace nybble::futhark
