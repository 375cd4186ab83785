#include <gtest/gtest.h>

#include "nybble/error.h"
#include "nybble/rocroller.h"

namespace {

using namespace nybble::rocroller;
using enum DataType;

TEST(RocRoller, Promotion) {
  const VariableType pointer{Float, PointerType::PointerGlobal};
  const std::array<VariableType, 3> rows[] = {
      {Int32, UInt32, UInt32}, {UInt32, Int64, Int64},  {Half, BFloat16, Half},   {BFloat16, Half, BFloat16},
      {Halfx2, Half, Half},    {Float, FP6x16, FP6x16}, {FP8x4, Float, Float},    {Raw32, Float, Float},
      {Bool, Bool64, Bool64},  {None, Int32, None},     {Int8, pointer, pointer}, {E8M0, Int32, Int32}};
  for (const auto& [left, right, expected] : rows)
    EXPECT_EQ(promote(left, right), expected) << left.to_string();
  EXPECT_THROW(promote(pointer, pointer), nybble::CompileError);
  EXPECT_THROW(promote(E8M0, Float), nybble::CompileError);
  EXPECT_THROW(promote(ComplexFloat, Double), nybble::CompileError);
  EXPECT_EQ(promote(RegisterType::ACCVGPR, RegisterType::VGPR), RegisterType::ACCVGPR);
  EXPECT_EQ(promote(RegisterType::Literal, RegisterType::TTMP9), RegisterType::SGPR);
  EXPECT_THROW(promote(RegisterType::Literal, RegisterType::LDS), nybble::CompileError);
}

TEST(RocRoller, BuildsWritesAndEvaluates) {
  const Expression rows = CommandArgument{"rows", Int64, 8};
  const Expression count = convert((rows + literal(31U)) >> literal(5), Int32) * literal(128U);
  EXPECT_EQ(to_formula(count), "Int32((rows + 31u) >> 5) * 128u");
  EXPECT_EQ(from_yaml(to_yaml(count)), count);
  EXPECT_NE(count, count + literal(0));
  EXPECT_EQ(count.walk().front(), rows);
  EXPECT_EQ(result_type(count), (ResultType{RegisterType::Literal, UInt32}));
  EXPECT_THROW(Expression(Op::Add, {rows}), nybble::Error);

  const Program program(count);
  const int64_t block[] = {0, 1000};
  EXPECT_EQ(to_text(program.evaluate(std::as_bytes(std::span(block))), program.type()), "4096");
  EXPECT_EQ(to_text(program.kernel()(33).tensor(), program.type()), "256");
}

}  // namespace
