// Random expressions, each built both as a `Size` and as its values at a sample of points.
#include <gtest/gtest.h>

#include <cmath>
#include <random>

#include "nybble/size.h"
#include "types/compare.h"

namespace nybble {
namespace {

constexpr size_t point_count = 48;

struct Sample {
  Size size;
  std::vector<int64_t> values;
};

class Generator {
 public:
  explicit Generator(unsigned seed) : random_(seed), points_(point_count) {
    const Sample m = add_variable(Size::variable("m"), [&](size_t) { return pick(1, 9); });
    const Sample n = add_variable(Size::variable("n"), [&](size_t) { return pick(1, 40); });
    const Sample k = add_variable(Size::variable("k"), [&](size_t) { return pick(0, 1) * pick(0, 70); });
    add_variable(Size::signed_variable("s"), [&](size_t) { return pick(-9, 9); });
    divisors_ = {m, n, combine('*', m, n), combine('+', k, constant(1)), combine('*', n, constant(4))};
    for (const Sample& extent : {m, n, divisors_[2], divisors_[3], constant(4), constant(32)}) {
      add_variable(Size::index("i" + std::to_string(leaves_.size()), extent.size), [&](size_t point) {
        const int64_t last = extent.values[point] - 1;
        return std::clamp<int64_t>(pick(-last / 2, last + last / 2), 0, last);
      });
    }
  }

  int64_t pick(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  const SizeValues& point(size_t index) const { return points_[index]; }

  Sample expression(int depth) {
    if (depth == 0) return pick(0, 4) == 0 ? constant(pick(-3, 33)) : choose(leaves_);
    const char operation = "+++--**//%%<>"[pick(0, 12)];
    const Sample left = expression(depth - 1);
    if (operation != '*' && operation != '/' && operation != '%') {
      return combine(operation, left, expression(static_cast<int>(pick(0, depth - 1))));
    }
    if (pick(0, 2) == 0) return combine(operation, left, choose(divisors_));
    return combine(operation, left, constant(choose(std::vector{-2, 2, 3, 4, 6, 8, 32, 128})));
  }

 private:
  template <typename T>
  T choose(const std::vector<T>& items) {
    return items[random_() % items.size()];
  }

  template <typename Draw>
  Sample add_variable(const Size& variable, const Draw& draw) {
    Sample sample{variable, {}};
    for (size_t i = 0; i < point_count; ++i) sample.values.push_back(points_[i][variable.id()] = draw(i));
    return leaves_.emplace_back(sample);
  }

  static Sample constant(int64_t value) { return {value, std::vector(point_count, value)}; }

  static int64_t floor_div(int64_t a, int64_t b) {
    return static_cast<int64_t>(std::floor(static_cast<double>(a) / static_cast<double>(b)));
  }
  static Size floor_div(const Size& a, const Size& b) { return nybble::floor_div(a, b); }

  template <typename T>
  static T apply(char operation, const T& a, const T& b) {
    using std::max, std::min;
    switch (operation) {
      case '+': return a + b;
      case '-': return a - b;
      case '*': return a * b;
      case '/': return floor_div(a, b);
      case '%': return a - b * floor_div(a, b);
      case '<': return min(a, b);
      default: return max(a, b);
    }
  }

  static Sample combine(char operation, const Sample& a, const Sample& b) {
    Sample result{apply(operation, a.size, b.size), {}};
    for (size_t i = 0; i < point_count; ++i)
      result.values.push_back(apply(operation, a.values[i], b.values[i]));
    return result;
  }

  std::mt19937 random_;
  std::vector<SizeValues> points_;
  std::vector<Sample> leaves_;
  std::vector<Sample> divisors_;
};

TEST(RandomSizeTest, SimplifyingKeepsValuesAndIntervalsHoldThem) {
  Generator generator(1);
  for (int trial = 0; trial < 10000; ++trial) {
    const auto [size, values] = generator.expression(1 + trial % 5);
    const Interval interval = interval_of(size);
    for (size_t i = 0; i < point_count; ++i) {
      ASSERT_EQ(size.evaluate(generator.point(i)), values[i]) << size.to_string();
      ASSERT_TRUE(interval.low <= values[i] && values[i] <= interval.high) << size.to_string();
    }
  }
}

TEST(RandomSizeTest, SubstitutingSomeValuesKeepsTheResult) {
  Generator generator(2);
  for (int trial = 0; trial < 3000; ++trial) {
    const auto [size, values] = generator.expression(1 + trial % 5);
    const size_t point = trial % point_count;
    Substitution some;
    for (const auto& [variable, value] : generator.point(point)) {
      if (generator.pick(0, 2) == 0) some.emplace(variable, value);
    }
    ASSERT_EQ(size.substitute(some).evaluate(generator.point(point)), values[point]) << size.to_string();
  }
}

TEST(RandomSizeTest, VerdictsAreSound) {
  Generator generator(3);
  int decided = 0;
  for (int trial = 0; trial < 4000; ++trial) {
    const auto relation = [&] { return static_cast<SizeFact::Relation>(generator.pick(0, 2)); };
    const Sample goal = generator.expression(1 + trial % 4);
    const Sample premise = generator.expression(2);
    const SizeFact fact{goal.size, relation()};
    const SizeFact known[] = {{premise.size, relation()}};
    const Verdict verdict = decide(fact, known);
    if (verdict == Verdict::Open) continue;
    ++decided;
    for (size_t i = 0; i < point_count; ++i) {
      if (!known[0].holds_for(premise.values[i])) continue;
      ASSERT_EQ(fact.holds_for(goal.values[i]), verdict == Verdict::Proved)
          << fact.to_string() << " given " << known[0].to_string();
    }
  }
  EXPECT_GT(decided, 1000);
}

}  // namespace
}  // namespace nybble
