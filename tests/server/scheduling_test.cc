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
  std::vector<std::string> Placed(const std::string& id) {
    std::vector<std::string> places;
    for (const auto& member : Job(id).record().gang().members()) {
      places.push_back(absl::StrCat(member.worker(), member.slot()));
    }
    return places;
  }
};

TEST_F(SchedulingTest, GangsStartWholeAndInOrder) {
  Connect("w");
  Submit("a");
  Submit("b", "resources { ranks: 2 }");
  Submit("c");
  EXPECT_THAT(Placed("a"), ElementsAre("w0"));
  EXPECT_EQ(Status("b").waiting_for(), "2 free slots");
  EXPECT_THAT(Status("c").waiting_for(), HasSubstr("ahead of it"));
  Succeed("a");
  EXPECT_THAT(Placed("b"), ElementsAre("w0", "w1"));
  EXPECT_THAT(Placed("c"), IsEmpty());
  Succeed("b");
  EXPECT_THAT(Placed("c"), ElementsAre("w0"));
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
  EXPECT_EQ(Status("a").waiting_for(), "a worker with a GPU");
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
