#include "absl/strings/str_join.h"
#include "tests/support/cache.h"
#include "tests/support/engine.h"

namespace vla::test {
namespace {

// Each run makes two epochs of its eight samples.
class EncodingsTest : public ::testing::TestWithParam<const char*> {
 protected:
  static v1::Job JobOf(const std::string& changes,
                       const std::string& model = GetParam()) {
    v1::Job job = TinyJob(
        "train { steps: 4 batch_size: 4 } checkpoint { every_steps: 4 } "
        "cache { encodings: true }");
    job.clear_model();
    return Parse(changes, Parse("model {" + TinyModels().at(model) + "}", job));
  }

  Recorder TrainWith(const ContentCache* cache, const v1::Job& job) {
    const SyntheticData data(job, /*with_camera=*/true, 8);
    const Collective alone(TestDevice());
    Recorder recorder;
    Run run = {job, data, alone, recorder, {NewFolder(), 1}};
    run.cache = cache;
    Must(Train(run));
    return recorder;
  }

  fs::path NewFolder() { return dir_ / absl::StrCat(runs_++); }

  static CacheHits HitsOf(const Recorder& run) {
    return HitsIn(absl::StrJoin(run.lines, "\n"), "encodings");
  }
  static void ExpectSame(const Recorder& a, const Recorder& b) {
    EXPECT_EQ(a.Losses(), b.Losses());
    EXPECT_TRUE(SameBits(a.checkpoints.back(), b.checkpoints.back()));
  }

  // Not the fixture's method of that name.
  using Run = vla::Run;

  TempDir dir_;
  int runs_ = 0;
  std::unique_ptr<ContentCache> cache_ =
      Must(ContentCache::Open(dir_ / "cache", 64 << 20));
};

TEST_P(EncodingsTest, EveryStateOfTheCacheGivesTheSameBits) {
  const v1::Job job = JobOf("");
  const Recorder absent = TrainWith(nullptr, job);

  const Recorder cold = TrainWith(cache_.get(), job);
  ExpectSame(cold, absent);
  const std::vector<fs::path> entries = CacheEntries(dir_ / "cache");
  ASSERT_GT(entries.size(), 8);
  EXPECT_EQ(HitsOf(cold).misses, std::ssize(entries));
  EXPECT_GT(HitsOf(cold).hits, 8);

  const Recorder warm = TrainWith(cache_.get(), job);
  ExpectSame(warm, absent);
  EXPECT_EQ(HitsOf(warm).misses, 0);

  for (int i = 0; i < 5; ++i) fs::remove(entries[i]);
  const Recorder evicted = TrainWith(cache_.get(), job);
  ExpectSame(evicted, absent);
  EXPECT_EQ(HitsOf(evicted).misses, 5);

  for (const fs::path& entry : entries) FlipByte(entry, 3);
  const Recorder damaged = TrainWith(cache_.get(), job);
  ExpectSame(damaged, absent);
  EXPECT_EQ(HitsOf(damaged).misses, std::ssize(entries));
}

TEST_P(EncodingsTest, LearnsWhatWholeBatchesDo) {
  // So that some of ForeAct's sources are the null picture.
  const std::string drops = std::string_view(GetParam()) == "foreact"
                                ? "model { foreact { image_dropout: 0.4 } }"
                                : "";
  const Recorder off =
      TrainWith(cache_.get(), JobOf(drops + "cache { encodings: false }"));
  EXPECT_THAT(CacheEntries(dir_ / "cache"), IsEmpty());
  EXPECT_TRUE(Close(TrainWith(cache_.get(), JobOf(drops)).Losses(),
                    off.Losses(), 1e-4));
}

TEST_P(EncodingsTest, OtherWeightsSettingsOrPrecisionsShareNothing) {
  TrainWith(cache_.get(), JobOf(""));
  for (const char* change :
       {"train { seed: 5 }", "train { precision: BF16 }",
        std::string_view(GetParam()) == "gr1"
            ? "model { gr1 { rgb_antialias: false text { num_heads: 1 } } }"
            : "model { foreact { vae { scaling_factor: 2 } "
              "gemma2 { final_logit_softcapping: 1 } } }"}) {
    SCOPED_TRACE(change);
    ExpectSame(TrainWith(cache_.get(), JobOf(change)),
               TrainWith(nullptr, JobOf(change)));
  }
}

TEST_P(EncodingsTest, KeepsOnlyTheTextsOfAugmentedSamples) {
  TrainWith(cache_.get(), JobOf("data { augmentation { shift: 2 } }"));
  // The two instructions, and for ForeAct perhaps the dropped one.
  EXPECT_THAT(CacheEntries(dir_ / "cache").size(), ::testing::AnyOf(2, 3));
}

TEST_P(EncodingsTest, SaysSoIfTheEncodersLearn) {
  const Recorder run =
      TrainWith(cache_.get(), JobOf("", std::string_view(GetParam()) == "gr1"
                                            ? "gr1_ar_vrm"
                                            : "foreact_unfrozen"));
  EXPECT_THAT(run.warnings,
              Contains(HasSubstr("cache.encodings has no effect")));
  EXPECT_THAT(CacheEntries(dir_ / "cache"), IsEmpty());
}

TEST_P(EncodingsTest, ShardedRanksAgreeThoughOnlyOneHasACache) {
  if (!HasRoomFor(2)) GTEST_SKIP() << "it needs two GPUs";
  const v1::Job job = JobOf("train { sharding: FULL }");
  const SyntheticData data(job, /*with_camera=*/true, 8);
  std::array<Recorder, 2> firsts;
  for (Recorder& first : firsts) {
    const fs::path folder = NewFolder();
    OnRanks(2, [&](const Collective& ranks) {
      Recorder other;
      Run run = {
          job, data, ranks, ranks.rank() == 0 ? first : other, {folder, 1}};
      if (ranks.rank() == 0) run.cache = cache_.get();
      Must(Train(run));
    });
  }
  ExpectSame(firsts[1], firsts[0]);
  EXPECT_GT(HitsOf(firsts[1]).hits, 0);
  EXPECT_EQ(HitsOf(firsts[1]).misses, 0);
  EXPECT_TRUE(
      Close(firsts[1].Losses(), TrainWith(nullptr, JobOf("")).Losses(), 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Families, EncodingsTest,
                         ::testing::Values("gr1", "foreact"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace vla::test
