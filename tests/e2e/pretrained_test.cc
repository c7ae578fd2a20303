#include <cstdlib>

#include "tests/support/cluster.h"
#include "tests/support/mock_hub.h"
#include "tests/support/recording.h"

namespace vla::test {
namespace {

class SourcesTest : public ClusterTest {
 protected:
  // The cluster inherits these.
  SourcesTest() {
    for (const auto& [name, value] : environment_)
      setenv(name.c_str(), value.c_str(), 1);
  }
  ~SourcesTest() override {
    for (const auto& [name, value] : environment_) unsetenv(name.c_str());
  }

  MockHub hub_;
  const std::map<std::string, std::string> environment_ = {
      {"HF_ENDPOINT", hub_.endpoint() + "/"},
      {"HF_HUB_CACHE", dir_ / "cache"},
      {"HF_HUB_OFFLINE", "0"},
      {"HF_TOKEN", "hf_secret\n"}};
};

TEST_F(SourcesTest, PlanSaysWhenItDoesWithoutASourceButNeedsItsData) {
  const Json plan =
      Ask({"plan", JobFile(), "--set", "pretrained.0.path=hf://lab/gated"});
  EXPECT_EQ(plan["memory"], Ask({"plan", JobFile()})["memory"]);
  EXPECT_THAT(plan["warnings"].dump(),
              AllOf(HasSubstr("lab/gated"), HasSubstr("not the source's")));
  EXPECT_NE(
      Run({"plan", JobFile(), "--set", "data.datasets.0.path=hf://lab/gated"})
          .code,
      0);
}

TEST_F(SourcesTest, AJobAFolderAndTheHubGiveTheSameStart) {
  const std::string alone = "resources.ranks=1";
  const std::string base = Train({alone, "name=base"});
  const std::string from_job = Train({alone, "pretrained.0.job=base"});
  EXPECT_THAT(Events(from_job, "weights"),
              ElementsAre("will start from step 8 of job " + base,
                          HasSubstr("tensors from job " + base + "@8"),
                          HasSubstr("loaded all")));
  EXPECT_LT(History(from_job, "loss")[0], History(base, "loss")[0]);

  Ask({"export", base, "--to", dir_ / "policy"});
  ExpectSameRun(Train({alone, "pretrained.0.path=policy"}), from_job);
  hub_.Commit("models/lab/policy", MockHub::FilesIn(dir_ / "policy"));
  ExpectSameRun(Train({alone, "pretrained.0.path=hf://lab/policy"}), from_job);

  const Outcome failed = Run(
      {"wait", Submit({"pretrained.0.job=base", "model.act.chunk_size=5"})});
  EXPECT_THAT(
      failed.out + failed.err,
      HasSubstr("model.decoder_pos_embed.weight ([4, 16] for [5, 16])"));
}

TEST_F(SourcesTest, RestartsAndEvaluationsKeepToThePinnedCommit) {
  Ask({"export", Train({"resources.ranks=1"}), "--to", dir_ / "policy"});
  WriteRecording(dir_ / "filmed", {.lengths = {9, 14, 6, 5}});
  hub_.Behave({.token = "hf_secret"});
  const std::string weights =
      hub_.Commit("models/lab/policy", MockHub::FilesIn(dir_ / "policy"));
  const std::string data =
      hub_.Commit("datasets/lab/arm", MockHub::FilesIn(dir_ / "filmed"), "v1");
  const std::string job = Train(
      {"pretrained.0.path=hf://lab/policy",
       "data.datasets.0.path=hf://lab/arm@v1",
       "data.datasets.0.exclude_features=[observation.images.*]",
       "data.datasets.0.exclude_episodes=[3]", "data.validation_fraction=0.3"});
  EXPECT_THAT(hub_.TakeDownloads(),
              AllOf(Contains(HasSubstr("episode_000002.parquet")).Times(1),
                    Not(Contains(HasSubstr("episode_000003"))),
                    Not(Contains(HasSubstr(".mp4")))));
  const Json manifest =
      Json::parse(Contents(LastCheckpoint(job) / "manifest.json"));
  EXPECT_EQ(manifest["job"]["pretrained"][0]["path"],
            "hf://lab/policy@" + weights);
  EXPECT_EQ(manifest["job"]["data"]["datasets"][0]["path"],
            "hf://datasets/lab/arm@" + data);
  EXPECT_EQ(manifest["data"]["datasets"][0]["name"], "arm");

  hub_.Commit("datasets/lab/arm", {}, "v1");
  fs::remove_all(dir_ / "cache");
  Ask({"resume", job, "--set", "train.steps=12"});
  Ask({"wait", job});
  EXPECT_THAT(hub_.TakeDownloads(), AllOf(Contains("meta/info.json"),
                                          Not(Contains("model.safetensors"))));
  EXPECT_EQ(Events(job, "evaluation").size(), 2);
  for (const auto& [path, bytes] : MockHub::FilesIn(home()))
    EXPECT_FALSE(absl::StrContains(bytes, "hf_secret")) << path;
}

TEST_F(SourcesTest, TheDataCommandsDownloadToo) {
  hub_.Commit("datasets/lab/arm",
              MockHub::FilesIn(WriteRecording(dir_ / "filmed")));
  const Outcome check = Run({"data", "check", "hf://lab/arm"});
  EXPECT_THAT(check.out, HasSubstr("3 episodes, 29 frames: 0 errors"));
  EXPECT_THAT(check.err, HasSubstr("downloaded"));
  EXPECT_THAT(Run({"data", "info", "hf://lab/leg"}).err,
              AllOf(HasSubstr("hf://lab/leg"), HasSubstr("404")));
}

}  // namespace
}  // namespace vla::test
