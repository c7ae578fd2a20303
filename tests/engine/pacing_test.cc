#include "tests/support/engine.h"
#include "worker/train/save_spacing.h"
#include "worker/train/straggler_watch.h"

namespace vla::test {
namespace {

TEST(SaveSpacingTest, SavesTakeUnderOnePercentAndComeSoonerAfterFailures) {
  for (const double cost : {0.001, 0.3, 60.0}) {
    for (const int failures : {0, 1000})
      EXPECT_LT(cost / SecondsBetweenSaves({cost, cost}, 86'400, failures),
                0.01);
  }
  EXPECT_DOUBLE_EQ(SecondsBetweenSaves({0.5, 1}, 90'000, 0), 300);
  EXPECT_DOUBLE_EQ(SecondsBetweenSaves({0.5, 1}, 90'000, 8), 100);
  EXPECT_DOUBLE_EQ(SecondsBetweenSaves({0.5, 400}, 90'000, 8), 800);
}

TEST(StragglerWatchTest, NamesASlowRankOnceAndNoHiccup) {
  StragglerWatch watch;
  std::vector<int> named;
  for (int step = 0; step < 100; ++step) {
    const std::vector<double> paces = {1, step == 15 ? 4.0 : 1.1, 2, 1, 0};
    if (const auto straggler = watch.Add(paces, 1))
      named.push_back(straggler->rank());
  }
  EXPECT_THAT(named, ElementsAre(2));
}

}  // namespace
}  // namespace vla::test
