#include "common/lerobot/lerobot_job.h"

#include "common/job/job_file.h"
#include "nlohmann/json.hpp"
#include "tests/support/testing.h"

namespace vla::test {
namespace {

class LeRobotJobTest : public ::testing::Test {
 protected:
  // `changes` is a JSON merge patch for a configuration that LeRobot saved.
  absl::StatusOr<ConvertedJob> Try(const std::string& type,
                                   const std::string& changes,
                                   const std::string& dataset = "") {
    auto config = nlohmann::ordered_json::parse(Contents(
        SourcePath("tests/reference/pi0/train_configs") / (type + ".json")));
    config.merge_patch(nlohmann::ordered_json::parse(changes));
    Write(dir_ / "pretrained_model/train_config.json",
          "\xEF\xBB\xBF" + config.dump());
    return JobFromLeRobot(dir_.path(), dataset);
  }

  v1::Job Convert(const std::string& type, const std::string& changes = "{}",
                  const std::string& dataset = "") {
    const ConvertedJob job = Must(Try(type, changes, dataset));
    left_out_ = job.left_out;
    return Must(ReadJobFile(Write(dir_ / "job.yaml", job.text)));
  }

  TempDir dir_;
  std::vector<std::string> left_out_;
};

TEST_F(LeRobotJobTest, CarriesOverAnActRun) {
  const v1::Job job =
      Convert("act", R"({"policy": {"optimizer_lr_backbone": 2e-6}})");
  EXPECT_EQ(job.data().datasets(0).path(),
            "hf://lerobot/aloha_sim_transfer_cube_human");
  EXPECT_EQ(job.model().act().chunk_size(), 100);
  EXPECT_EQ(job.model().act().pretrained_backbone_weights(),
            "hf://timm/resnet18.tv_in1k");
  EXPECT_EQ(job.train().steps(), 100'000);
  EXPECT_EQ(job.train().seed(), 1000);
  EXPECT_EQ(job.train().optimizer().lr(), 1e-5);
  EXPECT_EQ(job.train().optimizer().groups(0).lr(), 2e-6);
  EXPECT_THAT(left_out_, IsEmpty());
}

TEST_F(LeRobotJobTest, CarriesOverLoraAndSqueezesTheSchedule) {
  const v1::Job job = Convert("pi0");
  EXPECT_EQ(job.pretrained(0).path(), "hf://lerobot/pi0_base");
  EXPECT_EQ(job.train().lora().rank(), 16);
  EXPECT_EQ(job.train().lora().alpha(), 8);
  EXPECT_THAT(job.train().lora().targets(), Contains("state_proj"));
  EXPECT_EQ(job.train().schedule().warmup_steps(), 100);
  EXPECT_EQ(job.train().schedule().decay_steps(), 3000);
  EXPECT_THAT(left_out_,
              ElementsAre(HasSubstr("input_features"), HasSubstr("scheduler")));
}

TEST_F(LeRobotJobTest, CarriesOverPi05OntoOtherData) {
  const v1::Job job = Convert("pi05", "{}", "/data/my: \"set\" #1");
  EXPECT_EQ(job.data().datasets(0).path(), "/data/my: \"set\" #1");
  EXPECT_EQ(job.data().normalization().action(), v1::Normalization::QUANTILES);
  EXPECT_EQ(job.train().precision(), v1::TrainSettings::BF16);
  EXPECT_EQ(job.train().recompute_every(), 1);
  EXPECT_TRUE(job.model().pi05().freeze_vision_encoder());
  EXPECT_THAT(
      job.model().pi05().cameras(),
      ElementsAre("observation.images.image", "observation.images.image2"));
}

TEST_F(LeRobotJobTest, ListsWhatItDoesNotFollow) {
  const v1::Job job = Convert("pi05", R"({
      "resume": true, "wandb": {"enable": true}, "new\nkey": "x\ntrain: {}", "scheduler": null,
      "dataset": {"image_transforms": {"enable": true}},
      "policy": {"compile_model": true, "min_period": 0.5}})");
  EXPECT_THAT(left_out_,
              ::testing::UnorderedElementsAre(
                  HasSubstr("was resumed"), HasSubstr("wandb"),
                  HasSubstr("no such setting"), HasSubstr("no sharpness"),
                  HasSubstr("policy.compile_model"),
                  HasSubstr("policy.min_period = 0.5")));
  EXPECT_EQ(job.data().augmentation().brightness(), 0.2);
}

TEST_F(LeRobotJobTest, KeepsTheGripperAbsolute) {
  const v1::Job job = Convert("pi05", R"({"policy": {
      "use_relative_actions": true,
      "action_feature_names": ["pan", "Gripper.pos", "lift"]}})");
  EXPECT_THAT(job.data().datasets(0).action_groups(0).dimensions(),
              ElementsAre(0, 2, 3, 4, 5, 6));
}

TEST_F(LeRobotJobTest, RefusesWhatItCannotRead) {
  EXPECT_THAT(ErrorOf(Try("act", R"({"policy": {"type": "smolvla"}})")),
              AllOf(HasSubstr("train_config.json"), HasSubstr("smolvla"),
                    HasSubstr("act, pi0, pi05")));
  EXPECT_THAT(ErrorOf(Try("act", R"({"policy": null})")),
              HasSubstr("no policy.type"));
  EXPECT_THAT(ErrorOf(Try("act", R"({"batch_size": -1})")),
              HasSubstr("train.batch_size"));
  EXPECT_THAT(ErrorOf(Try("act", R"({"dataset": {"repo_id": 3}})")),
              HasSubstr("not as lerobot-train"));
}

}  // namespace
}  // namespace vla::test
