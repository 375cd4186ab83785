#include "nybble/data_type.h"

#include <fmt/core.h>

#include <array>

#include "formats/text.h"
#include "nybble/error.h"

namespace nybble {
namespace {

/// A code that comes in several widths. Each later code is one row of the table of dtypes.
struct Family {
  std::string_view name;
  int default_bits;
  bool omits_default_bits = false;
};

constexpr std::array<Family, DataType::Float8E3M4> families{{{"int", 32},
                                                             {"uint", 32},
                                                             {"float", 32},
                                                             {"handle", 64, true},
                                                             {"bfloat", 16},
                                                             {"complex", 64},
                                                             {"bool", 8, true}}};

constexpr int last_code = DataType::Float4E2M1Fn;

bool has_one_width(int64_t code) { return code >= std::ssize(families); }

Family family_of(int64_t code) {
  if (code >= 0 && !has_one_width(code)) return families[code];
  for (const DType dtype : DType::built_in()) {
    if (code >= 0 && dtype.row()->dlpack_code == code) return {dtype.name(), dtype.bits(), true};
  }
  throw Error(fmt::format("unknown DLPack type code {}; the known codes are 0 to {}", code, last_code));
}

}  // namespace

DataType::DataType(int64_t code, int64_t bits, int64_t lanes)
    : code(static_cast<Code>(code)), bits(static_cast<uint8_t>(bits)), lanes(static_cast<uint16_t>(lanes)) {
  const Family family = family_of(code);
  if (has_one_width(code) && bits != family.default_bits) {
    throw Error(fmt::format("DLPack type code {} is {}, which has {} bits, not {}", code, family.name,
                            family.default_bits, bits));
  }
  if (bits < 1 || bits > UINT8_MAX) throw Error(fmt::format("a DLPack type has 1 to 255 bits, not {}", bits));
  if (lanes < 1 || lanes > UINT16_MAX)
    throw Error(fmt::format("a DLPack type has 1 to 65535 lanes, not {}", lanes));
}

DataType DataType::of(DType element, int64_t lanes) {
  const int code = element.row()->dlpack_code;
  if (code < 0) throw Error(fmt::format("DLPack has no type code for {}", element.name()));
  return {code, element.bits(), lanes};
}

DataType DataType::parse(std::string_view spelling) {
  for (int code = 0; code <= last_code; ++code) {
    const Family family = family_of(code);
    std::string_view rest = spelling;
    if (!text::take(rest, family.name)) continue;
    const std::optional<int> bits = has_one_width(code) ? std::nullopt : text::take_number(rest);
    const bool has_lanes = text::take(rest, "x") || text::take(rest, "_x");  // The second is PyTorch's.
    const std::optional<int> lanes = has_lanes ? text::take_number(rest) : 1;
    if (lanes && rest.empty()) return {code, bits.value_or(family.default_bits), *lanes};
  }
  throw Error(fmt::format("unknown DLPack type '{}'; they are written like int8, float32x4 or float8_e5m2",
                          spelling));
}

DType DataType::element() const {
  for (const DType dtype : DType::built_in()) {
    if (dtype.row()->dlpack_code == code && dtype.bits() == bits) return dtype;
  }
  throw Error(
      fmt::format("nybble has no dtype for DLPack's {} (code {}, {} bits)", to_string(), +code, bits));
}

std::string DataType::to_string() const {
  const Family family = family_of(code);
  std::string text(family.name);
  if (!family.omits_default_bits || bits != family.default_bits) text += std::to_string(bits);
  if (lanes != 1) text += "x" + std::to_string(lanes);
  return text;
}

}  // namespace nybble
