#include <gtest/gtest.h>

#include "codegen/codegen.h"
#include "ir/tile_builder.h"
#include "nybble/error.h"

namespace nybble {
namespace {

/// It becomes an instruction of AVX2's.
tile::Program narrowing_for(const Target& target) {
  tile::Builder builder("entry", {handle});
  const tile::Value pointer = builder.parameter(0);
  const tile::Value wide = builder.load({i32, 16}, pointer);
  builder.store(
      pointer,
      builder.add({.op = tile::Op::Narrow, .type = {i16, 16}, .operands = {wide.id}, .numbers = {32}}));
  builder.effect(tile::Op::Return, {{builder.index(0)}});
  return {.target = target, .functions = {std::move(builder).finish()}};
}

TEST(Compile, AFaultInLlvmIsAnErrorAndTheProcessGoesOn) {
  const Target avx2 = codegen::find_target("x86-64-v3");
  Target lacks_it = avx2;
  lacks_it.cpu = "sandybridge";
  EXPECT_THROW(codegen::object_code(narrowing_for(lacks_it), "entry"), InternalError);
  EXPECT_NE(codegen::assembly_text(narrowing_for(avx2)).find("vpackssdw"), std::string::npos);
}

}  // namespace
}  // namespace nybble
