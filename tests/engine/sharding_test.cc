// Sharded and averaged weights, on their way to and from files.
#include "tests/support/engine.h"
#include "worker/train/export.h"
#include "worker/train/trainer.h"
#include "worker/weights/filling.h"
#include "worker/weights/weights_file.h"

namespace vla::test {
namespace {

TensorMap WeightsIn(const fs::path& folder,
                    v1::Weights::Choice choice = v1::Weights::TRAINED) {
  return Must(Must(Checkpoint::Open(folder, choice)).LoadModel(at::kCPU))
      ->Tensors();
}

at::Tensor Flat(const TensorMap& tensors) {
  std::vector<at::Tensor> rows;
  for (const auto& [name, tensor] : tensors)
    rows.push_back(tensor.detach().flatten());
  return at::cat(rows);
}

class ShardingTest : public ::testing::Test {
 protected:
  void SetUp() override {
    if (!HasRoomFor(4)) GTEST_SKIP() << "needs four GPUs";
  }

  // What the first rank saw. Each host has two ranks.
  Recorder Launch(int size, const std::string& train,
                  const std::vector<fs::path>& from = {}) {
    v1::Job job = job_;
    *job.mutable_train() = Parse(train, job.train());
    std::vector<Recorder> recorders(size);
    const fs::path folder = dir_ / absl::StrCat(++folders_);
    OnRanks(size, [&](const Collective& ranks) {
      Recorder& recorder = recorders[ranks.rank()];
      vla::Run run = {
          job, data_, ranks, recorder, {folder}, from, /*result_lag=*/size % 2};
      run.host = absl::StrCat(ranks.rank() / 2);
      recorder.status = Train(run);
    });
    for (const Recorder& recorder : recorders)
      EXPECT_EQ(recorder.status, recorders[0].status);
    return recorders[0];
  }

  v1::Job job_ = TinyJob(R"(train { ema { decay: 0.5 }
      optimizer { groups { match: "*.encoder.layers.0.linear1.*" frozen: true } } })");
  SyntheticData data_{job_, /*with_camera=*/false};
  TempDir dir_;
  int folders_ = 0;
};

TEST_F(ShardingTest, AnyCheckpointResumesUnderAnySharding) {
  const Recorder whole = Launch(1, "");
  const std::vector<double> losses = whole.Losses();
  const std::vector<std::pair<int, std::string>> layouts = {
      {2, "sharding: NONE"},
      {2, "sharding: OPTIMIZER"},
      {1, "sharding: FULL"},
      {3, "sharding: FULL"},
      {4, "sharding: FULL shard_within_host: true"}};
  for (const auto& [ranks, train] : layouts) {
    const Recorder first = Launch(ranks, train);
    EXPECT_TRUE(Close(first.Losses(), losses, 1e-5)) << train;
    for (const auto& [later_ranks, later_train] : layouts) {
      SCOPED_TRACE(absl::StrCat(ranks, " ", train, ", then ", later_ranks, " ",
                                later_train));
      const Recorder second =
          Launch(later_ranks, later_train, {first.checkpoints.at(1)});
      EXPECT_TRUE(Close(second.Losses(), {losses[4], losses[5]}, 1e-5));
      const fs::path& last = second.checkpoints.at(0);
      EXPECT_LT(RelativeError(Flat(WeightsIn(last, v1::Weights::EMA)),
                              Flat(WeightsIn(whole.checkpoints.back(),
                                             v1::Weights::EMA))),
                1e-3);
      if (later_ranks == ranks && later_train == train) {
        EXPECT_TRUE(SameBits(last, first.checkpoints.back()));
      }
    }
  }
}

TEST_F(ShardingTest, EachShardWritesItsShareAndReplicasNothing) {
  const Recorder run = Launch(4, "sharding: OPTIMIZER shard_within_host: true");
  EXPECT_THAT(run.start.summary(), HasSubstr("optimizer state in 2 shards"));
  const fs::path& folder = run.checkpoints.at(2);
  EXPECT_EQ(NamesIn(folder).size(), 2 * 4 + 2);
  const auto size = [&](int shard) {
    return static_cast<double>(
        fs::file_size(folder / SliceFile(kOptimizerFile, shard, 2)));
  };
  EXPECT_TRUE(Close({size(0)}, {size(1)}, 0.2));
  const std::string frozen = SliceFile(kFrozenFile, 1, 2);
  EXPECT_TRUE(fs::equivalent(folder / frozen, run.checkpoints[0] / frozen));
}

TEST_F(ShardingTest, AllRanksStepBackOverDamageThatOneOfThemFinds) {
  const Recorder run = Launch(3, "sharding: FULL");
  FlipByte(run.checkpoints[2] / SliceFile(kOptimizerFile, 1, 3), 9000);
  fs::remove(run.checkpoints[1] / SliceFile(kTrainedFile, 2, 3));
  const Recorder resumed = Launch(
      3, "sharding: FULL", {run.checkpoints.rbegin(), run.checkpoints.rend()});
  EXPECT_EQ(resumed.start.step(), 2);
  EXPECT_THAT(
      resumed.warnings,
      ElementsAre(HasSubstr("optimizer.slice-2-of-3.safetensors is damaged"),
                  HasSubstr("model.slice-3-of-3")));
}

TEST_F(ShardingTest, OneRanksFailedSaveFailsAllAndLeavesNothing) {
  fs::create_directories(dir_ / "1/step-000002.partial" /
                         SliceFile(kTrainedFile, 1, 2));
  const Recorder run = Launch(2, "sharding: FULL");
  EXPECT_THAT(ErrorOf(run.status), AllOf(HasSubstr("checkpoint of step 2"),
                                         HasSubstr("model.slice-2-of-2")));
  EXPECT_THAT(NamesIn(dir_ / "1"), IsEmpty());
}

TEST_F(ShardingTest, StartsFromAShardedCheckpointAndExportsOne) {
  const fs::path source = Launch(3, "sharding: FULL").checkpoints.back();
  job_.add_pretrained()->set_path(source);
  const fs::path still = Launch(2, "sharding: FULL seed: 5 optimizer { lr: 0 }")
                             .checkpoints.back();
  Must(Export(still, {}, dir_ / "export"));
  EXPECT_TRUE(Flat(WeightsIn(dir_ / "export")).equal(Flat(WeightsIn(source))));
}

class OneTensor final : public nn::Module {
 public:
  at::Tensor tensor = AddParameter("w", {5, 3, 7}, nn::Normal(1));
};

TEST(SliceTest, ReadsOnlyItsOwnElements) {
  const at::Tensor values = at::arange(105.0F);
  int64_t bytes_read = 0;
  const auto storage = [&](int64_t offset, std::span<char> out) {
    bytes_read += std::ssize(out);
    std::copy_n(static_cast<const char*>(values.const_data_ptr()) + offset,
                out.size(), out.begin());
    return absl::OkStatus();
  };
  const OneTensor model;
  Filling whole;
  whole.Add({{"w", Must(StoredTensor::Create({at::kFloat, {5, 3, 7}}, storage,
                                             420))}},
            "file");
  Filling corner;
  corner.Add({{"w", Must(StoredTensor::Create({at::kFloat, {3, 2, 7}}, storage,
                                              420))}},
             "file");
  const at::Tensor mixed = nn::InitialValues(model.Weights()[0], 0);
  mixed.slice(0, 0, 3).slice(1, 0, 2).copy_(
      values.slice(0, 0, 42).view({3, 2, 7}));
  for (int64_t first = 0; first < 105; first += 4) {
    for (int64_t end = first; end <= 105; end += 7) {
      const TensorSlice slice = {{5, 3, 7}, first, at::empty({end - first})};
      bytes_read = 0;
      Must(whole.Apply(model, {{"w", slice}}, 0, [] {}));
      EXPECT_TRUE(slice.values.equal(values.slice(0, first, end)));
      EXPECT_EQ(bytes_read, 4 * (end - first));
      Must(corner.Apply(model, {{"w", slice}}, 0, [] {}));
      EXPECT_TRUE(slice.values.equal(mixed.flatten().slice(0, first, end)));
    }
  }
}

TEST(SliceTest, RefusesSlicesThatDoNotMakeAWhole) {
  const StoredTensor four = StoredTensor::Holding(at::ones({4}));
  EXPECT_EQ(ErrorOf(JoinSlices({{"w@2x4@0", four}, {"w@2x4@4", four}})), "ok");
  for (const char* second :
       {"w@2x4@3", "w@2x4@5", "w@4x2@4", "v@4@0", "w@2x4", "w@x@y"})
    EXPECT_TRUE(absl::IsDataLoss(
        JoinSlices({{"w@2x4@0", four}, {second, four}}).status()))
        << second;
}

class AverageTest : public ::testing::Test {
 protected:
  Recorder Train(const std::string& train,
                 const std::vector<fs::path>& from = {}) {
    return TrainAlone(
        TinyJob("checkpoint { every_steps: 1 } train {" + train + "}"), data_,
        dir_ / absl::StrCat(++folders_), from);
  }

  SyntheticData data_{TinyJob(), /*with_camera=*/false};
  TempDir dir_;
  int folders_ = 0;
};

TEST_F(AverageTest, FollowsItsFormulaAndChangesNoWeight) {
  const Recorder plain = Train("");
  const auto fresh = Must(NewModel(TinyJob(), data_));
  fresh->Initialize(0);
  const at::Tensor start = Flat(fresh->Tensors()).to(at::kDouble);
  for (const bool warmup : {false, true}) {
    const fs::path last = Train(absl::StrCat("ema { decay: 0.35 warmup: ",
                                             warmup ? "true }" : "false }"))
                              .checkpoints.back();
    at::Tensor expected = start;
    for (int step = 1; step <= 6; ++step) {
      const double decay =
          warmup ? std::min(0.35, (1.0 + step) / (10 + step)) : 0.35;
      expected = decay * expected +
                 (1 - decay) * Flat(WeightsIn(plain.checkpoints[step - 1]));
    }
    EXPECT_LT(RelativeError(Flat(WeightsIn(last, v1::Weights::AUTO)) - start,
                            expected - start),
              1e-4);
    EXPECT_TRUE(SameBits(plain.checkpoints.back(), last));
  }
}

TEST_F(AverageTest, CanBeginAtAResumeAndIsWhatIsExported) {
  const fs::path plain = Train("").checkpoints.at(4);
  EXPECT_THAT(ErrorOf(Checkpoint::Open(plain, v1::Weights::EMA)),
              HasSubstr("train.ema.decay"));
  const fs::path last =
      Train("ema { decay: 0.5 warmup: false }", {plain}).checkpoints.at(0);
  EXPECT_TRUE(Must(Export(last, {}, dir_ / "average")).averaged);
  EXPECT_TRUE(
      Flat(WeightsIn(dir_ / "average"))
          .allclose((Flat(WeightsIn(plain)) + Flat(WeightsIn(last))) / 2));
  EXPECT_FALSE(
      Must(Export(last, {.weights = v1::Weights::TRAINED}, dir_ / "trained"))
          .averaged);
  EXPECT_TRUE(Flat(WeightsIn(dir_ / "trained")).equal(Flat(WeightsIn(last))));
}

TEST_F(AverageTest, ExportsShardsOfAnyTypeInBothFormats) {
  const fs::path last = Train("steps: 1").checkpoints.at(0);
  for (const bool pickled : {false, true}) {
    const fs::path folder = dir_ / (pickled ? "bin" : "safetensors");
    const ExportOptions options = {
        .type = at::kBFloat16, .max_shard_bytes = 4000, .pickled = pickled};
    EXPECT_THAT(
        Must(Export(last, options, folder)).warnings,
        ::testing::Contains(HasSubstr("look only for model.safetensors")));
    EXPECT_TRUE(Exists(folder / (pickled ? "pytorch_model.bin.index.json"
                                         : "model.safetensors.index.json")));
    for (const auto& [name, stored] : Must(OpenWeights(folder)))
      EXPECT_EQ(stored.type(), at::kBFloat16);
    EXPECT_TRUE(
        Flat(WeightsIn(folder))
            .equal(Flat(WeightsIn(last)).to(at::kBFloat16).to(at::kFloat)));
  }
}

TEST(RecomputationTest, RepeatsTheDropout) {
  const TempDir dir;
  const v1::Job job = TinyJob("model { act { dropout: 0.3 } }");
  const SyntheticData data(job, /*with_camera=*/false);
  EXPECT_TRUE(Close(
      TrainAlone(Parse("train { recompute_every: 1 }", job), data, dir / "a")
          .Losses(),
      TrainAlone(job, data, dir / "b").Losses(), 1e-5));
}

}  // namespace
}  // namespace vla::test
