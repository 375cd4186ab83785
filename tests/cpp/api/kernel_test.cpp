#include <gtest/gtest.h>

#include <array>
#include <vector>

#include "nybble/dlpack.h"
#include "nybble/nybble.h"

namespace nybble {
namespace {

using Sizes = std::vector<int64_t>;

class Api : public testing::Test {
 protected:
  std::vector<float> numbers{1, 2, 3, 4, 5, 6};
  Tensor matrix{f32, numbers.data(), Sizes{2, 3}};
  Module module = Module::compile({R"(
from typing import NamedTuple
import nybble as ny

class Summary(NamedTuple):
    total: ny.f32["m"]
    peak: ny.f32

def scale(x: ny.f32["m", "n"], by: ny.f32 = 2.0):
    return x * by

def summarise(x: ny.f32["m", "n"]):
    return Summary(ny.sum(x, axis=1), ny.max(x))
)"});
};

TEST_F(Api, CallsByPositionAndKeyword) {
  const Kernel& scale = module.kernel("scale");
  EXPECT_EQ(to_vector<float>(scale(matrix).tensor()), (std::vector<float>{2, 4, 6, 8, 10, 12}));
  std::array arguments{Argument{-1, "by"}, Argument{matrix, "x"}};
  EXPECT_EQ(to_vector<float>(scale.interpret(arguments).tensor()),
            (std::vector<float>{-1, -2, -3, -4, -5, -6}));
  scale.call(arguments, matrix);
  EXPECT_EQ(numbers, (std::vector<float>{-1, -2, -3, -4, -5, -6}));
}

TEST_F(Api, ReturnsRecords) {
  Value summary = module.kernel("summarise")(matrix);
  EXPECT_EQ(to_vector<float>(summary.field("total").tensor()), (std::vector<float>{6, 15}));
  EXPECT_EQ(summary.field("peak").description(), "f32[]");
  EXPECT_THROW(summary.field("mean"), CallError);
}

TEST_F(Api, OffersTheLibrary) {
  Value codes = Kernel::library("cast")(matrix, DType::parse("float4_e2m1fn"));
  EXPECT_EQ(to_vector<uint8_t>(codes.tensor()), (std::vector<uint8_t>{2, 4, 5, 6, 6, 7}));
  EXPECT_THROW(Kernel::library("scale"), Error);
  EXPECT_THROW(module.kernel("cast"), Error);
}

TEST_F(Api, DescribesAKernelWithoutData) {
  const Kernel& scale = module.kernel("scale");
  std::vector<Argument> arguments = scale.example_arguments(64);
  EXPECT_EQ(arguments[0].value.description(), "f32[64, 64]");
  EXPECT_TRUE(scale.type(arguments).ends_with("-> f32[m, n]"));
  EXPECT_NE(scale.explain(arguments, "graph").find("scale"), std::string::npos);
}

TEST(Tensor, PacksLowBitsFirst) {
  std::vector<uint8_t> codes{1, 2, 3, 63, 5};
  Tensor packed = Tensor(DType::parse("float6_e2m3fn"), codes.data(), Sizes{5}).copy(true);
  ASSERT_EQ(packed.bytes().size(), 4U);
  EXPECT_EQ(*static_cast<uint32_t*>(packed.data()), 1U | 2U << 6 | 3U << 12 | 63U << 18 | 5U << 24);
  EXPECT_EQ(to_vector<uint8_t>(packed), codes);
}

TEST(Tensor, ExportsPairsAndReadsThemBack) {
  std::vector<uint8_t> codes{1, 2, 3, 4, 5, 6, 7, 8};
  Tensor transposed(u4, codes.data(), Sizes{2, 4}, Sizes{1, 2});
  DLManagedTensorVersioned* exported = to_dlpack(transposed, {.as_pairs = true});
  EXPECT_EQ(exported->dl_tensor.dtype.lanes, 2);
  EXPECT_EQ(exported->dl_tensor.shape[1], 2);
  EXPECT_EQ(*static_cast<uint32_t*>(exported->dl_tensor.data), 0x86427531U);
  EXPECT_EQ(to_vector<uint8_t>(from_dlpack(exported)), to_vector<uint8_t>(transposed));
}

TEST(Tensor, RefusesWhatCannotBe) {
  EXPECT_THROW(Tensor::empty(f32, Sizes{-1}), CallError);
  EXPECT_THROW(Tensor::empty(f32, Sizes{1LL << 50}), CallError);
  EXPECT_THROW(Tensor::empty(f32, Sizes{2}).assign(Tensor::empty(f32, Sizes{3})), CallError);
}

}  // namespace
}  // namespace nybble
