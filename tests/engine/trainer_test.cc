#include <cmath>

#include "tests/support/engine.h"
#include "worker/train/plan.h"

namespace vla::test {
namespace {

class TrainerTest : public ::testing::Test {
 protected:
  // Throws if training fails.
  Recorder Train(const std::string& changes) {
    Recorder run = TrainAlone(TinyJob(changes), data_, NewFolder());
    Must(run.status);
    return run;
  }
  std::string FailureOf(const std::string& changes) {
    return ErrorOf(TrainAlone(TinyJob(changes), data_, NewFolder()).status);
  }
  fs::path NewFolder() { return dir_ / absl::StrCat(++folders_); }

  static TensorMap Weights(const fs::path& checkpoint) {
    return Must(Must(Checkpoint::Open(checkpoint)).LoadModel(at::kCPU))
        ->Tensors();
  }

  SyntheticData data_{TinyJob(), /*with_camera=*/false};
  TempDir dir_;
  int folders_ = 0;
};

TEST_F(TrainerTest, ReportsEveryStep) {
  const Recorder run = Train("train { schedule { warmup_steps: 2 } }");
  EXPECT_EQ(run.start.total_steps(), 6);
  ASSERT_EQ(run.steps.size(), 6);
  const v1::Step& first = run.steps[0];
  EXPECT_EQ(first.step(), 1);
  EXPECT_DOUBLE_EQ(first.epoch(), 0.3);
  EXPECT_DOUBLE_EQ(first.lr(), 5e-4);
  EXPECT_DOUBLE_EQ(first.loss(), first.values().at("l1_loss") +
                                     10 * first.values().at("kld_loss"));
  for (const char* name :
       {"samples_per_second", "data_seconds", "forward_seconds",
        "backward_seconds", "reduce_seconds", "optimizer_seconds"}) {
    EXPECT_GT(first.values().at(name), 0) << name;
  }
}

TEST_F(TrainerTest, SavingForEvaluationsChangesNoBit) {
  const std::string dropout =
      "model { act { dropout: 0.1 } } checkpoint { every_steps: 6 }";
  const Recorder run = Train(
      dropout +
      "evaluation { suites { tabletop {} every_steps: 4 at_start: true } }");
  EXPECT_THAT(NamesIn(run.checkpoints[0].parent_path()),
              ElementsAre("step-000000", "step-000004", "step-000006"));
  EXPECT_TRUE(
      SameBits(run.checkpoints.back(), Train(dropout).checkpoints.back()));
}

TEST_F(TrainerTest, Learns) {
  const Recorder run = Train(
      "train { steps: 300 optimizer { lr: 1e-2 } schedule { kind: COSINE } } "
      "checkpoint { every_steps: 300 }");
  EXPECT_LT(run.steps.back().values().at("l1_loss"),
            run.steps.front().values().at("l1_loss") / 3);
}

TEST_F(TrainerTest, MicroBatchSizeChangesOnlyRounding) {
  const std::vector<double> whole =
      Train("train { micro_batch_size: 6 }").Losses();
  for (const int size : {1, 4}) {
    EXPECT_TRUE(Close(
        Train(absl::StrCat("train { micro_batch_size: ", size, "}")).Losses(),
        whole, 1e-5));
  }
}

TEST_F(TrainerTest, UnevenAndIdleRanksChangeOnlyRounding) {
  if (!HasRoomFor(3)) GTEST_SKIP() << "needs three GPUs";
  const std::string changes = "train { micro_batch_size: 4 }";
  std::array<Recorder, 3> recorders;
  OnRanks(3, [&](const Collective& ranks) {
    Must(vla::Train({TinyJob(changes),
                     data_,
                     ranks,
                     recorders.at(ranks.rank()),
                     {dir_ / "3"}}));
  });
  EXPECT_TRUE(Close(recorders[0].Losses(), Train(changes).Losses(), 1e-5));
  EXPECT_THAT(recorders[1].steps, IsEmpty());
}

TEST_F(TrainerTest, LoaderThreadsChangeNothing) {
  EXPECT_TRUE(SameBits(Train("data { loader_threads: 1 }").checkpoints.back(),
                       Train("data { loader_threads: 5 }").checkpoints.back()));
}

TEST_F(TrainerTest, EverySettingHasAnEffect) {
  const std::vector<double> plain = Train("").Losses();
  for (const char* change : {
           "train { seed: 1 }",
           "train { optimizer { eps: 1e-3 } }",
           "train { optimizer { weight_decay: 0.5 } }",
           "train { optimizer { max_grad_norm: 0 } }",
           "train { optimizer { groups { match: '*' weight_decay: 1 } } }",
           "train { schedule { kind: LINEAR } }",
           "model { act { dropout: 0.1 } }",
           "model { act { kl_weight: 1 } }",
       }) {
    EXPECT_NE(Train(change).Losses(), plain) << change;
  }
}

TEST_F(TrainerTest, Bf16FollowsFp32) {
  const std::string longer = "train { steps: 20 optimizer { lr: 3e-3 } }";
  const std::vector<double> exact = Train(longer).Losses();
  const Recorder rounded = Train(longer + "train { precision: BF16 }");
  EXPECT_NE(rounded.Losses(), exact);
  // Weights cached from before an update would leave the loss far behind.
  EXPECT_TRUE(Close(rounded.Losses(), exact, 0.05));
  for (const auto& [name, tensor] : Weights(rounded.checkpoints.back())) {
    EXPECT_EQ(tensor.scalar_type(), at::kFloat) << name;
  }
}

TEST_F(TrainerTest, FirstMatchingGroupDecides) {
  const Recorder run = Train(R"(train { optimizer {
      groups { match: "model.encoder.layers.0.linear1.*" }
      groups { match: "model.encoder.*" frozen: true }
      groups { match: "model.action_head.*" lr: 0 } } })");
  const TensorMap early = Weights(run.checkpoints.front());
  for (const auto& [name, tensor] : Weights(run.checkpoints.back())) {
    const bool still = name.starts_with("model.action_head.") ||
                       name.ends_with("pos_enc") ||
                       (name.starts_with("model.encoder.") &&
                        !absl::StrContains(name, "linear1"));
    EXPECT_EQ(tensor.equal(early.at(name)), still) << name;
  }
  EXPECT_FALSE(Must(ReadSafetensors(run.checkpoints.back() / kOptimizerFile))
                   .contains("exp_avg/model.encoder.layers.0.norm1.bias"));
}

TEST_F(TrainerTest, RefusesGroupsThatDoNothingOrFreezeAll) {
  EXPECT_THAT(
      FailureOf("train { optimizer { groups { match: 'decoder' lr: 0 } } }"),
      AllOf(HasSubstr("train.optimizer.groups.0.match"),
            HasSubstr("model.decoder.*")));
  EXPECT_THAT(
      FailureOf("train { optimizer { groups { match: '*' frozen: true } } }"),
      HasSubstr("freezes every parameter"));
}

class SkippingTest : public TrainerTest,
                     public ::testing::WithParamInterface<std::string> {};

INSTANTIATE_TEST_SUITE_P(Shardings, SkippingTest,
                         ::testing::Values("NONE", "FULL"));

TEST_P(SkippingTest, AllRanksSkipAnUpdateThatIsNotFinite) {
  const v1::Job job = TinyJob(
      "checkpoint { every_steps: 1 } train { steps: 3 ema { decay: 0.5 } "
      "sharding: " +
      GetParam() + "}");
  // With two ranks, only the second sees it.
  data_.poisoned = {Plan(job, data_.profile()).MicroBatch(2, 1).samples[0]};
  std::array<Recorder, 2> recorders;
  OnRanks(HasRoomFor(2) ? 2 : 1, [&](const Collective& ranks) {
    Must(vla::Train(
        {job, data_, ranks, recorders.at(ranks.rank()), {dir_.path()}}));
  });
  const Recorder& run = recorders[0];
  EXPECT_FALSE(std::isfinite(run.steps.at(1).grad_norm()));
  EXPECT_TRUE(SameBits(run.checkpoints.at(0), run.checkpoints.at(1)));
  EXPECT_TRUE(std::isfinite(run.steps.at(2).loss()));
  EXPECT_FALSE(SameBits(run.checkpoints.at(1), run.checkpoints.at(2)));
  EXPECT_THAT(run.warnings,
              ElementsAre(HasSubstr("skipped the update of step 2")));
}

TEST_F(TrainerTest, FailsWhenNoUpdateIsFinite) {
  for (int64_t sample = 0; sample < 20; ++sample) data_.poisoned.insert(sample);
  EXPECT_THAT(FailureOf("train { max_skipped_updates: 2 }"),
              HasSubstr("not finite in 3 steps in a row"));
}

TEST_F(TrainerTest, OneRanksStopRequestSavesAndStopsAll) {
  const int size = HasRoomFor(2) ? 2 : 1;
  for (const int lag : {0, 1}) {
    std::array<Recorder, 2> recorders;
    recorders.at(size - 1).stop_at_poll = 3;
    const fs::path folder = NewFolder();
    OnRanks(size, [&](const Collective& ranks) {
      Must(vla::Train({TinyJob("checkpoint { every_steps: 99 }"),
                       data_,
                       ranks,
                       recorders.at(ranks.rank()),
                       {folder},
                       {},
                       lag}));
    });
    EXPECT_EQ(recorders[0].steps.size(), 3 + lag);
    EXPECT_THAT(NamesIn(folder),
                ElementsAre(absl::StrCat("step-00000", 3 + lag)));
  }
}

TEST_F(TrainerTest, RefusesRanksThatDoNotShareTheOutputFolder) {
  if (!HasRoomFor(2)) GTEST_SKIP() << "needs two GPUs";
  OnRanks(2, [&](const Collective& ranks) {
    Recorder recorder;
    const fs::path own = dir_ / absl::StrCat("host", ranks.rank());
    EXPECT_THAT(ErrorOf(vla::Train({TinyJob(), data_, ranks, recorder, {own}})),
                HasSubstr("a folder that all hosts share"));
  });
}

}  // namespace
}  // namespace vla::test
