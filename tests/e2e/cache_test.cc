#include "tests/support/cache.h"

#include "tests/support/cluster.h"

namespace vla::test {
namespace {

class CacheTest : public ClusterTest {
 protected:
  Outcome UpWith(const std::string& folder, const std::string& gigabytes) {
    Command command = CommandFor(
        "vlactl", {"up", "--port", "0", "--http-port", "0", "--slots", "2"});
    command.environment["VLA_CACHE_DIR"] = folder;
    command.environment["VLA_CACHE_GB"] = gigabytes;
    return Background(command).Finish();
  }

  // A GR-1 with frozen encoders, on two ranks.
  std::string SubmitGr1(const Arguments& more = {}) {
    if (!Exists(dir_ / "data")) RecordWithCamera();
    Arguments arguments = {"submit", Write(dir_ / "gr1.yaml", R"(
model:
  gr1: {seq_len: 2, chunk_size: 2, skip_frame: 1, embed_dim: 16, n_layer: 1,
        n_head: 2, rgb_shape: 8, patch_size: 4, decoder_depth: 1,
        decoder_heads: 2, resampler_depth: 1, resampler_dim_head: 4,
        vision: {depth: 1, hidden_size: 8, num_heads: 2, image_size: 8},
        text: {depth: 1, hidden_size: 8, num_heads: 2, projection_dim: 4}}
data: {datasets: [{path: data}], image_size: [16, 16], validation_fraction: 0.3}
train: {steps: 4, batch_size: 4, micro_batch_size: 2}
resources: {ranks: 2, threads: 1}
)")};
    arguments.insert(arguments.end(), more.begin(), more.end());
    return Ask(arguments)["id"];
  }

  CacheHits Hits(const std::string& job, const char* noun) const {
    return HitsIn(Run({"logs", job}).out, noun);
  }
};

TEST_F(CacheTest, JobsShareItAndItChangesNoBit) {
  ASSERT_EQ(UpWith("", "0").code, 0);
  const std::string without = Ask({"wait", SubmitGr1()})["id"];
  EXPECT_FALSE(Exists(home() / "cache"));
  EXPECT_THAT(Run({"logs", without}).out, Not(HasSubstr("cached")));

  ASSERT_EQ(Run({"down"}).code, 0);
  ASSERT_EQ(UpWith("", "0.05").code, 0);
  const std::string cold = Ask({"wait", SubmitGr1()})["id"];
  ExpectSameRun(cold, without);
  EXPECT_THAT(CacheEntries(home() / "cache"), Not(IsEmpty()));

  const std::string warm = Ask({"wait", SubmitGr1()})["id"];
  ExpectSameRun(warm, without);
  for (const char* noun : {"frames", "encodings"}) {
    EXPECT_GT(Hits(warm, noun).hits, 0) << noun;
    EXPECT_EQ(Hits(warm, noun).misses, 0) << noun;
  }

  const Arguments longer = {"resume", warm, "--set", "train.steps=5", "--set"};
  const auto resume = [&](const char* setting) {
    Arguments arguments = longer;
    arguments.emplace_back(setting);
    return Run(arguments);
  };
  EXPECT_THAT(resume("cache.encodings=false").err,
              HasSubstr("cannot change cache.encodings"));
  EXPECT_EQ(resume("cache.frames=false").code, 0);
}

TEST_F(CacheTest, AnEvaluationUsesTheChosenFolderToo) {
  const fs::path folder = dir_ / "elsewhere";
  ASSERT_EQ(UpWith(folder, "0.05").code, 0);
  const std::string job =
      Ask({"wait", SubmitGr1({"--set", "train.steps=1", "--set",
                              "resources.ranks=1"})})["id"];
  fs::remove_all(folder);
  Ask({"eval", job, "--wait"});
  EXPECT_THAT(CacheEntries(folder), Not(IsEmpty()));
  EXPECT_FALSE(Exists(home() / "cache"));
}

TEST_F(CacheTest, TheWorkerRefusesBadSettings) {
  for (const char* size : {"20GB", "-1", "nan", "1e30"}) {
    const Outcome outcome = UpWith("", size);
    EXPECT_NE(outcome.code, 0);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr("VLA_CACHE_GB"), HasSubstr(size)));
  }
  EXPECT_THAT(UpWith("near", "1").err, HasSubstr("give an absolute path"));
  EXPECT_THAT(UpWith(Write(dir_ / "file", ""), "1").err,
              HasSubstr("VLA_CACHE_DIR: cannot write to"));
}

}  // namespace
}  // namespace vla::test
