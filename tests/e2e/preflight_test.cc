#include <cmath>

#include "common/base/text.h"
#include "proto/job.pb.h"
#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

using PreflightTest = ClusterTest;

TEST_F(PreflightTest, InitWritesAJobThatRunsForEveryFamily) {
  const fs::path data = WriteRecording(dir_ / "my: \"data\" #1");
  const fs::path rooms = dir_ / "rooms";
  Ask({"simulate", "--rooms", "10", "--to", rooms});
  Up();
  const auto& families = *v1::ModelSettings::descriptor();
  for (int i = 0; i < families.field_count(); ++i) {
    const std::string family(families.field(i)->name());
    const fs::path file = dir_ / (family + ".yaml");
    Ask({"init", family == "lm" ? rooms : data, "--model", family, "--to",
         file});
    const Json job = Ask({"submit", file, "--set", "train.epochs=0.01"});
    EXPECT_TRUE(job["job"]["model"].contains(family));
    EXPECT_EQ(Ask({"wait", job["id"]})["step"], 1);
  }
}

TEST_F(PreflightTest, InitOverwritesNothingAndLeavesNoJobThatCannotRun) {
  WriteRecording(dir_ / "data");
  Write(dir_ / "data.yaml", "mine");
  EXPECT_THAT(Run({"init", "data"}).err, HasSubstr("exists already"));
  EXPECT_EQ(Contents(dir_ / "data.yaml"), "mine");
  EXPECT_THAT(Run({"init", "data", "--model", "none", "--to", "a.yaml"}).err,
              HasSubstr("choose act"));
  WriteRecording(dir_ / "broken",
                 {.gripper = [](int, int) { return std::nanf(""); }});
  EXPECT_EQ(Run({"init", "broken"}).code, 1);
  EXPECT_FALSE(Exists(dir_ / "broken.yaml"));
}

TEST_F(PreflightTest, InitConvertsALeRobotRun) {
  WriteRecording(dir_ / "data");
  const Json made =
      Ask({"init", "data", "--from-lerobot",
           SourcePath("tests/reference/pi0/train_configs/act.json")});
  const Json plan = Ask({"plan", made["path"], "--set",
                         "model.act.pretrained_backbone_weights=null"});
  EXPECT_EQ(plan["steps"], 100'000);
  EXPECT_EQ(Run({"init"}).code, 2);
}

TEST_F(PreflightTest, PreviewFollowsTheStepAndTheAugmentation) {
  RecordWithCamera();
  const auto preview = [&](Arguments more) {
    more.insert(more.begin(), {"data", "preview", JobFile()});
    return Contents(Ask(more)["path"].get<std::string>());
  };
  const std::string plain = preview({});
  EXPECT_TRUE(plain.starts_with("\x89PNG"));
  EXPECT_TRUE(preview({}) == plain);
  EXPECT_FALSE(preview({"--step", "2"}) == plain);
  EXPECT_TRUE(preview({"--step", "010"}) == preview({"--step", "10"}));
  EXPECT_FALSE(preview({"--set", "data.augmentation.shift=4"}) == plain);
  EXPECT_EQ(Run({"data", "preview", JobFile(), "--set", "data.size=1"}).code,
            2);
}

TEST_F(PreflightTest, PlanForetellsTheRunAndNeedsNoRoomForTheModel) {
  const std::string frozen =
      "train.optimizer.groups=[{match: '*.encoder.*', frozen: true}]";
  const std::string wide = "model.act.dim_feedforward=4096";
  const Json plan = Ask({"plan", JobFile(), "--set", frozen, "--set", wide});
  EXPECT_FALSE(Exists(home() / "state.db"));
  const std::string job = Train({frozen, wide});
  EXPECT_THAT(Events(job, "training").at(0),
              HasSubstr(absl::StrCat(
                  FormatCount(plan["trainable_parameters"]), " parameters (",
                  FormatCount(plan["frozen_parameters"]), " frozen)")));
  EXPECT_DOUBLE_EQ(Status(job)["epoch"],
                   8 / plan["steps_per_epoch"].get<double>());
  const double bytes = Ask({"checkpoints", job}).back()["bytes"];
  EXPECT_NEAR(plan["checkpoint_bytes"].get<double>() +
                  plan["frozen_bytes"].get<double>(),
              bytes, 0.02 * bytes);

  const std::string sizes =
      "model.act={dim_model: 16384, dim_feedforward: 65536, n_encoder_layers: "
      "100}";
  const Json huge =
      Ask({"plan", JobFile(), "--set", "resources.ranks=64", "--set", sizes});
  EXPECT_GT(huge["memory"]["none"]["state_bytes"], 5e12);
  EXPECT_LT(huge["memory"]["full"]["state_bytes"], 2e11);
  EXPECT_THAT(Run({"plan", JobFile()}).out,
              ::testing::ContainsRegex("none .*this job"));
}

}  // namespace
}  // namespace vla::test
