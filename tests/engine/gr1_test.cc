// What GR-1 makes of robots that are not CALVIN's, and of jobs that are wrong.
#include "tests/support/engine.h"
#include "worker/models/gr1/batcher.h"
#include "worker/models/gr1/gripper.h"
#include "worker/train/checkpoint.h"
#include "worker/train/export.h"
#include "worker/train/pretrained.h"

namespace vla::test::gr1_robots {
namespace {

v1::Job Job(const std::string& settings = "") {
  v1::Job job = TinyJob("train { steps: 1 }");
  *job.mutable_model() = Parse<v1::ModelSettings>(TinyModels().at("gr1"));
  return Parse("model { gr1 {" + settings + "} }", job);
}

// Its action has an arm's element, and then a gripper's with these statistics.
v1::DataProfile Gripper(double low, double high, double mean,
                        double deviation) {
  return OneRobot(
      1, Parse<v1::DataProfile>(absl::StrCat(
             "features { name: 'observation.state' vector { width: 1 } } "
             "features { name: 'action' vector { width: 2 normalization: "
             "MEAN_STD statistics { min: [-5, ",
             low, "] max: [5, ", high, "] mean: [0, ", mean, "] std: [1, ",
             deviation, "] } } }")));
}

absl::StatusOr<DataNeeds> NeedsOf(const v1::Job& job,
                                  const std::vector<std::string>& cameras) {
  v1::DataProfile offered = Gripper(0, 1, 0.2, 0.4);
  for (const std::string& name : cameras) {
    v1::Feature& camera = *offered.add_features();
    camera.set_name(name);
    camera.mutable_camera();
  }
  return FamilyOf(job).Needs(job, offered);
}

TEST(Gr1Test, AGripperIsBinaryIfItHasOnlyTwoValues) {
  EXPECT_TRUE(gr1::HasBinaryGripper(Gripper(-1, 1, 0.6, 0.8), kAction));
  EXPECT_TRUE(gr1::HasBinaryGripper(Gripper(0, 1, 0.2, 0.4), kAction));
  EXPECT_TRUE(gr1::HasBinaryGripper(Gripper(1, 1, 1, 0), kAction));
  EXPECT_FALSE(gr1::HasBinaryGripper(Gripper(-1, 1, 0.6, 0.79), kAction));
  EXPECT_FALSE(gr1::HasBinaryGripper(Gripper(0, 90, 45, 45), kAction));
}

TEST(Gr1Test, ABinaryGripperIsLearntAsZeroOrOneAndGivenInTheRobotsUnits) {
  const v1::Job job = Job("binary_gripper: true");
  v1::DataProfile data = Gripper(10, 90, 26, 32);
  data.mutable_datasets(0)->set_training_samples(0);
  const auto model = Must(NewModel(job, Described(data)));
  model->Initialize(0);
  Samples samples = {{{kState, at::randn({1, 3, 1})},
                      {PaddingKey(kState), at::zeros({1, 3}, at::kBool)}},
                     {0}};
  const std::vector<uint64_t> seeds = {0};
  const at::Tensor bias = model->Tensors().at("pred_gripper_act.bias").detach();
  for (const auto& [logit, level] : {std::pair(-50, 10), std::pair(50, 90)}) {
    bias.fill_(logit);
    EXPECT_NEAR(
        model->Predict(model->Prepare(samples, seeds))[0][1][1].item<double>(),
        level, 1e-4);
  }
  samples.tensors[kAction] =
      at::tensor({0, 10, 0, 49, 0, 51, 0, 90}).view({1, 4, 2}).to(at::kFloat);
  samples.tensors[PaddingKey(kAction)] = at::zeros({1, 4}, at::kBool);
  EXPECT_TRUE(model->Prepare(samples, seeds)
                  .at(gr1::kTargets)
                  .select(3, 1)
                  .flatten()
                  .equal(at::tensor({0, 0, 0, 1, 1, 1}).to(at::kFloat)));
}

TEST(Gr1Test, TheSecondCameraIsTheOneOnTheArm) {
  const auto cameras = [](const DataNeeds& needs) {
    return std::vector{needs.windows[0].feature, needs.windows[1].feature};
  };
  EXPECT_THAT(cameras(Must(NeedsOf(Job(), {"Wrist", "top"}))),
              ElementsAre("top", "Wrist"));
  const DataNeeds three = Must(NeedsOf(Job(), {"a", "b", "hand"}));
  EXPECT_THAT(cameras(three), ElementsAre("a", "hand"));
  EXPECT_THAT(three.warnings, Contains(HasSubstr("model.gr1.cameras")));
  EXPECT_THAT(
      cameras(Must(NeedsOf(Job("cameras: ['b', 'a']"), {"a", "b", "c"}))),
      ElementsAre("b", "a"));
}

TEST(Gr1Test, NamesTheKeyThatDoesNotFit) {
  for (const auto& [settings, error] : std::map<std::string, std::string>{
           {"cameras: 'side'", "is none of the data's [top]"},
           {"skip_frame: 3", "skip_frame must be below seq_len (3)"},
           {"seq_len: 9", "n_positions must be at least 144"},
           {"decoder_heads: 3", "decoder_heads must be a divisor"}})
    EXPECT_THAT(ErrorOf(NeedsOf(Job(settings), {"top"})), HasSubstr(error));
  EXPECT_THAT(Must(NeedsOf(Job(), {"top"})).warnings,
              Contains(HasSubstr("frozen_visual keeps random weights")));
}

TEST(Gr1Test, WithoutAFrameLossTheDecoderIsFrozen) {
  const v1::Job job = Job("frame_loss_ratio: 0 seq_len: 1");
  const SyntheticData data(job, /*with_camera=*/true);
  const TempDir dir;
  const Recorder run = TrainAlone(job, data, dir.path());
  Must(run.status);
  EXPECT_FALSE(run.steps[0].values().contains("rgb_static_loss"));
  EXPECT_TRUE(Must(ReadSafetensors(run.checkpoints[0] / kFrozenFile))
                  .contains("decoder_pred.weight"));
}

TEST(Gr1Test, WithOtherTokensInAStepTheTableOfPositionsStartsFresh) {
  const TempDir dir;
  const fs::path source =
      TrainAlone(Job(), SyntheticData(Job(), /*with_camera=*/true), dir.path())
          .checkpoints.at(0);
  for (const int chunk : {2, 1}) {
    v1::Job job = Job(absl::StrCat("chunk_size: ", chunk));
    v1::Pretrained& entry = *job.add_pretrained();
    entry.set_path(source);
    entry.add_fresh_if_resized("action_chunk_queries.weight");
    const auto model =
        Must(NewModel(job, SyntheticData(job, /*with_camera=*/true)));
    EXPECT_EQ(Must(FindPretrained(job, job, *model))
                  .filling.Touches("transformer.wpe.weight"),
              chunk == 2);
  }
}

TEST(Gr1Test, StartsFromItsOwnPthButNotFromAFolderWithOtherHeads) {
  const SyntheticData data(Job(), /*with_camera=*/true);
  const TempDir dir;
  Must(Export(TrainAlone(Job(), data, dir / "first").checkpoints.at(0), {},
              dir / "export"));
  v1::Job job = Job("n_head: 4");
  job.add_pretrained()->set_path(dir / "export");
  EXPECT_THAT(ErrorOf(TrainAlone(job, data, dir / "second").status),
              HasSubstr("was trained with model.gr1.n_head=2"));
  job.mutable_pretrained(0)->set_path(dir / "export/GR1_0.pth");
  EXPECT_EQ(ErrorOf(TrainAlone(job, data, dir / "third").status), "ok");
}

}  // namespace
}  // namespace vla::test::gr1_robots
