#include "worker/train/plan.h"

#include <numeric>

#include "tests/support/engine.h"

namespace vla::test {
namespace {

std::vector<int64_t> Order(const Plan& plan, int steps) {
  std::vector<int64_t> order;
  for (int step = 1; step <= steps; ++step) {
    for (int number = 0; number < plan.micro_batches(); ++number) {
      std::ranges::copy(plan.MicroBatch(step, number).samples,
                        std::back_inserter(order));
    }
  }
  return order;
}

std::vector<double> Factors(const std::string& schedule) {
  const Plan plan(TinyJob("train { schedule {" + schedule + "} }"),
                  OneRobot(12));
  std::vector<double> factors(6);
  for (int step = 1; step <= 6; ++step)
    factors[step - 1] = plan.RateFactor(step);
  return factors;
}

std::vector<int> Saves(const std::string& changes, int samples) {
  const Plan plan(TinyJob(changes), OneRobot(samples));
  std::vector<int> steps;
  for (int step = 1; step <= plan.total_steps(); ++step) {
    if (plan.SavesAfter(step)) steps.push_back(step);
  }
  return steps;
}

TEST(PlanTest, EachEpochHasEverySampleOnceInANewOrder) {
  const std::vector<int64_t> order = Order(Plan(TinyJob(), OneRobot(21)), 7);
  const std::span first(order.begin(), 21);
  const std::span second(order.begin() + 21, 21);
  std::vector<int64_t> all(21);
  std::iota(all.begin(), all.end(), 0);
  EXPECT_TRUE(std::ranges::is_permutation(first, all));
  EXPECT_TRUE(std::ranges::is_permutation(second, all));
  EXPECT_FALSE(std::ranges::equal(first, second));
}

TEST(PlanTest, MixesByShareAndUsesEachDataSetEvenly) {
  const Plan plan(TinyJob(), Parse<v1::DataProfile>(R"(training_samples: 60
      datasets { training_samples: 50 share: 0.249999 }
      datasets { training_samples: 9 share: 0.75 }
      datasets { training_samples: 1 share: 0.000001 })"));
  // Ten epochs.
  std::vector<int> uses(60);
  for (const int64_t sample : Order(plan, 100)) ++uses.at(sample);
  EXPECT_THAT(std::span(uses).first(50), ::testing::Each(3));
  EXPECT_THAT(std::span(uses).subspan(50, 9),
              ::testing::Each(::testing::AnyOf(48, 49)));
  EXPECT_EQ(uses[59], 10);
}

TEST(PlanTest, SamplesAndNoiseIgnoreTheMicroBatchSize) {
  const Plan by_four(TinyJob("train { micro_batch_size: 4 }"), OneRobot(21));
  const Plan by_two(TinyJob(), OneRobot(21));
  EXPECT_EQ(Order(by_four, 5), Order(by_two, 5));
  EXPECT_EQ(by_four.MicroBatch(3, 1).seeds, by_two.MicroBatch(3, 2).seeds);
}

TEST(PlanTest, DropoutSeedsDifferInTheirLowBits) {
  const Plan plan(TinyJob(), OneRobot(21));
  std::set<uint32_t> seeds;
  for (int step = 1; step <= 100; ++step) {
    for (int number = 0; number < 3; ++number) {
      seeds.insert(plan.MicroBatch(step, number).dropout_seed);
    }
  }
  EXPECT_EQ(seeds.size(), 300);
}

TEST(PlanTest, Schedules) {
  EXPECT_TRUE(
      Close(Factors("warmup_steps: 4"), {0.25, 0.5, 0.75, 1, 1, 1}, 1e-12));
  EXPECT_TRUE(Close(Factors("kind: LINEAR warmup_steps: 2"),
                    {0.5, 1, 0.75, 0.5, 0.25, 0}, 1e-12));
  EXPECT_TRUE(Close(Factors("kind: COSINE min_lr: 2e-4 decay_steps: 3"),
                    {0.8, 0.4, 0.2, 0.2, 0.2, 0.2}, 1e-12));
  EXPECT_TRUE(
      Close(Factors("kind: LINEAR warmup_epochs: 0.5 decay_epochs: 5.5"),
            {1, 0.9, 0.8, 0.7, 0.6, 0.5}, 1e-12));
}

TEST(PlanTest, LengthAndIntervalInStepsOrEpochs) {
  EXPECT_THAT(Saves("checkpoint { every_steps: 4 }", 20), ElementsAre(4, 6));
  EXPECT_THAT(Saves("train { epochs: 2.5 } checkpoint { every_epochs: 1 }", 20),
              ElementsAre(4, 7, 9));
  EXPECT_THAT(
      Saves("train { epochs: 0.7 } checkpoint { every_epochs: 0.1 }", 180),
      ElementsAre(3, 6, 9, 12, 15, 18, 21));
}

}  // namespace
}  // namespace vla::test
