// The built-in element types. A new one needs a row here and nothing else.
#include <algorithm>
#include <array>
#include <utility>

#include "nybble/data_type.h"
#include "nybble/dtype.h"

namespace nybble {
namespace {

using enum DTypeKind;
using enum Specials;
using DL = DataType;

constexpr int no_code = -1;

// clang-format off
constexpr DTypeRow table[] = {
  // name, kind, bits, {exponent bits, mantissa bits, bias, specials, signed, zero}, DLPack code,
  //     {NumPy, safetensors, ONNX, rocRoller, others}
  {"bool",       Bool,     8, {}, DL::Bool,         {"bool",       "BOOL", "BOOL",       "Bool",   "bool_"}},
  {"i4",         Int,      4, {}, DL::Int,          {"int4",       "",     "INT4"}},
  {"i8",         Int,      8, {}, DL::Int,          {"int8",       "I8",   "INT8",       "Int8"}},
  {"i16",        Int,     16, {}, DL::Int,          {"int16",      "I16",  "INT16",      "Int16",  "short"}},
  {"i32",        Int,     32, {}, DL::Int,          {"int32",      "I32",  "INT32",      "Int32",  "int"}},
  {"i64",        Int,     64, {}, DL::Int,          {"int64",      "I64",  "INT64",      "Int64",  "int long"}},
  {"u4",         UInt,     4, {}, DL::UInt,         {"uint4",      "",     "UINT4"}},
  {"u8",         UInt,     8, {}, DL::UInt,         {"uint8",      "U8",   "UINT8",      "UInt8"}},
  {"u16",        UInt,    16, {}, DL::UInt,         {"uint16",     "U16",  "UINT16",     "UInt16"}},
  {"u32",        UInt,    32, {}, DL::UInt,         {"uint32",     "U32",  "UINT32",     "UInt32"}},
  {"u64",        UInt,    64, {}, DL::UInt,         {"uint64",     "U64",  "UINT64",     "UInt64"}},
  {"complex64",  Complex, 64, {}, DL::Complex,      {"complex64",  "C64",  "COMPLEX64",  "ComplexFloat",  "cfloat"}},
  {"complex128", Complex,128, {}, DL::Complex,      {"complex128", "",     "COMPLEX128", "ComplexDouble", "cdouble"}},
  {"handle",     Handle,  64, {}, DL::OpaqueHandle},

  {"f64",  Float, 64, {11, 52, 1023}, DL::Float,  {"float64",  "F64",  "DOUBLE",   "Double",   "double float fp64"}},
  {"f32",  Float, 32, { 8, 23,  127}, DL::Float,  {"float32",  "F32",  "FLOAT",    "Float",    "single float fp32"}},
  {"f16",  Float, 16, { 5, 10,   15}, DL::Float,  {"float16",  "F16",  "FLOAT16",  "Half",     "half fp16"}},
  {"bf16", Float, 16, { 8,  7,  127}, DL::BFloat, {"bfloat16", "BF16", "BFLOAT16", "BFloat16"}},

  // "E4M3" is the 448 format in OCP, the 240 format in ml_dtypes, and a scale type in rocRoller, whose FP8 and
  // BF8 depend on a mode.
  {"float8_e3m4",        Float, 8, {3, 4,   3, Ieee},                     DL::Float8E3M4,
      {"float8_e3m4",        "",            "",               "",     "e3m4"}},
  {"float8_e4m3",        Float, 8, {4, 3,   7, Ieee},                     DL::Float8E4M3,
      {"float8_e4m3",        "",            "",               "",     "e4m3 E4M3"}},
  {"float8_e4m3b11fnuz", Float, 8, {4, 3,  11, NanNegativeZero},          DL::Float8E4M3B11Fnuz,
      {"float8_e4m3b11fnuz", "",            "",               "",     "e4m3b11fnuz"}},
  {"float8_e4m3fn",      Float, 8, {4, 3,   7, NanAllOnes},               DL::Float8E4M3Fn,
      {"float8_e4m3fn",      "F8_E4M3",     "FLOAT8E4M3FN",   "FP8",  "e4m3fn e4m3 E4M3 fp8"}},
  {"float8_e4m3fnuz",    Float, 8, {4, 3,   8, NanNegativeZero},          DL::Float8E4M3Fnuz,
      {"float8_e4m3fnuz",    "F8_E4M3FNUZ", "FLOAT8E4M3FNUZ", "FP8",  "e4m3fnuz e4m3 E4M3"}},
  {"float8_e5m2",        Float, 8, {5, 2,  15, Ieee},                     DL::Float8E5M2,
      {"float8_e5m2",        "F8_E5M2",     "FLOAT8E5M2",     "BF8",  "e5m2 E5M2 fp8"}},
  {"float8_e5m2fnuz",    Float, 8, {5, 2,  16, NanNegativeZero},          DL::Float8E5M2Fnuz,
      {"float8_e5m2fnuz",    "F8_E5M2FNUZ", "FLOAT8E5M2FNUZ", "BF8",  "e5m2fnuz"}},
  {"float8_e8m0fnu",     Float, 8, {8, 0, 127, NanAllOnes, false, false}, DL::Float8E8M0Fnu,
      {"float8_e8m0fnu",     "F8_E8M0",     "FLOAT8E8M0",     "E8M0", "e8m0fnu e8m0 ue8m0"}},
  {"float8_e5m3fnu",     Float, 8, {5, 3,  15, NanAllOnes, false},        no_code,
      {"float8_e5m3fnu",     "",            "",               "E5M3", "ue5m3"}},
  {"float8_ue4m3",       Float, 7, {4, 3,   7, NanAllOnes, false},        no_code,
      {"",                   "",            "",               "E4M3", "ue4m3 e4m3"}},
  {"float6_e2m3fn",      Float, 6, {2, 3,   1, None},                     DL::Float6E2M3Fn,
      {"float6_e2m3fn",      "F6_E2M3",     "",               "FP6",  "e2m3fn e2m3 fp6"}},
  {"float6_e3m2fn",      Float, 6, {3, 2,   3, None},                     DL::Float6E3M2Fn,
      {"float6_e3m2fn",      "F6_E3M2",     "",               "BF6",  "e3m2fn e3m2 fp6"}},
  {"float4_e2m1fn",      Float, 4, {2, 1,   1, None},                     DL::Float4E2M1Fn,
      {"float4_e2m1fn",      "F4",          "FLOAT4E2M1",     "FP4",  "e2m1fn e2m1 fp4 float4_e2m1fn_x2"}},
};
// clang-format on

consteval DType named(std::string_view name) {
  return DType(*std::ranges::find(table, name, &DTypeRow::name));
}

constexpr auto dtypes = []<size_t... rows>(std::index_sequence<rows...>) {
  return std::array{DType(table[rows])...};
}(std::make_index_sequence<std::size(table)>());

}  // namespace

constinit const DType boolean = named("bool"), handle = named("handle");
constinit const DType i4 = named("i4"), i8 = named("i8"), i16 = named("i16"), i32 = named("i32"),
                      i64 = named("i64");
constinit const DType u4 = named("u4"), u8 = named("u8"), u16 = named("u16"), u32 = named("u32"),
                      u64 = named("u64");
constinit const DType f16 = named("f16"), bf16 = named("bf16"), f32 = named("f32"), f64 = named("f64");
constinit const DType complex64 = named("complex64"), complex128 = named("complex128");

std::span<const DType> DType::built_in() { return dtypes; }

}  // namespace nybble
