#include "tests/server/harness.h"

namespace vla::test {
namespace {

constexpr char kKilled[] = "exit { failure { message: 'was killed' } }";
constexpr char kLostPeer[] =
    "exit { failure { message: 'lost it' kind: KIND_PEER_LOST } }";

// A job of two ranks that has saved step 4 and is at step 6.
class LifecycleTest : public ::testing::Test, protected Harness {
 protected:
  void SetUp() override {
    Connect("w");
    Submit("j",
           "max_restarts: 2 resources { ranks: 2 } checkpoint { keep: 2 }");
    StartTraining("j", 0);
    Steps("j", 6);
    Save("j", 4);
  }
  v1::Assignment Assignment() {
    return core().OrdersFor("w").assignments().at(0);
  }
  void Crash() {
    Rank("j", 1, kKilled);
    ExitAll("j");
    Advance(60'000);
  }
};

TEST_F(LifecycleTest, RestartsOnlyOnceEveryRankIsGone) {
  Submit("later");
  Rank("j", 1, kKilled);
  EXPECT_EQ(Assignment().goal(), v1::Assignment::GOAL_KILL);
  EXPECT_EQ(Assignment().attempt(), 1);
  ExitAll("j");
  EXPECT_EQ(State("j"), "restarting");
  EXPECT_EQ(Assignment().attempt(), 2);
  EXPECT_EQ(Assignment().resume_from(0).step(), 4);
  EXPECT_EQ(Status("later").attempt(), 0);
  StartTraining("j", 4);
  EXPECT_EQ(State("j"), "running");
  EXPECT_EQ(Status("j").step(), 4);
}

TEST_F(LifecycleTest, BlamesTheRankThatFailedNotTheOneThatNoticed) {
  Rank("j", 0, kLostPeer);
  EXPECT_EQ(Assignment().goal(), v1::Assignment::GOAL_RUN);
  Rank("j", 1, kKilled);
  EXPECT_THAT(Events("j"),
              AllOf(Contains("rank_failed: rank 1 on w was killed"),
                    Not(Contains(HasSubstr("lost it")))));
}

TEST_F(LifecycleTest, DoesNotWaitForeverForABetterExplanation) {
  Rank("j", 0, kLostPeer);
  Advance(JobMachine::kBlameGraceMs);
  EXPECT_EQ(Assignment().goal(), v1::Assignment::GOAL_KILL);
  ExitAll("j");
  EXPECT_THAT(Events("j"), Contains("rank_failed: rank 0 on w lost it"));
}

TEST_F(LifecycleTest, GivesUpAfterMaxRestartsWithoutACheckpoint) {
  Crash();
  Crash();
  StartTraining("j", 4);
  Save("j", 8);
  Crash();
  Crash();
  EXPECT_EQ(State("j"), "restarting");
  Crash();
  EXPECT_EQ(State("j"), "failed");
  EXPECT_THAT(Status("j").error(),
              AllOf(HasSubstr("2 restarts"), HasSubstr("was killed")));
}

TEST_F(LifecycleTest, PausesWhenRanksKeepFailingToStart) {
  Submit("later");
  Crash();
  Rank("j", 1, kKilled);
  ExitAll("j");
  EXPECT_THAT(Status("j").waiting_for(), HasSubstr("a pause"));
  EXPECT_EQ(Status("later").attempt(), 0);
  Advance(1000);
  EXPECT_EQ(Status("j").attempt(), 3);
}

TEST_F(LifecycleTest, FailsAtOnceOnAPermanentError) {
  Rank("j", 0, "exit { failure { message: 'no data' kind: KIND_PERMANENT } }");
  ExitAll("j");
  EXPECT_EQ(Status("j").error(), "rank 0 on w no data");
  EXPECT_EQ(Status("j").attempt(), 1);
}

TEST_F(LifecycleTest, SucceedsByItsLastCheckpointAndNothingElse) {
  ExitAll("j");
  EXPECT_EQ(State("j"), "restarting");
  StartTraining("j", 4);
  Save("j", 100);
  Crash();
  EXPECT_EQ(State("j"), "succeeded");
}

TEST_F(LifecycleTest, RefusesReportsOfAReplacedAttempt) {
  Crash();
  StartTraining("j", 4);
  Rank("j", 0, "attempt: 1 step { step: 5 }");
  Rank("j", 0, "attempt: 1 checkpoint { step: 100 }");
  Rank("j", 1, absl::StrCat("attempt: 1 ", kKilled));
  EXPECT_EQ(Status("j").step(), 4);
  EXPECT_THAT(Checkpoints("j"), ElementsAre(4));
  EXPECT_EQ(Status("j").ranks_size(), 2);
}

TEST_F(LifecycleTest, IgnoresAReportThatItHasStored) {
  Rank("j", 0, "warning: 'once'");
  Restart();
  Connect("w");
  auto again = Parse<v1::WorkerReport>(
      "rank { job_id: 'j' attempt: 1 warning: 'once' }");
  again.set_sequence(core().OrdersFor("w").acknowledged());
  core().Report("w", again);
  Commit();
  EXPECT_THAT(Events("j"), Contains("warning: once").Times(1));
  EXPECT_EQ(Assignment().attempt(), 1);
}

TEST_F(LifecycleTest, KeepsTheNewestCheckpointsAndThoseInUse) {
  Job("j").shelf().Hold(4);
  for (const int step : {8, 12, 16}) Save("j", step);
  EXPECT_THAT(Checkpoints("j"), ElementsAre(4, 12, 16));
  EXPECT_THAT(ConfirmDeletions("w"), ElementsAre("at8"));
  Job("j").shelf().Release(4);
  Commit();
  Restart();
  Connect("w");
  EXPECT_THAT(ConfirmDeletions("w"), ElementsAre("at4"));
  EXPECT_THAT(Checkpoints("j"), ElementsAre(12, 16));
}

TEST_F(LifecycleTest, CleansUpAnUnfinishedSaveBeforeRestarting) {
  Rank("j", 0, "writing: 'half'");
  Crash();
  EXPECT_EQ(Status("j").attempt(), 1);
  EXPECT_THAT(ConfirmDeletions("w"), ElementsAre("half"));
  EXPECT_EQ(Status("j").attempt(), 2);
}

TEST_F(LifecycleTest, DropsCheckpointsThatTheRanksFoundDamaged) {
  Save("j", 6);
  Crash();
  StartTraining("j", 4);
  EXPECT_THAT(Checkpoints("j"), ElementsAre(4));
  EXPECT_THAT(ConfirmDeletions("w"), ElementsAre("at6"));
}

TEST_F(LifecycleTest, CancelAsksForASaveAndThenInsists) {
  Submit("queued");
  Must(Job("queued").Cancel());
  Must(Job("j").Cancel());
  Commit();
  EXPECT_EQ(State("queued"), "cancelled");
  EXPECT_EQ(Assignment().goal(), v1::Assignment::GOAL_SAVE_AND_STOP);
  Advance(JobMachine::kCancelGraceMs);
  EXPECT_EQ(Assignment().goal(), v1::Assignment::GOAL_KILL);
  ExitAll("j");
  EXPECT_THAT(Events("j"), Contains(HasSubstr("the steps after 4 are lost")));
  EXPECT_EQ(State("j"), "cancelled");
  EXPECT_THAT(core().OrdersFor("w").assignments(), IsEmpty());
}

TEST_F(LifecycleTest, AWorkerMayBeAwayBrieflyButNotLong) {
  Disconnect("w");
  Advance(WorkerPool::kTimeoutMs - 1);
  Connect("w");
  EXPECT_EQ(State("j"), "running");
  Disconnect("w");
  Advance(WorkerPool::kTimeoutMs);
  EXPECT_EQ(State("j"), "restarting");
  EXPECT_EQ(core().Workers().at(0).state(), "lost");
}

TEST_F(LifecycleTest, LosingWorkersIsNotTheJobsFailure) {
  for (int i = 0; i < 5; ++i) {
    Disconnect("w");
    Connect("w", 2, absl::StrCat("again", i));
  }
  EXPECT_EQ(Status("j").attempt(), 6);
  EXPECT_EQ(State("j"), "restarting");
}

TEST_F(LifecycleTest, ALeavingWorkerSavesItsJobsAndGetsNoMore) {
  Send("w", Parse<v1::WorkerReport>("leaving {}"));
  EXPECT_EQ(Assignment().goal(), v1::Assignment::GOAL_SAVE_AND_STOP);
  Save("j", 6);
  ExitAll("j");
  EXPECT_THAT(core().OrdersFor("w").assignments(), IsEmpty());
  Disconnect("w");
  Connect("w", 2, "second");
  EXPECT_EQ(Assignment().resume_from(0).step(), 6);
}

}  // namespace
}  // namespace vla::test
