// rocRoller's table of types, and its promotion.
#include "rocroller/types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "nybble/error.h"
#include "serial/document.h"

namespace nybble::rocroller {
namespace {

using enum DataType;

// clang-format off
constexpr TypeRow table[] = {
  // name, element, packing, bits, integral, signed, dtype, has literals
  {"Float",         Float,         1,  32, false, true,  "f32",            true},
  {"Double",        Double,        1,  64, false, true,  "f64",            true},
  {"ComplexFloat",  ComplexFloat,  1,  64, false, true,  "complex64"},
  {"ComplexDouble", ComplexDouble, 1, 128, false, true,  "complex128"},
  {"Half",          Half,          1,  16, false, true,  "f16",            true},
  {"Halfx2",        Half,          2,  32, false, true},
  {"BFloat16",      BFloat16,      1,  16, false, true,  "bf16",           true},
  {"BFloat16x2",    BFloat16,      2,  32, false, true},
  {"FP8",           FP8,           1,   8, false, true,  "float8_e4m3fn",  true},
  {"FP8x4",         FP8,           4,  32, false, true},
  {"BF8",           BF8,           1,   8, false, true,  "float8_e5m2",    true},
  {"BF8x4",         BF8,           4,  32, false, true},
  {"FP6",           FP6,           1,   6, false, true,  "float6_e2m3fn",  true},
  {"FP6x16",        FP6,          16,  96, false, false},
  {"BF6",           BF6,           1,   6, false, true,  "float6_e3m2fn",  true},
  {"BF6x16",        BF6,          16,  96, false, false},
  {"FP4",           FP4,           1,   4, false, true,  "float4_e2m1fn",  true},
  {"FP4x8",         FP4,           8,  32, false, false},
  {"Int8",          Int8,          1,   8, true,  true,  "i8"},
  {"Int8x4",        Int8,          4,  32, true,  true},
  {"Int16",         Int16,         1,  16, true,  true,  "i16"},
  {"Int32",         Int32,         1,  32, true,  true,  "i32",            true},
  {"Int64",         Int64,         1,  64, true,  true,  "i64",            true},
  {"UInt8",         UInt8,         1,   8, true,  false, "u8"},
  {"UInt8x4",       UInt8,         4,  32, true,  false},
  {"UInt16",        UInt16,        1,  16, true,  false, "u16"},
  {"UInt32",        UInt32,        1,  32, true,  false, "u32",            true},
  {"UInt64",        UInt64,        1,  64, true,  false, "u64",            true},
  {"Raw32",         Raw32,         1,  32, true,  false, "u32",            true},
  {"Bool",          Bool,          1,   1, true,  false, "bool",           true},
  {"Bool32",        Bool32,        1,  32, false, false, "bool"},
  {"Bool64",        Bool64,        1,  64, false, false, "bool"},
  {"E8M0",          E8M0,          1,   8, true,  false, "float8_e8m0fnu", true},
  {"E8M0x4",        E8M0,          4,  32, false, false},
  {"E5M3",          E5M3,          1,   8, false, false, "float8_e5m3fnu",   true},
  {"E5M3x4",        E5M3,          4,  32, false, false},
  // Its decoder honours bit 7, so it is not nybble's float8_ue4m3.
  {"E4M3",          E4M3,          1,   8, false, false, "float8_e4m3fn",  true},
  {"E4M3x4",        E4M3,          4,  32, false, false},
  {"None",          None,          1,   0, false, false},
  {"Invalid",       Invalid,       1,   0, false, false},
};
// clang-format on
static_assert(std::size(table) == static_cast<size_t>(Invalid) + 1);

constexpr auto data_type_names = [] {
  std::array<std::string_view, std::size(table)> names;
  std::ranges::transform(table, names.begin(), &TypeRow::name);
  return names;
}();

bool is_same_word(std::string_view a, std::string_view b) {
  return std::ranges::equal(
      a, b, [](unsigned char x, unsigned char y) { return std::tolower(x) == std::tolower(y); });
}

bool is_complex(DataType type) { return type == ComplexFloat || type == ComplexDouble; }

}  // namespace

const TypeRow& row_of(DataType type) { return table[static_cast<size_t>(type)]; }

std::span<const std::string_view> names_of(DataType /*unused*/) { return data_type_names; }

std::span<const std::string_view> names_of(RegisterType /*unused*/) {
  static constexpr std::string_view names[] = {"Literal", "SGPR",        "VGPR",     "ACCVGPR", "LDS",
                                               "Label",   "NullLiteral", "Constant", "M0",      "SCC",
                                               "VCC",     "VCC_LO",      "VCC_HI",   "EXEC",    "EXEC_LO",
                                               "EXEC_HI", "TTMP7",       "TTMP9",    "Count"};
  return names;
}

std::span<const std::string_view> names_of(PointerType /*unused*/) {
  static constexpr std::string_view names[] = {"Value", "PointerLocal", "PointerGlobal", "Buffer", "TDM"};
  return names;
}

std::span<const std::string_view> names_of(Direction /*unused*/) {
  static constexpr std::string_view names[] = {"read_only", "write_only", "read_write"};
  return names;
}

std::span<const std::string_view> names_of(Layout /*unused*/) {
  static constexpr std::string_view names[] = {"SCRATCH", "MATRIX_A",  "MATRIX_B",    "MATRIX_ACCUMULATOR",
                                               "None",    "ROW_MAJOR", "COLUMN_MAJOR"};
  return names;
}

std::span<const std::string_view> names_of(F8Mode /*unused*/) {
  static constexpr std::string_view names[] = {"ocp", "nanoo"};
  return names;
}

size_t find_name(std::string_view name, std::span<const std::string_view> names) {
  const auto found =
      std::ranges::find_if(names, [&](std::string_view each) { return is_same_word(each, name); });
  if (found != names.end()) return found - names.begin();
  throw Error(fmt::format("{} is unknown; expected one of {}", serial::quote(name), fmt::join(names, ", ")));
}

template <>
DataType parse<DataType>(std::string_view name) {
  if (is_same_word(name, "fp16")) return Half;
  if (is_same_word(name, "bf16")) return BFloat16;
  return static_cast<DataType>(find_name(name, data_type_names));
}

VariableType VariableType::parse(std::string_view text) {
  for (const PointerType pointer : {PointerType::Buffer, PointerType::TDM}) {
    if (text == name_of(pointer)) return {None, pointer};
  }
  constexpr std::pair<std::string_view, PointerType> suffixes[] = {{"*", PointerType::PointerGlobal},
                                                                   {"* local", PointerType::PointerLocal},
                                                                   {"* Buffer", PointerType::Buffer},
                                                                   {"* TDM", PointerType::TDM}};
  for (const auto& [suffix, pointer] : suffixes) {
    if (text.ends_with(suffix))
      return {rocroller::parse<DataType>(text.substr(0, text.size() - suffix.size())), pointer};
  }
  return rocroller::parse<DataType>(text);
}

std::string VariableType::to_string() const {
  if (!is_pointer()) return std::string(name_of(data));
  if (pointer == PointerType::PointerGlobal) return fmt::format("{}*", name_of(data));
  if (is_descriptor(*this) && data == None) return std::string(name_of(pointer));
  return fmt::format("{}* {}", name_of(data), is_descriptor(*this) ? name_of(pointer) : "local");
}

VariableType VariableType::of(DType dtype, F8Mode mode) {
  for (const TypeRow& row : table) {
    if (!row.dtype.empty() && VariableType(row.element).dtype(mode) == dtype) return row.element;
  }
  throw Error(fmt::format("rocRoller has no type for {} in {} mode", dtype.name(), name_of(mode)));
}

int VariableType::bytes() const {
  return is_pointer() ? element_count() * dtype().bytes() : (row_of(data).bits + 7) / 8;
}

DType VariableType::dtype(F8Mode mode) const {
  if (is_pointer()) return pointer == PointerType::PointerGlobal ? u64 : u32;
  if (is_unknown(*this)) throw Error(fmt::format("the type {} has no values", name_of(data)));
  static const auto dtypes = [] {
    std::vector<DType> found;
    for (const TypeRow& row : table) found.push_back(row.dtype.empty() ? handle : DType::parse(row.dtype));
    return found;
  }();
  static const DType nanoo[] = {DType::parse("float8_e4m3fnuz"), DType::parse("float8_e5m2fnuz")};
  const DataType element = row_of(data).element;
  if (mode == F8Mode::NaNoo && (element == FP8 || element == BF8)) return nanoo[element == BF8 ? 1 : 0];
  return dtypes[static_cast<size_t>(element)];
}

int VariableType::element_count() const {
  if (is_descriptor(*this)) return pointer == PointerType::Buffer ? 4 : 12;
  return is_pointer() ? 1 : row_of(data).packing;
}

VariableType promote(VariableType left, VariableType right) {
  const auto refusal = [=](std::string_view cause) {
    return CompileError(
        fmt::format("rocRoller cannot combine {} and {}: {}", left.to_string(), right.to_string(), cause));
  };
  if (left.is_pointer() && right.is_pointer()) throw refusal("both are pointers");
  if (left == right) return left;
  if (is_unknown(left) || is_unknown(right)) return None;
  if (right.is_pointer()) std::swap(left, right);
  const TypeRow& a = row_of(left.data);
  const TypeRow& b = row_of(right.data);
  if (left.is_pointer()) {
    if (!b.is_integral) throw refusal("a pointer moves by an integer");
    return left;
  }
  if (left == Raw32) return right;
  if (right == Raw32 || (is_mask(left) && right == Bool)) return left;
  if (is_mask(right) && left == Bool) return right;
  if (a.is_integral != b.is_integral) throw refusal("only one is integral, so convert one");
  if (is_complex(left.data) != is_complex(right.data)) throw refusal("only one is complex, so convert one");
  if (a.element != b.element && a.bits != b.bits) return a.bits > b.bits ? left : right;
  if (a.packing != b.packing) return a.packing < b.packing ? left : right;
  return b.is_signed ? left : right;
}

RegisterType promote(RegisterType left, RegisterType right) {
  using Register = RegisterType;
  const auto is_register = [](Register type) { return type >= Register::SGPR && type <= Register::ACCVGPR; };
  if (left == right) return left;
  if (is_register(left) && is_register(right)) return std::max(left, right);
  if (is_register(left) || is_register(right)) return is_register(left) ? left : right;
  const auto [first, last] = std::minmax(left, right);
  if (last == Register::Count || (first == Register::Literal && last == Register::M0)) return last;
  if (first == Register::Literal && last >= Register::TTMP7) return Register::SGPR;
  throw CompileError(
      fmt::format("rocRoller cannot combine the register types {} and {}", name_of(left), name_of(right)));
}

}  // namespace nybble::rocroller
