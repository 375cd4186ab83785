// Graphs built by hand, for what no source can say: raw layouts, and graphs that are wrong.
#include "interpreter/interpreter.h"

#include <gtest/gtest.h>

#include <array>
#include <cfenv>
#include <cstring>

#include "nybble/error.h"

namespace nybble::graph {
namespace {

class InterpreterTest : public testing::Test {
 protected:
  Value parameter(DType dtype) {
    function.parameter_names.emplace_back("x");
    function.extents.push_back({n});
    return function.body.parameters.emplace_back(function.add_value({dtype, {n}}));
  }

  Value add(Operation operation, std::vector<Value> operands, TensorType type) {
    const Value result = function.add_value(std::move(type));
    function.body.nodes.push_back({std::move(operation), std::move(operands), {result}});
    return result;
  }

  template <typename Element>
  std::vector<Element> run(Value result, const runtime::View& argument) {
    function.body.results = {result};
    verify(function);
    runtime::View view{};
    runtime::Buffer owner;
    interpret(function, {&argument, 1}, {&view, 1}, {&owner, 1});
    const auto* elements = static_cast<const Element*>(view.data);
    return {elements, elements + view.shape[0]};
  }

  const Size n = Size::variable("n");
  Function function{.name = "f"};
};

using Bytes = std::vector<uint8_t>;

TEST_F(InterpreterTest, ReadsPackedElementsBackwardsAcrossBytes) {
  Bytes data{0b10'000001, 0b0011'0000, 0b111111'00, 0b00'000101};  // 1, 2, 3, 63, 5
  const Value x = parameter(DType::parse("float6_e2m3fn"));
  EXPECT_EQ(run<uint8_t>(x, {&data[3], 1, {5}, {-1}, true}), (Bytes{5, 63, 3, 2, 1}));
}

TEST_F(InterpreterTest, IgnoresStrayBits) {
  Bytes data{0x12, 0xF9};
  EXPECT_EQ(run<uint8_t>(parameter(i4), {data.data(), 1, {2}, {1}, false}), (Bytes{2, 9}));
}

TEST_F(InterpreterTest, AnyByteButZeroIsTrue) {
  Bytes data{0, 1, 2, 255};
  const Value negated = add(Map{Primitive::Not}, {parameter(boolean)}, {boolean, {n}});
  EXPECT_EQ(run<uint8_t>(negated, {data.data(), 1, {4}, {1}, false}), (Bytes{1, 0, 0, 0}));
}

TEST_F(InterpreterTest, RoundsToNearestWhateverTheCallersMode) {
  const float third = 1.0F / 3;
  std::array<uint8_t, 5> misaligned{};
  std::memcpy(&misaligned[1], &third, sizeof third);
  const Value x = parameter(f32);
  const Value square = add(Map{Primitive::Mul}, {x, x}, {f32, {n}});
  for (const int mode : {FE_UPWARD, FE_DOWNWARD}) {
    std::fesetround(mode);
    const std::vector<uint32_t> codes = run<uint32_t>(square, {&misaligned[1], 1, {1}, {1}, false});
    EXPECT_EQ(std::fegetround(), mode);
    std::fesetround(FE_TONEAREST);
    EXPECT_EQ(codes[0], 0x3DE38E3AU);
  }
}

TEST_F(InterpreterTest, AResultThatCannotExistIsACallError) {
  uint8_t byte = 0;
  parameter(u8);
  const Size huge = n * (int64_t{1} << 60);
  const Size i = Size::index("i", huge);
  const Value range = add(Index{{i}, i}, {}, {i32, {huge}});
  for (const int64_t length :
       {1, 4, 16}) {  // Too many bytes to have, to count, and too many elements to count.
    EXPECT_THROW(run<int32_t>(range, {&byte, 1, {length}, {0}, false}), CallError);
  }
}

TEST_F(InterpreterTest, EntrySizesSkipChecksOnLaterSizes) {
  parameter(f32);
  const Size half = Size::variable("half");
  const Size later = Size::variable("later");
  const Value three = add(Constant{3}, {}, {i64, {}});
  auto& nodes = function.body.nodes;
  nodes.push_back({LetSize{half, floor_div(n, 2)}});
  nodes.push_back({BindSize{later}, {three}});
  nodes.push_back({CheckSize{SizeFact::equal(later, n), {"differs"}}});
  nodes.push_back({CheckSize{SizeFact::equal(2 * half, n), {"{} is odd", {n}}}});
  const auto sizes_for = [&](int64_t length) {
    return entry_sizes(function, std::array{std::span<const int64_t>(&length, 1)});
  };
  EXPECT_EQ(sizes_for(8), (SizeValues{{n.id(), 8}, {half.id(), 4}}));
  try {
    sizes_for(7);
    FAIL();
  } catch (const CallError& error) {
    EXPECT_STREQ(error.what(), "7 is odd");
  }
}

TEST_F(InterpreterTest, PrintsTheGraph) {
  const Size i = Size::index("i", n);
  const Value reversed = add(Reindex{{i}, {n - 1 - i}}, {parameter(f32)}, {f32, {n}});
  function.body.results = {add(Reduce{Primitive::Max, 0}, {reversed}, {f32, {}})};
  EXPECT_EQ(to_string(function), R"(def f(x: f32[n]):
    [n] = x.shape
    %1: f32[n] = x[n - i - 1] for i
    %2: f32 = reduce_max(%1, axis=0)
    return %2
)");
}

TEST_F(InterpreterTest, TheVerifierRefusesWrongGraphs) {
  const Value x = parameter(bf16);
  const Value wide = add(Cast{}, {x}, {f32, {n}});
  const Function good = function;
  verify(good);
  const auto is_refused = [&](Operation operation, std::vector<Value> operands, TensorType type) {
    function = good;
    add(std::move(operation), std::move(operands), std::move(type));
    EXPECT_THROW(verify(function), InternalError) << to_string(function);
  };
  is_refused(Map{Primitive::Neg}, {x}, {bf16, {n}});
  is_refused(Map{Primitive::Add}, {x, wide}, {f32, {n}});
  is_refused(Map{Primitive::Neg}, {Value{2}}, {f32, {n}});
  is_refused(Reduce{Primitive::Sub, 0}, {wide}, {f32, {}});
  is_refused(Reshape{}, {wide}, {f32, {Size::variable("undefined")}});
}

}  // namespace
}  // namespace nybble::graph
