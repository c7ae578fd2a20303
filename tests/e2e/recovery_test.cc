#include <csignal>

#include "absl/strings/match.h"
#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

// Long enough to be interrupted, with dropout and a schedule.
const Arguments kLongJob = {"train.steps=800", "checkpoint.every_steps=50",
                            "train.schedule={kind: cosine, warmup_steps: 5}"};

// Whole or not.
std::vector<std::string> SavesIn(const fs::path& job_folder) {
  std::vector<std::string> names = NamesIn(job_folder);
  std::erase(names, "tensorboard");
  return names;
}

class RecoveryTest : public ClusterTest {
 protected:
  // Submits, and stops rank 0 in its tracks at some step after `step`.
  std::string SubmitAndFreeze(const Arguments& settings, int64_t step) {
    const std::string job = Submit(settings);
    kill(AwaitStep(job, step)["ranks"][0]["pid"], SIGSTOP);
    return job;
  }

  // Stops rank 0 while it is writing any checkpoint but the first.
  void FreezeInASave(const std::string& job, pid_t rank0) {
    const fs::path folder = Status(job)["checkpoint_dir"].get<std::string>();
    const auto saving = [&] {
      const std::vector<std::string> names = SavesIn(folder);
      return names.size() > 1 && names.back().ends_with(".partial");
    };
    WaitUntil("a save is caught half done", [&] {
      if (!saving()) return false;
      kill(rank0, SIGSTOP);
      WaitUntil("rank 0 has stopped", [&] {
        return absl::StrContains(
            Contents(absl::StrCat("/proc/", rank0, "/status")), "State:\tT");
      });
      return saving() || kill(rank0, SIGCONT) != 0;
    });
  }
};

TEST_F(RecoveryTest, AKillInAShardedSaveKeepsTheBits) {
  for (const std::string sharding : {"optimizer", "full"}) {
    const Arguments settings = {
        "train.steps=100",         "checkpoint.every_steps=10",
        "checkpoint.keep=2",       "train.sharding=" + sharding,
        "train.recompute_every=1", "train.ema.decay=0.9",
        "train.batch_size=3",      "train.micro_batch_size=1"};
    const std::string job = Submit(settings);
    const Json ranks = AwaitStep(job, 1)["ranks"];
    FreezeInASave(job, ranks[0]["pid"]);
    kill(ranks[1]["pid"], SIGKILL);
    EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
    ExpectSameRun(job, Train(settings));
    EXPECT_EQ(SavesIn(LastCheckpoint(job).parent_path()).size(), 2);
  }
}

TEST_F(RecoveryTest, KillingEitherRankInAStepOrASaveKeepsTheBits) {
  RecordWithCamera();
  const Arguments settings = {
      "train.steps=19",
      "checkpoint.every_steps=4",
      "checkpoint.keep=2",
      "data.image_size=[32, 32]",
      "train.batch_size=4",
      "train.schedule={kind: cosine, warmup_steps: 2, min_lr: 1e-5}"};
  const std::string unbroken = Train(settings);
  for (const bool in_save : {false, true}) {
    for (const int victim : {0, 1}) {
      SCOPED_TRACE(
          absl::StrCat("rank ", victim, in_save ? " in a save" : " in a step"));
      const std::string job = Submit(settings);
      const Json ranks = AwaitStep(job, 1)["ranks"];
      if (in_save) {
        FreezeInASave(job, ranks[0]["pid"]);
      } else {
        WaitUntil("there is a checkpoint",
                  [&] { return Status(job)["checkpoint_step"] >= 4; });
      }
      kill(ranks[victim]["pid"], SIGKILL);

      EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
      EXPECT_THAT(
          Events(job, "rank_failed"),
          ElementsAre(AllOf(HasSubstr(absl::StrCat("rank ", victim, " on ")),
                            HasSubstr("SIGKILL"))));
      EXPECT_THAT(Events(job, "training").back(),
                  HasSubstr("from the checkpoint of step"));
      ExpectSameRun(job, unbroken);
      EXPECT_EQ(SavesIn(LastCheckpoint(job).parent_path()).size(), 2);
      EXPECT_FALSE(IsRunning(ranks[1 - victim]["pid"]));
    }
  }
}

TEST_F(RecoveryTest, AKillBeforeAnyCheckpointStartsOver) {
  const Arguments settings = {"train.steps=800", "checkpoint.every_steps=800"};
  const std::string job = SubmitAndFreeze(settings, 2);
  kill(RankPid(job, 0), SIGKILL);
  EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
  ExpectSameRun(job, Train(settings));
}

TEST_F(RecoveryTest, ADamagedCheckpointIsSteppedOver) {
  const std::string job = Submit(kLongJob);
  const fs::path folder =
      AwaitStep(job, 150)["checkpoint_dir"].get<std::string>();
  Ask({"down"});
  const fs::path damaged = folder / SavesIn(folder).back();
  FlipByte(damaged / "model.safetensors", 9000);
  Ask({"up"});
  Ask({"wait", job});
  EXPECT_THAT(Events(job, "warning"), ElementsAre(HasSubstr(damaged.string())));
  ExpectSameRun(job, Train(kLongJob));
}

TEST_F(RecoveryTest, ChangedDataIsRefusedAtARestart) {
  const std::string job = SubmitAndFreeze(kLongJob, 100);
  WriteRecording(dir_ / "data", {.lengths = {9, 14, 7}, .cameras = {}});
  kill(RankPid(job, 0), SIGKILL);
  EXPECT_THAT(Run({"wait", job}).err, HasSubstr("the data set has changed"));
}

TEST_F(RecoveryTest, GivesUpAfterMaxRestarts) {
  const std::string job = SubmitEndless({"max_restarts=1"});
  kill(RankPid(job, 1), SIGKILL);
  kill(AwaitStep(job, 1, /*attempt=*/2)["ranks"][0]["pid"], SIGKILL);
  const Outcome outcome = Run({"wait", job});
  EXPECT_EQ(outcome.code, 1);
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("max_restarts"), HasSubstr("rank 0")));
}

TEST_F(RecoveryTest, AMissingDataSetFailsAtOnce) {
  const std::string job = Submit({"data.datasets.0.path=nowhere"});
  EXPECT_EQ(Run({"wait", job}).code, 1);
  const Json status = Status(job);
  EXPECT_EQ(status["state"], "failed");
  EXPECT_EQ(status["attempt"], 1);
  EXPECT_THAT(status["error"],
              HasSubstr("no data set at " + (dir_ / "nowhere").string()));
}

TEST_F(RecoveryTest, TrainingGoesOnWithoutTheCoordinator) {
  const Json cluster = Up();
  const std::string job = SubmitAndFreeze(kLongJob, 2);
  const Json status = Status(job);
  Background watcher(CommandFor("vlactl", {"watch", job}));
  WaitUntil("the watcher is connected", [&] { return !watcher.out().empty(); });
  kill(cluster["server_pid"], SIGKILL);
  kill(status["ranks"][0]["pid"], SIGCONT);
  WaitUntil("training has ended",
            [&] { return !IsRunning(status["ranks"][0]["pid"]); });

  const Json again = Ask({"up"});
  EXPECT_EQ(again["address"], cluster["address"]);
  EXPECT_EQ(again["worker_pid"], cluster["worker_pid"]);
  EXPECT_EQ(watcher.Finish().code, 0);
  EXPECT_EQ(Status(job)["attempt"], 1);
  ExpectSameRun(job, Train(kLongJob));
}

TEST_F(RecoveryTest, RanksDieWithTheirWorkerAndUpBringsAllBack) {
  const Json cluster = Up();
  const std::string job = SubmitAndFreeze(kLongJob, 100);
  const Json ranks = Status(job)["ranks"];
  kill(cluster["worker_pid"], SIGKILL);
  kill(cluster["server_pid"], SIGKILL);
  Ask({"up"});
  WaitUntil("the ranks are gone", [&] {
    return !IsRunning(ranks[0]["pid"]) && !IsRunning(ranks[1]["pid"]);
  });
  EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
  ExpectSameRun(job, Train(kLongJob));
}

TEST_F(RecoveryTest, DownSavesEvenIfTheCoordinatorHasDied) {
  const Json cluster = Up();
  const std::string job = SubmitEndless();
  kill(cluster["server_pid"], SIGKILL);
  Ask({"down"});
  Ask({"up"});
  EXPECT_EQ(Ask({"checkpoints", job}).size(), 1);
}

TEST_F(RecoveryTest, UpReplacesAWorkerThatIsStopping) {
  const Json cluster = Up();
  const std::string job = SubmitEndless();
  const pid_t rank = RankPid(job, 0);
  kill(rank, SIGSTOP);
  kill(cluster["worker_pid"], SIGTERM);
  WaitUntil("the worker is leaving",
            [&] { return Ask({"workers"})[0]["state"] == "leaving"; });
  // A second request must not cut the save short.
  kill(cluster["worker_pid"], SIGTERM);
  Background up(CommandFor("vlactl", {"up", "--json"}));
  kill(rank, SIGCONT);
  EXPECT_NE(Json::parse(up.Finish().out)["worker_pid"], cluster["worker_pid"]);
  EXPECT_EQ(Ask({"checkpoints", job}).size(), 1);
}

TEST_F(RecoveryTest, DownSavesAndUpGoesOnWithNoStepLost) {
  const std::string job = SubmitEndless();
  const int64_t seen = Status(job)["step"];
  Ask({"down"});
  Ask({"up"});
  AwaitStep(job, 1, /*attempt=*/2);
  EXPECT_GE(Ask({"checkpoints", job}).at(0)["step"], seen);
  EXPECT_THAT(Events(job, "rank_failed"), IsEmpty());
}

}  // namespace
}  // namespace vla::test
