#include "nybble/dtype.h"

#include <gtest/gtest.h>

#include <cmath>
#include <unordered_set>

#include "formats/scalar.h"
#include "nybble/data_type.h"
#include "nybble/error.h"

namespace nybble {
namespace {

template <typename Action>
testing::AssertionResult is_refused(const Action& action, std::string_view words) {
  try {
    action();
  } catch (const Error& error) {
    return testing::AssertionResult(std::string_view(error.what()).find(words) != std::string_view::npos)
           << error.what();
  }
  return testing::AssertionFailure() << "no error";
}

TEST(DTypeTest, LargestAndSmallestValuesAreThePublishedOnes) {
  const std::tuple<std::string_view, double, int> rows[] = {
      {"bf16", 0x1.FEp127, -133},      {"f16", 65504, -24},
      {"float8_e3m4", 15.5, -6},       {"float8_e4m3", 240, -9},
      {"float8_e4m3b11fnuz", 30, -13}, {"float8_e4m3fn", 448, -9},
      {"float8_e4m3fnuz", 240, -10},   {"float8_e5m2", 57344, -16},
      {"float8_e5m2fnuz", 57344, -17}, {"float8_e5m3fnu", 114688, -17},
      {"float8_ue4m3", 448, -9},       {"float8_e8m0fnu", 0x1p127, -126},
      {"float6_e2m3fn", 7.5, -3},      {"float6_e3m2fn", 28, -4},
      {"float4_e2m1fn", 6, -1}};
  for (const auto& [name, largest, exponent_of_code_1] : rows) {
    const DType dtype = DType::parse(name);
    EXPECT_EQ(dtype.format().max_value(), largest) << name;
    EXPECT_EQ(to_double(1, dtype), std::ldexp(1, exponent_of_code_1)) << name;
  }
}

TEST(DTypeTest, ParsesOtherSystemsSpellings) {
  for (const DType dtype : DType::built_in()) {
    const Spellings& spellings = dtype.row()->spellings;
    for (const std::string_view name :
         {dtype.name(), spellings.numpy, spellings.safetensors, spellings.onnx}) {
      if (name.empty()) continue;
      EXPECT_EQ(DType::parse(name), dtype) << name;
    }
  }
  EXPECT_EQ(DType::parse("torch.bfloat16"), bf16);
  EXPECT_EQ(DType::parse("BF6").name(), "float6_e3m2fn");
  EXPECT_TRUE(is_refused([] { DType::parse("e4m3"); }, "float8_e4m3, float8_e4m3fn, float8_e4m3fnuz"));
  EXPECT_TRUE(is_refused([] { DType::parse("BF8"); }, "float8_e5m2, float8_e5m2fnuz"));
  EXPECT_TRUE(is_refused([] { DType::parse(""); }, "unknown dtype"));
  EXPECT_TRUE(is_refused([] { DType::parse("float9_e4m3b7"); }, "unknown dtype"));
}

TEST(DTypeTest, UserFormatsAreUniqueAndTheirNamesReadBack) {
  const std::pair<FloatFormat, std::string_view> rows[] = {
      {{5, 10, 15}, "f16"},
      {{8, 10, 127}, "float19_e8m10b127"},
      {{2, 3, 1, Specials::NanAllOnes}, "float6_e2m3b1fn"},
      {{3, 1, -2, Specials::NanNegativeZero}, "float5_e3m1bn2fnuz"},
      {{4, 0, 7, Specials::None, false, false}, "float4_ue4m0b7_finite_nozero"}};
  for (const auto& [format, name] : rows) {
    EXPECT_EQ(DType::from_format(format).name(), name);
    EXPECT_EQ(DType::parse(name), DType::from_format(format));
  }
  EXPECT_EQ(DType::parse("float19_e8m10b127").bytes(), 4);
  EXPECT_TRUE(is_refused([] { DType::from_format({9, 2, 255}); }, "1 to 8 exponent bits, not 9"));
  EXPECT_TRUE(is_refused([] { DType::from_format({8, 3, 126}); }, "from 127 to 147, not 126"));
  EXPECT_TRUE(is_refused([] { DType::from_format({4, 0, 7}); }, "mantissa bit"));
}

TEST(DTypeTest, HoldsAgreesWithTryingEveryValue) {
  for (const DType inner : DType::built_in()) {
    if (inner.bits() > 16) continue;
    for (const DType outer : DType::built_in()) {
      if (outer == handle || outer.kind() == DTypeKind::Complex) continue;
      bool holds_all = true;
      for (uint64_t code = 0; holds_all && code <= low_bits(inner.bits()); ++code) {
        holds_all = cast_code(cast_code(code, inner, outer), outer, f64) == cast_code(code, inner, f64);
      }
      EXPECT_EQ(outer.holds(inner), holds_all) << outer.name() << " " << inner.name();
    }
  }
  EXPECT_TRUE(f64.holds(u32) && i64.holds(u32) && complex128.holds(complex64) && complex64.holds(f16));
  EXPECT_FALSE(f64.holds(i64) || f64.holds(u64) || i64.holds(u64) || u64.holds(i64) || f64.holds(complex64));
}

TEST(DTypeTest, PrintsShortValues) {
  EXPECT_EQ(code_to_string(from_double(0.1, f32), f32), "0.1");
  EXPECT_EQ(code_to_string(from_double(0.1, bf16), bf16), "0.1");
  EXPECT_EQ(code_to_string(0x7E, DType::parse("float8_e4m3fn")), "448");
  EXPECT_EQ(code_to_string(0xFC00, f16), "-inf");
  EXPECT_EQ(code_to_string(0xF, i4), "-1");
}

TEST(DataTypeTest, HasDLPacksNumbers) {
  EXPECT_EQ(DataType::parse("float32x4"), DataType(2, 32, 4));
  EXPECT_EQ(DataType::parse("complex64"), DataType(5, 64));
  EXPECT_EQ(DataType::parse("handle"), DataType(3, 64));
  EXPECT_EQ(DataType::parse("float4_e2m1fn_x2"), DataType(17, 4, 2));
  EXPECT_EQ(DataType::of(boolean), DataType(6, 8));
  EXPECT_EQ(DataType::bfloat().element(), bf16);
  EXPECT_EQ(DataType(10, 8).to_string(), "float8_e4m3fn");
  EXPECT_EQ(DataType::unsigned_integer(1, 8).to_string(), "uint1x8");
}

TEST(DataTypeTest, EveryDTypeWithACodeGoesThereAndBack) {
  std::unordered_set<DataType> seen;
  for (const DType dtype : DType::built_in()) {
    if (dtype.row()->dlpack_code < 0) continue;
    for (const int lanes : {1, 16}) {
      const DataType type = DataType::of(dtype, lanes);
      EXPECT_EQ(type.element(), dtype);
      EXPECT_EQ(DataType::parse(type.to_string()), type);
      EXPECT_TRUE(seen.insert(type).second);
    }
  }
}

TEST(DataTypeTest, RefusesWhatDLPackLacks) {
  EXPECT_TRUE(is_refused([] { return DataType(99, 8); }, "code 99"));
  EXPECT_TRUE(is_refused([] { return DataType(-1, 8); }, "code -1"));
  EXPECT_TRUE(is_refused([] { return DataType(17, 8); }, "4 bits, not 8"));
  EXPECT_TRUE(is_refused([] { DataType::integer(256); }, "not 256"));
  EXPECT_TRUE(is_refused([] { DataType::parse("float32x0"); }, "lanes, not 0"));
  EXPECT_TRUE(is_refused([] { DataType::parse("float32x"); }, "'float32x'"));
  EXPECT_TRUE(is_refused([] { DataType::floating(128).element(); }, "float128"));
  EXPECT_TRUE(is_refused([] { DataType::of(DType::parse("float8_e5m3fnu")); }, "float8_e5m3fnu"));
}

}  // namespace
}  // namespace nybble
