#include "nybble/quantized.h"

#include <gtest/gtest.h>

#include <vector>

#include "nybble/nybble.h"

namespace nybble {
namespace {

using Sizes = std::vector<int64_t>;

class Quantizing : public testing::Test {
 protected:
  std::vector<float> numbers{1, -2, 6, 0.25F, 0.5F, 0.7F};
  Tensor matrix{f32, numbers.data(), Sizes{2, 3}};
};

TEST_F(Quantizing, GivesBytesAndScales) {
  const Quantized q = quantize(matrix, "mxfp4");
  EXPECT_EQ(*q.format().as<std::string>(), "mxfp4");
  EXPECT_EQ(Sizes(q.shape().begin(), q.shape().end()), (Sizes{2, 3}));
  EXPECT_EQ(to_vector<uint8_t>(q.qdata()), (std::vector<uint8_t>{0xC2, 0x07, 0x64, 0x07}));
  EXPECT_EQ(to_vector<uint8_t>(q.scale()), (std::vector<uint8_t>{127, 124}));
  EXPECT_EQ(q.per_tensor_scale(), nullptr);
  EXPECT_EQ(to_vector<float>(dequantize(q)), (std::vector<float>{1, -2, 6, 0.25F, 0.5F, 0.75F}));
  EXPECT_EQ(to_vector<float>(fake_quantize(matrix, "mxfp4", {.rounding = "down"})).back(), 0.5F);
  EXPECT_THROW(quantize(matrix, "mxfp3"), CallError);
}

TEST_F(Quantizing, TakesAFormatOfYourOwn) {
  const Quantized q = quantize(matrix, block_format(i8, f32, Sizes{1}), {.axis = 0});
  EXPECT_EQ(q.axis(), -2);
  EXPECT_EQ(to_vector<uint8_t>(q.qdata()), (std::vector<uint8_t>{0x7F, 0x81, 0x7F, 0x7F, 0x7F, 0x7F}));
}

TEST_F(Quantizing, ViewsRawParts) {
  std::vector<uint8_t> bytes{0x05, 0x40};
  const Tensor qdata(u8, bytes.data(), Sizes{1});
  const Tensor scale(u8, &bytes[1], Sizes{1});
  const Quantized q(qdata, scale, "nvfp4", {.per_tensor_scale = 8.0, .shape = {1}});
  EXPECT_EQ(q.qdata().data(), bytes.data());
  EXPECT_EQ(to_vector<float>(dequantize(q)), std::vector<float>{48});
  EXPECT_THROW(Quantized(qdata, Tensor(u8, bytes.data(), Sizes{2}), "mxfp4"), CallError);
  EXPECT_THROW(Quantized{Value(qdata)}, CallError);
}

TEST_F(Quantizing, Multiplies) {
  const Quantized weights = quantize(matrix, "mxfp4");
  std::vector<float> ones{1, 1, 1};
  const Tensor x(f32, ones.data(), Sizes{3});
  const Tensor bias(f32, ones.data(), Sizes{2});
  EXPECT_EQ(to_vector<float>(linear(x, weights)), (std::vector<float>{5, 1.5F}));
  EXPECT_EQ(to_vector<float>(linear(x, repack(weights), {.addend = bias})), (std::vector<float>{6, 2.5F}));
  EXPECT_EQ(to_vector<double>(matmul(weights, weights.transposed(), {.accumulate = f64})),
            (std::vector<double>{41, 3.75, 3.75, 0.875}));
}

}  // namespace
}  // namespace nybble
