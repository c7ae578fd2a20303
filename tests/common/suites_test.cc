#include "common/job/job_file.h"
#include "common/job/resolve.h"
#include "common/job/results.h"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

class SuitesTest : public ::testing::Test {
 protected:
  absl::StatusOr<v1::Job> Read(const std::string& evaluation,
                               const std::string& fraction = "0.1") {
    return ReadJobFile(
        Write(dir_ / "job.yaml",
              absl::StrCat("model: {act: {}}\ntrain: {steps: 9}\ndata: "
                           "{datasets: [{path: d}], validation_fraction: ",
                           fraction, "}\nevaluation: ", evaluation)));
  }

  TempDir dir_;
};

TEST_F(SuitesTest, SuitesInheritTheScheduleAndValidationComesWithASplit) {
  const v1::Job job = WithDefaults(
      Must(Read("{every_steps: 5, at_start: true, suites: [{name: robot, "
                "every_epochs: 2, at_start: false, command: {run: [x]}}]}")));
  const auto& suites = job.evaluation().suites();
  ASSERT_EQ(suites.size(), 2);
  EXPECT_EQ(suites[0].every_epochs(), 2);
  EXPECT_FALSE(suites[0].at_start());
  EXPECT_EQ(suites[0].command().working_dir(), dir_.path());
  EXPECT_EQ(suites[1].name(), "validation");
  EXPECT_EQ(suites[1].every_steps(), 5);
  EXPECT_TRUE(suites[1].at_start() && suites[1].at_end());
  EXPECT_EQ(WithDefaults(job).DebugString(), job.DebugString());
  EXPECT_THAT(WithDefaults(Must(Read("{}", "0"))).evaluation().suites(),
              IsEmpty());
}

TEST_F(SuitesTest, NamesTheKeyAndTheRemedy) {
  for (const auto& [evaluation, error] : std::map<std::string, std::string>{
           {"{suites: [{tabletop: {}}, {tabletop: {}}]}",
            "suites.1.name: another suite is named tabletop"},
           {"{suites: [{name: ../x, tabletop: {}}]}", "suites.0.name"},
           {"{suites: [{name: x}]}", "suites.0"},
           {"{suites: [{command: {run: [x], map: [state]}}]}",
            "is not FEATURE=KEY"},
           {"{suites: [{rooms: {best_of: 4, temperature: 0}}]}",
            "rooms.best_of"},
           {"{best: {metric: loss}}", "best.direction"},
           {"{best: {metric: loss, direction: min, suite: x}}",
            "it has validation"},
           {"{best: {metric: loss, direction: min, patience: 2}}",
            "set evaluation.every_steps"},
           {"{suites: [{tabletop: {}}], best: {metric: loss, direction: min}}",
            "best.suite: is missing"}}) {
    EXPECT_THAT(ErrorOf(Read(evaluation)),
                AllOf(HasSubstr("job.yaml:"), HasSubstr(error)));
  }
  EXPECT_THAT(ErrorOf(Read("{every_steps: 5}", "0")),
              HasSubstr("has no suite to run"));
}

TEST(HeadlineTest, FoldsIntervalsAndBaselinesAndLeavesDetailsOut) {
  v1::EvaluationResult result;
  result.mutable_values()->insert({{"action_l1", 1},
                                   {"action_l1_baseline", 2},
                                   {"action_l1/dim/x", 3},
                                   {"success_rate", 0.5},
                                   {"success_rate_low", 0.25},
                                   {"success_rate_high", 0.75}});
  EXPECT_EQ(Headline(result),
            "success_rate 0.5 (0.25 to 0.75), action_l1 1 (baseline 2)");
}

}  // namespace
}  // namespace vla::test
