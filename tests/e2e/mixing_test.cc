#include "tests/support/cluster.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

class MixingTest : public ClusterTest {
 protected:
  // Two robots of different widths, of which one has a camera.
  Arguments Mixture() const {
    WriteRecording(dir_ / "seeing");
    return {
        "data.datasets=[{path: data, weight: 1}, {path: seeing, weight: 2, "
        "relative_actions: [all], "
        "columns: [{name: action, from: ['action[:2]']}]}]",
        "data.augmentation={brightness: 0.2, crop: 0.1, shift: 2}",
        "data.validation_fraction=0.3", "model.act.backbone_width=8"};
  }
};

TEST_F(MixingTest, ReportsEachDataSetAndKeepsItsBitsThroughARestart) {
  Up();
  Arguments settings = Mixture();
  const std::string unbroken = Train(settings);
  settings.emplace_back("train.steps=3");
  const std::string job = Train(settings);
  Ask({"resume", job, "--set", "train.steps=8"});
  Ask({"wait", job});
  ExpectSameRun(job, unbroken);

  std::set<std::string> names;
  for (const Json& step : Ask({"metrics", job})) {
    for (const auto& value : step["values"].items()) names.insert(value.key());
  }
  EXPECT_THAT(names, ::testing::IsSupersetOf(
                         {"loss/dataset/data", "l1_loss/dataset/seeing"}));
  const Json result = Ask({"evals", job}).back();
  const Json& values = result["values"];
  EXPECT_NEAR(3 * values["action_l1"].get<double>(),
              values["action_l1/dataset/data"].get<double>() +
                  2 * values["action_l1/dataset/seeing"].get<double>(),
              1e-9);
  EXPECT_EQ(result["media"].size(), 2);

  const Outcome unsure = Run({"export", job, "--to", dir_ / "policy"});
  EXPECT_THAT(unsure.err, HasSubstr("trained on data, seeing; say with"));
  Ask({"export", job, "--to", dir_ / "policy", "--dataset", "seeing"});
  EXPECT_EQ(
      Json::parse(Contents(
          dir_ / "policy/config.json"))["output_features"]["action"]["shape"],
      Json::array({2}));
}

TEST_F(MixingTest, ValidationFollowsADataSetThatMoved) {
  Up();
  const std::string job = Train({"data.validation_fraction=0.3"});
  fs::rename(dir_ / "data", dir_ / "moved");
  Ask({"resume", job, "--set", "data.datasets.0.path=moved", "--set",
       "train.steps=9"});
  Ask({"wait", job});
  EXPECT_EQ(Ask({"eval", job, "--checkpoint", "4", "--wait"})["state"],
            "succeeded");
}

}  // namespace
}  // namespace vla::test
