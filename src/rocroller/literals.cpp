// Literals, where rocRoller's writer and its reader disagree.
//
// nybble reads both conventions, and writes the one that rocRoller reads. What that would lose goes under
// keys that rocRoller ignores: `bits` for a BFloat16 or an unusual NaN, and `words` for a TDM.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "formats/scalar.h"
#include "formats/text.h"
#include "rocroller/mappings.h"
#include "rocroller/types.h"
#include "serial/document.h"

namespace nybble::rocroller {
namespace {

using serial::Io;
using serial::Kind;

std::string text_here(Io& io) {
  std::string text;
  io.verbatim(text);
  return text;
}

void write(Io& io, std::string text) { io.verbatim(text); }

/// As C++ streams read it: a leading zero means octal.
uint64_t read_integer(Io& io, DType dtype) {
  const std::string whole = text_here(io);
  std::string_view text = whole;
  const bool is_negative = text::take(text, "-");
  if (!is_negative) text::take(text, "+");
  const int base = text::take(text, "0x") || text::take(text, "0X") ? 16 : text.starts_with('0') ? 8 : 10;
  const auto magnitude = text::number<uint64_t>(text, base);
  const uint64_t most = !dtype.is_signed_integer() ? (is_negative ? 0 : low_bits(dtype.bits()))
                                                   : low_bits(dtype.bits() - 1) + (is_negative ? 1 : 0);
  if (!magnitude || *magnitude > most) {
    io.fail(
        fmt::format("expected an integer that fits in {}, but found {}", dtype.name(), serial::quote(whole)));
  }
  return (is_negative ? -*magnitude : *magnitude) & low_bits(dtype.bits());
}

bool read_truth(Io& io) {
  constexpr std::string_view words[] = {"false", "true", "no", "yes", "n", "y", "off", "on"};
  return find_name(text_here(io), words) % 2 == 1;
}

/// One character, whose number is the code.
std::optional<uint64_t> character_code(std::string_view text) {
  const auto byte = [&](size_t i) { return static_cast<unsigned char>(text[i]); };
  if (text.size() == 1) return byte(0);
  if (text.size() == 2 && (byte(0) & 0xFE) == 0xC2) return (byte(0) & 3) << 6 | (byte(1) & 0x3F);
  return std::nullopt;
}

/// Narrow floats are written to six digits, and spell what is not finite as C does.
uint64_t read_narrow(Io& io, DataType type) {
  if (io.kind() == Kind::Sequence) {
    uint64_t code = 0;
    io.sequence(std::span(&code, 1), [&](Io& /*same*/, uint64_t& item) {
      io.unsigned_integer(item, low_bits(row_of(type).bits));
    });
    return code;
  }
  const std::string text = text_here(io);
  if (const auto code = character_code(text); code && is_scale(type)) return *code;
  double value = 0;
  if (const std::string_view word = std::string_view(text).substr(text.starts_with('-') ? 1 : 0);
      word == "nan" || word == "inf") {
    value = std::copysign(word == "nan" ? NAN : INFINITY, text.starts_with('-') ? -1 : 1);
  } else {
    serial::mapping(io, value);
  }
  return Literal::nearest(type, value, io.context<F8Mode>()).bits();
}

uint64_t read_value(Io& io, DataType type) {
  const DType dtype = VariableType(type).dtype();
  if (dtype.is_bool()) return read_truth(io) ? 1 : 0;
  if (dtype.is_integer()) return read_integer(io, dtype);
  if (dtype.bits() < 16 || dtype == bf16) return read_narrow(io, type);
  // rocRoller reads a Half by way of a Float.
  uint64_t code = 0;
  const DType read_as = dtype == f64 ? f64 : f32;
  io.element(code, read_as);
  return read_as == dtype ? code : cast_code(code, read_as, dtype);
}

void write_value(Io& io, DataType type, uint64_t code) {
  const DType dtype = VariableType(type).dtype();
  if (!dtype.is_float()) return io.element(code, dtype);
  if (dtype == bf16) return io.element(code, u16);
  if (dtype.bits() < 16) return io.sequence(std::span(&code, 1));
  const double value = to_double(code, dtype);
  if (std::isfinite(value)) return write(io, fmt::format("{:.{}g}", value, dtype == f64 ? 17 : 9));
  write(io, std::isnan(value) ? ".nan" : value > 0 ? ".inf" : "-.inf");
}

void map_number(Io& io, Literal& literal) {
  const DataType type = literal.type.data;
  const DType dtype = literal.type.dtype();
  const auto is_nan = [&](uint64_t code) { return dtype.is_float() && std::isnan(to_double(code, dtype)); };
  uint64_t code = literal.bits();
  if (io.is_writing()) {
    io.at("value", [&] { write_value(io, type, code); });
    if (dtype == bf16 || (dtype.bits() >= 16 && is_nan(code) && code != dtype.format().nan_code())) {
      io.at("bits", [&] { write(io, fmt::format("{:#x}", code)); });
    }
    return;
  }
  const bool has_bits = io.has("bits");
  io.at("value", [&] { code = has_bits && dtype == bf16 ? read_integer(io, u16) : read_value(io, type); });
  if (has_bits) {
    io.at("bits", [&] {
      const uint64_t value = code;
      io.unsigned_integer(code, low_bits(dtype.bits()));
      if (code != value && (dtype == bf16 || !is_nan(code) || !is_nan(value)))
        io.fail("these are not the bits of `value`");
    });
  }
  literal = Literal::of_bits(type, code);
}

void map_words(Io& io, Literal& literal) {
  std::array<uint32_t, 12>& words = literal.words;
  if (literal.type == DataType::Raw32) return io.required("value", words[0]);
  if (literal.type.pointer == PointerType::Buffer) {
    for (size_t i = 0; i < 4; i++) io.required(fmt::format("desc{}", i), words[i]);
    return;
  }
  uint32_t first = words[0];
  io.required("parts", first);
  words[0] = first;
  if (io.is_writing() || io.has("words")) io.required("words", words);
  if (words[0] != first) io.fail("`parts` is not the first of `words`");
}

VariableType parse_literal_type(const std::string& name) {
  // A pointer is spelled `Float *`.
  if (name.find('*') != std::string::npos)
    throw Error("pointer literals are refused, since an address means nothing in another process");
  const VariableType type = VariableType::parse(name);
  return Expression(Literal{type}).as<Literal>()->type;  // Building one refuses a type that has none.
}

}  // namespace

void mapping(Io& io, Literal& literal) {
  io.at("dataType", [&] { io.as(literal.type, std::mem_fn(&VariableType::to_string), parse_literal_type); });
  if (literal.type.is_pointer() || literal.type == DataType::Raw32) {
    io.at("value", [&] { map_words(io, literal); });
  } else {
    map_number(io, literal);
  }
}

}  // namespace nybble::rocroller
