// Data values and registered operators, through the C++ API.
#include <gtest/gtest.h>

#include "nybble/nybble.h"

namespace nybble {
namespace {

Module compile(const std::string& text) {
  return Module::compile({"import nybble as ny\nfrom nybble import f32\n" + text});
}

std::string fault_in(const std::string& text) {
  try {
    compile(text);
  } catch (const CompileError& error) {
    return error.what();
  }
  return "no fault";
}

TEST(Data, CrossesInBothDirections) {
  const Module module = compile(R"(
class Shape(ny.Data):
    class Dot: pass
    class Line:
        length: f32
        rest: "Shape"
def longer(shape: Shape): return Shape.Line(shape.length * 2, shape)
)");
  const Type& shape = module.type("Shape");
  const Data line(shape, "Line", {1.5, Data(shape, "Dot")});
  const Data result = module.kernel("longer")(line).data();
  EXPECT_EQ(result.constructor().name, "Line");
  EXPECT_EQ(*static_cast<const float*>(result.fields()[0].tensor().data()), 3.0F);
  EXPECT_EQ(result.fields()[1].data().object(), line.object());
  EXPECT_THROW(Data(shape, "Line", {1.5}), CallError);
  EXPECT_THROW(Data(shape, "Curve"), CallError);
}

/// From `f32[k]` to the sums of its blocks.
bool blocks(const types::Relation& relation, types::Reporter& reporter) {
  if (relation.arguments[0].as<types::Hole>() != nullptr) return false;
  const auto* input = relation.arguments[0].as<types::Tensor>();
  if (input == nullptr || input->axes.size() != 1) reporter.fail("it takes a vector");
  const int64_t block = std::get<int64_t>(relation.attributes.at("block"));
  const Size length = std::get<Size>(input->axes[0]);
  reporter.require(SizeFact::equal(floor_mod(length, block), 0));
  reporter.unify(relation.arguments[1], types::Tensor{input->element, {floor_div(length, block)}});
  return true;
}

TEST(Operators, Row14ARegisteredOperatorIsTypedLikeABuiltIn) {
  types::register_relation("blocks", blocks);
  const Kernel sums = compile("def sums(x, block): return x.reshape(-1, block).sum(-1)").kernel("sums");
  register_operator("block_sums", {1, "blocks", sums});
  register_operator("same", {1, "identity"});
  register_operator("mix", {2, "broadcast"});
  EXPECT_THROW(register_operator("same", {1, "identity"}), Error);
  EXPECT_THROW(types::register_relation("blocks", blocks), Error);

  const Module module = compile(R"(
def total(x: f32["k"]): return ny.ops.block_sums(x, block=4)
def mixed(x: f32[6, 1], y: f32[9]): return ny.ops.same(ny.ops.mix(x, y))
def generic(x, y): return ny.ops.mix(x, y)
)");
  EXPECT_EQ(module.kernel("total").type(), "(x: f32[k]) -> f32[k // 4] where k % 4 == 0");
  EXPECT_EQ(module.kernel("mixed").signature().to_string(), "(f32[6, 1], f32[9]) -> f32[6, 9]");
  EXPECT_EQ(module.kernel("generic").type(), "(x: A, y: B) -> C where broadcast(A, B, C)");
  float values[] = {1, 2, 3, 4, 5, 6, 7, 8};
  const int64_t shape[] = {8};
  EXPECT_EQ(static_cast<const float*>(module.kernel("total")(Tensor(f32, values, shape)).tensor().data())[1],
            26.0F);

  const std::string fault = fault_in("def f(x: f32[2, 2]): return ny.ops.block_sums(x, block=4)");
  EXPECT_TRUE(fault.starts_with("<source>:3:29: error[relation]: blocks: it takes a vector")) << fault;
}

}  // namespace
}  // namespace nybble
