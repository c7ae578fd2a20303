#include "common/job/goodput.h"
#include "common/job/job_file.h"
#include "server/core/revision.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

// A job with a linear decay from 1e-3, which is paused at step 50 of 100.
class CommandsTest : public ::testing::Test, protected Harness {
 protected:
  void SetUp() override {
    Connect("w");
    Submit("j", "train { optimizer { lr: 1e-3 } schedule { kind: LINEAR } }");
    StartTraining("j", 0);
    Must(Job("j").Pause());
    Steps("j", 50);
    Save("j", 50);
    ExitAll("j");
  }

  absl::StatusOr<std::vector<std::string>> Resume(
      const std::vector<std::string>& overrides = {}) {
    auto notes = core().Resume(
        Job("j"), Must(ReviseJob(GivenJob(Job("j").record()), overrides, "/")));
    Commit();
    return notes;
  }
};

TEST_F(CommandsTest, APausedJobStaysSoAndResumesAtTheBackOfTheQueue) {
  Restart();
  Connect("w");
  EXPECT_EQ(State("j"), "paused");
  Submit("other", "resources { ranks: 2 }");
  Must(Resume());
  EXPECT_EQ(Status("j").waiting_for(), "1 free slot");
  EXPECT_THAT(ErrorOf(Resume()), HasSubstr("is queued"));
}

TEST_F(CommandsTest, ResumeSaysWhatBecomesOfTheSchedule) {
  EXPECT_THAT(
      Must(Resume({"train.steps=200"})),
      ElementsAre("train.steps: 100 becomes 200",
                  AllOf(HasSubstr("was 0.0005 at step 50, is 0.000745 at step "
                                  "51, and ends at 0 at step 200"),
                        HasSubstr("decay_steps=100 would keep"))));
  const v1::Assignment assignment = core().OrdersFor("w").assignments().at(0);
  EXPECT_EQ(assignment.job().train().steps(), 200);
  EXPECT_EQ(assignment.job().resources().threads(), 4);
  EXPECT_EQ(assignment.resume_from(0).step(), 50);
}

TEST_F(CommandsTest, ResumeRefusesWhatItCannotHonour) {
  for (const std::string key :
       {"train.seed", "train.batch_size", "model.act.chunk_size"}) {
    EXPECT_THAT(ErrorOf(Resume({key + "=4"})),
                AllOf(HasSubstr("cannot change"), HasSubstr(key)));
  }
  EXPECT_THAT(
      ErrorOf(Resume({"train.optimizer.groups=[{match: x, frozen: true}]"})),
      HasSubstr("freezes"));
  EXPECT_THAT(ErrorOf(Resume({"train.epochs=12.5"})),
              HasSubstr("would end at step 50"));
  EXPECT_EQ(State("j"), "paused");
}

TEST_F(CommandsTest, RemovesAJobOnceItsFilesAreGoneAndNobodyNeedsThem) {
  Submit("child", "output_dir: '/out/j/more' resources { labels: 'none' }");
  EXPECT_THAT(ErrorOf(core().Remove(Job("j"))),
              HasSubstr("job child needs /out/j/more as its output_dir"));
  EXPECT_THAT(ErrorOf(core().Remove(Job("child"))),
              HasSubstr("cancel it first"));
  Must(Job("child").Cancel());
  Must(core().Remove(Job("child")));
  Commit();
  Must(core().Remove(Job("j")));
  Commit();
  Restart();
  Connect("w");
  EXPECT_THAT(ErrorOf(Resume()), HasSubstr("being removed"));
  EXPECT_THAT(ConfirmDeletions("w"), ElementsAre("/out/j"));
  EXPECT_THAT(Events("j"), IsEmpty());
  Restart();
  EXPECT_TRUE(core().jobs().empty());
}

TEST_F(CommandsTest, GoodputLeavesOutPausesAndCountsStepsOnce) {
  const auto train = [&](int steps) {
    for (int i = 0; i < steps; ++i) {
      Advance(1000);
      Rank("j", 0,
           absl::StrCat("step { step: ", Status("j").step() + 1,
                        " values { key: 'step_seconds' value: 1 } }"));
    }
  };
  Advance(3'600'000);
  Must(Resume());
  Advance(2000);
  StartTraining("j", 50);
  train(4);
  Disconnect("w");
  Advance(WorkerPool::kTimeoutMs);
  Advance(9000);
  Connect("w");
  StartTraining("j", 50);
  train(20);
  const TimeShares shares(Status("j").time(), now_ms());
  std::map<std::string_view, double> seconds;
  for (const TimeShare& part : shares.parts) seconds[part.name] = part.seconds;
  EXPECT_EQ(seconds, (decltype(seconds){{"training", 20},
                                        {"starting", 7},
                                        {"lost_steps", 4},
                                        {"checkpoints", 0},
                                        {"waiting", 9}}));
  EXPECT_EQ(shares.goodput(), 0.5);
}

TEST_F(CommandsTest, WhatAReplacedAttemptWritesIsDeletedAndNeverRecorded) {
  Must(Resume());
  for (const char* report : {"writing: 'at50'", "writing: 'late'",
                             "checkpoint { step: 60 path: 'late' }"}) {
    Rank("j", 0, absl::StrCat("attempt: 1 ", report));
  }
  EXPECT_THAT(Checkpoints("j"), ElementsAre(50));
  EXPECT_THAT(ConfirmDeletions("w"), ElementsAre("late"));
}

}  // namespace
}  // namespace vla::test
