#include "tests/support/engine.h"
#include "tests/support/file_size_limit.h"

namespace vla::test {
namespace {

// Six steps over 1.8 epochs, with dropout, saved after each.
class CheckpointTest : public ::testing::Test {
 protected:
  Recorder Resume(const std::vector<fs::path>& from,
                  const std::string& changes = "") {
    return TrainAlone(Parse(changes, job_), data_,
                      dir_ / absl::StrCat(++folders_), from);
  }
  const fs::path& Saved(int step) const {
    return whole_.checkpoints.at(step - 1);
  }

  const v1::Job job_ = TinyJob(
      "model { act { dropout: 0.2 } } checkpoint { every_steps: 1 } "
      "train { schedule { kind: COSINE warmup_steps: 2 } }");
  SyntheticData data_{job_, /*with_camera=*/false};
  TempDir dir_;
  const Recorder whole_ = TrainAlone(job_, data_, dir_ / "whole");
  int folders_ = 0;
};

TEST_F(CheckpointTest, ResumingAtAnyStepGivesTheSameBits) {
  for (int step = 1; step < 6; ++step) {
    const Recorder resumed = Resume({Saved(step)});
    EXPECT_EQ(resumed.start.step(), step);
    EXPECT_EQ(resumed.steps.at(0).loss(), whole_.steps.at(step).loss());
    EXPECT_TRUE(SameBits(resumed.checkpoints.back(), Saved(6)));
    EXPECT_THAT(resumed.warnings, IsEmpty());
  }
}

TEST_F(CheckpointTest, ResumingAtTheEndDoesNothing) {
  const Recorder resumed = Resume({Saved(6)});
  Must(resumed.status);
  EXPECT_THAT(resumed.steps, IsEmpty());
}

TEST_F(CheckpointTest, ResumesOnAnotherNumberOfRanks) {
  if (!HasRoomFor(2)) GTEST_SKIP() << "needs two GPUs";
  // The ranks are threads here, and would share dropout's generator.
  const std::string plain = "model { act { dropout: 0 } }";
  std::array<Recorder, 2> recorders;
  OnRanks(2, [&](const Collective& ranks) {
    Must(Train({Parse(plain, job_),
                data_,
                ranks,
                recorders.at(ranks.rank()),
                {dir_ / "two"},
                {Saved(2)}}));
  });
  EXPECT_TRUE(
      Close(recorders[0].Losses(), Resume({Saved(2)}, plain).Losses(), 1e-5));
  EXPECT_THAT(recorders[0].warnings,
              ElementsAre(HasSubstr("the rounding does not")));
}

TEST_F(CheckpointTest, StepsBackOverEveryKindOfDamage) {
  const std::string expected = Contents(Saved(6) / kTrainedFile);
  FlipByte(Saved(6) / kOptimizerFile, 9000);
  fs::resize_file(Saved(5) / kTrainedFile, 100);
  Replace(Saved(4) / kManifestFile, "\"step\": 4", "\"step\": 5");
  fs::remove(Saved(3) / kManifestFile);
  fs::remove_all(Saved(2));
  const Recorder resumed =
      Resume({whole_.checkpoints.rbegin(), whole_.checkpoints.rend()});
  EXPECT_EQ(resumed.start.step(), 1);
  EXPECT_THAT(resumed.warnings,
              ElementsAre(HasSubstr("optimizer.safetensors is damaged"),
                          HasSubstr("it has 100 bytes"),
                          HasSubstr("manifest.json is damaged"),
                          HasSubstr("step-000003"), HasSubstr("step-000002")));
  EXPECT_TRUE(Contents(resumed.checkpoints.back() / kTrainedFile) == expected);
}

TEST_F(CheckpointTest, NeverStartsOverInSilence) {
  FlipByte(Saved(1) / kTrainedFile, 9000);
  EXPECT_THAT(ErrorOf(Resume({Saved(1)}).status),
              HasSubstr("no checkpoint is whole"));
}

TEST_F(CheckpointTest, RefusesALaterFormat) {
  const fs::path manifest = Saved(2) / kManifestFile;
  Replace(manifest, "\"format_version\": 1", "\"format_version\": 2");
  Write(Saved(2) / kManifestSumFile, ManifestSum(Contents(manifest)));
  EXPECT_THAT(ErrorOf(Resume({Saved(2), Saved(1)}).status),
              HasSubstr("format version 2"));
}

TEST_F(CheckpointTest, RefusesChangedDataUnlessAllowed) {
  data_.description.set_fingerprint("other");
  data_.description.mutable_features(0)
      ->mutable_vector()
      ->mutable_statistics()
      ->set_mean(0, 9);
  EXPECT_THAT(ErrorOf(Resume({Saved(2)}).status),
              HasSubstr("data.allow_changes"));

  const Recorder allowed = Resume({Saved(2)}, "data { allow_changes: true }");
  EXPECT_THAT(allowed.warnings, ElementsAre(HasSubstr("has changed")));
  // The samples are in truth the same, so only new statistics could differ.
  EXPECT_TRUE(SameBits(allowed.checkpoints.back(), Saved(6)));
}

TEST_F(CheckpointTest, StoresFrozenWeightsOnce) {
  const Recorder resumed = Resume({Saved(5)});
  EXPECT_TRUE(fs::equivalent(Saved(1) / kFrozenFile, Saved(6) / kFrozenFile));
  EXPECT_TRUE(fs::equivalent(Saved(1) / kFrozenFile,
                             resumed.checkpoints.at(0) / kFrozenFile));
}

TEST_F(CheckpointTest, InferenceNeedsOnlyTheFolderAndNoOptimizer) {
  fs::copy(Saved(6), dir_ / "copy");
  fs::remove_all(dir_ / "whole");
  fs::remove(dir_ / "copy" / kOptimizerFile);
  const auto model =
      Must(Must(Checkpoint::Open(dir_ / "copy")).LoadModel(TestDevice()));
  const Batch batch =
      ToDevice(model->Prepare({{{kState, at::ones({2, 1, 3})}}, {0, 0}}, {}),
               TestDevice());
  EXPECT_THAT(model->Predict(batch).sizes().vec(), ElementsAre(2, 4, 3));
  EXPECT_TRUE(model->Predict(batch).equal(model->Predict(batch)))
      << "dropout is on";
}

TEST_F(CheckpointTest, AFailedSaveFailsTheRunAndLeavesNoCheckpoint) {
  const Recorder resumed = [&] {
    const FileSizeLimit limit(1000);
    return Resume({Saved(5)});
  }();
  EXPECT_THAT(ErrorOf(resumed.status), AllOf(HasSubstr("model.safetensors"),
                                             HasSubstr("File too large")));
  EXPECT_THAT(resumed.checkpoints, IsEmpty());
  EXPECT_THAT(NamesIn(dir_ / "1"), IsEmpty());
}

}  // namespace
}  // namespace vla::test
