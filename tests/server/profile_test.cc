#include "common/job/job_file.h"
#include "server/core/revision.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

// A job that trains on two ranks.
class ProfileOrderTest : public ::testing::Test, protected Harness {
 protected:
  void SetUp() override {
    Connect("w");
    Submit("j", "resources { ranks: 2 }");
    StartTraining("j", 0);
  }

  std::string Order(int steps, int rank) {
    const absl::Status status = Job("j").OrderProfile(steps, rank);
    Commit();
    return ErrorOf(status);
  }

  v1::Assignment Assigned() {
    return core().OrdersFor("w").assignments().at(0);
  }
};

TEST_F(ProfileOrderTest, StandsUntilItIsAnsweredEvenAcrossARestart) {
  EXPECT_EQ(Order(3, 1), "ok");
  EXPECT_EQ(Order(3, 1), "ok");
  EXPECT_THAT(Order(4, 1), HasSubstr("already recording 3 steps of rank 1"));
  Restart();
  Connect("w");
  // The job file's own window is no answer.
  Rank("j", 0, "profile { path: 'window' seconds: 1 }");
  EXPECT_EQ(Assigned().profile().id(), 1);
  EXPECT_EQ(Assigned().profile().rank(), 1);

  Rank("j", 1,
       "profile { id: 1 rank: 1 first_step: 5 last_step: 7 path: 'p' "
       "seconds: 2 operations { name: 'mm' seconds: 1 } }");
  EXPECT_FALSE(Assigned().has_profile());
  EXPECT_EQ(Status("j").profile().path(), "p");
  EXPECT_EQ(Events("j").back(),
            "profile: traced steps 5 to 7 of rank 1 into p; costliest: mm 50%");
  EXPECT_EQ(Order(4, 0), "ok");
  EXPECT_EQ(Assigned().profile().id(), 2);
}

TEST_F(ProfileOrderTest, EndsWithItsAttempt) {
  EXPECT_EQ(Order(3, 0), "ok");
  Rank("j", 1, "exit { failure { message: 'crashed' } }");
  EXPECT_THAT(Order(3, 0), HasSubstr("is stopping"));
  ExitAll("j");
  EXPECT_EQ(Status("j").profile().id(), 1);
  EXPECT_THAT(Status("j").profile().error(), HasSubstr("attempt 1 ended"));
  EXPECT_EQ(Assigned().attempt(), 2);
  EXPECT_FALSE(Assigned().has_profile());
  EXPECT_THAT(Order(3, 0), HasSubstr("is restarting"));
}

TEST_F(ProfileOrderTest, RefusesStepsAndRanksThatThereAreNot) {
  EXPECT_THAT(Order(0, 0), HasSubstr("1 to 100 steps"));
  EXPECT_THAT(Order(101, 0), HasSubstr("1 to 100 steps"));
  EXPECT_THAT(Order(1, 2), HasSubstr("no rank 2"));
  EXPECT_THAT(Order(1, -1), HasSubstr("no rank -1"));
}

TEST_F(ProfileOrderTest, AResumeMayAskForAWindowThatLiesAhead) {
  Must(Job("j").Pause());
  Steps("j", 50);
  Save("j", 50);
  ExitAll("j");
  const auto resume = [&](const std::vector<std::string>& overrides) {
    return ErrorOf(core().Resume(
        Job("j"),
        Must(ReviseJob(GivenJob(Job("j").record()), overrides, "/"))));
  };
  EXPECT_THAT(resume({"profile.active=5"}), HasSubstr("--set profile.wait=50"));
  EXPECT_EQ(resume({"profile.wait=50", "cache.frames=false", "train.tf32=false",
                    "train.cuda_graphs=true"}),
            "ok");
}

}  // namespace
}  // namespace vla::test
