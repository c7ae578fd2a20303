#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "absl/time/clock.h"
#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

class FaultsTest : public ClusterTest {
 protected:
  void SetUp() override { cluster_ = Up(); }

  double SecondsUntilEvent(const std::string& job, const std::string& kind,
                           absl::Time since) {
    AwaitEvent(job, kind);
    for (const Json& event : Ask({"events", job})) {
      if (event["kind"] == kind)
        return event["time"].get<double>() -
               absl::ToDoubleSeconds(since - absl::UnixEpoch());
    }
    return 0;
  }

  const Arguments long_job_ = {"train.steps=800", "checkpoint.every_steps=50"};
  Json cluster_;
};

TEST_F(FaultsTest, AStoppedRankIsNamedAndNotItsPeer) {
  const std::string job = Submit(long_job_);
  kill(AwaitStep(job, 60)["ranks"][1]["pid"], SIGSTOP);
  EXPECT_LT(SecondsUntilEvent(job, "rank_hung", absl::Now()), 15);
  EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
  EXPECT_THAT(Events(job, "rank_hung"), ElementsAre(HasSubstr("rank 1 on")));
  EXPECT_THAT(Events(job, "rank_failed"), IsEmpty());
  ExpectSameRun(job, Train(long_job_));
}

TEST_F(FaultsTest, AStuckLoaderIsNamed) {
  // More videos than a loader keeps open, so that it opens them again and
  // again.
  WriteRecording(dir_ / "data", {.lengths = std::vector<int>(100, 2)});
  const std::string job =
      SubmitEndless({"stall_seconds=2", "data.image_size=[32, 32]",
                     "model.act.backbone_width=8"});
  AwaitStep(job, 5);
  // Opening a pipe blocks, as a file on a dead NFS server does.
  std::vector<fs::path> videos;
  for (const auto& entry : fs::recursive_directory_iterator(dir_ / "data")) {
    if (entry.path().extension() == ".mp4") videos.push_back(entry.path());
  }
  for (const fs::path& video : videos) {
    mkfifo((dir_ / "pipe").c_str(), 0600);
    fs::rename(dir_ / "pipe", video);
  }
  EXPECT_THAT(AwaitEvent(job, "rank_hung"), HasSubstr("waiting for its data"));
}

TEST_F(FaultsTest, ASlowRankIsReported) {
  RecordWithCamera();
  const std::string job =
      SubmitEndless({"train.batch_size=4", "model.act.backbone_width=8"});
  const pid_t slow = RankPid(job, 1);
  WaitUntil("a straggler is named", [&] {
    for (int i = 0; i < 20; ++i) {
      kill(slow, SIGSTOP);
      absl::SleepFor(absl::Milliseconds(20));
      kill(slow, SIGCONT);
      absl::SleepFor(absl::Milliseconds(2));
    }
    return !Events(job, "straggler").empty();
  });
  EXPECT_THAT(Events(job, "straggler"), ElementsAre(HasSubstr("rank 1 on")));
  EXPECT_EQ(Status(job)["attempt"], 1);
}

TEST_F(FaultsTest, AJobGoesOnElsewhereWhenItsWorkerFreezes) {
  const auto other = AddWorker("zz-other");
  const std::string job = Submit(long_job_);
  const Json ranks = AwaitStep(job, 60)["ranks"];
  const pid_t worker = Worker(ranks[0]["worker"])["pid"];
  kill(worker, SIGSTOP);
  EXPECT_LT(SecondsUntilEvent(job, "worker_lost", absl::Now()), 10);
  EXPECT_EQ(Ask({"wait", job})["attempt"], 2);
  kill(worker, SIGCONT);
  WaitUntil("the old ranks are gone",
            [&] { return !IsRunning(ranks[0]["pid"]); });
  ExpectSameRun(job, Train(long_job_));
}

TEST_F(FaultsTest, UpBringsBackRunningAndQueuedJobs) {
  const std::string running = Submit(long_job_);
  const std::string queued = Submit();
  const Json ranks = AwaitStep(running, 60)["ranks"];
  for (const Json& pid : {cluster_["server_pid"], cluster_["worker_pid"],
                          ranks[0]["pid"], ranks[1]["pid"]})
    kill(pid, SIGKILL);
  Ask({"up"});
  EXPECT_EQ(Ask({"wait", running})["attempt"], 2);
  EXPECT_EQ(Ask({"wait", queued})["attempt"], 1);
}

TEST_F(FaultsTest, AFailedWriteIsNamedAndResumeWorks) {
  Arguments settings = long_job_;
  settings.emplace_back("max_restarts=0");
  const std::string job = Submit(settings);
  const rlimit small = {1000, 1000};
  prlimit(AwaitStep(job, 120)["ranks"][0]["pid"], RLIMIT_FSIZE, &small,
          nullptr);
  EXPECT_EQ(Run({"wait", job}).code, 1);
  EXPECT_THAT(
      AwaitEvent(job, "disk_full"),
      AllOf(HasSubstr("model.safetensors"), HasSubstr("checkpoint.keep")));
  Ask({"resume", job});
  Ask({"wait", job});
  EXPECT_THAT(Events(job, "warning"), IsEmpty());
  ExpectSameRun(job, Train(long_job_));
}

TEST_F(FaultsTest, RunningOutOfMemoryIsNamedWithWhatHelps) {
  RecordWithCamera();
  const rlimit address_space = {int64_t{16} << 30, int64_t{16} << 30};
  prlimit(cluster_["worker_pid"], RLIMIT_AS, &address_space, nullptr);
  const std::string job =
      Submit({"max_restarts=0", "data.image_size=[8192, 8192]",
              "train={batch_size: 400, micro_batch_size: 200}"});
  EXPECT_EQ(Run({"wait", job}).code, 1);
  EXPECT_THAT(AwaitEvent(job, "out_of_memory"),
              HasSubstr("Lower train.micro_batch_size"));
}

TEST_F(FaultsTest, ANonFiniteLossFailsTheJobAndKeepsItsCheckpoints) {
  const std::string job = Train();
  Ask({"resume", job, "--set",
       "train={steps: 100, max_skipped_updates: 3, optimizer: {lr: 1e30}}",
       "--set", "checkpoint.every_steps=1"});
  EXPECT_THAT(Run({"wait", job}).err,
              HasSubstr("not finite in 4 steps in a row"));
  // Step 9 still had a finite gradient, and ruined the weights.
  std::vector<int> steps;
  for (const Json& checkpoint : Ask({"checkpoints", job}))
    steps.push_back(checkpoint["step"]);
  EXPECT_THAT(steps, AllOf(Contains(8), Contains(12)));
}

TEST_F(FaultsTest, AHostThatKeepsFailingGetsNoMoreWork) {
  const auto other = AddWorker("zz-other");
  const std::string job = SubmitEndless();
  const std::string host = Status(job)["ranks"][0]["worker"];
  for (int attempt = 1; attempt <= 3; ++attempt)
    kill(AwaitStep(job, 1, attempt)["ranks"][0]["pid"], SIGKILL);
  EXPECT_NE(AwaitStep(job, 1, /*attempt=*/4)["ranks"][0]["worker"], host);
  EXPECT_THAT(AwaitEvent(job, "worker_quarantined"), HasSubstr(host));
  EXPECT_THAT(Run({"workers"}).out, HasSubstr(host + " is quarantined until"));
}

}  // namespace
}  // namespace vla::test
