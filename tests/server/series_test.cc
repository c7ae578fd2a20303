#include "server/store/series.h"

#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "common/net/address.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

class SeriesTest : public ::testing::Test, protected Harness {
 protected:
  void SetUp() override {
    Connect("w");
    Submit("j");
    StartTraining("j", 0);
  }

  // In commits of many sizes. Losses are whole, so that sums are exact.
  void Add(int64_t first, int64_t last, int64_t stride, int attempt = 1) {
    Store store = Must(Store::Open(database()));
    Effects effects;
    for (int64_t number = first; number <= last; number += stride) {
      v1::Step step;
      step.set_step(number);
      step.set_loss(number % 997 == 0
                        ? std::numeric_limits<double>::quiet_NaN()
                        : static_cast<double>(number * attempt % 1009 - 500));
      if (number == 5000) (*step.mutable_values())["once"] = 7;
      losses_[number] = step.loss();
      effects.history.push_back({"j", row::AddStep{attempt, 0, step}});
      if (number % 1021 < 3) Must(store.Commit(std::exchange(effects, {})));
    }
    Must(store.Commit(effects));
  }

  void Rewind(int64_t step) {
    Effects effects;
    effects.history = {{"j", row::Rewind{step}}};
    Must(Must(Store::Open(database())).Commit(effects));
    losses_.erase(losses_.upper_bound(step), losses_.end());
  }

  Series Read(const SeriesReader::Window& window = {}) {
    return Must(Must(SeriesReader::Open(database()))->Read("j", window));
  }

  // Each point against the steps that it stands for.
  void Check(const SeriesReader::Window& window) {
    const Series series = Read(window);
    const std::vector<v1::MetricSummary>& points = series.metrics.at("loss");
    EXPECT_LE(points.size(), window.points + 1);
    EXPECT_LE(points[0].first_step(),
              losses_.lower_bound(window.first_step)->first);
    EXPECT_GE(points.back().last_step(),
              std::prev(losses_.upper_bound(window.last_step))->first);
    auto next = losses_.find(points[0].first_step());
    for (const v1::MetricSummary& point : points) {
      ASSERT_EQ(next->first, point.first_step());
      ASSERT_LT(point.last_step() - point.first_step(), series.span);
      std::vector<double> finite;
      int64_t others = 0;
      for (; next != losses_.end() && next->first <= point.last_step();
           ++next) {
        if (std::isnan(next->second)) {
          ++others;
        } else {
          finite.push_back(next->second);
        }
      }
      ASSERT_EQ(point.not_finite(), others);
      ASSERT_EQ(point.count(), finite.size());
      if (finite.empty()) continue;
      ASSERT_EQ(point.min(), std::ranges::min(finite));
      ASSERT_EQ(point.max(), std::ranges::max(finite));
      ASSERT_EQ(point.sum(), std::reduce(finite.begin(), finite.end()));
    }
  }

  void CheckAtEveryScale() {
    for (const int64_t points : {1, 2, 30, 500, 2048}) {
      Check({.points = points});
      Check({.first_step = 3001, .last_step = 4200, .points = points});
    }
  }

  void RunSql(const std::string& sql) {
    Must(Must(Sqlite::Open(database())).RunScript(sql));
  }

  std::map<int64_t, double> losses_;
};

TEST_F(SeriesTest, EveryPointHasTheExtremesOfItsSteps) {
  Add(1, 9000, 1);
  CheckAtEveryScale();
  const v1::MetricSummary once = Read({.points = 2}).metrics.at("once").at(0);
  EXPECT_EQ(once.first_step(), 5000);
  EXPECT_EQ(once.max(), 7);
  EXPECT_EQ(Read({.first_step = 11, .last_step = 20}).span, 1);
  EXPECT_THAT(Read({.first_step = 9001}).metrics, IsEmpty());
}

TEST_F(SeriesTest, StepsMayBeFarApart) {
  Add(200, 3'000'000, 1100);
  CheckAtEveryScale();
}

TEST_F(SeriesTest, ARewindLeavesNoTraceOfTheStepsAfterIt) {
  Add(1, 9000, 1);
  for (int attempt = 2; const int64_t step : {8200, 8192, 4095, 0}) {
    Rewind(step);
    if (step > 0) CheckAtEveryScale();
    Add(step + 1, 8300, 1, attempt++);
    CheckAtEveryScale();
  }
}

TEST_F(SeriesTest, MigratesVersionTwoAndThenReadsOnlySummaries) {
  Add(1, 5000, 1);
  RunSql(
      "DROP TABLE step_summaries; ALTER TABLE attempts DROP COLUMN from_step;"
      "ALTER TABLE steps DROP COLUMN unreported;"
      "INSERT INTO attempts VALUES ('j', 2, 1, 0, NULL, NULL);"
      "UPDATE steps SET attempt = 2 WHERE step > 70; PRAGMA user_version = 2");
  Restart();
  CheckAtEveryScale();
  EXPECT_EQ(Read().restarts.at(0).step, 70);
  RunSql("UPDATE steps SET loss = 1e9 WHERE step < 4990");
  Check({.points = 100});
}

TEST_F(SeriesTest, MarksRestartsAndCheckpoints) {
  Steps("j", 9);
  Save("j", 6);
  Rank("j", 0, "exit { failure { message: 'x' } }");
  EXPECT_THAT(Read().restarts, IsEmpty());
  StartTraining("j", 6);
  const Series series = Read();
  EXPECT_THAT(series.restarts, ElementsAre(::testing::FieldsAre(2, 6)));
  EXPECT_THAT(series.checkpoints, ElementsAre(6));
  EXPECT_EQ(series.metrics.at("loss").size(), 6);
}

TEST(AddressTest, OnlyALiteralOrLocalhostIsLoopback) {
  for (const char* address :
       {"127.0.0.1:7451", "LocalHost", "http://[::1]:80/x", "127.8.9.1",
        "[::ffff:127.0.0.1]"})
    EXPECT_TRUE(IsLoopback(HostOf(address))) << address;
  for (const char* address : {"127.0.0.1.example.com", "localhost.example.com",
                              "https://192.0.2.1/127.0.0.1", "0.0.0.0", ""})
    EXPECT_FALSE(IsLoopback(HostOf(address))) << address;
}

}  // namespace
}  // namespace vla::test
