#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

using TrainingTest = ClusterTest;

void ExpectClose(const std::vector<double>& actual,
                 const std::vector<double>& expected) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    EXPECT_NEAR(actual[i] / expected[i], 1, 1e-4) << "step " << i + 1;
  }
}

TEST_F(TrainingTest, OneAndTwoRanksLearnTheSameEvenWithDropout) {
  RecordWithCamera();
  Arguments settings = {"train.steps=6", "train.optimizer.lr=1e-5",
                        "data.image_size=[32, 32]", "checkpoint.every_steps=99",
                        "train.schedule.kind=linear"};
  const std::string two = Train(settings);
  settings.emplace_back("resources.ranks=1");
  const std::string one = Train(settings);
  ExpectClose(History(two, "loss"), History(one, "loss"));
  ExpectClose(History(two, "grad_norm"), History(one, "grad_norm"));
  EXPECT_EQ(History(two, "lr"), History(one, "lr"));
}

TEST_F(TrainingTest, MicroBatchSizeDoesNotMatterWithoutDropout) {
  // Chunks of 12 in episodes of 6 to 14 rows leave every sample its own
  // padding.
  const auto losses = [&](int size) {
    return History(Train({"model.act.dropout=0", "model.act.chunk_size=12",
                          absl::StrCat("train.micro_batch_size=", size)}),
                   "loss");
  };
  const std::vector<double> whole = losses(6);
  ExpectClose(losses(1), whole);
  ExpectClose(losses(4), whole);
}

TEST_F(TrainingTest, AGangSpansWorkers) {
  Up(/*slots=*/1);
  const Background other(
      CommandFor("vla-worker", {"--name=other", "--slots=1"}));
  WaitUntil("both have registered",
            [&] { return Ask({"workers"}).size() == 2; });
  const std::string job = Train();
  EXPECT_THAT(Events(job, "attempt_started"),
              ElementsAre(AllOf(HasSubstr("2 ranks"), HasSubstr("other"),
                                HasSubstr(", "))));
}

TEST_F(TrainingTest, CountsInEpochsAndKeepsTheNewestCheckpoints) {
  // 29 rows, in batches of 6.
  const std::string job =
      Train({"train.epochs=3.5", "checkpoint.every_epochs=1",
             "checkpoint.keep=3", "output_dir=out put"});
  const fs::path folder = dir_ / "out put" / job;
  EXPECT_THAT(NamesIn(folder), ElementsAre("step-000010", "step-000015",
                                           "step-000017", "tensorboard"));
  EXPECT_THAT(NamesIn(folder / "step-000017"),
              ElementsAre("manifest.crc32c", "manifest.json",
                          "model-frozen.safetensors", "model.safetensors",
                          "optimizer.safetensors"));
  const Json checkpoints = Ask({"checkpoints", job});
  EXPECT_EQ(checkpoints.at(0)["path"], (folder / "step-000010").string());
  EXPECT_EQ(checkpoints.at(0)["best"], false);
  EXPECT_EQ(Ask({"metrics", job, "--epochs"}).at(2)["last_step"], 15);
}

TEST_F(TrainingTest, AnUnusableOutputFolderFailsBeforeTheFirstStep) {
  Write(dir_ / "file", "");
  const std::string job = Submit({"output_dir=file"});
  EXPECT_THAT(Run({"wait", job}).err,
              HasSubstr("output_dir: cannot make the folder"));
  EXPECT_EQ(Status(job)["attempt"], 1);
}

TEST_F(TrainingTest, CancelSavesAndLetsTheNextJobStart) {
  const std::string running = SubmitEndless();
  const pid_t rank = RankPid(running, 1);
  const std::string waiting = Submit();
  EXPECT_EQ(Status(waiting)["state"], "queued");
  EXPECT_EQ(Status(waiting)["waiting_for"], "2 free slots");

  const Json cancelled = Ask({"cancel", running});
  EXPECT_EQ(cancelled["state"], "cancelled");
  EXPECT_EQ(cancelled["checkpoint_step"], cancelled["step"]);
  EXPECT_FALSE(IsRunning(rank));
  EXPECT_EQ(Run({"wait", running}).code, 1);
  EXPECT_EQ(Run({"wait", waiting}).code, 0);
  EXPECT_THAT(Run({"cancel", waiting}).err, HasSubstr("has already succeeded"));
}

TEST_F(TrainingTest, RunsTheSmallExampleOnAnyDataSet) {
  WriteRecording(dir_ / "set",
                 {.version = "v3.0", .cameras = {{kCamera, "png"}}});
  const Outcome outcome =
      Run({"submit", SourcePath("examples/act-small.yaml"), "--watch", "--set",
           "data.datasets.0.path=set", "--set", "train.steps=2"});
  EXPECT_EQ(outcome.code, 0) << outcome.err;
  const Outcome exported = Run({"export", "act-small", "--to", "policy"});
  EXPECT_EQ(exported.err, "");
  const Json config = Json::parse(Contents(dir_ / "policy/config.json"));
  EXPECT_EQ(config["input_features"][kCamera]["shape"],
            Json({3, kFrameHeight, kFrameWidth}));
}

TEST_F(TrainingTest, ExportsWhileCheckpointsComeAndGo) {
  const std::string job =
      SubmitEndless({"checkpoint.every_steps=1", "checkpoint.keep=1"});
  WaitUntil("there is a checkpoint",
            [&] { return !Status(job)["checkpoint_step"].is_null(); });
  const Json exported = Ask({"export", job, "--to", "policy"});
  EXPECT_THAT(exported["warnings"].at(0), HasSubstr("observation.state alone"));
  WaitUntil("the exported checkpoint is deleted after all",
            [&] { return !Exists(exported["checkpoint"].get<std::string>()); });

  const Outcome again = Run({"export", job, "--to", "policy"});
  EXPECT_EQ(again.code, 1);
  EXPECT_THAT(again.err, HasSubstr("not an empty folder"));
  EXPECT_TRUE(Exists(dir_ / "policy/model.safetensors"));
}

TEST_F(TrainingTest, ExportsAFolderWithoutClusterOrData) {
  const std::string job = Train();
  Ask({"export", job, "--checkpoint", "4", "--to", "early"});
  EXPECT_THAT(Run({"export", job, "--checkpoint", "5", "--to", "x"}).err,
              HasSubstr("no checkpoint of step 5"));
  const fs::path last = LastCheckpoint(job);
  Ask({"down"});
  fs::remove_all(dir_ / "data");
  Ask({"export", last, "--to", "late"});
  EXPECT_FALSE(Contents(dir_ / "early/model.safetensors") ==
               Contents(dir_ / "late/model.safetensors"));
}

TEST_F(TrainingTest, EvaluationAndExportChooseTheirWeights) {
  const std::string job =
      Train({"train.sharding=full", "train.ema.decay=0.9",
             "data.validation_fraction=0.3",
             "evaluation.suites=[{name: average, validation: {}}, {name: last, "
             "validation: {}, weights: trained}]"});
  const auto loss = [&](const std::string& suite) {
    return Ask({"eval", job, "--suite", suite, "--wait"})["values"]["loss"]
        .get<double>();
  };
  EXPECT_NE(loss("average"), loss("last"));
  EXPECT_THAT(Run({"export", job, "--to", "average"}).out,
              HasSubstr("the moving average"));
  EXPECT_EQ(
      Ask({"export", job, "--to", "last", "--weights", "Trained", "--dtype",
           "fp16", "--max-shard-size", "10kB", "--format", "bin"})["weights"],
      "trained");
  EXPECT_TRUE(Exists(dir_ / "last/pytorch_model.bin.index.json"));
  EXPECT_THAT(Run({"export", "last", "--to", "none", "--weights", "ema"}).err,
              HasSubstr("has no moving average"));
  EXPECT_EQ(Run({"export", job, "--to", "none", "--max-shard-size", "0"}).code,
            2);
  EXPECT_FALSE(Exists(dir_ / "none"));
  // A resume may change the sharding.
  Ask({"resume", job, "--set", "train.steps=10", "--set",
       "train.sharding=none"});
  EXPECT_EQ(Ask({"wait", job})["step"], 10);
}

}  // namespace
}  // namespace vla::test
