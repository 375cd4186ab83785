// A number in a test's name is a row of the table of behaviours in docs/types.md.
#include "nybble/solver.h"

#include <gtest/gtest.h>

namespace nybble::types {
namespace {

using Code = TypeError::Code;

Type floats(std::vector<Axis> axes = {}) { return tensor(f32, std::move(axes)); }

Type data_type(const std::string& name, size_t parameters) {
  Data data{GlobalVar{name}};
  while (data.parameters.size() < parameters) data.parameters.push_back(variable("T"));
  data.constructors.push_back({"Make", {}, {}, data.name});
  const Type definition = data;
  define({&definition, 1});
  return data.name;
}

template <class Action>
void expect_fault(Code code, std::string_view words, const Action& action) {
  try {
    action();
    ADD_FAILURE() << "no fault about " << words;
  } catch (const TypeError& error) {
    EXPECT_EQ(error.code, code) << error.what();
    EXPECT_NE(error.message.find(words), std::string::npos) << error.what();
  }
}

TEST(Solver, Row06EachCallRecordsItsTypeArgument) {
  const Type a = variable("A");
  const Type identity = Function{{a}, a, {a}};
  Solver solver;
  for (const Type& argument : {tensor(i32), Type(Tuple{})}) {
    const Solver::Instance instance = solver.instantiate(identity);
    EXPECT_EQ(solver.call(instance.function, {argument}), argument);
    EXPECT_EQ(solver.resolve(instance.type_arguments[0]), argument);
  }
}

TEST(Solver, Row12TooManyTypeArguments) {
  const Type a = variable("A");
  const Type given[] = {floats(), floats()};
  expect_fault(Code::Arity, "takes 1 type argument, but got 2",
               [&] { Solver().instantiate(Function{{a}, a, {a}}, given); });
}

TEST(Solver, Row16RelationsInARow) {
  Solver solver;
  const Type first = hole(), second = hole(), third = hole();
  solver.add(Relation{"broadcast", {second, floats({4, 1, 1}), third}, 2});
  solver.add(Relation{"identity", {first, second}, 1});
  solver.add(Relation{"broadcast", {floats({6, 9}), floats({6, 1}), first}, 2});
  EXPECT_TRUE(solver.solve());
  EXPECT_EQ(solver.resolve(third), floats({4, 6, 9}));
}

TEST(Solver, Row17AWaitingRelationWakes) {
  Solver solver;
  const Type operand = hole(), result = hole();
  solver.add(Relation{"broadcast", {floats({5, 1}), operand, result}, 2});
  EXPECT_FALSE(solver.solve());
  expect_fault(Code::Unsolved, "too little is known", [&] { solver.require_solved(); });
  solver.add(Relation{"identity", {operand, floats({7})}, 1});
  EXPECT_TRUE(solver.solve());
  EXPECT_EQ(solver.resolve(result), floats({5, 7}));
}

TEST(Solver, Row18NestedHolesAreFilled) {
  const Type box = data_type("Box", 1);
  const auto outline = [&](const std::function<Type()>& leaf) -> Type {
    return Tuple{{leaf(), Function{{leaf()}, Call{box, {leaf()}}}}};
  };
  Solver solver;
  const Type open = outline([] { return hole(); });
  const Type whole = outline([] { return floats({2}); });
  solver.unify(open, whole);
  EXPECT_EQ(solver.resolve(open), whole);
}

TEST(Solver, Row19HolesAreFilledAfterwards) {
  Solver solver;
  const Type a = hole(), b = hole();
  const Type first = Tuple{{a, b}}, second = Tuple{{hole(), hole()}};
  const Type derived = Ref{solver.unify(first, second)};
  solver.unify(a, floats());
  solver.unify(b, tensor(i32));
  EXPECT_EQ(solver.resolve(second).to_string(), "(f32, i32)");
  EXPECT_EQ(solver.resolve(derived).to_string(), "Ref[(f32, i32)]");
}

TEST(Solver, Row20OneHoleMeetsTwoTensors) {
  const Type pair = data_type("Pair", 2), a = hole();
  expect_fault(Code::ShapeMismatch, "the sizes 2 and 3 differ",
               [&] { Solver().unify(Tuple{{a, a}}, Tuple{{floats({2}), floats({3})}}); });
  expect_fault(Code::DTypeMismatch, "the dtypes differ",
               [&] { Solver().unify(Call{pair, {a, a}}, Call{pair, {floats(), tensor(i32)}}); });
}

TEST(Solver, Row21TheOccursCheck) {
  const Type a = hole();
  expect_fault(Code::Infinite, "A = (A, f32)", [&] { Solver().unify(a, Tuple{{a, floats()}}); });
  EXPECT_TRUE(Solver().unify(a, a).is(a));
}

TEST(Solver, Row22DataTypesAreNominal) {
  const Type first = data_type("Same", 0), second = data_type("Same", 0);
  expect_fault(Code::Mismatch, "one definition", [&] { Solver().unify(first, second); });
  expect_fault(Code::Mismatch, "one definition", [&] { Solver().unify(Call{first}, Call{second}); });
}

TEST(Solver, Row23SurplusTypeParametersBecomeHoles) {
  const Type a = variable("A"), b = variable("B"), c = variable("C"), d = variable("D");
  const Type narrow = Function{{d, d}, d, {d}};
  Solver solver;
  EXPECT_EQ(solver.resolve(solver.unify(Function{{a, b}, c, {a, b, c}}, narrow)), narrow);
}

TEST(Solver, Row24PairedTypeParametersAreRigid) {
  const Type a = variable("A"), b = variable("B"), c = variable("C");
  const Type x = variable("X"), y = variable("Y"), z = variable("Z");
  expect_fault(Code::Mismatch, "does not match", [&] {
    Solver().unify(Function{{a, b}, c, {a, b, c}}, Function{{x, y}, Tuple{{x, z}}, {x, y, z}});
  });
}

TEST(Solver, SizesDtypesAndRunsAreSolved) {
  const Type blocks = variable("b", Kind::ShapeVar), dtype = variable("T", Kind::BaseType),
             batch = variable("batch", Kind::Shape);
  const Size b = blocks.as<Var>()->size;
  const Type scales =
      Function{{Tensor{dtype, {batch, 32 * b}}}, Tensor{dtype, {batch, b}}, {blocks, dtype, batch}};
  EXPECT_EQ(Solver().call(scales, {tensor(bf16, {2, 5, 96})}), tensor(bf16, {2, 5, 3}));
  expect_fault(Code::ShapeMismatch, "100", [&] { Solver().call(scales, {floats({100})}); });

  Solver solver;
  EXPECT_EQ(solver.call(scales, {floats({Size::variable("k")})}).to_string(), "f32[k // 32]");
  EXPECT_EQ(solver.open_constraints().at(0).to_string(), "k % 32 == 0");
}

TEST(Solver, WaitingRelationsBecomeConstraints) {
  Solver solver;
  const Type x = hole(), y = hole(), sum = hole();
  solver.add(Relation{"broadcast", {x, y, sum}, 2});
  const Type add = solver.generalise(Function{{x, y}, sum});
  EXPECT_EQ(add.to_string(), "(A, B) -> C where broadcast(A, B, C)");
  EXPECT_EQ(Solver().call(add, {floats({3, 1}), floats({4})}), floats({3, 4}));
}

TEST(Kinds, Row25OfEachForm) {
  for (const Kind kind : {Kind::Type, Kind::ShapeVar, Kind::BaseType, Kind::Constraint})
    EXPECT_EQ(kind_of(variable("V", kind)), kind);
  const Type ordinary = Tuple{{Function{{floats()}, Ref{floats()}}, Pointer{Prim{f32}, "global"}}};
  EXPECT_EQ(static_cast<int>(kind_of(ordinary)), 0);
  EXPECT_EQ(static_cast<int>(kind_of(Relation{"identity", {ordinary, floats()}, 1})), 4);
  const Type name = data_type("Named", 0);
  EXPECT_EQ(static_cast<int>(kind_of(name)), 5);
  EXPECT_EQ(static_cast<int>(kind_of(*definition_of(name))), 6);
}

TEST(Kinds, Row26TheWrongKindNamesItsPosition) {
  for (const Kind kind : {Kind::ShapeVar, Kind::BaseType, Kind::Constraint}) {
    const Type wrong = variable("V", kind);
    const std::pair<Type, std::string> cases[] = {
        {Tuple{{floats(), wrong}}, "item 1 of a tuple"},
        {Ref{wrong}, "the content of a reference"},
        {Function{{wrong}, floats()}, "parameter 0 of a function"},
        {Function{{}, wrong}, "the result of a function"},
        {Relation{"identity", {wrong}, 1}, "argument 0 of the relation identity"}};
    for (const auto& each : cases)
      expect_fault(Code::WrongKind, each.second + " must have the kind Type", [&] { kind_of(each.first); });
  }
}

TEST(Kinds, Row27ABuriedFault) {
  const Type size = variable("n", Kind::ShapeVar);
  expect_fault(Code::WrongKind, "n has the kind ShapeVar",
               [&] { kind_of(Tuple{{Function{{size}, floats()}}}); });
  expect_fault(Code::WrongKind, "argument 0 of the relation",
               [&] { kind_of(Function{{}, floats(), {}, {Relation{"identity", {size}, 1}}}); });
  expect_fault(Code::WrongKind, "constraint 0 of a function",
               [&] { kind_of(Function{{}, floats(), {}, {floats()}}); });
}

TEST(Kinds, Row28And29TypeCalls) {
  const Type unit = data_type("Unit", 0), pair = data_type("Pair", 2);
  EXPECT_EQ(kind_of(Call{unit}), Kind::Type);
  EXPECT_EQ(kind_of(Call{pair, {floats(), Call{unit}}}), Kind::Type);
  expect_fault(Code::Arity, "Pair takes 2 type arguments, but got 1",
               [&] { kind_of(Call{pair, {floats()}}); });
  expect_fault(Code::WrongKind, "must have the kind AdtHandle", [&] { kind_of(Call{floats()}); });
  expect_fault(Code::WrongKind, "has the kind TypeData",
               [&] { kind_of(Call{pair, {floats(), *definition_of(unit)}}); });
}

TEST(Equality, Row45BoundNamesAndSpansDoNotCount) {
  const auto generic = [](const std::string& name, const Span& span) {
    const Type item = variable(name), size = variable(name + "_size", Kind::ShapeVar);
    return Type(Function{{item, floats({size.as<Var>()->size + 1})}, item, {item, size}}, span);
  };
  const Type first = generic("A", {});
  const Type second = generic("B", {std::make_shared<SourceFile>(SourceFile{"file", "text"}), 1, 2});
  EXPECT_EQ(first, second);
  EXPECT_EQ(first.hash(), second.hash());
  EXPECT_NE(Type(Ref{variable("A")}), Type(Ref{variable("A")}));
  EXPECT_TRUE(equivalent(Ref{variable("A")}, Ref{variable("B")}));
  const Type a = variable("A");
  EXPECT_FALSE(equivalent(Tuple{{a, a}}, Tuple{{variable("B"), variable("C")}}));
  EXPECT_EQ(Type(Call{Alias{"Twice", {a}, Tuple{{a, a}}}, {floats()}}), Type(Tuple{{floats(), floats()}}));
}

}  // namespace
}  // namespace nybble::types
