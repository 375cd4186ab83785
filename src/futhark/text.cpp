#include "futhark/text.h"

#include <fmt/core.h>

#include <algorithm>

#include "formats/complex.h"

namespace nybble::futhark {

std::optional<DType> primitive(std::string_view name) {
  for (const DType dtype : {i8, i16, i32, i64, u8, u16, u32, u64, f16, f32, f64, boolean}) {
    if (dtype.name() == name) return dtype;
  }
  return std::nullopt;
}

DType storage_of(DType dtype) {
  if (is_complex(dtype)) return part_dtype(dtype);
  return primitive(dtype.name()) ? dtype : DType::integer(8 * dtype.bytes(), false);
}

std::string c_type(DType primitive) {
  if (primitive.is_bool()) return "bool";
  if (primitive == f32 || primitive == f64) return primitive == f32 ? "float" : "double";
  return fmt::format("{}int{}_t", primitive.is_signed_integer() ? "" : "u", primitive.bits());
}

bool is_tuple(const std::vector<Field>& fields) {
  size_t position = 0;
  return std::ranges::all_of(fields,
                             [&](const Field& field) { return field.name == std::to_string(position++); });
}

bool is_identifier(std::string_view text) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; };
  return !text.empty() && is_letter(text[0]) &&
         std::ranges::all_of(text, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

std::string c_string(std::string_view text) {
  std::string literal = "\"";
  for (const unsigned char byte : text) {
    // Two question marks could start a trigraph.
    const bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\' && byte != '?';
    literal += is_plain ? std::string(1, static_cast<char>(byte)) : fmt::format("\\{:03o}", byte);
  }
  return literal + '"';
}

std::string c_comment(std::string_view text, std::string_view indent) {
  text = text.substr(0, text.find_last_not_of(" \n") + 1);
  if (text.empty()) return {};
  std::string comment = fmt::format("{}/* ", indent);
  for (const unsigned char byte : text) {
    const char last = comment.back();
    if (byte == '\n') {
      // The space keeps a backslash from joining the lines.
      comment += fmt::format("{}\n{} * ", last == '\\' ? " ." : "", indent);
      continue;
    }
    if ((last == '*' && byte == '/') || (last == '/' && byte == '*') || (last == '?' && byte == '?'))
      comment += ' ';
    // Compilers warn of some code points even in a comment.
    if (byte >= ' ' && byte <= '~') {
      comment += static_cast<char>(byte);
    } else if (byte < 0x80 || byte >= 0xc0) {
      comment += byte < 0x80 ? ' ' : '_';
    }
  }
  return comment + " */\n";
}

}  // namespace nybble::futhark
