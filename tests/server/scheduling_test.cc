#include "server/core/scheduler.h"
#include "tests/server/harness.h"

namespace vla::test {
namespace {

class SchedulingTest : public ::testing::Test, protected Harness {
 protected:
  void Succeed(const std::string& id) {
    StartTraining(id, 0);
    Save(id, 100);
    ExitAll(id);
  }
  // The gang does as it was asked.
  void SaveAndStop(const std::string& id) {
    ASSERT_EQ(Job(id).record().gang().goal(),
              v1::Assignment::GOAL_SAVE_AND_STOP);
    Steps(id, Status(id).step() + 1);
    Save(id, Status(id).step());
    ExitAll(id);
    for (const v1::WorkerStatus& worker : core().Workers())
      ConfirmDeletions(worker.identity().name());
  }
  void Crash(const std::string& id) {
    StartTraining(id, 0);
    Rank(id, 0, "exit { failure { message: 'was killed' } }");
  }
};

TEST_F(SchedulingTest, BackfillMakesWayOnceTheLargeJobCanStart) {
  Connect("w");
  Submit("a");
  Submit("large", "resources { ranks: 2 }");
  Submit("small");
  Submit("last");
  EXPECT_EQ(Status("large").waiting_for(), "2 free slots");
  EXPECT_THAT(Placed("small"), ElementsAre("w1"));
  StartTraining("small", 0);
  Succeed("a");
  EXPECT_EQ(Status("large").waiting_for(), "small to save and make way");
  EXPECT_THAT(Placed("last"), IsEmpty());
  SaveAndStop("small");
  EXPECT_THAT(Placed("large"), ElementsAre("w0", "w1"));
  Succeed("large");
  EXPECT_EQ(Job("small").record().gang().resume_from(0).step(), 1);
  EXPECT_EQ(Status("small").failures(), 0);
}

TEST_F(SchedulingTest, PreemptsNoMoreThanItNeedsAndOnlyIfThatIsEnough) {
  Connect("w", 4);
  Submit("high", "resources { priority: 9 }");
  Submit("pair", "resources { ranks: 2 }");
  Submit("single");
  for (const char* id : {"high", "pair", "single"}) StartTraining(id, 0);
  Submit("whole", "resources { ranks: 4 priority: 1 }");
  EXPECT_FALSE(Job("pair").IsStopping() || Job("single").IsStopping());
  Submit("urgent", "resources { ranks: 2 priority: 1 }");
  EXPECT_FALSE(Job("single").IsStopping());
  SaveAndStop("pair");
  EXPECT_THAT(Events("pair"),
              Contains(HasSubstr("preempted: making way for urgent")));
  EXPECT_THAT(Placed("urgent"), ElementsAre("w1", "w2"));
}

TEST_F(SchedulingTest, HonoursLabelsAndGpuMemory) {
  Join("small",
       "labels: 'lab' slots { cores: 1 gpu_uuid: 'a' gpu_memory_bytes: "
       "24000000000 }");
  Join("mixed",
       "slots { cores: 1 gpu_uuid: 'b' } slots { cores: 1 gpu_uuid: 'c' "
       "gpu_memory_bytes: 80000000000 }");
  Submit("a", "resources { min_gpu_memory_gb: 40 }");
  Submit("b", "resources { labels: 'Lab' }");
  Submit("c", "resources { labels: 'lab' min_gpu_memory_gb: 40 }");
  EXPECT_THAT(Placed("a"), ElementsAre("mixed1"));
  EXPECT_THAT(Placed("b"), ElementsAre("small0"));
  EXPECT_THAT(
      Status("c").waiting_for(),
      HasSubstr("can never run it: it needs 1 GPU of 40 GB labelled lab"));
}

TEST_F(SchedulingTest, RanksLeaveLoopbackOnlyToSpanHosts) {
  Join("a", "address: '10.0.0.1' slots { cores: 1 } slots { cores: 1 }");
  Submit("wide", "resources { ranks: 3 }");
  EXPECT_THAT(Placed("wide"), IsEmpty());
  Join("b", "address: '10.0.0.2' slots { cores: 1 } slots { cores: 1 }");
  EXPECT_EQ(core().OrdersFor("b").assignments(0).address(), "10.0.0.2");
  Submit("narrow");
  EXPECT_EQ(Job("narrow").record().gang().members(0).address(), "");
}

TEST_F(SchedulingTest, AnElasticJobShrinksAndGrowsAndAnotherWaits) {
  Connect("a");
  Connect("b");
  Submit("j", "resources { min_ranks: 2 max_ranks: 8 }");
  Submit("fixed", "resources { ranks: 4 }");
  EXPECT_EQ(Placed("j").size(), 4);
  StartTraining("j", 0);
  Disconnect("b");
  Advance(WorkerPool::kTimeoutMs);
  ExitAll("j");
  EXPECT_THAT(Placed("j"), ElementsAre("a0", "a1"));
  StartTraining("j", 0);
  Steps("j", 1);
  Connect("b");
  EXPECT_FALSE(Job("j").IsStopping());
  Advance(kLeastMsBeforeGrowth);
  SaveAndStop("j");
  EXPECT_EQ(Placed("j").size(), 4);
  EXPECT_EQ(Status("fixed").attempt(), 0);
}

TEST_F(SchedulingTest, ADrainedWorkerStaysEmptyEvenAfterRestarts) {
  Connect("a");
  Connect("b");
  Submit("j");
  StartTraining("j", 0);
  EXPECT_EQ(
      Must(core().Drain(Parse<v1::DrainWorkerRequest>("worker: 'a'"))).state(),
      "draining");
  SaveAndStop("j");
  EXPECT_THAT(Placed("j"), ElementsAre("b0"));
  Restart();
  Connect("a", 2, "second");
  Connect("b");
  Submit("k", "resources { ranks: 2 }");
  EXPECT_EQ(core().Workers().at(0).state(), "drained");
  EXPECT_THAT(Placed("k"), IsEmpty());
  Must(core().Drain(Parse<v1::DrainWorkerRequest>("worker: 'a' undo: true")));
  Commit();
  EXPECT_THAT(Placed("k"), ElementsAre("a0", "a1"));
}

TEST_F(SchedulingTest, AFailingHostIsQuarantinedForAWhile) {
  Connect("a");
  Submit("j", "max_restarts: 9");
  for (int i = 0; i < WorkerPool::kStrikes; ++i) Crash("j");
  EXPECT_EQ(core().Workers().at(0).state(), "ready") << "there is no other";
  Connect("b");
  Crash("j");
  EXPECT_THAT(Placed("j"), ElementsAre("b0"));
  EXPECT_EQ(core().Workers().at(0).state(), "quarantined");
  Advance(WorkerPool::kQuarantineMs);
  EXPECT_EQ(core().Workers().at(0).state(), "ready");
}

TEST_F(SchedulingTest, AHostThatLacksTheDataFailsNoJobAndIsQuarantined) {
  const std::string missing =
      "exit { failure { message: 'no data' kind: KIND_PERMANENT } }";
  Connect("a");
  Connect("b");
  Submit("hopeless");
  for (int i = 0; i < 2; ++i) Rank("hopeless", 0, missing);
  EXPECT_EQ(State("hopeless"), "failed");
  for (const char* id : {"j", "k", "l"}) {
    Submit(id);
    ASSERT_THAT(Placed(id), ElementsAre("a0"));
    Rank(id, 0, missing);
    Succeed(id);
    EXPECT_EQ(State(id), "succeeded");
  }
  EXPECT_EQ(core().Workers().at(0).state(), "quarantined");
}

TEST_F(SchedulingTest, AJobThatFailsEverywhereLeavesNoHostInQuarantine) {
  for (const char* name : {"a", "b", "c"}) Connect(name);
  Submit("j");
  while (State("j") != "failed") Crash("j");
  for (const v1::WorkerStatus& worker : core().Workers())
    EXPECT_EQ(worker.state(), "ready");
}

TEST_F(SchedulingTest, HigherPriorityStartsFirst) {
  Submit("a");
  Submit("b", "resources { priority: 1 }");
  EXPECT_THAT(Status("a").waiting_for(), HasSubstr("a worker"));
  Connect("w", 1);
  EXPECT_THAT(Placed("a"), IsEmpty());
  EXPECT_THAT(Placed("b"), ElementsAre("w0"));
}

TEST_F(SchedulingTest, OneMachineRunsOnWhatItHas) {
  Connect("w");
  Submit("a", "resources { ranks: 8 }");
  EXPECT_THAT(Placed("a"), ElementsAre("w0", "w1"));
  EXPECT_THAT(Events("a"),
              Contains(HasSubstr("notice: the job asks for 8 ranks")));
  Submit("b", "resources { device: CUDA }");
  EXPECT_THAT(Status("b").error(), HasSubstr("offers no GPU"));
}

TEST_F(SchedulingTest, PacksGangsAndPassesOverOnesThatCannotFit) {
  Connect("big", 3);
  Connect("small", 2);
  Submit("huge", "resources { ranks: 6 }");
  Submit("a");
  Submit("b", "resources { ranks: 4 }");
  EXPECT_THAT(Status("huge").waiting_for(),
              HasSubstr("needs 6 slots and the cluster has 5"));
  EXPECT_THAT(Placed("a"), ElementsAre("small0"));
  EXPECT_THAT(Placed("b"), ElementsAre("big0", "big1", "big2", "small1"));
}

TEST_F(SchedulingTest, PinsDeviceAndThreadsAtTheFirstStart) {
  Connect("cpu");
  Connect("gpu", 2, "first", /*gpus=*/true);
  Submit("a");
  Submit("b", "resources { device: CPU threads: 1 ranks: 2 }");
  EXPECT_THAT(Placed("a"), ElementsAre("gpu0"));
  EXPECT_EQ(Status("a").job().resources().device(), v1::Resources::CUDA);
  EXPECT_EQ(Status("a").job().resources().threads(), 4);
  EXPECT_EQ(Status("b").job().resources().threads(), 1);
}

TEST_F(SchedulingTest, AJobThatHasRunWaitsForItsGpusToComeBack) {
  Connect("w", 2, "first", /*gpus=*/true);
  Submit("a");
  Disconnect("w");
  Connect("w", 2, "second");
  EXPECT_THAT(Status("a").waiting_for(), HasSubstr("needs 1 GPU"));
}

TEST_F(SchedulingTest, ARepeatedSubmissionIsTheSameJobEvenAfterARestart) {
  Connect("w");
  Submit("a");
  Restart();
  EXPECT_EQ(Must(core().Submit(Request("a"), "other", "/out")), "a");
  EXPECT_EQ(core().jobs().size(), 1);
  EXPECT_TRUE(absl::IsAlreadyExists(
      core().Submit(Request("a", "name: 'x'"), "b", "/").status()));
}

TEST_F(SchedulingTest, ChecksJobsThatDidNotComeThroughVlactl) {
  EXPECT_THAT(
      ErrorOf(core().Submit(Request("a", "resources { ranks: 0 }"), "a", "/")),
      HasSubstr("resources.ranks: must be at least 1"));
  EXPECT_THAT(
      ErrorOf(core().Submit(Request("a", "output_dir: 'out'"), "a", "/")),
      HasSubstr("output_dir: must be an absolute path"));
  EXPECT_THAT(ErrorOf(core().Submit(Request(""), "a", "/")),
              HasSubstr("submission_key"));
}

TEST_F(SchedulingTest, FindsAJobByANameOnlyIfThatIsClear) {
  Submit("a", "name: 'pick'");
  EXPECT_EQ(Job("pick").id(), "a");
  Submit("b", "name: 'pick'");
  EXPECT_THAT(ErrorOf(core().FindJob("pick")), HasSubstr("2 jobs are named"));
}

TEST_F(SchedulingTest, OneProcessToAWorkersName) {
  Connect("w");
  EXPECT_THROW(Connect("w", 2, "second"), std::runtime_error);
}

}  // namespace
}  // namespace vla::test
