#include "nybble/saving.h"

#include <gtest/gtest.h>

namespace {

using namespace nybble;
using namespace nybble::types;

Size size_of(const Type& variable) { return variable.as<Var>()->size; }

Type list_type() {
  const Type name = GlobalVar{"List"}, item = variable("T");
  const Type data = types::Data{
      name, {item}, {{"Nil", {}, {}, name}, {"Cons", {"head", "tail"}, {item, Call{name, {item}}}, name}}};
  define({&data, 1});
  return name;
}

/// One of every form. tests/saved/type-v1.yaml holds it.
Type every_form() {
  const Type a = variable("A"), element = variable("T", Kind::BaseType),
             batch = variable("batch", Kind::Shape);
  const Type k = variable("k", Kind::ShapeVar), twin = variable("k", Kind::ShapeVar);
  const Size free = Size::variable("x.shape[0]");
  const Type matrix = types::Tensor{
      element, {batch, 3, floor_div(size_of(k), 2) * size_of(twin), AnySize(), max(free - 1, 0)}};
  const Type own = Prim{DType::from_format({3, 3, 2, Specials::NanAllOnes})};
  const Type pair = Alias{"Pair", {a}, types::Tuple{{a, a}}};
  const Attributes attributes = {{"axis", int64_t{-1}}, {"eps", -0.0},
                                 {"keep", true},        {"mode", std::string("1")},
                                 {"to", bf16},          {"order", std::vector<int64_t>{1, 0}}};
  return Function{{matrix, Pointer{own, "shared"}, Ref{Call{list_type(), {hole()}}}, Call{pair, {none()}}},
                  Record{"Stats", {"mean", "rest"}, {tensor(f32), matrix}},
                  {element, batch, k, twin},
                  {Relation{"broadcast", {matrix, matrix, matrix}, 2, attributes},
                   Fact{SizeFact::equal(floor_mod(size_of(k), 32), 0)}}};
}

std::string error_of(const std::string& text) {
  try {
    loads(text);
  } catch (const FileError& error) {
    return error.what();
  }
  return "no error";
}

TEST(Saving, EveryFormOfTypeComesBack) {
  const Type list = list_type();
  for (const Type& type : {every_form(), *definition_of(list), Type(GlobalVar{"Undefined"}),
                           hole(Kind::ShapeVar), Type(Prim{u4})}) {
    for (const SavedAs form : {SavedAs::Yaml, SavedAs::Json}) {
      const std::string text = dumps(type, form);
      const Type again = std::get<Type>(loads(text));
      EXPECT_TRUE(equivalent(type, again)) << text;
      EXPECT_EQ(dumps(again, form), text);
    }
  }
  const Type again = std::get<Type>(loads(dumps(Type(Call{list, {Prim{i8}}}))));
  EXPECT_EQ(fields_of(again, 1), (std::vector<Type>{Prim{i8}, again}));
}

TEST(Saving, SharedTypesStayShared) {
  Type type = tensor(f32, {2});
  for (int i = 0; i < 12; i++) type = types::Tuple{{type, type}};
  for (const SavedAs form : {SavedAs::Yaml, SavedAs::Json}) {
    const std::string text = dumps(type, form);
    EXPECT_LT(text.size(), 5000);
    const Type again = std::get<Type>(loads(text));
    EXPECT_EQ(again, type);
    EXPECT_TRUE(again.as<types::Tuple>()->items[0].is(again.as<types::Tuple>()->items[1]));
  }
}

TEST(Saving, OpensATypeOfVersion1) {
  const std::string here = __FILE__;
  const Saved old = load(here.substr(0, here.rfind("cpp/serial/")) + "saved/type-v1.yaml");
  EXPECT_TRUE(equivalent(std::get<Type>(old), every_form()));
}

TEST(Saving, RefusesBadTypes) {
  const auto file = [](const std::string& type) {
    return "nybble: 1\nvariables: {n: {kind: size}}\ntype: " + type + "\nend: true";
  };
  EXPECT_EQ(error_of(file("{tensor: f32, axes: [n // 2]}")), "no error");
  EXPECT_EQ(error_of(file("{tensor: f32, axes: [m]}")),
            "<text>:3:28: type.axes[0]: \"m\" is not among the file's variables");
  EXPECT_TRUE(error_of(file("{tuple: [{list: f32}]}"))
                  .starts_with("<text>:3:16: type.tuple[0]: this form is unknown"));
  EXPECT_TRUE(error_of(file("{ref: {variable: n}}")).starts_with("<text>:3:7: type: "));
}

TEST(Saving, ModulesAndKernels) {
  const Module module =
      Module::compile({"import nybble as ny\ndef twice(x: ny.i64): return x + x\n", "/tmp/m.py"});
  EXPECT_EQ(dumps(module), R"(nybble: 1
object: {module: m}
modules:
  m:
    signatures:
      twice: '(x: i64) -> i64'
    file: m.py
    source: |
      import nybble as ny
      def twice(x: ny.i64): return x + x
end: true
)");
  const Kernel twice = std::get<Kernel>(loads(dumps(module.kernel("twice"), SavedAs::Json)));
  EXPECT_EQ(*static_cast<const int64_t*>(twice.interpret(std::array{Argument{21}}).tensor().data()), 42);
}

}  // namespace
