#include "nybble/size.h"

#include <gtest/gtest.h>

#include "nybble/error.h"
#include "nybble/span.h"
#include "types/compare.h"

namespace nybble {

void PrintTo(const Size& size, std::ostream* out) { *out << size.to_string(); }

namespace {

class SizeTest : public testing::Test {
 protected:
  const Size m = Size::variable("m");
  const Size n = Size::variable("n");
  const Size k = Size::variable("k");
  const Size i = Size::index("i", m);
  const Size j = Size::index("j", n);
  const Size lane = Size::index("lane", 32);
};

TEST_F(SizeTest, DividesByConstants) {
  EXPECT_EQ(floor_div(32 * n, 32), n);
  EXPECT_EQ(floor_div(32 * n + 31, 32), n);
  EXPECT_EQ(floor_div(32 * n + 5, 128), floor_div(n, 4));
  EXPECT_EQ(floor_div(floor_div(k, 2), 16), floor_div(k, 32));
  EXPECT_EQ(floor_div(32 * n + lane, 32), n);
  EXPECT_EQ(floor_div(32 * n + 31 - lane, 32), n);
  EXPECT_EQ(floor_div(32 * n + lane, 128), floor_div(n, 4));
  EXPECT_EQ(floor_div(32 * n + floor_mod(k, 32), 128), floor_div(n, 4));
  EXPECT_EQ(floor_div(floor_mod(k, 8), 16), 0);
  EXPECT_EQ(floor_mod(floor_mod(k, 32), 8), floor_mod(k, 8));
  EXPECT_EQ(floor_div(-7, 2), -4);
  EXPECT_EQ(floor_mod(7, -2), -1);
  EXPECT_EQ(ceil_div(32 * n + 1, 32), n + 1);
}

TEST_F(SizeTest, DividesBySizes) {
  const Size l = Size::index("l", k);
  EXPECT_EQ(floor_div(j, n), 0);
  EXPECT_EQ(floor_div(i * n + j, n), i);
  EXPECT_EQ(floor_mod(i * n + j, n), j);
  EXPECT_EQ(floor_div(i * n + n - 1 - j, n), i);
  EXPECT_EQ(floor_div((i * n + j) * k + l, n * k), i);
  EXPECT_EQ(floor_div(m * k + l, n * k), floor_div(m, n));
  EXPECT_EQ(floor_div(i * (n + 2) + Size::index("padded", n + 2), n + 2), i);
  EXPECT_EQ(floor_div(floor_div(Size::index("flat", m * n), n), m), 0);
  EXPECT_EQ(floor_div(k, n) * n + floor_mod(k, n), k);
  EXPECT_EQ(exact_div(m * m - 1, m + 1), m - 1);
  EXPECT_EQ(exact_div(m * m + 1, m + 1), std::nullopt);
}

TEST_F(SizeTest, DivisionByZeroGivesZero) {
  EXPECT_EQ(floor_div(k, 0), 0);
  EXPECT_EQ(floor_div(k, n).evaluate({{k.id(), 5}, {n.id(), 0}}), 0);
  EXPECT_EQ(ceil_div(k, n).evaluate({{k.id(), 5}, {n.id(), 0}}), 0);
}

TEST_F(SizeTest, FoldsOrderedExtremes) {
  EXPECT_EQ(min(n, n + 1), n);
  EXPECT_EQ(max(j, n - 1), n - 1);
  EXPECT_EQ(min(floor_div(n, 2), n), floor_div(n, 2));
  EXPECT_EQ(min(min(n, 3), 5), min(3, n));
  EXPECT_EQ(max(n - min(n, 3), 0), n - min(n, 3));
}

TEST_F(SizeTest, SubstitutionSimplifies) {
  EXPECT_EQ(floor_div(k, 32).substitute({{k.id(), 32 * n + lane}}), n);
  EXPECT_EQ((m - n).substitute({{m.id(), n}, {n.id(), m}}), n - m);
  EXPECT_EQ(floor_div(j, 8).substitute({{n.id(), 8}}), 0);
}

TEST_F(SizeTest, FindsCoefficients) {
  EXPECT_EQ((i * n + j + 2 * i).coefficient_of(i.id()), n + 2);
  EXPECT_EQ(n.coefficient_of(i.id()), Size(0));
  EXPECT_EQ((i * i).coefficient_of(i.id()), std::nullopt);
  EXPECT_EQ((i + floor_div(i, 2)).coefficient_of(i.id()), std::nullopt);
  EXPECT_EQ((j + floor_div(k, 2)).variables(), (std::vector{k, j}));
}

TEST_F(SizeTest, RefusesWhatIsTooLarge) {
  const int64_t huge = int64_t{1} << 40;
  EXPECT_THROW(huge * n * huge, CompileError);
  EXPECT_EQ((m * n).evaluate({{m.id(), huge}, {n.id(), huge}}), std::nullopt);
  EXPECT_EQ((m * n * k).evaluate({{m.id(), huge}, {n.id(), huge}, {k.id(), 0}}), 0);
  Size product = 1;
  EXPECT_THROW(for (;;) product = product * (Size::variable("v") + 1), CompileError);
  Size nested = k;
  EXPECT_THROW(for (;;) nested = floor_div(nested + 1, Size::variable("v")), CompileError);
}

TEST_F(SizeTest, PrintsAsPython) {
  EXPECT_EQ((m * n - 2 * k + 1).to_string(), "m * n - 2 * k + 1");
  EXPECT_EQ((3 - n).to_string(), "3 - n");
  EXPECT_EQ((32 * floor_div(k, 32)).to_string(), "32 * (k // 32)");
  EXPECT_EQ(ceil_div(k, 2).to_string(), "(k + 1) // 2");
  EXPECT_EQ((-floor_div(k, m * n)).to_string(), "-(k // (m * n))");
  EXPECT_EQ(floor_mod(floor_div(k, 2), 16).to_string(), "(k // 2) % 16");
  EXPECT_EQ(max(n - 1, 0).to_string(), "max(0, n - 1)");
  EXPECT_EQ(SizeFact::equal(32 * floor_div(k, 32), k).to_string(), "k % 32 == 0");
  EXPECT_EQ(SizeFact::less(0, n).to_string(), "n >= 1");
  EXPECT_EQ(SizeFact::at_most(n, 5).to_string(), "n <= 5");
  EXPECT_EQ(SizeFact::differ(m, n).to_string(), "m != n");
}

TEST_F(SizeTest, DecidesEqualities) {
  EXPECT_EQ(decide(SizeFact::equal(floor_div(n, 2) + floor_div(n + 1, 2), n)), Verdict::Proved);
  EXPECT_EQ(decide(SizeFact::equal(min(n, 1) + max(n - 1, 0), n)), Verdict::Proved);
  EXPECT_EQ(decide(SizeFact::equal(32 * n, 100)), Verdict::Refuted);
  EXPECT_EQ(decide(SizeFact::equal(n + 1, 0)), Verdict::Refuted);
  EXPECT_EQ(decide(SizeFact::equal(m, n)), Verdict::Open);
  EXPECT_EQ(decide(SizeFact::equal(32 * floor_div(k, 32), k)), Verdict::Open);
}

TEST_F(SizeTest, DecidesBounds) {
  const Size flat = Size::index("flat", m * n);
  const Size block = Size::index("block", floor_div(k, 32));
  for (const SizeFact& fact :
       {SizeFact::less(j, n), SizeFact::less(i * n + j, m * n), SizeFact::less(floor_div(flat, n), m),
        SizeFact::less(floor_mod(flat, n), n), SizeFact::at_most(0, floor_mod(k, n)),
        SizeFact::less(32 * block + lane, k), SizeFact::at_most(k, 32 * ceil_div(k, 32)),
        SizeFact::at_most(max(n - 1, 0), n), SizeFact::less(2 * Size::index("half", ceil_div(n, 2)), n)}) {
    EXPECT_EQ(decide(fact), Verdict::Proved) << fact.to_string();
  }
  EXPECT_EQ(decide(SizeFact::at_most(n, j)), Verdict::Refuted);
  EXPECT_EQ(decide(SizeFact::less(floor_mod(k, n), n)), Verdict::Open);  // False where n is 0.
}

TEST_F(SizeTest, UsesKnownFacts) {
  const std::vector known{SizeFact::equal(floor_mod(k, 4096), 0), SizeFact::differ(n, 0),
                          SizeFact::less(n, m)};
  for (const SizeFact& fact : {SizeFact::equal(floor_mod(k, 32), 0), SizeFact::at_most(2, m),
                               SizeFact::differ(m * n, 0), SizeFact::equal(min(m, n), n)}) {
    EXPECT_EQ(decide(fact, known), Verdict::Proved) << fact.to_string();
  }
  EXPECT_EQ(decide(SizeFact::equal(k, 100), known), Verdict::Refuted);
  EXPECT_EQ(decide(SizeFact::equal(floor_mod(k, 8192), 0), known), Verdict::Open);
}

TEST(SpanTest, CountsLinesAndCharacters) {
  const auto file = std::make_shared<const SourceFile>(SourceFile{"norm.py", "a\né = b\n", 3});
  EXPECT_EQ((Span{file, 7, 8}).location(), "norm.py:4:5");
  EXPECT_EQ(Span{}.location(), "");
}

}  // namespace
}  // namespace nybble
