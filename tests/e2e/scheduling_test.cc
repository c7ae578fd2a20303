#include <csignal>

#include "tests/support/cluster.h"

namespace vla::test {
namespace {

class SharedClusterTest : public ClusterTest {
 protected:
  void ExpectNoStepLost(const std::string& job) {
    const Json status = Status(job);
    EXPECT_EQ(status["failures"], 0);
    EXPECT_EQ(status["seconds"]["lost_steps"], 0);
  }
};

TEST_F(SharedClusterTest, PreemptionAndPauseLoseNoStepAndKeepTheBits) {
  Up();
  const Arguments settings = {"train.steps=1000", "checkpoint.every_steps=1e8"};
  const std::string job = Submit(settings);
  AwaitStep(job, 1);
  const std::string urgent = Train({"resources.priority=1"});
  EXPECT_THAT(AwaitEvent(job, "preempted"), HasSubstr(urgent));
  AwaitStep(job, 1, /*attempt=*/2);
  const Json paused = Ask({"pause", job});
  EXPECT_EQ(paused["state"], "paused");
  EXPECT_EQ(paused["checkpoint_step"], paused["step"]);
  Ask({"down"});
  Ask({"resume", job});
  EXPECT_EQ(Ask({"wait", job})["attempt"], 3);
  ExpectNoStepLost(job);
  ExpectSameRun(job, Train(settings));
  EXPECT_THAT(Run({"status", job}).out,
              ::testing::ContainsRegex(
                  "Goodput +[0-9.]+%; the rest: starting .*waiting"));
}

TEST_F(SharedClusterTest, ResumeExtendsAFinishedJobAndRmLeavesNothing) {
  Up();
  const std::string job = Train();
  const Outcome refused =
      Run({"resume", job, "--set", "train.steps=12", "--set", "train.seed=1"});
  EXPECT_EQ(refused.code, 2);
  EXPECT_THAT(refused.err, HasSubstr("cannot change train.seed"));
  EXPECT_THAT(Run({"resume", job}).err, HasSubstr("make it longer"));
  EXPECT_THAT(Run({"resume", job, "--set", "train.steps=12", "--watch"}).out,
              HasSubstr("train.steps: 8 becomes 12"));
  const std::string whole = Train({"train.steps=12"});
  ExpectSameRun(job, whole);

  Ask({"resume", job, "--set", "train.steps=13", "--set",
       "train.optimizer.lr=0.5"});
  Ask({"wait", job});
  EXPECT_EQ(History(job, "lr").back(), 0.5);
  Ask({"rm", job});
  EXPECT_THAT(NamesIn(home() / "jobs"), ElementsAre(whole));
  EXPECT_EQ(Ask({"jobs"}).size(), 1);
}

TEST_F(SharedClusterTest, AnElasticJobGrowsAndSurvivesDrainAndSigterm) {
  Up(/*slots=*/1);
  const std::string job = SubmitEndless({"resources={ranks: 1, max_ranks: 2}"});
  const auto spot = AddWorker("spot", {"--slots=1"});
  EXPECT_EQ(AwaitStep(job, 1, /*attempt=*/2)["ranks"].size(), 2);
  EXPECT_EQ(Ask({"drain", "spot"})["state"], "drained");
  EXPECT_EQ(AwaitStep(job, 1, /*attempt=*/3)["ranks"].size(), 1);
  Ask({"drain", "spot", "--undo"});

  // As Slurm does at its time limit.
  for (const Json& rank :
       AwaitStep(job, 1, /*attempt=*/4).value("ranks", Json())) {
    if (rank["worker"] != "spot") continue;
    kill(spot->pid(), SIGTERM);
    kill(rank["pid"], SIGTERM);
  }
  EXPECT_EQ(spot->Finish().code, 0);
  EXPECT_EQ(AwaitStep(job, 1, /*attempt=*/5)["ranks"].size(), 1);
  ExpectNoStepLost(job);
}

TEST_F(SharedClusterTest, SubmitSaysIfNoWorkerCouldEverRunTheJob) {
  Up();
  EXPECT_THAT(
      Run({"submit", JobFile(), "--set", "resources.labels=[robot]"}).err,
      HasSubstr("can never run it: it needs 2 slots labelled robot"));
  const auto worker = AddWorker("bench", {"--labels=robot,lab"});
  Ask({"wait", "tiny"});
  EXPECT_THAT(Events(Status("tiny")["id"], "attempt_started"),
              ElementsAre(HasSubstr("on bench")));
}

TEST_F(SharedClusterTest, WithNoIntervalCheckpointsComeByThemselves) {
  Up();
  const std::string job = SubmitEndless({"checkpoint=null"});
  WaitUntil("there are two checkpoints",
            [&] { return Events(job, "checkpoint").size() >= 2; });
  EXPECT_GT(Ask({"checkpoints", job}).at(0)["step"], 1);
}

}  // namespace
}  // namespace vla::test
